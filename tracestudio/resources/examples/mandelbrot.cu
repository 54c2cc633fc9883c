// A warp stays in the loop until its slowest lane leaves, so the edge of the set wastes the most lanes.
__global__ void mandelbrot(int* image, int n, int limit) {
  int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= n || row >= n) return;
  float real = 2.6f * column / n - 2.0f, imaginary = 2.6f * row / n - 1.3f;
  float x = 0, y = 0;
  int steps = 0;
  while (steps < limit && x * x + y * y < 4) {
    float next_x = x * x - y * y + real;
    y = 2 * x * y + imaginary;
    x = next_x;
    steps++;
  }
  image[row * n + column] = steps;
}
