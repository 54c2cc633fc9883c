/* The commonly used part of the old SDK's cutil library: error checks, timers, options and comparisons. */
#ifndef TRACESTUDIO_CUTIL_H
#define TRACESTUDIO_CUTIL_H

#include <cuda_runtime_api.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

typedef enum CUTBoolean { CUTFalse = 0, CUTTrue = 1 } CUTBoolean;

static inline void cutilCheckAt(cudaError_t status, const char *what, const char *file, int line) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s:%d: %s: %s\n", file, line, what, cudaGetErrorString(status));
    exit(EXIT_FAILURE);
}

static inline void cutilRequireAt(int holds, const char *what, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: %s failed\n", file, line, what);
    exit(EXIT_FAILURE);
}

/* The old macros were blocks, so sources may leave out the semicolon after them. */
#define CUDA_SAFE_CALL_NO_SYNC(call) { cutilCheckAt(call, #call, __FILE__, __LINE__); }
#define CUDA_SAFE_CALL(call) CUDA_SAFE_CALL_NO_SYNC(call)
#define CUDA_SAFE_THREAD_SYNC() CUDA_SAFE_CALL_NO_SYNC(cudaDeviceSynchronize())
#define CUT_CHECK_ERROR(message) { cutilCheckMsg(message); }
#define CUT_SAFE_CALL(call) { cutilCheckError(call); }
#define CUT_SAFE_MALLOC(call) { cutilRequireAt((call) != 0, #call, __FILE__, __LINE__); }
#define CUT_CONDITION(condition) { cutilCondition(condition); }
#define CUT_DEVICE_INIT(...) CUDA_SAFE_CALL_NO_SYNC(cudaSetDevice(0))
#define CUT_EXIT(argc, argv) exit(EXIT_SUCCESS);
#define CUT_BANK_CHECKER(array, index) array[index]

#define cutilSafeCall(call) cutilCheckAt(call, #call, __FILE__, __LINE__)
#define cutilSafeCallNoSync(call) cutilSafeCall(call)
#define cutilSafeThreadSync() cutilSafeCall(cudaDeviceSynchronize())
#define cutilCheckMsg(message) cutilCheckAt(cudaGetLastError(), message, __FILE__, __LINE__)
#define cutilCheckError(call) cutilRequireAt((call) == CUTTrue, #call, __FILE__, __LINE__)
#define cutilCondition(condition) cutilRequireAt(!!(condition), #condition, __FILE__, __LINE__)
#define cutilDeviceInit(argc, argv) cutilSafeCall(cudaSetDevice(0))
#define cutilDeviceSynchronize cudaDeviceSynchronize
#define cutilDeviceReset cudaDeviceReset
#define cutilExit(argc, argv) exit(EXIT_SUCCESS)
#define cutilBankChecker(array, index) array[index]
#define cutGetMaxGflopsDeviceId() 0
#define cutFree free

/* Weak, so that all of a program's files share the timers. Timer 0 stands for none. */
struct CutTimer { int is_used, is_running, runs; double started, total; };
__attribute__((weak)) struct CutTimer cutTimers[256];

static inline double cutMilliseconds(void) {
    struct timeval now;
    gettimeofday(&now, NULL);
    return now.tv_sec * 1e3 + now.tv_usec / 1e3;
}

static inline CUTBoolean cutResetTimer(unsigned timer) {
    cutTimers[timer].total = cutTimers[timer].runs = 0;
    cutTimers[timer].started = cutMilliseconds();
    return CUTTrue;
}

static inline CUTBoolean cutCreateTimer(unsigned *timer) {
    for (*timer = 1; *timer < sizeof cutTimers / sizeof *cutTimers; ++*timer) {
        if (cutTimers[*timer].is_used) continue;
        cutTimers[*timer].is_used = 1;
        return cutResetTimer(*timer);
    }
    return CUTFalse;
}

static inline CUTBoolean cutDeleteTimer(unsigned timer) {
    cutTimers[timer].is_used = cutTimers[timer].is_running = 0;
    return CUTTrue;
}

static inline float cutGetTimerValue(unsigned timer) {
    return cutTimers[timer].total + (cutTimers[timer].is_running ? cutMilliseconds() - cutTimers[timer].started : 0);
}

static inline float cutGetAverageTimerValue(unsigned timer) {
    return cutTimers[timer].runs ? cutTimers[timer].total / cutTimers[timer].runs : 0;
}

static inline CUTBoolean cutStartTimer(unsigned timer) {
    cutTimers[timer].is_running = 1;
    cutTimers[timer].started = cutMilliseconds();
    return CUTTrue;
}

static inline CUTBoolean cutStopTimer(unsigned timer) {
    cutTimers[timer].total = cutGetTimerValue(timer);
    cutTimers[timer].is_running = 0;
    cutTimers[timer].runs++;
    return CUTTrue;
}

/* What follows -name= or --name=: empty for a bare flag, and null if the option is absent. */
static inline const char *cutOption(int argc, const char **argv, const char *name) {
    size_t length = strlen(name);
    int index;
    for (index = 1; index < argc; index++) {
        const char *word = argv[index] + strspn(argv[index], "-");
        if (!strncmp(word, name, length) && (!word[length] || word[length] == '=')) return word + length + !!word[length];
    }
    return NULL;
}

static inline CUTBoolean cutCheckCmdLineFlag(int argc, const char **argv, const char *name) {
    return cutOption(argc, argv, name) ? CUTTrue : CUTFalse;
}

#define CUT_DEFINE_OPTION(function, Type, convert)                                                  \
    static inline CUTBoolean function(int argc, const char **argv, const char *name, Type *value) { \
        const char *text = cutOption(argc, argv, name);                                             \
        if (text) *value = convert(text);                                                           \
        return text ? CUTTrue : CUTFalse;                                                           \
    }
CUT_DEFINE_OPTION(cutGetCmdLineArgumenti, int, atoi)
CUT_DEFINE_OPTION(cutGetCmdLineArgumentf, float, atof)
CUT_DEFINE_OPTION(cutGetCmdLineArgumentstr, char *, strdup)

static inline CUTBoolean cutComparefe(const float *reference, const float *data, unsigned length, float epsilon) {
    while (length--)
        if (!(fabsf(reference[length] - data[length]) <= epsilon)) return CUTFalse;
    return CUTTrue;
}

static inline CUTBoolean cutComparef(const float *reference, const float *data, unsigned length) {
    return cutComparefe(reference, data, length, 0);
}

static inline CUTBoolean cutComparei(const int *reference, const int *data, unsigned length) {
    return memcmp(reference, data, length * sizeof *data) ? CUTFalse : CUTTrue;
}

static inline CUTBoolean cutCompareL2fe(const float *reference, const float *data, unsigned length, float epsilon) {
    double error = 0, norm = 0;
    while (length--) {
        error += pow(reference[length] - data[length], 2);
        norm += pow(reference[length], 2);
    }
    return sqrt(error) < epsilon * sqrt(norm) ? CUTTrue : CUTFalse;
}

#endif
