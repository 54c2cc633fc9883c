// Kernels of other kinds than those in kernels/, to show whether the engine's speed holds in general.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL transpose(const float *in, float *out, int n) {
    __shared__ float tile[32][33];
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * n + x];
    __syncthreads();
    x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8) out[(y + j) * n + x] = tile[threadIdx.x][threadIdx.y + j];
}

KERNEL warp_scan(const int *in, int *out) {
    int sum = in[INDEX];
    for (int step = 1; step < 32; step *= 2) {
        int left = __shfl_up_sync(~0u, sum, step);
        if (threadIdx.x % 32 >= step) sum += left;
    }
    out[INDEX] = sum;
}

KERNEL hash(unsigned *keys, int rounds) {
    unsigned key = keys[INDEX];
    for (int round = 0; round < rounds; round++) key = (key ^ key >> 15) * 0x2c1b3c6dU + round;
    keys[INDEX] = key;
}

KERNEL naive_matmul(const float *a, const float *b, float *c, int n) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, column = INDEX;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

KERNEL convolve(const float *in, const float *weights, float *out, int n, int taps) {
    for (size_t i = INDEX; i + taps <= n; i += gridDim.x * blockDim.x) {
        float sum = 0;
        for (int tap = 0; tap < taps; tap++) sum += in[i + tap] * weights[tap];
        out[i] = sum;
    }
}

KERNEL scale4(const float4 *in, float4 *out) {
    float4 v = in[INDEX];
    out[INDEX] = make_float4(2 * v.x + 1, 2 * v.y + 1, 2 * v.z + 1, 2 * v.w + 1);
}

KERNEL binary_search(const int *sorted, int n, int *keys) {
    int key = keys[INDEX], low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle;
    }
    keys[INDEX] = low;
}

KERNEL collatz(int *steps) {
    int count = 0;
    for (unsigned long long x = INDEX + 1; x != 1; count++) x = x % 2 ? 3 * x + 1 : x / 2;
    steps[INDEX] = count;
}

KERNEL softmax(const float *in, float *out, int width) {
    const float *row = in + (size_t)INDEX / 32 * width;
    float sum = 0;
    for (int i = threadIdx.x % 32; i < width; i += 32) sum += expf(row[i]);
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    for (int i = threadIdx.x % 32; i < width; i += 32) out[row - in + i] = expf(row[i]) / sum;
}

KERNEL grid_3d(const double *in, double *out, int n) {
    int i = INDEX, x = i % n, y = i / n % n, z = i / n / n;
    if (x && y && z && x < n - 1 && y < n - 1 && z < n - 1)
        out[i] = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n] - 6 * in[i];
}
