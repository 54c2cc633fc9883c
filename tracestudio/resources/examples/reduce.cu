// Three ways to add up a block's 256 numbers. Each block writes one sum.
constexpr int THREADS = 256;

// Every second, fourth, eighth... thread works, so each warp keeps running with most of its lanes idle.
__global__ void reduce_interleaved(const int* in, int* sums, int n) {
  __shared__ int partial[THREADS];
  int thread = threadIdx.x, i = blockIdx.x * THREADS + thread;
  partial[thread] = i < n ? in[i] : 0;
  __syncthreads();
  for (int stride = 1; stride < blockDim.x; stride *= 2) {
    if (thread % (2 * stride) == 0)
      partial[thread] += partial[thread + stride];
    __syncthreads();
  }
  if (thread == 0) sums[blockIdx.x] = partial[0];
}

// The first threads work, so whole warps fall idle and only the last five steps split one.
__global__ void reduce_sequential(const int* in, int* sums, int n) {
  __shared__ int partial[THREADS];
  int thread = threadIdx.x, i = blockIdx.x * THREADS + thread;
  partial[thread] = i < n ? in[i] : 0;
  __syncthreads();
  for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
    if (thread < stride)
      partial[thread] += partial[thread + stride];
    __syncthreads();
  }
  if (thread == 0) sums[blockIdx.x] = partial[0];
}

__device__ int warp_sum(int value) {
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_down_sync(0xffffffff, value, distance);
  return value;
}

// Lanes pass values through registers, which leaves one barrier and one word of shared memory for each warp.
__global__ void reduce_shuffle(const int* in, int* sums, int n) {
  __shared__ int partial[THREADS / 32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, i = blockIdx.x * THREADS + threadIdx.x;
  int sum = warp_sum(i < n ? in[i] : 0);
  if (lane == 0) partial[warp] = sum;
  __syncthreads();
  if (warp == 0) {
    sum = warp_sum(lane < THREADS / 32 ? partial[lane] : 0);
    if (lane == 0) sums[blockIdx.x] = sum;
  }
}
