// Kernels that were recorded after the calibration, on an H200. No parameter is set from them.
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

__device__ unsigned mix(unsigned x) {
    x = (x ^ x >> 16) * 0x45d9f3b;
    return x ^ x >> 15;
}

__device__ float warp_sum(float value) {
    for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}

KERNEL layer_norm(const float *in, float *out, int n) {
    int row = INDEX / 32, lane = threadIdx.x % 32;
    float sum = 0, squares = 0;
    for (int i = lane; i < n; i += 32) {
        float value = in[row * n + i];
        sum += value, squares += value * value;
    }
    float mean = warp_sum(sum) / n, scale = rsqrtf(warp_sum(squares) / n - mean * mean + 1e-5f);
    for (int i = lane; i < n; i += 32) out[row * n + i] = (in[row * n + i] - mean) * scale;
}

KERNEL gelu(const float *in, float *out, int n) {
    float x = in[INDEX] + INDEX % n * 0.01f;
    out[INDEX] = 0.5f * x * (1 + tanhf(0.79788f * (x + 0.044715f * x * x * x)));
}

KERNEL fir_filter(const float *in, float *out, int taps) {
    __shared__ float tile[320];
    for (int i = threadIdx.x; i < 320; i += 256) tile[i] = in[blockIdx.x * 256 + i];
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < taps; i++) sum += tile[threadIdx.x + i] * (i + 1);
    out[INDEX] = sum;
}

KERNEL game_of_life(const unsigned char *in, unsigned char *out, int n) {
    int alive = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) alive += in[(ROW + dy & n - 1) * n + (INDEX + dx & n - 1)];
    out[ROW * n + INDEX] = alive == 3 || (alive == 4 && in[ROW * n + INDEX]);
}

KERNEL max_pool(const float *in, float *out, int n) {
    const float *at = in + 2 * ROW * n + 2 * INDEX;
    out[ROW * n / 2 + INDEX] = fmaxf(fmaxf(at[0], at[1]), fmaxf(at[n], at[n + 1]));
}

KERNEL embedding_rows(const float4 *table, float4 *out, int rows) {
    out[INDEX] = table[mix(INDEX / 32) % rows * 32 + threadIdx.x % 32];
}

KERNEL hash_insert(unsigned *table, unsigned *probes, int slots) {
    unsigned key = INDEX + 1, slot = mix(key) & slots - 1, count = 0;
    while (atomicCAS(table + slot, 0, key)) slot = slot + 1 & slots - 1, count++;
    probes[INDEX] = count;
}

KERNEL compact(const int *in, int *out, int n) {
    bool keep = mix(INDEX + in[INDEX]) % 3 == 0;
    unsigned kept = __ballot_sync(~0u, keep), lane = threadIdx.x % 32;
    int start = lane ? 0 : atomicAdd(out + n, __popc(kept));
    start = __shfl_sync(~0u, start, 0);
    if (keep) out[start + __popc(kept & (1u << lane) - 1)] = INDEX;
}

KERNEL shortest_paths_step(const int *in, int *out, int n) {
    out[ROW * n + INDEX] = min(in[ROW * n + INDEX], in[ROW * n + 7] + in[7 * n + INDEX]);
}

KERNEL lorenz(const double *in, double *out, int steps) {
    double x = in[INDEX] + 1, y = INDEX * 1e-6, z = 2;
    for (int i = 0; i < steps; i++) {
        double dx = 10 * (y - x), dy = x * (28 - z) - y, dz = x * y - 2.6 * z;
        x += 0.001 * dx, y += 0.001 * dy, z += 0.001 * dz;
    }
    out[INDEX] = x + y + z;
}

KERNEL tea_cipher(const uint2 *in, uint2 *out, int rounds) {
    uint2 v = in[INDEX];
    for (unsigned i = 0, sum = 0; i < rounds; i++) {
        sum += 0x9e3779b9;
        v.x += (v.y << 4) + 11 ^ v.y + sum ^ (v.y >> 5) + 23;
        v.y += (v.x << 4) + 37 ^ v.x + sum ^ (v.x >> 5) + 41;
    }
    out[INDEX] = v;
}

KERNEL count_primes(const int *in, int *out, int start) {
    unsigned number = start + 2 * INDEX + in[0], divisor = 3;
    while (divisor * divisor <= number && number % divisor) divisor += 2;
    out[INDEX] = divisor * divisor > number;
}

KERNEL rotate_image(const float *in, float *out, int n) {
    float x = 0.8f * INDEX + 0.6f * ROW, y = 0.8f * ROW - 0.6f * INDEX + n;
    int column = x, row = y;
    float u = x - column, v = y - row;
    const float *top = in + (row & n - 1) * n, *bottom = in + (row + 1 & n - 1) * n;
    int left = column & n - 1, right = column + 1 & n - 1;
    out[ROW * n + INDEX] = (1 - v) * ((1 - u) * top[left] + u * top[right]) + v * ((1 - u) * bottom[left] + u * bottom[right]);
}

KERNEL tridiagonal(const float *in, float *out, int n) {
    int count = gridDim.x * blockDim.x;
    float carried = 0;
    for (int i = 0; i < n; i++) out[i * count + INDEX] = carried = (in[i * count + INDEX] + 1 - carried) / (4 - carried);
}

KERNEL adam_step(const float *gradients, float *state, int n) {
    float gradient = gradients[INDEX] + 0.5f;
    float first = state[INDEX] = 0.9f * state[INDEX] + 0.1f * gradient;
    float second = state[n + INDEX] = 0.99f * state[n + INDEX] + 0.01f * gradient * gradient;
    state[2 * n + INDEX] -= 0.001f * first / (sqrtf(second) + 1e-8f);
}

KERNEL half_polynomial(const __half2 *in, __half2 *out, int degree) {
    __half2 x = in[INDEX], sum = x;
    for (int i = 0; i < degree; i++) sum = __hfma2(sum, x, __float2half2_rn(0.5f));
    out[INDEX] = sum;
}

KERNEL walsh_hadamard(const float *in, float *out, int n) {
    __shared__ float tile[512];
    tile[threadIdx.x] = in[blockIdx.x * 512 + threadIdx.x];
    tile[threadIdx.x + 256] = in[blockIdx.x * 512 + threadIdx.x + 256];
    for (int span = 1; span < n; span *= 2) {
        __syncthreads();
        int low = 2 * threadIdx.x - (threadIdx.x & span - 1);
        float a = tile[low], b = tile[low + span];
        tile[low] = a + b, tile[low + span] = a - b;
    }
    __syncthreads();
    out[blockIdx.x * 512 + threadIdx.x] = tile[threadIdx.x];
    out[blockIdx.x * 512 + threadIdx.x + 256] = tile[threadIdx.x + 256];
}

KERNEL nearest_sphere(const float4 *spheres, float *out, int count) {
    float x = INDEX * 0.001f, y = ROW * 0.001f, nearest = 1e9f;
    for (int i = 0; i < count; i++) {
        float4 sphere = spheres[i];
        float dx = x - sphere.x - 0.02f * i, dy = y - sphere.y, room = sphere.w + 0.1f - dx * dx - dy * dy;
        if (room > 0) nearest = fminf(nearest, sphere.z + 9 - sqrtf(room));
    }
    out[ROW * gridDim.x * blockDim.x + INDEX] = nearest;
}

KERNEL split_structs(const float *in, float *out, int n) {
    for (int field = 0; field < 6; field++) out[field * n + INDEX] = in[6 * INDEX + field];
}

KERNEL reverse_bits_order(const float *in, float *out, int bits) { out[__brev(INDEX) >> 32 - bits] = in[INDEX]; }
