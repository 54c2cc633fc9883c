// What the runtime answers to wrong and borderline calls.
#include <cstdio>
#include <cstdlib>

#define SHOW(call) printf("%s: %d\n", #call, (int)(call))
#define LAUNCH(...) __VA_ARGS__; printf("%s: %d\n", #__VA_ARGS__, (int)cudaGetLastError())

__device__ int table[4];
__global__ void idle() {}
__global__ void __launch_bounds__(64) bounded() {}
void on_host() {}

void show_pointer(const char *what, const void *pointer) {
    cudaPointerAttributes found = {};
    int status = cudaPointerGetAttributes(&found, pointer);
    printf("%s: %d, type %d, device %d, pointers %d %d\n", what, status, found.type, found.device,
           found.devicePointer == pointer, found.hostPointer == pointer);
}

int main() {
    static char host[4096], other[4096];
    char *device, *pinned, *p = host;
    size_t size;
    int number;
    unsigned flags;
    float ms;
    cudaMalloc(&device, 1024), cudaMallocHost(&pinned, 1024);

    SHOW(cudaMalloc(&p, 0)), SHOW(p == nullptr);
    SHOW(cudaMalloc(&p, 1ull << 50));
    SHOW(cudaMalloc((void **)nullptr, 4));
    SHOW(cudaMallocHost(&p, 0));
    SHOW(cudaMallocPitch(&p, &size, 100, 3)), SHOW(size);
    SHOW(cudaFree(host)), SHOW(cudaFree(device + 4)), SHOW(cudaFree(pinned)), SHOW(cudaFreeHost(device));

    SHOW(cudaMemcpy(device, host, 1025, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(host, device + 1000, 25, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(host, device, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, host, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(host, other, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(host, other, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(device, host, 4, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(device, device + 8, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(pinned, device, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(host, other, 4, cudaMemcpyDefault));
    SHOW(cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, nullptr, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(device, 8, host, 16, 12, 2, cudaMemcpyHostToDevice));
    SHOW(cudaMemset(device, 0, 1025)), SHOW(cudaMemset(host, 0, 4)), SHOW(cudaMemset(pinned, 0, 4));
    SHOW(cudaMemcpyToSymbol(table, host, 20));
    SHOW(cudaMemcpyToSymbol(table, host, 4, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpyToSymbol(other, host, 4));
    SHOW(cudaGetSymbolSize(&size, table)), SHOW(size);

    show_pointer("host", host), show_pointer("device", device + 1), show_pointer("pinned", pinned);
    SHOW(cudaHostGetDevicePointer(&p, host, 0));
    SHOW(cudaHostGetFlags(&flags, pinned)), SHOW(flags);
    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostRegister(host, sizeof host, 0)), SHOW(cudaHostRegister(host + 8, 8, 0));
    show_pointer("registered", host);
    SHOW(cudaHostUnregister(host));

    cudaEvent_t fresh, untimed, timed;
    cudaEventCreate(&fresh), cudaEventCreate(&timed), cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
    cudaEventRecord(untimed), cudaEventRecord(timed), cudaDeviceSynchronize();
    SHOW(cudaEventElapsedTime(&ms, fresh, timed)), SHOW(cudaEventElapsedTime(&ms, untimed, timed));
    SHOW(cudaEventQuery(fresh)), SHOW(cudaEventCreateWithFlags(&fresh, 64)), SHOW(cudaEventRecord(nullptr));
    SHOW(cudaStreamDestroy(nullptr));
    int low, high;
    SHOW(cudaDeviceGetStreamPriorityRange(&low, &high)), SHOW(low), SHOW(high);

    cudaGetLastError();
    LAUNCH(bounded<<<1, 128>>>());
    LAUNCH(idle<<<dim3(1, 70000), 1>>>());
    LAUNCH(idle<<<1, 0>>>());
    SHOW(cudaFuncSetAttribute(idle, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    SHOW(cudaFuncSetAttribute(idle, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
    cudaGetLastError();
    LAUNCH(idle<<<1, 1, 100000>>>());
    SHOW(cudaLaunchKernel((void *)on_host, 1, 1, nullptr, 0, 0));
    SHOW(cudaLaunchCooperativeKernel((void *)idle, 265, 1024, nullptr, 0, 0));
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, idle, 128, 40000)), SHOW(number);
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, idle, 128, 200000)), SHOW(number);
    SHOW(cudaOccupancyMaxPotentialBlockSize(&low, &high, idle)), SHOW(low), SHOW(high);
    SHOW(cudaOccupancyAvailableDynamicSMemPerBlock(&size, idle, 4, 128)), SHOW(size);
    cudaFuncAttributes attributes;
    SHOW(cudaFuncGetAttributes(&attributes, bounded)), SHOW(attributes.maxThreadsPerBlock), SHOW(attributes.ptxVersion);
    SHOW(attributes.maxDynamicSharedSizeBytes), SHOW(attributes.preferredShmemCarveout);

    SHOW(cudaDeviceGetAttribute(&number, (cudaDeviceAttr)999, 0));
    SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 1));
    SHOW(cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize)), SHOW(size);
    SHOW(cudaDeviceGetLimit(&size, (cudaLimit)99));
    SHOW(cudaGetDeviceFlags(&flags)), SHOW(flags);

    cudaArray_t array;
    cudaChannelFormatDesc three = cudaCreateChannelDesc(8, 8, 8, 0, cudaChannelFormatKindUnsigned);
    cudaChannelFormatDesc integer = cudaCreateChannelDesc<int>();
    SHOW(cudaMallocArray(&array, &three, 4, 4)), SHOW(cudaMallocArray(&array, &integer, 4, 4));
    SHOW(cudaMemcpy2DToArray(array, 4, 0, host, 16, 16, 4, cudaMemcpyHostToDevice));
    cudaResourceDesc resource = {};
    resource.res.array.array = array;
    cudaTextureDesc filtered = {}, normalized = {};
    filtered.filterMode = cudaFilterModeLinear, normalized.readMode = cudaReadModeNormalizedFloat;
    cudaTextureObject_t texture;
    SHOW(cudaCreateTextureObject(&texture, &resource, &filtered, nullptr));
    SHOW(cudaCreateTextureObject(&texture, &resource, &normalized, nullptr));

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaStreamCreate(&stream);
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)), SHOW(cudaStreamSynchronize(stream));
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW(cudaDeviceReset()), SHOW(cudaMemset(device, 0, 4));
}
