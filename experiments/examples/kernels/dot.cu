// Adds the scalar product of x and y to the result. Blocks add in any order.
#include "sums.cuh"

template <typename Sum, int UNROLL>
__global__ void dot(const float* x, const float* y, size_t n, Sum* result) {
    Sum sum = 0;
#pragma unroll UNROLL
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        sum += Sum(x[i]) * y[i];
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(result, sum);
}
