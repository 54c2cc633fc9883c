/* The fields of cudaDeviceProp that CUDA 13 has dropped, filled in from the device's attributes. */
#if defined(__cplusplus) && !defined(cudaDeviceProp)
#include <cuda_runtime_api.h>

struct tracestudioDeviceProp : cudaDeviceProp {
    int clockRate, deviceOverlap, kernelExecTimeoutEnabled, computeMode, maxTexture1DLinear, memoryClockRate;
    int singleToDoublePrecisionPerfRatio, cooperativeMultiDeviceLaunch;
};

inline cudaError_t cudaGetDeviceProperties(tracestudioDeviceProp *properties, int device) {
    cudaError_t status = cudaGetDeviceProperties(static_cast<cudaDeviceProp *>(properties), device);
    if (status != cudaSuccess) return status;
    cudaDeviceGetAttribute(&properties->clockRate, cudaDevAttrClockRate, device);
    cudaDeviceGetAttribute(&properties->deviceOverlap, cudaDevAttrGpuOverlap, device);
    cudaDeviceGetAttribute(&properties->kernelExecTimeoutEnabled, cudaDevAttrKernelExecTimeout, device);
    cudaDeviceGetAttribute(&properties->computeMode, cudaDevAttrComputeMode, device);
    cudaDeviceGetAttribute(&properties->maxTexture1DLinear, cudaDevAttrMaxTexture1DLinearWidth, device);
    cudaDeviceGetAttribute(&properties->memoryClockRate, cudaDevAttrMemoryClockRate, device);
    properties->cooperativeMultiDeviceLaunch = 0;
    return cudaDeviceGetAttribute(
        &properties->singleToDoublePrecisionPerfRatio, cudaDevAttrSingleToDoublePrecisionPerfRatio, device);
}

#define cudaDeviceProp tracestudioDeviceProp
#endif
