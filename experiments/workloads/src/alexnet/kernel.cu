// Maps are square, one after another by channel.
constexpr unsigned TILE = 32, ROWS_PER_WARP = 4, SOFTMAX_THREADS = 1024, ALL_LANES = ~0u;

// Row blockIdx.y of `patches` holds one tap of one channel, for every place of the filter.
extern "C" __global__ void unfold_patches(float *patches, const float *maps, unsigned side,
                                          unsigned filter, unsigned stride, unsigned padding,
                                          unsigned out_side) {
    const unsigned place = blockIdx.x * blockDim.x + threadIdx.x, places = out_side * out_side;
    if (place >= places) {
        return;
    }
    const unsigned line = blockIdx.y / filter, channel = line / filter;
    // In the padding these wrap around.
    const unsigned x = place % out_side * stride + blockIdx.y % filter - padding;
    const unsigned y = place / out_side * stride + line % filter - padding;
    patches[blockIdx.y * places + place] =
        x < side && y < side ? maps[(channel * side + y) * side + x] : 0;
}

// maps = max(filters * patches + biases, 0) for the group blockIdx.z, in shared tiles.
extern "C" __global__ void __launch_bounds__(TILE * TILE)
apply_filters(float *maps, const float *filters, const float *biases, const float *patches,
              unsigned rows, unsigned taps, unsigned places) {
    __shared__ float filter_tile[TILE][TILE], patch_tile[TILE][TILE];
    const unsigned x = threadIdx.x, y = threadIdx.y;
    const unsigned row = blockIdx.y * TILE + y, place = blockIdx.x * TILE + x;
    const unsigned channel = blockIdx.z * rows + row, first_tap = blockIdx.z * taps;

    float sum = 0;
#pragma unroll 1
    for (unsigned start = 0; start < taps; start += TILE) {
        const float weight = row < rows && start + x < taps ? filters[channel * taps + start + x] : 0;
        const float input =
            start + y < taps && place < places ? patches[(first_tap + start + y) * places + place] : 0;
        filter_tile[y][x] = weight, patch_tile[y][x] = input;
        __syncthreads();
#pragma unroll
        for (unsigned k = 0; k < TILE; k++) {
            sum += filter_tile[y][k] * patch_tile[k][x];
        }
        __syncthreads();
    }
    if (row < rows && place < places) {
        maps[channel * places + place] = fmaxf(sum + biases[channel], 0);
    }
}

// Local response normalization over five neighboring channels.
extern "C" __global__ void normalize_responses(float *result, const float *maps, unsigned places) {
    const unsigned place = blockIdx.x * blockDim.x + threadIdx.x;
    if (place >= places) {
        return;
    }
    float near[5], squares = 0;
#pragma unroll
    for (unsigned k = 0; k < 5; k++) {
        const unsigned channel = blockIdx.y + k - 2;
        near[k] = channel < gridDim.y ? maps[channel * places + place] : 0;
    }
#pragma unroll
    for (float value : near) {
        squares += value * value;
    }
    // The power -3/4.
    const float root = rsqrtf(1 + 2e-5f * squares);
    result[blockIdx.y * places + place] = near[2] * root * root * rsqrtf(root);
}

// The maximum of 3 x 3 windows, two apart. No input is negative.
extern "C" __global__ void pool_maxima(float *result, const float *maps, unsigned side) {
    const unsigned out_side = side / 2, places = out_side * out_side;
    const unsigned place = blockIdx.x * blockDim.x + threadIdx.x;
    if (place >= places) {
        return;
    }
    const float *window = maps + (blockIdx.y * side + place / out_side * 2) * side + place % out_side * 2;
    float most = 0;
#pragma unroll
    for (unsigned k = 0; k < 9; k++) {
        most = fmaxf(most, window[k / 3 * side + k % 3]);
    }
    result[blockIdx.y * places + place] = most;
}

// result = max(weights * inputs + biases, least)
extern "C" __global__ void __launch_bounds__(64, 16)
connect_fully(float4 *result, const float4 *weights, const float4 *biases, const float4 *inputs,
              unsigned quads, float least) {
    const unsigned warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    float sums[ROWS_PER_WARP] = {};
#pragma unroll 1
    for (unsigned start = 0; start < quads; start += 32) {
        const float4 x = inputs[start + lane];
#pragma unroll
        for (unsigned row = 0; row < ROWS_PER_WARP; row++) {
            const float4 w = weights[(warp * ROWS_PER_WARP + row) * quads + start + lane];
            sums[row] += w.x * x.x + w.y * x.y + w.z * x.z + w.w * x.w;
        }
    }
#pragma unroll
    for (unsigned distance = 16; distance > 0; distance /= 2) {
#pragma unroll
        for (float &sum : sums) {
            sum += __shfl_xor_sync(ALL_LANES, sum, distance);
        }
    }
    if (lane == 0) {
        const float4 bias = biases[warp];
        result[warp] = {fmaxf(sums[0] + bias.x, least), fmaxf(sums[1] + bias.y, least),
                        fmaxf(sums[2] + bias.z, least), fmaxf(sums[3] + bias.w, least)};
    }
}

template <typename Combine>
__device__ __forceinline__ float over_block(float value, float *by_warp, Combine combine) {
    const auto over_warp = [&](float own) {
#pragma unroll
        for (unsigned distance = 16; distance > 0; distance /= 2) {
            own = combine(own, __shfl_xor_sync(ALL_LANES, own, distance));
        }
        return own;
    };
    by_warp[threadIdx.x / 32] = over_warp(value);
    __syncthreads();
    return over_warp(by_warp[threadIdx.x % 32]);
}

extern "C" __global__ void __launch_bounds__(SOFTMAX_THREADS)
take_softmax(float *probabilities, const float *scores, unsigned classes) {
    __shared__ float peaks[32], sums[32];
    const float score = threadIdx.x < classes ? scores[threadIdx.x] : -3e38f;
    const float peak = over_block(score, peaks, [](float a, float b) { return fmaxf(a, b); });
    const float weight = expf(score - peak);
    const float sum = over_block(weight, sums, [](float a, float b) { return a + b; });
    if (threadIdx.x < classes) {
        probabilities[threadIdx.x] = weight / sum;
    }
}
