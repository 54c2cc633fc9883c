// Memory of every kind, host threads, graphs and special launches.
#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define CHECK(call) do { cudaError_t e = (call); if (e) { printf("line %d: %s\n", __LINE__, cudaGetErrorName(e)); exit(1); } } while (0)

struct Mixed { char tag; double scale; short shift; };
__device__ int counter = 5;
__constant__ int weights[4];
__device__ int *kept;

__global__ void add(int *values, int amount) { values[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
__global__ void count() { atomicAdd(&counter, weights[threadIdx.x]); }
__global__ void mix(char first, Mixed mixed, float last, double *out) { *out = first + mixed.tag * mixed.scale + mixed.shift + last; }
__global__ void say(int number) { printf("kernel %d\n", number); }
__global__ void keep(size_t size) { kept = (int *)malloc(size); counter = kept != nullptr; }

__global__ void rotate(int *values) {
    int next = values[(blockIdx.x + 1) % gridDim.x];
    cooperative_groups::this_grid().sync();
    values[blockIdx.x] = next;
}

__global__ void rank_in_cluster(int *values) { values[blockIdx.x] = cooperative_groups::this_cluster().block_rank(); }

void show(const char *what, const int *values, int length) {
    std::vector<int> copy(length);
    CHECK(cudaMemcpy(copy.data(), values, length * sizeof(int), cudaMemcpyDefault));
    printf("%s:", what);
    for (int value : copy) printf(" %d", value);
    puts("");
}

void shared_memory() {
    int given[] = {1, 2, 3, 4}, *mapped, *registered = (int *)calloc(2000, sizeof(int)) + 3;
    CHECK(cudaMemcpyToSymbol(weights, given, sizeof given));
    count<<<1, 4>>>();
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpyFromSymbol(given, counter, sizeof counter));
    printf("variables: %d\n", given[0]);
    CHECK(cudaHostAlloc(&mapped, 100 << 20, cudaHostAllocMapped));
    CHECK(cudaHostRegister(registered, 1500 * sizeof(int), cudaHostRegisterDefault));
    for (int *values : {mapped, registered}) {
        for (int i = 0; i < 4; i++) values[i] = i;
        add<<<1, 2>>>(values + 1, 10);
        CHECK(cudaDeviceSynchronize());
        values[1] *= 2;
        add<<<1, 2>>>(values, 100);
        CHECK(cudaMemset(values + 3, 0, 1));
        CHECK(cudaDeviceSynchronize());
        printf("host memory: %d %d %d %d\n", values[0], values[1], values[2], values[3]);
    }
    CHECK(cudaFreeHost(mapped));
    CHECK(cudaHostUnregister(registered));
}

void boxes() {
    int source[3][3][4], back[2][2][3] = {};
    for (int i = 0; i < 36; i++) source[i / 12][i / 4 % 3][i % 4] = i;
    cudaPitchedPtr volume;
    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    CHECK(cudaMalloc3D(&volume, make_cudaExtent(16, 3, 3)));
    CHECK(cudaMalloc3DArray(&array, &format, make_cudaExtent(4, 3, 3)));
    cudaMemcpy3DParms in = {}, across = {}, out = {};
    in.srcPtr = make_cudaPitchedPtr(source, 16, 4, 3), in.dstPtr = volume, in.extent = make_cudaExtent(16, 3, 3);
    across.srcPtr = volume, across.dstArray = array, across.extent = make_cudaExtent(4, 3, 3);
    out.srcArray = array, out.srcPos = make_cudaPos(1, 1, 1), out.extent = make_cudaExtent(2, 2, 2);
    out.dstPtr = make_cudaPitchedPtr(back, 12, 3, 2);
    in.kind = across.kind = out.kind = cudaMemcpyDefault;
    CHECK(cudaMemcpy3D(&in));
    CHECK(cudaMemset3DAsync(volume, 0xFF, make_cudaExtent(8, 2, 2), 0));
    CHECK(cudaMemcpy3DAsync(&across));
    CHECK(cudaMemcpy3D(&out));
    show("box", &back[0][0][0], 12);
}

void threads() {
    int results[8];
    std::vector<std::thread> running;
    for (int &result : results)
        running.emplace_back([&result, amount = (int)running.size()] {
            cudaStream_t stream;
            int *value;
            CHECK(cudaStreamCreate(&stream));
            CHECK(cudaMallocAsync(&value, sizeof(int), stream));
            CHECK(cudaMemsetAsync(value, 0, sizeof(int), stream));
            for (int i = 0; i < 20; i++) add<<<1, 1, 0, stream>>>(value, amount);
            if (amount % 2) cudaSetDevice(7);
            CHECK(cudaMemcpyAsync(&result, value, sizeof(int), cudaMemcpyDeviceToHost, stream));
            CHECK(cudaFreeAsync(value, stream));
            CHECK(cudaStreamSynchronize(stream));
            result += 1000 * cudaGetLastError();
        });
    for (std::thread &thread : running) thread.join();
    show("threads", results, 8);
}

void graphs(int *values) {
    cudaStream_t first, second;
    cudaEvent_t fork, join;
    cudaGraph_t captured, built;
    cudaGraphExec_t executable;
    cudaStreamCreate(&first), cudaStreamCreate(&second), cudaEventCreate(&fork), cudaEventCreate(&join);
    CHECK(cudaMemset(values, 0, 16));
    CHECK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
    add<<<1, 4, 0, first>>>(values, 1);
    cudaEventRecord(fork, first), cudaStreamWaitEvent(second, fork);
    add<<<1, 2, 0, second>>>(values, 10);
    cudaEventRecord(join, second), cudaStreamWaitEvent(first, join);
    CHECK(cudaStreamEndCapture(first, &captured));
    show("captured", values, 4);
    CHECK(cudaGraphInstantiate(&executable, captured));
    for (int i = 0; i < 3; i++) CHECK(cudaGraphLaunch(executable, first));
    show("launched", values, 4);

    cudaGraphNode_t fill, kernel, child;
    int amount = 100;
    void *arguments[] = {&values, &amount};
    cudaMemsetParams filling = {values, 0, 700, 4, 3, 1};
    cudaKernelNodeParams launching = {(void *)add, 1, 4, 0, arguments};
    CHECK(cudaGraphCreate(&built, 0));
    CHECK(cudaGraphAddKernelNode(&kernel, built, nullptr, 0, &launching));
    CHECK(cudaGraphAddMemsetNode(&fill, built, nullptr, 0, &filling));
    CHECK(cudaGraphAddChildGraphNode(&child, built, &kernel, 1, captured));
    CHECK(cudaGraphAddDependencies(built, &fill, &kernel, nullptr, 1));
    CHECK(cudaGraphInstantiate(&executable, built));
    amount = 2000;
    CHECK(cudaGraphExecKernelNodeSetParams(executable, kernel, &launching));
    CHECK(cudaGraphLaunch(executable, first));
    show("built", values, 4);
}

void launches(int *values) {
    int given[] = {0, 1, 2, 3, 4, 5};
    void *arguments[] = {&values};
    CHECK(cudaMemcpy(values, given, sizeof given, cudaMemcpyHostToDevice));
    for (int i = 0; i < 2; i++) CHECK(cudaLaunchCooperativeKernel((void *)rotate, 6, 1, arguments));
    show("cooperative", values, 6);
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {3, 1, 1};
    cudaLaunchConfig_t configuration = {6, 1, 0, 0, &cluster, 1};
    CHECK(cudaLaunchKernelEx(&configuration, rank_in_cluster, values));
    show("clusters", values, 6);
    double mixed;
    mix<<<1, 1>>>(1, {2, 10, 300}, 0.5f, (double *)values);
    CHECK(cudaMemcpy(&mixed, values, sizeof mixed, cudaMemcpyDeviceToHost));
    printf("parameters: %g\n", mixed);
    add<<<1, 2>>>((add<<<1, 4>>>(values + 2, 50), values + 2), 7);
    show("nested", values + 2, 4);
}

int main() {
    int *values;
    CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
    CHECK(cudaMalloc(&values, 64));
    shared_memory(), boxes(), threads(), graphs(values), launches(values);
    keep<<<1, 1>>>(20 << 20);
    say<<<1, 1>>>(1);
    puts("host, before the wait");
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaGetSymbolAddress((void **)&values, counter));
    show("large heap", values, 1);
}
