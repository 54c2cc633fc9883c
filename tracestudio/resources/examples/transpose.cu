// Three ways to transpose an n by n matrix. Blocks are 32 by 8 threads, and each moves a tile of 32 by 32.
constexpr int TILE = 32, ROWS = 8;

// The loads run along a row, but the stores down a column: every lane writes a sector of its own.
__global__ void transpose_naive(const float* in, float* out, int n) {
  int x = blockIdx.x * TILE + threadIdx.x;
  for (int row = threadIdx.y; row < TILE; row += ROWS) {
    int y = blockIdx.y * TILE + row;
    if (x < n && y < n)
      out[x * n + y] = in[y * n + x];
  }
}

// The tile turns in shared memory, so both global accesses run along rows.
// With PADDING = 0 a column lies in one bank, a 32-way conflict. With 1 it spreads over all 32.
template <int PADDING>
__global__ void transpose_tiled(const float* in, float* out, int n) {
  __shared__ float tile[TILE][TILE + PADDING];
  int left = blockIdx.x * TILE, top = blockIdx.y * TILE, lane = threadIdx.x;
  for (int row = threadIdx.y; row < TILE; row += ROWS)
    if (left + lane < n && top + row < n)
      tile[row][lane] = in[(top + row) * n + left + lane];
  __syncthreads();
  for (int row = threadIdx.y; row < TILE; row += ROWS)
    if (top + lane < n && left + row < n)
      out[(left + row) * n + top + lane] = tile[lane][row];
}

template __global__ void transpose_tiled<0>(const float*, float*, int);
template __global__ void transpose_tiled<1>(const float*, float*, int);
