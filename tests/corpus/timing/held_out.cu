// Kernels for measuring the timing model. No rule or parameter may come from them.
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

__device__ unsigned mix(unsigned x) {
    x = (x ^ x >> 16) * 0x45d9f3b;
    return x ^ x >> 15;
}

KERNEL aes_rounds(const uint4 *in, uint4 *out, int rounds) {
    __shared__ unsigned table[256];
    table[threadIdx.x] = mix(threadIdx.x + 1);
    __syncthreads();
    uint4 s = in[INDEX];
    s.x += mix(INDEX), s.y += mix(s.x), s.z += mix(s.y), s.w += mix(s.z);
    auto column = [&](unsigned a, unsigned b, unsigned c, unsigned d) {
        return table[a & 255] ^ __byte_perm(table[b >> 8 & 255], 0, 0x2103) ^ table[c >> 16 & 255] << 1 ^ table[d >> 24];
    };
    for (int i = 0; i < rounds; i++)
        s = {column(s.x, s.y, s.z, s.w), column(s.y, s.z, s.w, s.x), column(s.z, s.w, s.x, s.y), column(s.w, s.x, s.y, s.z)};
    out[INDEX] = s;
}

KERNEL back_project(const float *in, float *out, int angles) {
    float sum = 0, x = INDEX - 256.0f, y = ROW - 256.0f;
    for (int a = 0; a < angles; a++) {
        float place = x * __cosf(a * 0.049f) + y * __sinf(a * 0.049f) + 384, part = place - floorf(place);
        sum += in[a * 768 + int(place)] * (1 - part) + in[a * 768 + int(place) + 1] * part;
    }
    out[ROW * 512 + INDEX] = sum;
}

KERNEL batch_statistics(const float *in, float *out, int pixels) {
    __shared__ float2 parts[8];
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < pixels; i += 256) {
        float value = in[blockIdx.x * pixels + i];
        sum += value, squares += value * value;
    }
    for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step), squares += __shfl_down_sync(~0u, squares, step);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = {sum, squares};
    __syncthreads();
    if (threadIdx.x < 8) atomicAdd(out + blockIdx.x % 64 * 2, parts[threadIdx.x].x), atomicAdd(out + blockIdx.x % 64 * 2 + 1, parts[threadIdx.x].y);
}

KERNEL box_overlaps(const float4 *boxes, unsigned long long *out, int n) {
    __shared__ float4 tile[64];
    tile[threadIdx.x] = boxes[blockIdx.y * 64 + threadIdx.x];
    __syncthreads();
    float4 a = boxes[INDEX];
    unsigned long long found = 0;
    for (int i = 0; i < 64; i++) {
        float4 b = tile[i];
        float both = fmaxf(fminf(a.z, b.z) - fmaxf(a.x, b.x) + 1, 0) * fmaxf(fminf(a.w, b.w) - fmaxf(a.y, b.y) + 1, 0);
        float areas = (a.z - a.x + 1) * (a.w - a.y + 1) + (b.z - b.x + 1) * (b.w - b.y + 1);
        if (both > 0.5f * (areas - both)) found |= 1ull << i;
    }
    out[INDEX * (n / 64) + blockIdx.y] = found;
}

KERNEL complex_product(const double2 *in, double2 *out, int n) {
    double2 a = in[INDEX], b = in[n + INDEX];
    out[INDEX] = {(a.x * b.x - a.y * b.y) * 0.5, (a.x * b.y + a.y * b.x) * 0.5};
}

KERNEL convolution_layer(const float *in, float *out, int channels) {
    const float *weights = in + channels * 66 * 66 + blockIdx.z * channels * 9;
    float sum = 0;
    for (int c = 0; c < channels; c++)
        for (int i = 0; i < 9; i++) sum += weights[c * 9 + i] * in[(c * 66 + ROW + i / 3) * 66 + INDEX + i % 3];
    out[(blockIdx.z * 64 + ROW) * 64 + INDEX] = fmaxf(sum, 0);
}

KERNEL coulomb_grid(const float4 *atoms, float *out, int count) {
    float energy = 0;
    for (int i = 0; i < count; i++) {
        float4 atom = atoms[i];
        float x = INDEX * 0.1f - atom.x, y = ROW * 0.1f - atom.y;
        energy += atom.w * rsqrtf(x * x + y * y + atom.z + 1);
    }
    out[ROW * 512 + INDEX] += energy;
}

