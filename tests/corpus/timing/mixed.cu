// Ordinary kernels that mix the costs of calibration.cu. They were at hand while the model was built.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL transpose_plain(const float *in, float *out, int n) {
    int x = INDEX, y = blockIdx.y * blockDim.y + threadIdx.y;
    out[x * n + y] = in[y * n + x];
}

KERNEL transpose_shared(const float *in, float *out, int n) {
    __shared__ float tile[32][32];
    for (int j = threadIdx.y; j < 32; j += 8) tile[j][threadIdx.x] = in[(blockIdx.y * 32 + j) * n + INDEX];
    __syncthreads();
    for (int j = threadIdx.y; j < 32; j += 8)
        out[(blockIdx.x * 32 + j) * n + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][j];
}

KERNEL tree_reduce(const float *in, float *out) {
    __shared__ float part[256];
    part[threadIdx.x] = in[INDEX];
    __syncthreads();
    for (unsigned s = blockDim.x / 2; s; s /= 2) {
        if (threadIdx.x < s) part[threadIdx.x] += part[threadIdx.x + s];
        __syncthreads();
    }
    if (!threadIdx.x) out[blockIdx.x] = part[0];
}

KERNEL five_points(const float *in, float *out, int n) {
    int x = INDEX, y = blockIdx.y * blockDim.y + threadIdx.y, at = y * n + x;
    if (x && y && x < n - 1 && y < n - 1) out[at] = in[at] + 0.2f * (in[at - 1] + in[at + 1] + in[at - n] + in[at + n]);
}

KERNEL plain_matmul(const float *a, const float *b, float *c, int n) {
    int x = INDEX, y = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[y * n + k] * b[k * n + x];
    c[y * n + x] = sum;
}

KERNEL escape_time(int *out, int n, int limit) {
    int x = INDEX, y = blockIdx.y * blockDim.y + threadIdx.y, count = 0;
    float cr = 2.5f * x / n - 2, ci = 2.5f * y / n - 1.25f, r = 0, i = 0;
    for (; count < limit && r * r + i * i < 4; count++) {
        float next = r * r - i * i + cr;
        i = 2 * r * i + ci;
        r = next;
    }
    out[y * n + x] = count;
}

KERNEL attraction(const float4 *bodies, float4 *out, int n) {
    __shared__ float4 tile[128];
    float4 me = bodies[INDEX], pull = {};
    for (int base = 0; base < n; base += 128) {
        tile[threadIdx.x] = bodies[base + threadIdx.x];
        __syncthreads();
#pragma unroll 8
        for (int j = 0; j < 128; j++) {
            float x = tile[j].x - me.x, y = tile[j].y - me.y, z = tile[j].z - me.z;
            float inverse = rsqrtf(x * x + y * y + z * z + 0.01f), f = tile[j].w * inverse * inverse * inverse;
            pull.x += f * x, pull.y += f * y, pull.z += f * z;
        }
        __syncthreads();
    }
    out[INDEX] = pull;
}

KERNEL library_math(float *data) {
    float x = data[INDEX] + 1 + threadIdx.x * 0.01f;
    data[INDEX] = expf(-x) * logf(x + 1) + sinf(x) / (1 + x) + tanhf(x) + powf(x, 1.7f);
}

KERNEL row_products(const float *matrix, const float *v, float *out, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += matrix[INDEX * n + k] * v[k];
    out[INDEX] = sum;
}

KERNEL strided_update(float *y, const float *x, int n) {
    for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) y[i] += 2 * x[i];
}

KERNEL block_sort(unsigned *keys) {
    __shared__ unsigned s[512];
    unsigned t = threadIdx.x;
    s[t] = keys[INDEX] + (INDEX * 0x9E3779B1u >> 7) * 0x85EBCA6Bu;
    __syncthreads();
    for (unsigned k = 2; k <= blockDim.x; k *= 2)
        for (unsigned j = k / 2; j; j /= 2) {
            unsigned other = t ^ j;
            if (other > t && (s[t] > s[other]) == !(t & k)) {
                unsigned kept = s[t];
                s[t] = s[other], s[other] = kept;
            }
            __syncthreads();
        }
    keys[INDEX] = s[t];
}
