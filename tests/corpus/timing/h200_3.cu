#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

__device__ unsigned mix(unsigned x) {
    x = (x ^ x >> 16) * 0x45d9f3b;
    return x ^ x >> 15;
}

KERNEL attention_row(const float *in, float *out, int keys) {
    int lane = threadIdx.x % 32;
    float query = in[INDEX], largest = -1e30f, total = 0, sum = 0;
    for (int key = 0; key < keys; key++) {
        float score = query * in[key * 64 + lane];
        for (int step = 16; step; step /= 2) score += __shfl_xor_sync(~0u, score, step);
        float top = fmaxf(largest, score), old = __expf(largest - top), weight = __expf(score - top);
        total = total * old + weight, sum = sum * old + weight * in[key * 64 + 32 + lane], largest = top;
    }
    out[INDEX] = sum / total;
}

KERNEL bilateral(const float *in, float *out, int n) {
    float centre = in[(ROW + 2) * (n + 4) + INDEX + 2], sum = 0, total = 0;
    for (int y = 0; y < 5; y++)
        for (int x = 0; x < 5; x++) {
            float value = in[(ROW + y) * (n + 4) + INDEX + x] + x;
            float weight = expf(-(value - centre) * (value - centre) - 0.2f * ((x - 2) * (x - 2) + (y - 2) * (y - 2)));
            sum += weight * value, total += weight;
        }
    out[ROW * n + INDEX] = sum / total;
}

KERNEL bloom_query(const unsigned *filter, unsigned char *out, int words) {
    unsigned hash = INDEX, hits = 0;
    for (int i = 0; i < 4; i++) hash = mix(hash + 77), hits += filter[hash / 32 % words] >> hash % 32 & 1;
    out[INDEX] = hits == 4;
}

KERNEL chacha(const uint4 *in, uint4 *out, int rounds) {
    unsigned s[16];
    for (int i = 0; i < 16; i++) s[i] = INDEX * (i + 1) + i;
    auto quarter = [&](int a, int b, int c, int d) {
        s[a] += s[b], s[d] = __funnelshift_l(s[d] ^ s[a], s[d] ^ s[a], 16);
        s[c] += s[d], s[b] = __funnelshift_l(s[b] ^ s[c], s[b] ^ s[c], 12);
        s[a] += s[b], s[d] = __funnelshift_l(s[d] ^ s[a], s[d] ^ s[a], 8);
        s[c] += s[d], s[b] = __funnelshift_l(s[b] ^ s[c], s[b] ^ s[c], 7);
    };
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < 4; i++) quarter(i, 4 + i, 8 + i, 12 + i);
        for (int i = 0; i < 4; i++) quarter(i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
    }
    for (int i = 0; i < 4; i++) {
        uint4 v = in[4 * INDEX + i];
        out[4 * INDEX + i] = {v.x ^ s[4 * i], v.y ^ s[4 * i + 1], v.z ^ s[4 * i + 2], v.w ^ s[4 * i + 3]};
    }
}

KERNEL cholesky_4x4(const double *in, double *out, int n) {
    double a[4][4];
    for (int i = 0; i < 4; i++)
        for (int j = 0; j <= i; j++) {
            double sum = in[(i * 4 + j) * n + INDEX] + (i == j ? 5 : 1);
            for (int k = 0; k < j; k++) sum -= a[i][k] * a[j][k];
            out[(i * 4 + j) * n + INDEX] = a[i][j] = i == j ? sqrt(sum) : sum / a[j][j];
        }
}

KERNEL cross_entropy(const float *in, float *out, int n) {
    if (INDEX >= n) return;
    float logit = in[INDEX] + INDEX % 7 - 3.5f, label = in[n + INDEX];
    out[INDEX] = fmaxf(logit, 0) - logit * label + log1pf(expf(-fabsf(logit)));
}

