// Trace values from device code, under TraceStudio or on a GPU. Compile with -D__ENABLE_TRACE__; without it, all of
// this vanishes.
//
//     __global__ void scale __traceable__ (float *x, float by) {
//         __trace("scale", "before", x[threadIdx.x]);
//         __trace_exp("scale", x[threadIdx.x] * by);
//     }
//     INITIALIZE_TRACE_DATA();
//     scale<<<1, 32>>> __traceable_call__ (x, 2.0f);
//     FINALIZE_TRACE_DATA();
//     PRINT_TRACE_DATA(stdout);
//
// TraceStudio stores every thread's values in its trace, with or without the three host macros. The limits below apply
// only to what PRINT_TRACE_DATA prints. Each source file has a buffer of its own, so use the host macros in the file
// that holds the kernel.

#ifndef TRACESTUDIO_GPU_TRACE_H
#define TRACESTUDIO_GPU_TRACE_H

// The buffer is found through a device variable, so kernels keep their own parameters.
#define __traceable__(...) (__VA_ARGS__)
#define __traceable_call__(...) (__VA_ARGS__)

#ifndef __ENABLE_TRACE__

#define __trace(tag, message, ...) ((void)0)
#define __trace_exp(tag, ...) ((void)0)
#define INITIALIZE_TRACE_DATA() ((void)0)
#define FINALIZE_TRACE_DATA() ((void)0)
#define PRINT_TRACE_DATA(file) ((void)0)

#else

#define __trace(tag, message, ...) gpu_trace::record(tag, message, __VA_ARGS__)
#define __trace_exp(tag, ...) gpu_trace::record(tag, #__VA_ARGS__, __VA_ARGS__)
#define INITIALIZE_TRACE_DATA() gpu_trace::initialize()
#define FINALIZE_TRACE_DATA() gpu_trace::finalize()
#define PRINT_TRACE_DATA(file) gpu_trace::print(file)

// The first and last thread that are printed, counted through the grid, and the packets kept for each.
#ifndef __TRACE_MIN_THREAD__
#define __TRACE_MIN_THREAD__ 0
#endif
#ifndef __TRACE_MAX_THREAD__
#define __TRACE_MAX_THREAD__ 64
#endif
#ifndef __TRACE_MAX_PACKETS__
#define __TRACE_MAX_PACKETS__ 1000
#endif
// The printed tag and message are cut or padded to one less than these.
#ifndef __TRACE_TAG_SIZE__
#define __TRACE_TAG_SIZE__ 8
#endif
#ifndef __TRACE_MSG_SIZE__
#define __TRACE_MSG_SIZE__ 16
#endif

#ifndef __CUDACC_RTC__
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#endif

namespace gpu_trace {

typedef unsigned long long Bits;
enum Kind { INT, UNSIGNED, LONG, UNSIGNED_LONG, FLOAT, DOUBLE };  // engine/hostcalls.py has the same order
const Bits SIGNATURE = 0x4543415254555047ull;                      // "GPUTRACE"
const Bits THREADS = (Bits)(__TRACE_MAX_THREAD__) - (__TRACE_MIN_THREAD__) + 1;

struct Packet {
    Bits bits;
    Kind kind;
    char tag[__TRACE_TAG_SIZE__], message[__TRACE_MSG_SIZE__];
};

struct Log {
    unsigned count;  // also of those that did not fit
    Packet packets[__TRACE_MAX_PACKETS__];
};

#ifndef __CUDACC_RTC__

static __device__ Log *logs;
static Log *device_logs, *host_logs;

static __device__ __forceinline__ void copy_text(char *to, const char *from, int size) {
    int length = 0;
    for (; length < size - 1 && from[length]; ++length) to[length] = from[length];
    to[length] = 0;
}

static __device__ __noinline__ __attribute__((unused)) void keep(const char *tag, const char *message, Kind kind, Bits bits) {
    Bits block = blockIdx.x + (Bits)gridDim.x * (blockIdx.y + (Bits)gridDim.y * blockIdx.z);
    Bits thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * (threadIdx.z + blockDim.z * block));
    Bits row = thread - (__TRACE_MIN_THREAD__);
    if (!logs || row >= THREADS) return;
    unsigned place = atomicAdd(&logs[row].count, 1);  // kernels in several streams can share a row
    if (place >= __TRACE_MAX_PACKETS__) return;
    Packet &packet = logs[row].packets[place];
    packet.bits = bits;
    packet.kind = kind;
    copy_text(packet.tag, tag, __TRACE_TAG_SIZE__);
    copy_text(packet.message, message, __TRACE_MSG_SIZE__);
}

