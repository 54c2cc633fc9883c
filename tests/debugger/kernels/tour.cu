struct Particle { float mass; int cell[3]; unsigned kind : 3; int charge : 5; Particle *next; };
enum Phase { SOLID, LIQUID = 4 };
__device__ int counter = 3;
__constant__ float weights[4] = {0.5f, 1.5f, 2.5f, 3.5f};

__device__ __forceinline__ int twice(int v) {
    int doubled = v * 2;
    return doubled;
}

__device__ int gcd(int a, int b) {
    if (b == 0)
        return a;
    return gcd(b, a % b);
}

__device__ float weigh(Particle p, const float &scale) {
    return p.mass * scale;
}

__global__ void tour(float *out, int n) {
    __shared__ float tile[2][32];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    Particle p = {1.5f, {i, i + 1, i + 2}, 5, -3, nullptr};
    Phase phase = i % 2 ? LIQUID : SOLID;
    int sum = 0;
    for (int j = 0; j < 4; j++) {
        sum += twice(j);
    }
    if (threadIdx.x % 2)
        sum += gcd(12 * i, 18);
    else
        sum -= counter;
    tile[threadIdx.x / 32][threadIdx.x % 32] = sum + phase;
    __syncthreads();
    float other = tile[1 - threadIdx.x / 32][threadIdx.x % 32];
    if (i < n)
        out[i] = other + weigh(p, weights[i % 4]);
    if (i == 70)
        printf("out[70] = %g\n", out[i]);
}