KERNEL dequantise_rows(const unsigned *in, float *out, int words) {
    int row = INDEX / 32;
    float sum = 0;
    for (int i = threadIdx.x % 32; i < words; i += 32) {
        unsigned packed = in[row * words + i];
        for (int j = 0; j < 8; j++) sum += (int(packed >> 4 * j & 15) - 8) * out[j * words + i];
    }
    for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) out[8 * words + row] = sum;
}

KERNEL euclid(const unsigned *in, unsigned *out, int n) {
    unsigned a = mix(INDEX) + in[INDEX], b = mix(INDEX + n);
    while (b) {
        unsigned rest = a % b;
        a = b, b = rest;
    }
    out[INDEX] = a;
}

KERNEL exponential_average(const float *in, float *out, int length) {
    float mean = 0;
    for (int t = 0, at = INDEX; t < length; t++, at += gridDim.x * blockDim.x) out[at] = mean += 0.1f * (in[at] - mean);
}

KERNEL grid_deposit(const float2 *in, float *out, int n) {
    float x = in[INDEX].x + mix(INDEX) % 4000 * 0.063f, y = in[INDEX].y + INDEX / 4096 * 1.7f;
    float right = x - floorf(x), down = y - floorf(y), *cell = out + int(y) * n + int(x);
    atomicAdd(cell, (1 - right) * (1 - down)), atomicAdd(cell + 1, right * (1 - down));
    atomicAdd(cell + n, (1 - right) * down), atomicAdd(cell + n + 1, right * down);
}

KERNEL half_swish(const __half *in, __half *out, int n) {
    for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) {
        float gate = in[i];
        out[i] = __float2half(gate / (1 + __expf(-gate)) + 1) * in[n + i];
    }
}

KERNEL ising_sweep(const signed char *in, signed char *out, int n) {
    int x = 2 * INDEX + ROW % 2, y = ROW, edge = n - 1, spin = in[y * n + x] | 1;
    int field = in[y * n + (x + 1 & edge)] + in[y * n + (x - 1 & edge)] + in[(y + 1 & edge) * n + x] + in[(y - 1 & edge) * n + x];
    if (mix(y * n + x) * 0x1p-32f < __expf(-0.88f * spin * (field + 1))) out[y * n + x] = -spin;
}

KERNEL lennard_jones(const float4 *in, float4 *out, int neighbours) {
    float4 own = in[INDEX], force = {};
    for (int i = 0; i < neighbours; i++) {
        float4 other = in[INDEX + mix(INDEX * 64 + i) % 512];
        float x = other.x - own.x + 1, y = other.y - own.y, z = other.z - own.z;
        float inverse = 1 / (x * x + y * y + z * z), sixth = inverse * inverse * inverse;
        float pull = inverse * sixth * (48 * sixth - 24);
        force.x += pull * x, force.y += pull * y, force.z += pull * z;
    }
    out[INDEX] = force;
}

KERNEL merge_runs(const unsigned *in, unsigned *out, int length) {
    const unsigned *left = in + 2 * length * INDEX, *right = left + length;
    int i = 0, j = 0;
    while (i < length && j < length) {
        unsigned a = left[i] + 8 * i + mix(INDEX + i) % 8, b = right[j] + 8 * j + 4;
        out[2 * length * INDEX + i + j] = min(a, b);
        a < b ? i++ : j++;
    }
}

KERNEL morton_codes(const float3 *in, unsigned *out, int side) {
    auto spread = [&](float place) {
        unsigned v = fminf(fmaxf(place * side, 0), side - 1);
        v = v * 0x10001 & 0xff0000ff, v = v * 0x101 & 0x0f00f00f, v = v * 0x11 & 0xc30c30c3;
        return v * 5 & 0x49249249;
    };
    float3 point = in[INDEX];
    out[INDEX] = spread(point.x) * 4 + spread(point.y) * 2 + spread(point.z);
}

KERNEL permute_channels(const float *in, float *out, int channels) {
    int pixels = gridDim.x * blockDim.x / channels;
    out[INDEX] = in[INDEX % channels * pixels + INDEX / channels];
}

