#include <cuda_runtime.h>

__global__ void fetch(cudaTextureObject_t table, float *out) {
    out[threadIdx.x] = tex1Dfetch<float>(table, threadIdx.x);
}

int main() {
    float host[4] = {0.5f, 1.5f, 2.5f, 3.5f}, *data;
    cudaMalloc(&data, 2 * sizeof host);
    cudaMemcpy(data, host, sizeof host, cudaMemcpyHostToDevice);
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {data, cudaCreateChannelDesc<float>(), sizeof host};
    cudaTextureDesc sampling = {};
    cudaTextureObject_t table;
    cudaCreateTextureObject(&table, &resource, &sampling, nullptr);
    fetch<<<1, 4>>>(table, data + 4);
    return cudaDeviceSynchronize();
}
