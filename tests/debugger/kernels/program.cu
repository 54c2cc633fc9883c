#include <cstdio>

__global__ void accumulate(int *sums, int round) {
    __shared__ int staged[4];
    staged[threadIdx.x] = sums[threadIdx.x];
    __syncthreads();
    sums[threadIdx.x] = staged[threadIdx.x] + threadIdx.x;
}

int main() {
    int *sums, host[4] = {};
    cudaMalloc(&sums, sizeof host);
    cudaMemcpy(sums, host, sizeof host, cudaMemcpyHostToDevice);
    printf("before\n");
    fflush(stdout);
    for (int round = 0; round < 3; round++)
        accumulate<<<1, 4>>>(sums, round);
    cudaMemcpy(host, sums, sizeof host, cudaMemcpyDeviceToHost);
    printf("sum %d\n", host[2]);
    return 3;
}