static inline void check(cudaError_t status) {
    if (status != cudaSuccess) fprintf(stderr, "GPU Trace: %s\n", cudaGetErrorString(status));
}

static inline void initialize() {
    if (!device_logs) check(cudaMalloc((void **)&device_logs, THREADS * sizeof(Log)));
    if (device_logs) check(cudaMemset(device_logs, 0, THREADS * sizeof(Log)));
    check(cudaMemcpyToSymbol(logs, &device_logs, sizeof device_logs));
}

static inline void finalize() {
    if (!device_logs) return;
    free(host_logs);
    host_logs = (Log *)calloc(THREADS, sizeof(Log));
    check(cudaDeviceSynchronize());
    check(host_logs ? cudaMemcpy(host_logs, device_logs, THREADS * sizeof(Log), cudaMemcpyDeviceToHost)
                    : cudaErrorMemoryAllocation);
    check(cudaFree(device_logs));
    device_logs = 0;
    check(cudaMemcpyToSymbol(logs, &device_logs, sizeof device_logs));
}

static inline void print_value(FILE *file, const Packet &packet) {
    double real;
    memcpy(&real, &packet.bits, sizeof real);
    switch (packet.kind) {
    case INT: fprintf(file, "[int: %lld]\n", (long long)packet.bits); break;
    case UNSIGNED: fprintf(file, "[unsigned int: %llu]\n", packet.bits); break;
    case LONG: fprintf(file, "[long int: %lld]\n", (long long)packet.bits); break;
    case UNSIGNED_LONG: fprintf(file, "[unsigned long int: %llu]\n", packet.bits); break;
    case FLOAT: fprintf(file, "[float: %g]\n", real); break;
    case DOUBLE: fprintf(file, "[double: %g]\n", real); break;
    }
}

static inline void print(FILE *file) {
    fprintf(file, "\nGPU Trace: collected trace data:\n\n");
    for (Bits row = 0; host_logs && row < THREADS; ++row) {
        const Log &log = host_logs[row];
        unsigned kept = log.count < __TRACE_MAX_PACKETS__ ? log.count : __TRACE_MAX_PACKETS__;
        fprintf(file, "== Thread %llu: %u trace packets ================================\n",
                row + (__TRACE_MIN_THREAD__), kept);
        for (unsigned place = 0; place < kept; ++place) {
            const Packet &packet = log.packets[place];
            fprintf(file, "    [%-*s][%-*s]", __TRACE_TAG_SIZE__ - 1, packet.tag, __TRACE_MSG_SIZE__ - 1, packet.message);
            print_value(file, packet);
        }
        if (kept < log.count) fprintf(file, "    (%u more did not fit in __TRACE_MAX_PACKETS__)\n", log.count - kept);
        fprintf(file, "\n");
    }
}

#endif

// Given a null format, a GPU's printf prints nothing and returns -1. TraceStudio stores its arguments as a value.
static __device__ __forceinline__ void emit(const char *tag, const char *message, Kind kind, Bits bits) {
    Bits no_format;
    asm volatile("mov.u64 %0, 0;" : "=l"(no_format));  // hidden from the compiler, which may assume it is not null
    printf((const char *)no_format, SIGNATURE, (Bits)tag, (Bits)message, (Bits)kind, bits);
#ifndef __CUDACC_RTC__
    keep(tag, message, kind, bits);
#endif
}

#define GPU_TRACE_OVERLOAD(Type, kind, bits)                                                    \
    static __device__ __forceinline__ void record(const char *tag, const char *message, Type value) { \
        emit(tag, message, kind, (Bits)(bits));                                                 \
    }
GPU_TRACE_OVERLOAD(int, INT, value)
GPU_TRACE_OVERLOAD(unsigned, UNSIGNED, value)
GPU_TRACE_OVERLOAD(long, LONG, value)
GPU_TRACE_OVERLOAD(long long, LONG, value)
GPU_TRACE_OVERLOAD(unsigned long, UNSIGNED_LONG, value)
GPU_TRACE_OVERLOAD(unsigned long long, UNSIGNED_LONG, value)
GPU_TRACE_OVERLOAD(float, FLOAT, __double_as_longlong(value))
GPU_TRACE_OVERLOAD(double, DOUBLE, __double_as_longlong(value))
#undef GPU_TRACE_OVERLOAD

}  // namespace gpu_trace

#endif
#endif
