#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

__device__ unsigned mix(unsigned x) {
    x = (x ^ x >> 16) * 0x45d9f3b;
    return x ^ x >> 15;
}

KERNEL sobel(const unsigned char *in, unsigned char *out, int n) {
    const unsigned char *at = in + (ROW + 1) * (n + 2) + INDEX + 1, *up = at - n - 2, *down = at + n + 2;
    int across = up[1] - up[-1] + 2 * (at[1] - at[-1]) + down[1] - down[-1];
    int along = down[-1] - up[-1] + 2 * (down[0] - up[0]) + down[1] - up[1];
    out[ROW * n + INDEX] = min(255, abs(across) + abs(along));
}

KERNEL rotary_embedding(const float2 *in, float2 *out, int width) {
    float sine, cosine;
    __sincosf(INDEX / width * __powf(10000.0f, -float(INDEX % width) / width), &sine, &cosine);
    float2 pair = in[INDEX];
    out[INDEX] = {pair.x * cosine - pair.y * sine, pair.x * sine + pair.y * cosine};
}

KERNEL quantise(const float4 *in, char4 *out, int levels) {
    float4 v = in[INDEX];
    float largest = fmaxf(fmaxf(fabsf(v.x), fabsf(v.y)), fmaxf(fabsf(v.z), fabsf(v.w))) + 1;
    for (int step = 16; step; step /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, step));
    float scale = levels / largest;
    out[INDEX] = make_char4(rintf(v.x * scale), rintf(v.y * scale), rintf(v.z * scale), rintf(v.w * scale));
}

KERNEL bfloat_average(const __nv_bfloat162 *in, __nv_bfloat162 *out, int n) {
    __nv_bfloat162 sum = in[INDEX];
    for (int i = 1; i < 4; i++) sum += in[i * n + INDEX];
    out[INDEX] = sum * __float2bfloat162_rn(0.25f);
}

KERNEL checksum(const unsigned *in, unsigned *out, int words) {
    unsigned sum = INDEX;
    for (int i = 0; i < words; i++) {
        sum ^= in[i * gridDim.x * blockDim.x + INDEX];
        for (int bit = 0; bit < 32; bit++) sum = sum >> 1 ^ (sum & 1 ? 0xedb88320 : 0);
    }
    out[INDEX] = sum;
}

KERNEL hamming_nearest(const ulonglong2 *codes, int *out, int count) {
    unsigned long long low = mix(INDEX) * 0x9e3779b97f4a7c15, high = low * low;
    int least = 128, nearest = 0;
    for (int i = 0; i < count; i++) {
        ulonglong2 code = codes[i];
        int distance = __popcll(code.x ^ low) + __popcll(code.y ^ high);
        if (distance < least) least = distance, nearest = i;
    }
    out[INDEX] = nearest;
}

KERNEL binomial_tree(const float *in, float *out, int steps) {
    __shared__ float values[257];
    values[threadIdx.x] = fmaxf((in[blockIdx.x] + 30) * __expf(0.01f * (2.0f * threadIdx.x - steps)) - 25, 0);
    for (int step = steps; step > 0; step--) {
        __syncthreads();
        float next = threadIdx.x < step ? 0.51f * values[threadIdx.x + 1] + 0.48f * values[threadIdx.x] : 0;
        __syncthreads();
        values[threadIdx.x] = next;
    }
    if (threadIdx.x == 0) out[blockIdx.x] = values[0];
}

KERNEL kepler(const double *in, double *out, int rounds) {
    double mean = in[INDEX] + INDEX % 1000 * 0.006, anomaly = mean;
    for (int i = 0; i < rounds; i++) anomaly -= (anomaly - 0.3 * sin(anomaly) - mean) / (1 - 0.3 * cos(anomaly));
    out[INDEX] = anomaly;
}

KERNEL push_rank(const float *in, float *out, int nodes) {
    int degree = 1 + mix(INDEX) % 12;
    float share = (in[INDEX] + 1) / degree;
    for (int edge = 0; edge < degree; edge++) atomicAdd(out + mix(INDEX * 16 + edge) % nodes, share);
}

KERNEL lattice_stream(const float *in, float *out, int n) {
    float flows[9], density = 1;
    for (int i = 0; i < 9; i++) density += flows[i] = in[(i * n + ROW) * n + INDEX];
    for (int i = 0; i < 9; i++) {
        int x = INDEX + i % 3 - 1 & n - 1, y = ROW + i / 3 - 1 & n - 1;
        out[(i * n + y) * n + x] = flows[i] + 0.6f * (density * (0.11f + i * 0.001f) - flows[i]);
    }
}

KERNEL edit_distance(const unsigned char *text, int *out, int length) {
    int row[17];
    for (int j = 0; j <= 16; j++) row[j] = j;
    unsigned word = mix(INDEX);
    for (int i = 1; i <= length; i++) {
        int diagonal = row[0], letter = text[i] + i & 3;
        row[0] = i;
        for (int j = 1; j <= 16; j++) {
            int best = min(min(row[j], row[j - 1]) + 1, diagonal + (letter != (word >> 2 * j - 2 & 3)));
            diagonal = row[j], row[j] = best;
        }
    }
    out[INDEX] = row[16];
}

KERNEL rank_sort(const unsigned *in, unsigned *out, int n) {
    __shared__ unsigned keys[256];
    unsigned key = keys[threadIdx.x] = mix(INDEX + in[INDEX]), rank = 0;
    __syncthreads();
    for (int i = 0; i < n; i++) rank += keys[i] < key;
    out[blockIdx.x * n + rank] = key;
}

