__global__ void smooth(const float *in, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    float sum = in[i];
    int count = 1;
    if (i > 0) {
        sum += in[i - 1];
        count++;
    }
    if (i < n) {
        sum += in[i + 1];
        count++;
    }
    out[i] = sum / count;
}

__global__ void reverse(int *data) {
    __shared__ int staged[64];
    int t = threadIdx.x;
    staged[t] = data[t];
    data[t] = staged[63 - t];
}

__global__ void handshake(volatile int *flag, int raise) {
    if (threadIdx.x == 0)
        while (*flag == 0) {}
    if (threadIdx.x == 32 && raise)
        *flag = 1;
    flag[1] = 7;
}

__global__ void exchange(int *out) {
    int v = threadIdx.x;
    if (v < 16)
        v = __shfl_xor_sync(~0u, v + 100, 16);
    else
        v = __shfl_xor_sync(~0u, v + 200, 16);
    int *cell = (int *)malloc(4);
    *cell = v;
    out[threadIdx.x] = *cell;
    free(cell);
}
