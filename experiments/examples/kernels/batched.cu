// y = A x for a batch of column-major matrices, given by arrays of pointers as in cuBLAS.
__global__ void gemv_batched(int rows, int columns, const float* const* matrices,
                             const float* const* xs, float* const* ys) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;

    const float* a = matrices[blockIdx.y];
    const float* x = xs[blockIdx.y];
    float sum = 0;
    for (int column = 0; column < columns; column++) sum += a[column * rows + row] * x[column];
    ys[blockIdx.y][row] = sum;
}
