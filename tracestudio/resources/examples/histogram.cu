// Each block counts into shared memory, and only then adds its counts to the global ones.
constexpr int BINS = 64;

__global__ void histogram(const unsigned char* bytes, unsigned* counts, int n) {
  __shared__ unsigned own[BINS];
  for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) own[bin] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&own[bytes[i] / (256 / BINS)], 1);
  __syncthreads();
  for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x)
    atomicAdd(&counts[bin], own[bin]);
}
