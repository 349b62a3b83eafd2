constexpr unsigned BLOCK = 16;

// One task: adds the product of a tile of `left` and a tile of `right` to a tile of `product`, or
// starts that sum if `inner` is 0. The matrices are row-major, `size` by `size`.
extern "C" __global__ void __launch_bounds__(BLOCK * BLOCK)
multiply_tile(double *product, const double *left, const double *right, unsigned size,
              unsigned first_row, unsigned first_column, unsigned inner, unsigned tile) {
    __shared__ double left_block[BLOCK][BLOCK], right_block[BLOCK][BLOCK];
    const unsigned x = threadIdx.x, y = threadIdx.y;
    const unsigned row = first_row + blockIdx.y * BLOCK + y;
    const unsigned column = first_column + blockIdx.x * BLOCK + x;

    double sum = inner == 0 ? 0 : product[row * size + column];
#pragma unroll 1
    for (unsigned start = inner; start < inner + tile; start += BLOCK) {
        left_block[y][x] = left[row * size + start + x];
        right_block[y][x] = right[(start + y) * size + column];
        __syncthreads();
#pragma unroll
        for (unsigned k = 0; k < BLOCK; k++) {
            sum += left_block[y][k] * right_block[k][x];
        }
        __syncthreads();
    }
    product[row * size + column] = sum;
}
