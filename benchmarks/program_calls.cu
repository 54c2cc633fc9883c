// Makes one kind of runtime call many times, and prints the microseconds that each took.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

__global__ void step(int *values, int amount) { values[threadIdx.x] += amount; }

int main(int, char **argv) {
    std::string kind = argv[1];
    int count = atoi(argv[2]), device, *values, *other;
    std::vector<char> host(64 << 20, 1);
    cudaMalloc(&values, host.size());
    cudaMemcpy(values, host.data(), host.size(), cudaMemcpyHostToDevice);
    step<<<1, 32>>>(values, 1);
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < count; i++) {
        if (kind == "query") cudaGetDevice(&device);
        if (kind == "allocation") cudaMalloc(&other, 4096), cudaFree(other);
        if (kind == "small copy") cudaMemcpy(host.data(), values, 4, cudaMemcpyDeviceToHost);
        if (kind == "large copy") cudaMemcpy(host.data(), values, host.size(), cudaMemcpyDeviceToHost);
        if (kind == "launch") step<<<1, 32>>>(values, i);
    }
    printf("%f\n", std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / count);
    return cudaDeviceSynchronize();
}
