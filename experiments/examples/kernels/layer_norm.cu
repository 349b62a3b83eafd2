// Normalizes each row with one block, which keeps the row in dynamic shared memory.
#include "sums.cuh"

extern "C" __global__ void layer_norm(float* out, const float* in, const float2* scale_and_shift,
                                      int width, float epsilon) {
    extern __shared__ float row[];
    in += size_t(blockIdx.x) * width;
    out += size_t(blockIdx.x) * width;

    float sum = 0;
    for (int i = threadIdx.x; i < width; i += blockDim.x) sum += row[i] = in[i];
    float mean = block_sum(sum) / width;

    float squares = 0;
    for (int i = threadIdx.x; i < width; i += blockDim.x) squares += (row[i] - mean) * (row[i] - mean);
    float factor = rsqrtf(block_sum(squares) / width + epsilon);

    for (int i = threadIdx.x; i < width; i += blockDim.x) {
        out[i] = (row[i] - mean) * factor * scale_and_shift[i].x + scale_and_shift[i].y;
    }
}
