// y = A x for a matrix in compressed sparse rows, with a warp for each row.
#include "sums.cuh"

namespace sparse {

__global__ void spmv(int rows, const int* starts, const int* columns, const double* values,
                     const double* x, double* y) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;

    double sum = 0;
    for (int i = starts[row] + lane; i < starts[row + 1]; i += 32) {
        sum += __ldcs(&values[i]) * __ldg(&x[columns[i]]);
    }
    sum = warp_sum(sum);
    if (lane == 0) y[row] = sum;
}

}  // namespace sparse
