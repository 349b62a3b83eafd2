// Weights and the cache are bfloat16, eight to a uint4. Activations are f32.
constexpr unsigned THREADS = 128, WARPS = THREADS / 32, PACK = 8, ROWS = 8;
// A head has as many dimensions as a block has threads, and a group of lanes takes a token.
constexpr unsigned HEAD = THREADS, GROUP = HEAD / PACK, GROUPS = THREADS / GROUP, TOKENS = 8;
constexpr unsigned ALL_LANES = ~0u, MERGED = 4;
constexpr float EPSILON = 1e-5f, SCORE_SCALE = 0.08838834764831845f;

// Leaves the assembler enough registers to keep all of a step's loads in flight.
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 4)

struct Pack {
    float values[PACK];

    __device__ explicit Pack(uint4 halves) {
        const unsigned words[] = {halves.x, halves.y, halves.z, halves.w};
#pragma unroll
        for (unsigned i = 0; i < PACK; i++) {
            values[i] = __uint_as_float(i % 2 ? words[i / 2] & 0xFFFF0000u : words[i / 2] << 16);
        }
    }

    __device__ Pack(float4 low, float4 high)
        : values{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w} {}

    __device__ float dot(const Pack &other, float sum) const {
#pragma unroll
        for (unsigned i = 0; i < PACK; i++) {
            sum += values[i] * other.values[i];
        }
        return sum;
    }
};

template <unsigned LANES> __device__ __forceinline__ float sum_over(float value) {
#pragma unroll
    for (unsigned distance = LANES / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}

// Each warp's part of the block's rows times `vector`, and of the vector's squares after them.
struct Products {
    float parts[ROWS + 1][WARPS];

    __device__ __forceinline__ void take(const uint4 *matrix, const float4 *vector, unsigned packs) {
        float sums[ROWS + 1] = {};
#pragma unroll 1
        for (unsigned start = 0; start < packs; start += THREADS) {
            const unsigned pack = start + threadIdx.x;
            const Pack x(vector[2 * pack], vector[2 * pack + 1]);
#pragma unroll
            for (unsigned row = 0; row < ROWS; row++) {
                sums[row] = x.dot(Pack(matrix[(blockIdx.x * ROWS + row) * packs + pack]), sums[row]);
            }
            sums[ROWS] = x.dot(x, sums[ROWS]);
        }
#pragma unroll
        for (unsigned row = 0; row <= ROWS; row++) {
            parts[row][threadIdx.x / 32] = sum_over<32>(sums[row]);
        }
        __syncthreads();
    }

    __device__ float total(unsigned row) const {
        return parts[row][0] + parts[row][1] + parts[row][2] + parts[row][3];
    }
};

// result = max(matrix * rms_norm(vector), least)
KERNEL project_normalized(float *result, const uint4 *weights, unsigned first, const float4 *vector,
                          unsigned packs, float least) {
    __shared__ Products products;
    products.take(weights + first, vector, packs);
    if (threadIdx.x < ROWS) {
        const float scale = rsqrtf(products.total(ROWS) / (PACK * packs) + EPSILON);
        result[blockIdx.x * ROWS + threadIdx.x] = fmaxf(products.total(threadIdx.x) * scale, least);
    }
}

// result = residual + matrix * vector
KERNEL project_onto(float *result, const uint4 *weights, unsigned first, const float4 *vector,
                    unsigned packs, const float *residual) {
    __shared__ Products products;
    products.take(weights + first, vector, packs);
    if (threadIdx.x < ROWS) {
        const unsigned row = blockIdx.x * ROWS + threadIdx.x;
        result[row] = residual[row] + products.total(threadIdx.x);
    }
}

// A softmax-weighted sum in the making, with its weights relative to exp(peak).
struct Softmax {
    float peak, weight, sum;

    __device__ void merge(Softmax other) {
        const float highest = fmaxf(peak, other.peak);
        const float own = __expf(peak - highest), theirs = __expf(other.peak - highest);
        *this = {highest, weight * own + other.weight * theirs, sum * own + other.sum * theirs};
    }
};

// A block attends to one chunk of one head's cache, in which a token's key precedes its value.
KERNEL attend_to_chunks(float *sums, float2 *scales, const float4 *queries, const uint4 *cache,
                        unsigned first) {
    __shared__ float group_sums[GROUPS][HEAD], peaks[GROUPS], weights[GROUPS];
    const unsigned lane = threadIdx.x % GROUP, group = threadIdx.x / GROUP;
    const unsigned chunk = blockIdx.y * gridDim.x + blockIdx.x, pack = blockIdx.y * GROUP + lane;
    const uint4 *tokens = cache + first + (chunk * TOKENS * GROUPS + group) * 2 * GROUP + lane;
    const Pack query(queries[2 * pack], queries[2 * pack + 1]);

    float scores[TOKENS], peak = -3e38f;
#pragma unroll
    for (unsigned k = 0; k < TOKENS; k++) {
        scores[k] = query.dot(Pack(tokens[k * 2 * THREADS]), 0);
    }
#pragma unroll
    for (float &score : scores) {
        score = SCORE_SCALE * sum_over<GROUP>(score);
        peak = fmaxf(peak, score);
    }
    float sum[PACK] = {}, weight = 0;
#pragma unroll
    for (unsigned k = 0; k < TOKENS; k++) {
        const Pack value(tokens[k * 2 * THREADS + GROUP]);
        const float own = __expf(scores[k] - peak);
        weight += own;
#pragma unroll
        for (unsigned i = 0; i < PACK; i++) {
            sum[i] += own * value.values[i];
        }
    }
#pragma unroll
    for (unsigned i = 0; i < PACK; i++) {
        group_sums[group][PACK * lane + i] = sum[i];
    }
    peaks[group] = peak, weights[group] = weight;
    __syncthreads();

    Softmax all = {peaks[0], weights[0], group_sums[0][threadIdx.x]};
#pragma unroll
    for (unsigned other = 1; other < GROUPS; other++) {
        all.merge({peaks[other], weights[other], group_sums[other][threadIdx.x]});
    }
    sums[chunk * HEAD + threadIdx.x] = all.sum;
    if (threadIdx.x == 0) {
        scales[chunk] = {all.peak, all.weight};
    }
}

// A block merges one head's chunks with the new token, whose query, key and value are `own`.
KERNEL merge_chunks(float *attended, const float *sums, const float2 *scales, const float *own,
                    unsigned chunks) {
    const unsigned hidden = gridDim.x * HEAD, head = blockIdx.x * HEAD;
    const float4 query = reinterpret_cast<const float4 *>(own + head)[threadIdx.x % 32];
    const float4 key = reinterpret_cast<const float4 *>(own + hidden + head)[threadIdx.x % 32];
    const float value = own[2 * hidden + head + threadIdx.x];
    const float part = query.x * key.x + query.y * key.y + query.z * key.z + query.w * key.w;

    Softmax all = {SCORE_SCALE * sum_over<32>(part), 1, value};
#pragma unroll 1
    for (unsigned start = 0; start < chunks; start += MERGED) {
#pragma unroll
        for (unsigned k = 0; k < MERGED; k++) {
            const unsigned chunk = blockIdx.x * chunks + start + k;
            const float2 scale = scales[chunk];
            all.merge({scale.x, scale.y, sums[chunk * HEAD + threadIdx.x]});
        }
    }
    attended[head + threadIdx.x] = all.sum / all.weight;
}
