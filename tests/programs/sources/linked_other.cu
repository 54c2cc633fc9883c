#define START 500
#include "linked.cuh"

__device__ int base;

__device__ int far(int value) {
    printf("in the other file\n");
    return twice(value) + step() + base;
}
