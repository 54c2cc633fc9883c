// Each kernel is correct unless BUG is 1. `data` starts as zeros. The lines at fault end in a comment that says how.
#define KERNEL(name) template <int BUG> __global__ void name(int *data)
#define T threadIdx.x
#define B blockIdx.x

KERNEL(last_block_sums) {
    __shared__ bool last;
    data[64 + B * 64 + T] = T;  // race
    __syncthreads();
    if (T == 0) {
        if (!BUG) __threadfence();
        last = atomicAdd(data, 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (last) data[1024 + T] = data[64 + 63 - T];  // race
}

KERNEL(all_fence_then_one_signals) {
    __shared__ bool last;
    data[64 + B * 64 + T] = T;  // race
    if (BUG) __threadfence_block(); else __threadfence();
    __syncthreads();
    if (T == 0) last = atomicAdd(data, 1) == gridDim.x - 1;
    __syncthreads();
    if (last) data[1024 + T] = data[64 + 63 - T];  // race
}

KERNEL(observer_tells_its_block) {
    if (B == 0 && T == 0) {
        data[32] = 5;  // race
        __threadfence();
        atomicExch(data, 1);
    }
    if (B != 1) return;
    if (T == 0) while (*(volatile int *)data == 0) {}
    if (!BUG) __syncthreads();
    data[64 + T] = ((volatile int *)data)[32];  // race
}

KERNEL(written_after_the_fence) {
    if (B == 0 && T == 0) {
        if (BUG) __threadfence();
        data[32] = 5;  // race
        if (!BUG) __threadfence();
        atomicExch(data, 1);
    }
    if (B == 1 && T == 0) {
        while (atomicAdd(data, 0) == 0) {}
        data[33] = ((volatile int *)data)[32];  // race
    }
}

KERNEL(one_lock_or_two) {
    if (T) return;
    int *lock = data + (BUG ? B % 2 * 8 : 0);
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    data[32] += 1;  // race
    __threadfence();
    atomicExch(lock, 0);
}

KERNEL(half_warps_sync) {
    __shared__ int tile[64];
    tile[T] = T;  // race
    if (T & 16) __syncwarp(0xffff0000); else __syncwarp(0xffff);
    data[B * 64 + T] = tile[T ^ (BUG ? 16 : 1)];  // race
}

KERNEL(syncwarp_between_warps) {
    __shared__ int tile[64];
    tile[T] = T;  // race
    __syncwarp();
    data[B * 64 + T] = tile[T ^ (BUG ? 32 : 31)];  // race
}

KERNEL(tile_loop) {
    __shared__ int tile[64];
    int sum = 0;
    for (int i = 0; i < data[4000] + 3; i++) {
        tile[T] = i + T;  // race
        __syncthreads();
        sum += tile[i];  // race
        if (!BUG) __syncthreads();
    }
    data[B * 64 + T] = sum;
}

KERNEL(broadcast_then_overwrite) {
    __shared__ int value;
    if (T == 0) value = 3;
    __syncthreads();
    data[B * 64 + T] = value;  // race
    if (BUG) __syncwarp(); else __syncthreads();
    if (T == 63) value = 4;  // race
}

KERNEL(producer_and_consumer) {
    __shared__ int tile[32];
    if (T < 32) {
        if (BUG) asm volatile("bar.arrive 1, 64;" ::: "memory");
        tile[T] = T;  // race
        if (!BUG) asm volatile("bar.arrive 1, 64;" ::: "memory");
    } else {
        asm volatile("bar.sync 1, 64;" ::: "memory");
        data[B * 64 + T] = tile[T - 32];  // race
    }
}

KERNEL(neighbouring_bytes) {
    ((char *)data)[(B * 64 + T) >> BUG] = T;  // race
}

KERNEL(atomics_then_a_plain_read) {
    __shared__ int sum;
    if (T == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, T);  // race
    if (!BUG) __syncthreads();
    if (T == 63) data[B] = sum;  // race
}

KERNEL(compare_and_swap_loop) {
    if (BUG) { *data = max(*data, (int)T); return; }  // race
    int old = *data, assumed;
    do {
        assumed = old;
        old = atomicCAS(data, assumed, max(assumed, (int)T));
    } while (assumed != old);
}

KERNEL(unset_accumulator) {
    __shared__ int sum;
    if (!BUG && T == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, 1);  // uninitialized
    __syncthreads();
    data[B * 64 + T] = sum;
}

KERNEL(set_by_the_first_block_only) {
    __shared__ int tile[64];
    if (!BUG || B == 0) tile[T] = T;
    __syncthreads();
    data[B * 64 + T] = tile[63 - T];  // uninitialized
}

KERNEL(local_array) {
    int values[16], n = data[4000] + 8;
    for (int i = 0; i < n; i++) values[i] = i * T;
    data[B * 64 + T] = values[n - 1 + BUG];  // uninitialized
}

KERNEL(trip_counts_differ) {
    for (int i = 0; i < data[4000] + 2 + (BUG ? T / 32 : B); i++) {
        data[B * 64 + T] += i;
        __syncthreads();  // barrier
    }
    data[1024 + B * 64 + T] = 1;
    __syncthreads();  // barrier
    data[2048 + B * 64 + T] = 1;
}

KERNEL(ballot_mask) {
    if (T % 32 < 8 + BUG) data[B * 64 + T] = __ballot_sync(0xff, T & 1);  // barrier
}

__global__ void same_value(int *data) { data[0] = data[1] + 7; }
