// Written as for CUDA 4.
#include <cutil.h>
#include <stdio.h>

texture<unsigned> words;
texture<uchar2, 2, cudaReadModeNormalizedFloat> pixels;

__global__ void vote(unsigned *out) { out[0] = __ballot(threadIdx.x % 2) + __shfl((int)threadIdx.x, 1); }
__global__ void fetch(unsigned *out) { out[0] = 100 * tex1Dfetch(words, 0) + 10 * tex2D(pixels, 1.5f, 0.5f).y; }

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
    uchar2 image[] = {{0, 0}, {0, 255}};
    cudaArray *array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<uchar2>();
    cudaMallocArray(&array, &format, 2, 1);
    cudaMemcpyToArray(array, 0, 0, image, sizeof image, cudaMemcpyHostToDevice);
    pixels.normalized = true;
    cutilSafeCall(cudaBindTextureToArray(pixels, array, format));
    cutilSafeCall(cudaBindTexture(0, words, device));
    fetch<<<1, 1>>>(device);
    cudaThreadSynchronize();
    cutilSafeCall(cudaMemcpy(&result, device, sizeof result, cudaMemcpyDeviceToHost));
    printf("%u %d %d %d\n", result, clockRate, properties.clockRate, properties.deviceOverlap);
    cudaThreadExit();
}
