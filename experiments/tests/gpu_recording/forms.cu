// Ways to reach memory. `main.rs` says how many sectors each warp of each kernel requests.

#define KERNEL(name) extern "C" __global__ void name(unsigned *out, const unsigned *in)

constexpr unsigned THREADS = 1024, ALL = 4 * THREADS, HELD = 56;

__device__ unsigned in_block() {
    return threadIdx.y * blockDim.x + threadIdx.x;
}

__device__ unsigned own() {
    return (blockIdx.y * gridDim.x + blockIdx.x) * THREADS + in_block();
}

__device__ unsigned lane() {
    return in_block() % 32;
}

KERNEL(predicated) {
    unsigned value = 0;
    asm("{ .reg .pred p; setp.lt.u32 p, %2, 3; @!p ld.global.u32 %0, [%1]; }"
        : "+r"(value)
        : "l"(in + own()), "r"(lane() / 8));
    if (lane() % 16 < 3) {
        out[own()] = value;
    }
}

KERNEL(uneven_loop) {
    unsigned sum = 0;
#pragma unroll 1
    for (unsigned k = 0; k <= lane() / 8; k++) {
        sum += in[k * ALL + own()];
    }
    out[own()] = sum;
}

// The lanes of each sector part, and meet again.
KERNEL(alternating) {
    unsigned value = own();
    if (lane() % 2 == 0) {
#pragma unroll 1
        for (unsigned k = 0; k < blockDim.y / 4; k++) {
            value += in[k * ALL + own()];
        }
    }
    out[own()] = value;
}

__device__ __noinline__ unsigned fetch(const unsigned *from) {
    return *from;
}

__device__ __noinline__ unsigned fetch_two(const unsigned *from) {
    return fetch(from) + from[ALL];
}

KERNEL(generic_pointer) {
    __shared__ unsigned tile[THREADS];
    tile[in_block()] = own();
    __syncthreads();
    out[own()] = fetch(lane() < 16 ? tile + (in_block() ^ 64) : in + own());
}

KERNEL(function_pointer) {
    unsigned (*volatile call)(const unsigned *) = lane() < 8 ? fetch_two : fetch;
    out[own()] = call(in + own());
}

KERNEL(vectors) {
    const uint4 four = reinterpret_cast<const uint4 *>(in)[2 * own()];
    reinterpret_cast<unsigned char *>(out)[own()] = four.x + four.y + four.z + four.w;
}

KERNEL(atomics) {
    atomicAdd(out + ALL + lane() % 2 * 8, 1);
    out[2 * ALL + own()] = atomicAdd(out + own(), 1);
}

KERNEL(asynchronous_copy) {
    __shared__ uint4 tile[THREADS];
    const uint4 *from = reinterpret_cast<const uint4 *>(in) + own();
#if __CUDA_ARCH__ >= 800
    const unsigned to = __cvta_generic_to_shared(tile + in_block());
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.wait_all;" ::"r"(to),
                 "l"(from), "r"(lane() < 10 ? 16 : 0)
                 : "memory");
#else
    tile[in_block()] = lane() < 10 ? *from : uint4{};
#endif
    __syncthreads();
    const uint4 four = tile[in_block() ^ 32];
    out[own()] = four.x + four.y + four.z + four.w;
}

// A store with no conflict, a load of one bank by all lanes, and a load of one word.
KERNEL(bank_conflicts) {
    volatile __shared__ unsigned tile[THREADS];
    tile[in_block()] = own();
    __syncthreads();
    out[own()] = tile[32 * lane()] + tile[in_block() / 32];
}

KERNEL(early_exit) {
    if (lane() >= 8) {
        return;
    }
    const unsigned value = in[own()];
    __syncthreads();
    out[own()] = value + __syncthreads_count(value % 2);
}

// It has nearly all the registers that a block of 1024 can have, before any logging.
extern "C" __global__ void __maxnreg__(64) crowded(unsigned *out, const unsigned *in) {
    unsigned held[HELD], digest = 0;
#pragma unroll
    for (unsigned k = 0; k < HELD; k++) {
        held[k] = static_cast<const volatile unsigned *>(in)[k * ALL + own()];
    }
#pragma unroll
    for (unsigned k = 0; k < HELD; k++) {
        digest = 3 * digest + held[HELD - 1 - k];
    }
    out[own()] = digest;
}
