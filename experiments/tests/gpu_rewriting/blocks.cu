// Kernels that go wrong if a logical block runs twice, never, or with another's index or shared
// memory. All add to words that start at zero.

__device__ __noinline__ unsigned block_number() {
    return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}

__device__ __noinline__ void add_to(unsigned *word, unsigned value) { atomicAdd(word, value); }

__device__ unsigned thread_number() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

__device__ unsigned threads() { return blockDim.x * blockDim.y * blockDim.z; }

__device__ void dawdle(unsigned cycles) {
    const unsigned start = clock();
    while ((unsigned)clock() - start < cycles) {
    }
}

// The first warp is done long before the last one asks for its block.
extern "C" __global__ void count_blocks(unsigned *words) {
    dawdle(thread_number() / 32 * 1000);
    const unsigned i = block_number() * threads() + thread_number();
    add_to(words + i, i + gridDim.z);
}

// No barrier follows the read, so the next logical block must not overwrite the tile too soon.
extern "C" __global__ void reverse_blocks(unsigned *words) {
    __shared__ unsigned tile[1024];
    const unsigned thread = thread_number(), i = block_number() * threads() + thread;
    tile[thread] = i;
    __syncthreads();
    dawdle(thread / 32 * 1000);
    words[i] += tile[threads() - 1 - thread];
}

// Whole blocks return before the barrier, and single threads after it.
extern "C" __global__ void return_around_barrier(unsigned *words) {
    __shared__ unsigned first;
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    if (block % 3 == 0) return;
    if (thread_number() == 0) first = block;
    __syncthreads();
    if (thread_number() % 5 == 0) return;
    words[block * threads() + thread_number()] += first;
}
