// Differences between neighbours. The bug: the last thread reads one element past the end.
__global__ void differences(const float* in, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)  // The fix is i < n - 1.
    out[i] = in[i + 1] - in[i];
}