KERNEL unfold_patches(const float *in, float *out, int n) {
    int x = INDEX % n, y = INDEX / n % n, channel = INDEX / (n * n);
    for (int i = 0; i < 9; i++) {
        int u = x + i % 3 - 1, v = y + i / 3 - 1;
        out[((channel * 9 + i) * n + y) * n + x] = u >= 0 && v >= 0 && u < n && v < n ? in[(channel * n + v) * n + u] : 0;
    }
}

KERNEL modular_power(const unsigned *in, unsigned *out, int modulus) {
    unsigned long long base = in[INDEX] + INDEX + 2, result = 1;
    for (unsigned exponent = modulus - 1; exponent; exponent /= 2) {
        if (exponent & 1) result = result * base % modulus;
        base = base * base % modulus;
    }
    out[INDEX] = result;
}

KERNEL outer_product(const float *in, float *out, int n) { out[ROW * n + INDEX] += in[ROW] * in[n + INDEX]; }

KERNEL wave_3d(const float *in, float *out, int n) {
    int at = (ROW + 2) * (n + 4) + INDEX + 2, plane = (n + 4) * (n + 4);
    float behind = in[at], here = in[at + plane];
    for (int z = 1; z < 31; z++) {
        at += plane;
        float ahead = in[at + plane], near = in[at - 1] + in[at + 1] + in[at - n - 4] + in[at + n + 4];
        out[at] = 2 * here - out[at] + 0.1f * (near + behind + ahead - 6 * here);
        behind = here, here = ahead;
    }
}

KERNEL tensor_tiles(const __half *in, float *out, int n) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, __half, row_major> a;
    fragment<matrix_b, 16, 16, 16, __half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    fill_fragment(c, 0);
    int row = ROW * 16, column = INDEX / 32 * 16;
    for (int k = 0; k < n; k += 16) {
        load_matrix_sync(a, in + row * n + k, n);
        load_matrix_sync(b, in + (n + column) * n + k, n);
        mma_sync(c, a, b, c);
    }
    store_matrix_sync(out + row * n + column, c, n, mem_row_major);
}

KERNEL median_3x3(const float *in, float *out, int n) {
    float v[9];
    for (int i = 0; i < 9; i++) v[i] = in[(ROW + i / 3) * (n + 2) + INDEX + i % 3];
    for (int i = 0; i < 5; i++)
        for (int j = i + 1; j < 9; j++) {
            float low = fminf(v[i], v[j]);
            v[j] = fmaxf(v[i], v[j]), v[i] = low;
        }
    out[ROW * n + INDEX] = v[4];
}

KERNEL random_walk(const int *in, int *out, int limit) {
    unsigned state = mix(INDEX) | 1;
    int place = in[INDEX], steps = 0;
    while (abs(place) < limit) {
        state ^= state << 13, state ^= state >> 17, state ^= state << 5;
        place += state & 256 ? 1 : -1, steps++;
    }
    out[INDEX] = steps;
}

KERNEL tree_descent(const float2 *nodes, float *out, int depth) {
    float sum = 0;
    for (int tree = 0; tree < 8; tree++) {
        unsigned at = 1, features = mix(INDEX * 8 + tree);
        for (int level = 0; level < depth; level++)
            at = 2 * at + (float(features >> level & 1) > nodes[(tree << depth + 1) + at].x);
        sum += nodes[(tree << depth + 1) + at].y;
    }
    out[INDEX] = sum;
}

KERNEL cosine_transform(const float *in, float *out, int n) {
    __shared__ float tile[8][33], weights[64];
    int x = threadIdx.x, y = threadIdx.y;
    if (y < 2) weights[y * 32 + x] = __cosf((2 * (x % 8) + 1) * (y * 4 + x / 8) * 0.19635f);
    tile[y][x] = in[ROW * n + INDEX];
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < 8; i++) sum += tile[y][x / 8 * 8 + i] * weights[x % 8 * 8 + i];
    __syncthreads();
    tile[y][x] = sum, sum = 0;
    __syncthreads();
    for (int i = 0; i < 8; i++) sum += tile[i][x] * weights[y * 8 + i];
    out[ROW * n + INDEX] = sum;
}

KERNEL row_argmax(const float *in, int *out, int n) {
    unsigned best = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) best = max(best, __float_as_uint(in[blockIdx.x * n + i]) & ~4095 | i);
    best = __reduce_max_sync(~0u, best);
    if (threadIdx.x % 32 == 0) atomicMax(out + blockIdx.x, best);
}

KERNEL great_circle(const float2 *in, float *out, int n) {
    float latitude = in[INDEX].x + INDEX % n * 0.001f, longitude = in[INDEX].y + INDEX / n * 0.001f;
    float north = sinf((latitude - 0.9f) / 2), east = sinf((longitude - 0.2f) / 2);
    out[INDEX] = 12742 * asinf(sqrtf(north * north + cosf(latitude) * 0.62f * east * east));
}

KERNEL to_base64(const unsigned char *in, uchar4 *out, int n) {
    if (INDEX >= n) return;
    unsigned bits = (in[3 * INDEX] << 16 | in[3 * INDEX + 1] << 8 | in[3 * INDEX + 2]) ^ mix(INDEX);
    auto letter = [&](int shift) {
        unsigned v = bits >> shift & 63;
        return v < 26 ? 'A' + v : v < 52 ? 'a' + v - 26 : v < 62 ? '0' + v - 52 : v == 62 ? '+' : '/';
    };
    out[INDEX] = make_uchar4(letter(18), letter(12), letter(6), letter(0));
}
