#define START 10
#include "linked.cuh"

__global__ void near() {
    int own = step(), other = far(3);
    printf("%d %d %d\n", own, other, twice(base));
}

int main() {
    int value = 7;
    cudaMemcpyToSymbol(base, &value, sizeof value);
    near<<<1, 1>>>();
    return cudaDeviceSynchronize();
}
