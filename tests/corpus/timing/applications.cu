// Small whole algorithms. Like mixed.cu, they were at hand while the model was built.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

__device__ unsigned next_random(unsigned &state) {
    state ^= state << 13;
    state ^= state >> 17;
    return state ^= state << 5;
}

KERNEL blur_5x5(const float *in, float *out, int n) {
    float sum = 0;
    for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++)
            sum += in[min(max((int)ROW + dy, 0), n - 1) * n + min(max((int)INDEX + dx, 0), n - 1)] * (3 - abs(dx)) * (3 - abs(dy));
    out[ROW * n + INDEX] = sum / 81;
}

KERNEL heat_3d(const double *in, double *out, int n) {
    int x = INDEX, y = ROW;
    if (x == 0 || y == 0 || x == n - 1 || y == n - 1) return;
    for (int z = 1; z < n - 1; z++) {
        int at = (z * n + y) * n + x;
        out[at] = 0.4 * in[at] + 0.1 * (in[at - 1] + in[at + 1] + in[at - n] + in[at + n] + in[at - n * n] + in[at + n * n]);
    }
}

KERNEL row_softmax(const float *in, float *out, int n) {
    int row = INDEX / 32, lane = threadIdx.x % 32;
    float top = -1e30f, sum = 0;
    for (int c = lane; c < n; c += 32) top = fmaxf(top, in[row * n + c]);
    for (int d = 16; d; d /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, d));
    for (int c = lane; c < n; c += 32) sum += __expf(in[row * n + c] - top);
    for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
    for (int c = lane; c < n; c += 32) out[row * n + c] = __expf(in[row * n + c] - top) / sum;
}

KERNEL block_scan(const int *in, int *out) {
    __shared__ int sums[2][512];
    int t = threadIdx.x, side = 0;
    sums[0][t] = in[INDEX] + 1;
    __syncthreads();
    for (int d = 1; d < 512; d *= 2, side ^= 1) {
        sums[side ^ 1][t] = sums[side][t] + (t >= d ? sums[side][t - d] : 0);
        __syncthreads();
    }
    out[INDEX] = sums[side][t];
}

KERNEL register_tiled_matmul(const float *a, const float *b, float *c, int n) {
    __shared__ float left[16][65], right[16][64];
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    float sum[4][4] = {};
    for (int base = 0; base < n; base += 16) {
        for (int i = 0; i < 4; i++) {
            left[x][y + 16 * i] = a[(blockIdx.y * 64 + y + 16 * i) * n + base + x];
            right[y][x + 16 * i] = b[(base + y) * n + blockIdx.x * 64 + x + 16 * i];
        }
        __syncthreads();
        for (int k = 0; k < 16; k++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++) sum[i][j] += left[k][y + 16 * i] * right[k][x + 16 * j];
        __syncthreads();
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) c[(blockIdx.y * 64 + y + 16 * i) * n + blockIdx.x * 64 + x + 16 * j] = sum[i][j];
}

KERNEL estimate_pi(unsigned *inside, int samples) {
    unsigned state = INDEX * 2654435761u + 1, count = 0;
    for (int s = 0; s < samples; s++) {
        float x = next_random(state) * 0x1p-32f, y = next_random(state) * 0x1p-32f;
        count += x * x + y * y < 1;
    }
    atomicAdd(inside, count);
}

KERNEL collatz(unsigned *steps) {
    unsigned count = 0;
    for (unsigned long long n = INDEX + 1; n != 1; count++) n = n & 1 ? 3 * n + 1 : n / 2;
    steps[INDEX] = count;
}

KERNEL binary_search(const unsigned *keys, unsigned *found, unsigned n) {
    unsigned state = INDEX * 2654435761u + 1, wanted = next_random(state) % n, low = 0, high = n;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        if (keys[middle] + middle < wanted) low = middle + 1;
        else high = middle;
    }
    found[INDEX] = low;
}

KERNEL sparse_rows(const float *values, const float *x, float *y, unsigned columns) {
    unsigned state = INDEX * 2654435761u + 1, length = next_random(state) % 24;
    float sum = 0;
    for (unsigned k = 0; k < length; k++) sum += values[INDEX * 24 + k] * x[next_random(state) % columns];
    y[INDEX] = sum;
}

struct Particle { float x, y, z, vx, vy, vz, mass; };
KERNEL move_particles(Particle *all) {
    Particle &p = all[INDEX];
    p.vz -= 0.1f * p.mass;
    p.x += p.vx, p.y += p.vy, p.z += p.vz;
}

KERNEL nearest_centre(const float *points, const float *centres, int *nearest, int n, int count) {
    float best = 1e30f;
    int choice = 0;
    for (int c = 0; c < count; c++) {
        float distance = 0;
        for (int d = 0; d < 8; d++) {
            float apart = points[d * n + INDEX] - centres[c * 8 + d];
            distance += apart * apart;
        }
        if (distance < best) best = distance, choice = c;
    }
    nearest[INDEX] = choice;
}

KERNEL integrate(double *sums, int steps) {
    double sum = 0;
    for (int s = 0; s < steps; s++) {
        double x = (INDEX * steps + s + 0.5) * 1e-7;
        sum += exp(-x * x) / (1 + x);
    }
    sums[INDEX] = sum;
}

KERNEL byte_histogram(const unsigned char *bytes, unsigned *bins, int n) {
    __shared__ unsigned own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[(bytes[i] + i * 2654435761u) >> 24], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

KERNEL dot_product(const float2 *a, const float2 *b, float *total, int n) {
    float sum = 0;
    for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) sum += a[i].x * b[i].x + a[i].y * b[i].y;
    for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

KERNEL butterflies(float2 *data) {
    __shared__ float2 s[512];
    int t = threadIdx.x;
    s[t] = data[blockIdx.x * 512 + t], s[t + 256] = data[blockIdx.x * 512 + t + 256];
    for (int half = 1; half < 512; half *= 2) {
        __syncthreads();
        int within = t & (half - 1), i = 2 * (t - within) + within;
        float sine, cosine;
        __sincosf(-3.14159265f * within / half, &sine, &cosine);
        float2 u = s[i], v = s[i + half], w = {v.x * cosine - v.y * sine, v.x * sine + v.y * cosine};
        s[i] = {u.x + w.x, u.y + w.y}, s[i + half] = {u.x - w.x, u.y - w.y};
    }
    __syncthreads();
    data[blockIdx.x * 512 + t] = s[t], data[blockIdx.x * 512 + t + 256] = s[t + 256];
}

KERNEL column_sums(const float *matrix, float *sums, int rows, int columns) {
    float sum = 0;
    for (int r = 0; r < rows; r++) sum += matrix[r * columns + INDEX];
    sums[INDEX] = sum;
}

KERNEL to_grey(const unsigned char *rgb, unsigned char *grey) {
    grey[INDEX] = 0.3f * rgb[3 * INDEX] + 0.59f * rgb[3 * INDEX + 1] + 0.11f * rgb[3 * INDEX + 2];
}

KERNEL cheapest_path(const int *costs, int *out, int rows) {
    __shared__ int best[256];
    int t = threadIdx.x, mine = 0;
    for (int r = 0; r < rows; r++) {
        best[t] = mine;
        __syncthreads();
        mine = costs[r * gridDim.x * 256 + INDEX] + min(best[t], min(best[max(t - 1, 0)], best[min(t + 1, 255)]));
        __syncthreads();
    }
    out[INDEX] = mine;
}
