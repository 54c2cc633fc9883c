#define __TRACE_MAX_THREAD__ 1
#include "gpu_trace.h"

__global__ void probe __traceable__ (int a) {
    int x = threadIdx.x;
    __trace("test", "int", a - 10 - x);
    __trace("test", "unsigned", 4000000000u + x);
    __trace("test", "long", -5000000000L);
    __trace("test", "unsigned long", 18446744073709551615UL);
    __trace("test", "float", 0.25f * x);
    __trace("test", "double", 1e100);
    __trace_exp("sums", a + 2 * x);
}

int main() {
    INITIALIZE_TRACE_DATA();
    probe<<<1, 3>>> __traceable_call__ (4);
    FINALIZE_TRACE_DATA();
    PRINT_TRACE_DATA(stdout);
    return 0;
}