KERNEL radix_count(const unsigned *in, unsigned *out, int each) {
    __shared__ unsigned counts[256];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int i = 0; i < each; i++) {
        int at = (blockIdx.x * each + i) * 256 + threadIdx.x;
        atomicAdd(counts + (mix(in[at] + at) >> 8 & 255), 1);
    }
    __syncthreads();
    out[threadIdx.x * gridDim.x + blockIdx.x] = counts[threadIdx.x];
}

KERNEL ray_march(const float *in, float *out, int n) {
    float u = (INDEX - n / 2.0f) / n, v = (ROW - n / 2.0f) / n, w = rsqrtf(u * u + v * v + 1), travelled = in[0];
    for (int step = 0; step < 48 && travelled < 12; step++) {
        float x = u * w * travelled, y = v * w * travelled, z = w * travelled - 4;
        float gap = fminf(sqrtf(x * x + y * y + z * z) - 1, y + 1.2f);
        if (gap < 0.002f) break;
        travelled += gap;
    }
    out[ROW * n + INDEX] = travelled;
}

KERNEL red_black(const double *sources, double *grid, int n) {
    int at = (ROW + 1) * (n + 2) + 2 * INDEX + ROW % 2 + 1;
    grid[at] += 1.7 * (0.25 * (grid[at - 1] + grid[at + 1] + grid[at - n - 2] + grid[at + n + 2] - sources[at]) - grid[at]);
}

KERNEL segment_sums(const float *in, float *out, int length) {
    int lane = threadIdx.x % 32, segment = INDEX / length;
    float sum = in[INDEX];
    for (int step = 1; step < 32; step *= 2) {
        float other = __shfl_up_sync(~0u, sum, step);
        if (__shfl_up_sync(~0u, segment, step) == segment && lane >= step) sum += other;
    }
    if (lane == 31 || (INDEX + 1) % length == 0) atomicAdd(out + segment, sum);
}

KERNEL stereo_match(const unsigned *in, unsigned *out, int n) {
    unsigned least = ~0u;
    for (int shift = 0; shift < 16; shift++) {
        unsigned cost = 0;
        for (int y = 0; y < 3; y++) cost += __vsadu4(in[(ROW + y) * n + INDEX], in[(ROW + y + n) * n + INDEX + shift]);
        least = min(least, cost << 4 | shift);
    }
    out[ROW * n + INDEX] = least & 15;
}

KERNEL byte_matmul(const int *in, int *out, int n) {
    __shared__ int a[16][17], b[16][17];
    int sum = 0, x = threadIdx.x, y = threadIdx.y;
    for (int k = 0; k < n / 4; k += 16) {
        a[y][x] = in[ROW * n / 4 + k + x], b[y][x] = in[(n + blockIdx.x * 16 + y) * n / 4 + k + x];
        __syncthreads();
        for (int i = 0; i < 16; i++) sum = __dp4a(a[y][i], b[x][i], sum);
        __syncthreads();
    }
    out[ROW * n + INDEX] = sum;
}

KERNEL upsample(const float *in, float *out, int n) {
    float x = INDEX * 0.4f, y = ROW * 0.4f, right = x - int(x), down = y - int(y);
    const float *at = in + int(y) * n + int(x);
    out[ROW * n + INDEX] = (at[0] + right * (at[1] - at[0])) * (1 - down) + (at[n] + right * (at[n + 1] - at[n])) * down;
}

KERNEL viterbi(const float *in, float *out, int steps) {
    __shared__ float scores[2][64];
    scores[0][threadIdx.x] = in[INDEX];
    for (int t = 0; t < steps; t++) {
        __syncthreads();
        float best = -1e30f;
        for (int from = 0; from < 64; from++) best = fmaxf(best, scores[t % 2][from] + in[from * 64 + threadIdx.x]);
        scores[1 - t % 2][threadIdx.x] = out[INDEX + t * gridDim.x * 64] = best;
    }
}
