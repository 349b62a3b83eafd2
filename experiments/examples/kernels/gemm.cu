// C = A B for square matrices of whole tiles. The next tiles arrive while these are multiplied.
// It needs compute capability 8.0, and blocks of 32 x 8 threads.
constexpr int TILE = 32, ROWS = 4;

__device__ void copy_async(float* shared, const float* global) {
    unsigned to = __cvta_generic_to_shared(shared);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(global) : "memory");
}

__global__ void __launch_bounds__(256) gemm(const float* a, const float* b, float* c, int n) {
    __shared__ __align__(16) float a_tile[2][TILE][TILE], b_tile[2][TILE][TILE];
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE;

    auto fetch = [&](int step) {
        int thread = threadIdx.y * TILE + threadIdx.x, y = thread / 8, x = thread % 8 * 4;
        if (step * TILE < n) {
            copy_async(&a_tile[step % 2][y][x], a + (top + y) * n + step * TILE + x);
            copy_async(&b_tile[step % 2][y][x], b + (step * TILE + y) * n + left + x);
        }
        asm volatile("cp.async.commit_group;");
    };

    float sums[ROWS] = {};
    fetch(0);
    for (int step = 0; step * TILE < n; step++) {
        fetch(step + 1);
        asm volatile("cp.async.wait_group 1;" ::: "memory");
        __syncthreads();
        for (int k = 0; k < TILE; k++) {
            for (int row = 0; row < ROWS; row++) {
                sums[row] += a_tile[step % 2][threadIdx.y * ROWS + row][k] * b_tile[step % 2][k][threadIdx.x];
            }
        }
        __syncthreads();
    }
    for (int row = 0; row < ROWS; row++) {
        c[(top + threadIdx.y * ROWS + row) * n + left + threadIdx.x] = sums[row];
    }
}
