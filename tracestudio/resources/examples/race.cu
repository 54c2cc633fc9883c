// Reverses each block's numbers. The bug: nothing makes the other warps' stores come before the load.
constexpr int THREADS = 128;

__global__ void reverse(int* numbers) {
  __shared__ int staged[THREADS];
  int i = blockIdx.x * THREADS + threadIdx.x;
  staged[threadIdx.x] = numbers[i];
  // The fix is a __syncthreads() here.
  numbers[i] = staged[THREADS - 1 - threadIdx.x];
}
