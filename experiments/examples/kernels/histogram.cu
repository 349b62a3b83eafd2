// Counts the bytes of each value, first in shared memory.
constexpr int BINS = 256;

__global__ void histogram(const uchar4* pixels, int count, unsigned* bins) {
    __shared__ unsigned own[BINS];
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) own[bin] = 0;
    __syncthreads();

    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        uchar4 pixel = pixels[i];
        atomicAdd(&own[pixel.x], 1);
        atomicAdd(&own[pixel.y], 1);
        atomicAdd(&own[pixel.z], 1);
        atomicAdd(&own[pixel.w], 1);
    }
    __syncthreads();

    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) {
        if (own[bin] > 0) atomicAdd(&bins[bin], own[bin]);
    }
}