KERNEL dropout(const float4 *in, float4 *out, int seed) {
    uint4 c = {INDEX, 0, 0, 0};
    unsigned key = seed;
    for (int i = 0; i < 10; i++, key += 0x9e3779b9)
        c = {__umulhi(0xcd9e8d57, c.z) ^ c.y ^ key, 0xcd9e8d57 * c.z, __umulhi(0xd2511f53, c.x) ^ c.w ^ ~key, 0xd2511f53 * c.x};
    float4 v = in[INDEX];
    out[INDEX] = {c.x >> 29 ? v.x * 1.14f : 0, c.y >> 29 ? v.y * 1.14f : 0, c.z >> 29 ? v.z * 1.14f : 0, c.w >> 29 ? v.w * 1.14f : 0};
}

KERNEL eliminate_column(const float *pivots, float *matrix, int n) {
    if (ROW > 100 && INDEX >= 100) matrix[ROW * n + INDEX] -= pivots[ROW] * matrix[100 * n + INDEX];
}

KERNEL ellpack_product(const int *in, float *out, int rows) {
    const float *values = (const float *)in + 12 * rows;
    float sum = 0;
    for (int i = 0; i < 12; i++) sum += values[i * rows + INDEX] * out[(in[i * rows + INDEX] + INDEX + i * i * 37) % rows];
    out[rows + INDEX] = sum;
}

KERNEL frontier_expand(const int *levels, int *next, int nodes) {
    if (mix(INDEX + levels[INDEX]) % 8) return;
    for (int edge = mix(INDEX + 1) % 10; edge >= 0; edge--) {
        int neighbour = mix(INDEX * 10 + edge) & nodes - 1;
        if (levels[neighbour] == 0) next[neighbour] = 1;
    }
}

KERNEL haar_step(const float2 *in, float *out, int n) {
    float2 top = in[ROW * n + INDEX], bottom = in[ROW * n + n / 2 + INDEX];
    out[ROW * n + INDEX] = top.x + top.y + bottom.x + bottom.y;
    out[ROW * n + n / 2 + INDEX] = top.x - top.y + bottom.x - bottom.y;
    out[(ROW + n / 2) * n + INDEX] = top.x + top.y - bottom.x - bottom.y;
    out[(ROW + n / 2) * n + n / 2 + INDEX] = top.x - top.y - bottom.x + bottom.y;
}

KERNEL hough_votes(const unsigned char *in, int *votes, int angles) {
    if (mix(ROW * 1024 + INDEX + in[ROW * 1024 + INDEX]) % 32) return;
    for (int a = 0; a < angles; a++) atomicAdd(votes + a * 4096 + int(INDEX * __cosf(a * 0.1f) + ROW * __sinf(a * 0.1f) + 2048), 1);
}

KERNEL insertion_sort(const unsigned *in, unsigned *out, int n) {
    unsigned keys[24];
    for (int i = 0; i < n; i++) {
        unsigned key = mix(INDEX * n + i) + in[i];
        int j = i;
        for (; j > 0 && keys[j - 1] > key; j--) keys[j] = keys[j - 1];
        keys[j] = key;
    }
    out[INDEX] = keys[n / 2];
}

KERNEL lstm_cell(const float *gates, float *state, int n) {
    auto sigmoid = [&](int gate) { return 1 / (1 + expf(-gates[gate * n + INDEX] - 0.3f)); };
    float cell = sigmoid(0) * state[INDEX] + sigmoid(1) * tanhf(gates[2 * n + INDEX] + 0.7f);
    state[INDEX] = cell, state[n + INDEX] = sigmoid(3) * tanhf(cell);
}

KERNEL newton_fractal(const int *in, int *out, int limit) {
    double x = INDEX / 128.0 - 2.001 + in[0], y = ROW / 128.0 - 2.001;
    int step = 0;
    for (; step < limit; step++) {
        double real = x * x - y * y, imaginary = 2 * x * y, size = 3 * (real * real + imaginary * imaginary);
        double dx = real / size - x / 3, dy = -imaginary / size - y / 3;
        x += dx, y += dy;
        if (dx * dx + dy * dy < 1e-8) break;
    }
    out[ROW * 512 + INDEX] = step;
}

