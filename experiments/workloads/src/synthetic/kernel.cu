constexpr unsigned THREADS = 256, LOADS = 8, COLUMNS = 256;

struct Sequential {
    __device__ static unsigned place(unsigned access, unsigned, unsigned) { return access; }
};

// Down the columns of a matrix.
struct Strided {
    __device__ static unsigned place(unsigned access, unsigned count, unsigned) {
        const unsigned rows = count / COLUMNS;
        return access % rows * COLUMNS + access / rows;
    }
};

struct Random {
    __device__ static unsigned place(unsigned access, unsigned count, unsigned salt) {
        unsigned x = (access ^ salt) * 0x9E3779B1u;
        x = (x ^ x >> 16) * 0x9E3779B1u;
        x = (x ^ x >> 16) * 0x9E3779B1u;
        return __umulhi(x, count);
    }
};

// A thread loads its elements, takes each word through `steps` multiply-adds, and sums them.
// `one` is an argument so that the compiler cannot fold the steps.
template <typename Pattern>
__device__ __forceinline__ void mix(float *sums, const float4 *elements, unsigned count,
                                    unsigned salt, unsigned steps, float one) {
    float words[4 * LOADS];
#pragma unroll
    for (unsigned k = 0; k < LOADS; k++) {
        const unsigned access = (blockIdx.x * LOADS + k) * THREADS + threadIdx.x;
        const float4 element = elements[Pattern::place(access, count, salt)];
        words[4 * k] = element.x, words[4 * k + 1] = element.y;
        words[4 * k + 2] = element.z, words[4 * k + 3] = element.w;
    }
#pragma unroll 1
    for (unsigned step = 0; step < steps; step++) {
#pragma unroll
        for (float &word : words) {
            word = fmaf(word, one, one);
        }
    }
    float sum = 0;
#pragma unroll
    for (float word : words) {
        sum += word;
    }
    sums[blockIdx.x * THREADS + threadIdx.x] = sum;
}

extern "C" __global__ void mix_sequential(float *sums, const float4 *elements, unsigned count,
                                          unsigned salt, unsigned steps, float one) {
    mix<Sequential>(sums, elements, count, salt, steps, one);
}

extern "C" __global__ void mix_strided(float *sums, const float4 *elements, unsigned count,
                                       unsigned salt, unsigned steps, float one) {
    mix<Strided>(sums, elements, count, salt, steps, one);
}

extern "C" __global__ void mix_random(float *sums, const float4 *elements, unsigned count,
                                      unsigned salt, unsigned steps, float one) {
    mix<Random>(sums, elements, count, salt, steps, one);
}
