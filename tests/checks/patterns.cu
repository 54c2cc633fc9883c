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

KERNEL(return_after_a_store) {
    __shared__ int tile[64];
    tile[T] = T;
    if (T >= 40 + data[4000]) {
        data[B * 64 + T] = -1;
        return;
    }
    __syncthreads();
    data[B * 64 + T] = tile[39 - T];
    if (BUG) data[1024 + B] = T;  // race
}

KERNEL(return_inside_a_loop) {
    for (int i = 0; i < 64; i++) {
        data[BUG ? T : B * 64 + T] = i + B;  // race
        if (i == T + data[4000]) return;
        __syncthreads();
    }
}

KERNEL(shuffle_after_some_have_returned) {
    if (T >= 40) return;
    data[B * 64 + T] = __shfl_sync(BUG ? 0x7fffffff : ~0u, T, 0);  // barrier
}

KERNEL(syncwarp_mask_omits_a_lane) {
    data[B * 64 + T] = 1;
    if (T % 32 < 4) __syncwarp(BUG ? 7 : 15);  // barrier
}

KERNEL(last_warp_of_a_reduction) {
    __shared__ volatile int sums[64];
    sums[T] = T;
    __syncthreads();
    if (T >= 32) return;
    int sum = sums[T];
#pragma unroll 1
    for (int step = 32; step; step /= 2) {
        sum += sums[T + step];  // race
        if (!BUG) __syncwarp();
        sums[T] = sum;  // race
        __syncwarp();
    }
    if (T == 0) data[B] = sum;
}

KERNEL(double_buffer) {
    __shared__ int tiles[2][64];
    int sum = 0;
    for (int i = 0; i < data[4000] + 4; i++) {
        tiles[BUG ? 0 : i & 1][T] = i;  // race
        __syncthreads();
        sum += tiles[BUG ? 0 : i & 1][63 - T];  // race
    }
    data[B * 64 + T] = sum;
}

KERNEL(only_an_early_lane_reads) {
    __shared__ int tile[64];
    tile[T] = T;
    __syncthreads();
    int value = tile[T < 3 ? 5 : T];  // race
    if (!BUG) __syncwarp();
    tile[T] = value + 1;  // race
    __syncthreads();
    data[B * 64 + T] = tile[63 - T];
}

KERNEL(wide_load_of_narrow_stores) {
    __shared__ __align__(16) short parts[64];
    parts[T] = T;  // race
    if (!BUG) __syncthreads();
    if (T < 8) ((int4 *)data)[B * 8 + T] = ((int4 *)parts)[T];  // race
}

KERNEL(padding_column) {
    __shared__ int tile[8][9];
    tile[T / 8][T % 8] = T;
    __syncthreads();
    data[B * 64 + T] = tile[T % 8][T / 8 + BUG];  // uninitialized
}

KERNEL(reset_races_with_atomics) {
    __shared__ int bins[4];
    if (T < 4) bins[T] = 0;  // race
    if (!BUG) __syncthreads();
    atomicAdd(&bins[T / 16], 1);  // race
    __syncthreads();
    if (T < 4) atomicAdd(data + T, bins[T]);
}

KERNEL(counter_is_polled_with_a_plain_load) {
    atomicAdd(data, 1);  // race
    if (BUG) data[64 + B * 64 + T] = data[0];  // race
    else data[64 + B * 64 + T] = *(volatile int *)data;
}

KERNEL(tickets_give_places) {
    int place = atomicAdd(data, 1);
    data[64 + (place >> BUG)] = T;  // race
}

KERNEL(unlock_without_a_fence) {
    if (T % 32) return;
    while (atomicCAS(data, 0, 1)) {}
    __threadfence();
    ((volatile int *)data)[32] += 1;  // race
    if (!BUG) __threadfence();
    atomicExch(data, 0);
}

KERNEL(lock_among_lanes) {
    __shared__ int lock, count;
    if (T == 0) lock = count = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence_block();
    if (BUG) atomicExch(&lock, 0);
    *(volatile int *)&count += 1;  // race
    __threadfence_block();
    if (!BUG) atomicExch(&lock, 0);
    __syncthreads();
    data[B * 64 + T] = count;
}

KERNEL(counting_barrier) {
    __shared__ int tile[64];
    tile[T] = T;  // race
    int odd = BUG ? __popc(__ballot_sync(~0u, T & 1)) : __syncthreads_count(T & 1);
    data[B * 64 + T] = tile[63 - T] + odd;  // race
}

__device__ int table[256];

KERNEL(halo_of_a_device_array) {
    int value = table[B * 64 + T + BUG * 64];  // race
    table[B * 64 + T] = value + 1;  // race
}

KERNEL(store_through_a_loaded_pointer) {
    __shared__ int *volatile alias;
    if (T == 0) alias = data;
    __syncthreads();
    table[B * 64 + T] = data[B * 64 + T + BUG * 64];  // race
    alias[B * 64 + T] = 1;  // race
}

__global__ void shift(const int *in, int *out) { out[B * 64 + T] = in[B * 64 + T + 64]; }

__global__ void same_value(int *data) { data[0] = data[1] + 7; }
