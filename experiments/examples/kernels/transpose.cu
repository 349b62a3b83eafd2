// Transposes a matrix of any size through tiles in shared memory.
constexpr int TILE = 32;

__global__ void transpose(float* out, const float* in, int rows, int columns) {
    __shared__ float tile[TILE][TILE + 1];
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE, x = threadIdx.x;

    for (int y = threadIdx.y; y < TILE; y += blockDim.y) {
        if (top + y < rows && left + x < columns) tile[y][x] = in[(top + y) * columns + left + x];
    }
    __syncthreads();
    for (int y = threadIdx.y; y < TILE; y += blockDim.y) {
        if (left + y < columns && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
    }
}
