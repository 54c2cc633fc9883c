#include <stdio.h>

// The two sides of a branch run one after the other, so a warp's lines come grouped by side.
__global__ void greet() {
  if (threadIdx.x % 2 == 0)
    printf("Hello from even thread %d of block %d\n", threadIdx.x, blockIdx.x);
  else
    printf("Odd thread %d of block %d has the square root %.3f\n", threadIdx.x, blockIdx.x, sqrtf(threadIdx.x));
}
