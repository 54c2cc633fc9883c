// Written as for CUDA 4.
#include <cutil.h>
#include <stdio.h>

__global__ void vote(unsigned *out) { out[0] = __ballot(threadIdx.x % 2) + __shfl((int)threadIdx.x, 1); }

int main(int argc, char **argv) {
    cudaDeviceProp properties;
    unsigned *device, result, timer;
    int clockRate = 0;
    CUT_DEVICE_INIT(argc, argv);
    cutGetCmdLineArgumenti(argc, (const char **)argv, "rate", &clockRate);
    CUT_SAFE_CALL(cutCreateTimer(&timer));
    CUDA_SAFE_CALL(cudaGetDeviceProperties(&properties, 0))
    CUDA_SAFE_CALL(cudaMalloc((void **)&device, sizeof result));
    vote<<<1, 4>>>(device);
    CUT_CHECK_ERROR("vote");
    cudaThreadSynchronize();
    cutilSafeCall(cudaMemcpy(&result, device, sizeof result, cudaMemcpyDeviceToHost));
    printf("%u %d %d %d\n", result, clockRate, properties.clockRate, properties.deviceOverlap);
    cudaThreadExit();
}
