// Behaves, or misbehaves, as its first argument says.
#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

struct Link { Link *next; int value; };
__constant__ int factor;
__managed__ int shared[2] = {5, 6};

__global__ void increment(int *values) { values[blockIdx.x * blockDim.x + threadIdx.x]++; }
__global__ void insist(int value) { assert(value == 1); }
__global__ void say() { printf("from the kernel\n"); }

namespace lists {
template <int offset> __global__ void total(Link *link, float scale, int *out) {
    for (*out = offset; link; link = link->next) *out += link->value * factor * scale;
}
}

int first_of(int *values) {
    int first = -1;
    cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost);
    return first;
}

int main(int, char **argv) {
    std::string scene = argv[1];
    if (scene == "fork" && fork()) return wait(nullptr) < 0;
    int *values;
    cudaMalloc(&values, 128 * sizeof(int));
    cudaMemset(values, 0, 128 * sizeof(int));
    increment<<<4, 32>>>(values);
    printf("started\n");
    if (scene == "overrun") increment<<<5, 32>>>(values);
    if (scene == "ignored-assert" || scene == "assert") insist<<<1, 1>>>(2);
    if (scene == "assert") puts(cudaGetErrorName(cudaDeviceSynchronize())), cudaDeviceReset(), exit(0);
    if (scene == "crash") say<<<1, 1>>>(), fflush(stdout), raise(SIGSEGV);
    if (scene == "leak") return 0;
    if (scene == "status") return 42;
    if (scene == "surroundings") printf("%s %s %s\n", argv[2], getenv("SHADE"), getcwd(nullptr, 0));
    if (scene == "endless") {
        if (!fork()) printf("%d %d\n", getppid(), getpid());
        for (;;) pause();
    }
    if (scene == "managed") {
        shared[0] *= 2;
        increment<<<1, 2>>>(shared);
        cudaDeviceSynchronize();
        printf("%d %d\n", shared[0], shared[1]);
    }
    if (scene == "missing") {
        cudaIpcMemHandle_t handle;
        puts(cudaGetErrorName(cudaIpcGetMemHandle(&handle, values)));
    }
    if (scene == "events") {
        cudaEvent_t events[3];
        float idle, busy;
        for (cudaEvent_t &event : events) cudaEventCreate(&event);
        cudaEventRecord(events[0]), cudaEventRecord(events[1]);
        increment<<<4, 32>>>(values);
        cudaEventRecord(events[2]);
        cudaEventElapsedTime(&idle, events[0], events[1]), cudaEventElapsedTime(&busy, events[1], events[2]);
        printf("%g %g\n", idle, busy);
    }
    if (scene == "graph-frees" || scene == "host-frees" || scene == "none-frees") {
        cudaStream_t stream;
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        int *passing;
        cudaStreamCreate(&stream), cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        cudaMallocAsync(&passing, 128, stream);
        cudaMemcpyAsync(passing, values, 128, cudaMemcpyDefault, stream);
        increment<<<1, 32, 0, stream>>>(passing);
        cudaMemcpyAsync(values, passing, 128, cudaMemcpyDefault, stream);
        if (scene == "graph-frees") cudaFreeAsync(passing, stream);
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiateWithFlags(&executable, graph, scene == "none-frees" ? cudaGraphInstantiateFlagAutoFreeOnLaunch : 0);
        for (int round = 0; round < 3; round++) {
            cudaGraphLaunch(executable, stream);
            if (scene == "host-frees") cudaFreeAsync(passing, stream);
        }
        puts(cudaGetErrorName(cudaGetLastError()));
    }
    if (scene == "graph-nodes") {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        cudaGraphNode_t nodes[4];
        cudaMemAllocNodeParams memory = {{cudaMemAllocationTypePinned, {}, {cudaMemLocationTypeDevice}}, nullptr, 0, 128};
        cudaGraphCreate(&graph, 0), cudaGraphAddMemAllocNode(nodes, graph, nullptr, 0, &memory);
        cudaMemsetParams fill = {memory.dptr, 0, 4, sizeof(int), 32, 1};
        cudaGraphAddMemsetNode(nodes + 1, graph, nodes, 1, &fill);
        cudaGraphAddMemcpyNode1D(nodes + 2, graph, nodes + 1, 1, values, memory.dptr, 128, cudaMemcpyDefault);
        cudaGraphAddMemFreeNode(nodes + 3, graph, nodes + 2, 1, memory.dptr);
        cudaGraphInstantiateWithFlags(&executable, graph, 0), cudaGraphLaunch(executable, 0);
        puts(cudaGetErrorName(cudaGetLastError()));
    }
    if (scene == "several") {
        Link *head = nullptr;
        for (int value = 1; value <= 3; value++) {
            Link link = {head, value};
            cudaMalloc(&head, sizeof link);
            cudaMemcpy(head, &link, sizeof link, cudaMemcpyHostToDevice);
            cudaMemcpyToSymbol(factor, &value, sizeof value);
            lists::total<100><<<1, 1>>>(head, 2.0f, values);
            increment<<<4, 32>>>(values);
        }
    }
    printf("first %d\n", first_of(values));
    cudaFree(values);
}
