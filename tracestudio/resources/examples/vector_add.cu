// Neighbouring lanes touch neighbouring floats, so a warp's 128 bytes take the least possible 4 sectors.
__global__ void vector_add(const float* a, const float* b, float* sum, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}
