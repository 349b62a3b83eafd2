// Filters a signal with 2 RADIUS + 1 taps, taking it to be zero beyond its ends.

// The samples are in shared memory for some callers and in global memory for others.
__device__ __noinline__ float weighted_sum(const float* samples, const float* taps, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++) sum += samples[i] * taps[i];
    return sum;
}

__global__ void convolve(const float* signal, const float* taps, float* out, int n) {
    extern __shared__ float window[];
    int start = blockIdx.x * blockDim.x, i = start + threadIdx.x;
    int width = blockDim.x + 2 * RADIUS;

    if (start >= RADIUS && start - RADIUS + width <= n) {
        for (int j = threadIdx.x; j < width; j += blockDim.x) window[j] = signal[start - RADIUS + j];
        __syncthreads();
        out[i] = weighted_sum(window + threadIdx.x, taps, 2 * RADIUS + 1);
    } else if (i < n) {
        int first = max(i - RADIUS, 0), last = min(i + RADIUS, n - 1);
        out[i] = weighted_sum(signal + first, taps + (first - i + RADIUS), last - first + 1);
    }
}
