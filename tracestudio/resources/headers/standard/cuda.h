#pragma once
// The part of the driver API's header that kernels can use. The real one declares host functions.
#include <stdint.h>
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
typedef unsigned long long CUdeviceptr;
typedef struct CUtensorMap_st {
  alignas(128) uint64_t opaque[16];
} CUtensorMap;
