// Microbenchmarks, each bound by one part of the GPU. The h100 preset's parameters are set from them.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__device__ unsigned scramble(unsigned x) {
    x *= 0x9E3779B1u;
    x ^= x >> 15;
    x *= 0x85EBCA6Bu;
    return x ^ x >> 13;
}

template <class T, int Chains, class Step> __device__ void chains(T *data, int rounds, Step step) {
    T x = data[INDEX], v[Chains], sum = 0;
    for (int k = 0; k < Chains; k++) v[k] = x + k + 1;
#pragma unroll 8
    for (int r = 0; r < rounds; r++)
        for (int k = 0; k < Chains; k++) v[k] = step(v[k], x);
    for (int k = 0; k < Chains; k++) sum += v[k];
    data[INDEX] = sum;
}

KERNEL nothing(int *out, int never) { if (INDEX == never) *out = 1; }
KERNEL f64_throughput(double *d, int n) { chains<double, 8>(d, n, [](double v, double x) { return fma(v, x, 0.5); }); }
KERNEL f64_latency(double *d, int n) { chains<double, 1>(d, n, [](double v, double x) { return fma(v, x, 0.5); }); }
KERNEL f32_latency(float *d, int n) { chains<float, 1>(d, n, [](float v, float x) { return fmaf(v, x, 0.5f); }); }
KERNEL f32_divide(float *d, int n) { chains<float, 2>(d, n, [](float v, float x) { return (x + 3) / v; }); }
KERNEL f32_root(float *d, int n) { chains<float, 2>(d, n, [](float v, float x) { return sqrtf(v + x); }); }
KERNEL f64_divide(double *d, int n) { chains<double, 2>(d, n, [](double v, double x) { return (x + 3) / v; }); }
KERNEL f64_root(double *d, int n) { chains<double, 2>(d, n, [](double v, double x) { return sqrt(v + x); }); }
KERNEL integer_divide(int *d, int n) { chains<int, 2>(d, n, [](int v, int x) { return 999983 / (v + x + 1) + 1; }); }
KERNEL integer_hash(unsigned *d, int n) { chains<unsigned, 4>(d, n, [](unsigned v, unsigned x) { return scramble(v + x); }); }
KERNEL shuffles(float *d, int n) { chains<float, 1>(d, n, [](float v, float x) { return x + __shfl_xor_sync(~0u, v, 1); }); }
KERNEL barriers(float *d, int n) { chains<float, 1>(d, n, [](float v, float x) { __syncthreads(); return v * x + 1; }); }

KERNEL short_loop(float *data, int rounds) {
    float x = data[INDEX], v = x;
#pragma unroll 1
    for (int r = 0; r < rounds; r++) v = fmaf(v, x, 0.5f);
    data[INDEX] = v;
}

KERNEL divergent_loop(float *data, int rounds) {
    float x = data[INDEX], v = x;
#pragma unroll 1
    for (int r = 0; r < rounds; r++) {
#pragma unroll 1
        for (int s = 0; s < (threadIdx.x + r) % 4; s++) v = fmaf(v, x, 0.5f);
        v += x;
    }
    data[INDEX] = v;
}

KERNEL shared_chase(int *out, int steps) {
    __shared__ int next[1024];
    for (int e = threadIdx.x; e < 1024; e += blockDim.x) next[e] = (e + 32) & 1023;
    __syncthreads();
    int at = threadIdx.x;
#pragma unroll 8
    for (int s = 0; s < steps; s++) at = next[at];
    out[INDEX] = at;
}

KERNEL shared_atomics(unsigned *out, unsigned mask, int rounds) {
    __shared__ unsigned bins[1024];
    for (int e = threadIdx.x; e < 1024; e += blockDim.x) bins[e] = 0;
    __syncthreads();
    for (int r = 0; r < rounds; r++) atomicAdd(&bins[scramble(INDEX * rounds + r) & mask], r);
    __syncthreads();
    out[INDEX] = bins[threadIdx.x];
}

KERNEL global_atomics(float *bins, unsigned mask) { atomicAdd(&bins[scramble(INDEX) & mask], 1.0f); }
KERNEL integer_atomics(unsigned *bins, unsigned mask) { atomicAdd(&bins[scramble(INDEX) & mask], 1); }
KERNEL ordered_atomics(float *bins, unsigned mask) { atomicAdd(&bins[INDEX & mask], 1.0f); }
KERNEL copy_words(const float *in, float *out) { out[INDEX] = in[INDEX]; }
KERNEL fill_words(float *out, unsigned stride) { out[INDEX * stride] = 1; }
KERNEL scatter_words(float *out, unsigned mask) { out[scramble(INDEX) & mask] = 1; }

KERNEL gather_words(const float *in, float *out, unsigned mask, int rounds) {
    float sum = 0;
#pragma unroll 4
    for (int r = 0; r < rounds; r++) sum += in[scramble(INDEX * rounds + r) & mask];
    out[INDEX] = sum;
}

// Coalesced reads of a footprint that lies in L1, L2 or DRAM.
KERNEL sweep(const float4 *in, float *out, unsigned mask, unsigned step, int rounds) {
    float sum = 0;
#pragma unroll 4
    for (int r = 0; r < rounds; r++) {
        float4 v = in[(INDEX + r * step) & mask];
        sum += v.x + v.y + v.z + v.w;
    }
    out[INDEX] = sum;
}

KERNEL chase(const unsigned *data, unsigned *out, unsigned stride, unsigned mask, int steps) {
    unsigned at = threadIdx.x;
#pragma unroll 1
    for (int s = 0; s < steps; s++) at = (at + stride + data[at]) & mask;
    out[threadIdx.x] = at;
}

KERNEL strided_sum(const float *in, float *out, unsigned stride, unsigned mask, int rounds) {
    float sum = 0;
#pragma unroll 4
    for (int r = 0; r < rounds; r++) sum += in[(INDEX * stride + r) & mask];
    out[INDEX] = sum;
}

KERNEL local_table(float *data, int rounds) {
    float table[32], sum = 0;
    for (int k = 0; k < 32; k++) table[k] = data[INDEX] + k;
    for (int r = 0; r < rounds; r++) sum += table[(r * 7 + blockIdx.x) & 31];
    data[INDEX] = sum;
}

KERNEL matrix_units(float *data, int rounds) {
    unsigned a = __float_as_uint(data[INDEX]);
    float c[4][4] = {}, sum = 0;
    for (int k = 0; k < 4; k++) c[k][0] = k;
#pragma unroll 4
    for (int r = 0; r < rounds; r++)
        for (int k = 0; k < 4; k++)
            asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
                         : "+f"(c[k][0]), "+f"(c[k][1]), "+f"(c[k][2]), "+f"(c[k][3]) : "r"(a));
    for (int k = 0; k < 16; k++) sum += c[k / 4][k % 4];
    data[INDEX] = sum;
}
