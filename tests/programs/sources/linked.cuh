// Both files get their own `calls` and `step`, and share one `twice` with its static variable.
#include <cstdio>

static __device__ int calls = START;
static __device__ __noinline__ int step() { return ++calls; }

inline __device__ __noinline__ int twice(int value) {
    static int uses;
    return 2 * value + 1000 * ++uses;
}

extern __device__ int base;
__device__ int far(int value);