KERNEL option_paths(const float *in, float *out, int steps) {
    unsigned state = mix(INDEX + 1);
    float price = 100 + in[0], sum = 0;
    for (int i = 0; i < steps; i++) {
        float u = ((state = state * 1664525 + 1013904223) >> 8) * 0x1p-24f + 1e-7f;
        float v = ((state = state * 1664525 + 1013904223) >> 8) * 0x1p-23f;
        sum += price *= expf(0.001f + 0.02f * sqrtf(fabsf(2 * logf(u))) * cospif(v));
    }
    out[INDEX] = fmaxf(sum / steps - 100, 0);
}

KERNEL pattern_count(const unsigned char *text, int *out, int length) {
    int matched = 0;
    while (matched < length && (text[INDEX + matched] + mix(INDEX + matched) & 3) == matched % 4) matched++;
    int count = __syncthreads_count(matched == length);
    if (threadIdx.x == 0) out[blockIdx.x] = count;
}

KERNEL pointer_jump(const int *in, int *out, int n) {
    int next = mix(INDEX) + in[INDEX] & n - 1;
    out[INDEX] = next + in[next], out[n + INDEX] = in[n + INDEX] + in[n + next];
}

KERNEL row_convolution(const float *in, float *out, int n) {
    __shared__ float tile[4][288];
    for (int x = threadIdx.x; x < 288; x += 32) tile[threadIdx.y][x] = in[ROW * (n + 32) + blockIdx.x * 256 + x];
    __syncthreads();
    for (int x = threadIdx.x; x < 256; x += 32) {
        float sum = 0;
        for (int i = 0; i < 17; i++) sum += tile[threadIdx.y][x + 8 + i] * (1.0f / (1 + (i - 8) * (i - 8)));
        out[ROW * n + blockIdx.x * 256 + x] = sum;
    }
}

KERNEL sha_schedule(const unsigned *in, unsigned *out, int n) {
    auto turn = [](unsigned x, int by) { return x >> by | x << 32 - by; };
    unsigned w[16], sum = 0;
    for (int i = 0; i < 16; i++) w[i] = in[i * n + INDEX] + i;
#pragma unroll
    for (int i = 16; i < 64; i++) {
        unsigned a = w[(i + 1) % 16], b = w[(i + 14) % 16];
        sum += w[i % 16] += (turn(a, 7) ^ turn(a, 18) ^ a >> 3) + w[(i + 9) % 16] + (turn(b, 17) ^ turn(b, 19) ^ b >> 10);
    }
    out[INDEX] = sum;
}

KERNEL skin_vertices(const float4 *in, float4 *out, int bones) {
    float4 v = in[3 * bones + INDEX], sum = {};
    for (int i = 0; i < 4; i++) {
        const float4 *m = in + 3 * (mix(INDEX / 8 + i) % bones);
        auto dot = [&](float4 row) { return 0.25f * (row.x * v.x + row.y * v.y + row.z * v.z + row.w); };
        sum.x += dot(m[0]), sum.y += dot(m[1]), sum.z += dot(m[2]);
    }
    out[INDEX] = sum;
}

KERNEL warp_sort(const unsigned *in, unsigned *out, int n) {
    unsigned lane = threadIdx.x % 32, key = mix(INDEX + n) + in[INDEX];
    for (int size = 2; size <= 32; size *= 2)
        for (int step = size / 2; step; step /= 2) {
            unsigned other = __shfl_xor_sync(~0u, key, step);
            key = !(lane & size) == !(lane & step) ? min(key, other) : max(key, other);
        }
    out[INDEX] = key;
}

KERNEL yuv_to_half(const unsigned char *in, __half *out, int n) {
    const unsigned char *colour = in + n * n + ROW / 2 * n + (INDEX & ~1);
    float y = in[ROW * n + INDEX] - 16, u = colour[0] - 128, v = colour[1] - 128;
    __half *pixel = out + 3 * (ROW * n + INDEX);
    pixel[0] = __saturatef(0.00456f * y + 0.00626f * v), pixel[2] = __saturatef(0.00456f * y + 0.00791f * u);
    pixel[1] = __saturatef(0.00456f * y - 0.00153f * u - 0.00319f * v);
}
