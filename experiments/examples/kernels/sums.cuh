#pragma once

// Every lane gets the sum.
template <typename T>
__device__ T warp_sum(T value) {
    for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(0xffffffff, value, lanes);
    return value;
}

// Every thread gets the sum. The block has whole warps.
template <typename T>
__device__ T block_sum(T value) {
    __shared__ T of_warp[32];
    int lane = threadIdx.x % 32;
    value = warp_sum(value);
    __syncthreads();
    if (lane == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_sum(lane < blockDim.x / 32 ? of_warp[lane] : T(0));
}
