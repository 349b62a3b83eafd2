// The kernels that time single accesses. They are never rewritten.
//
// A launch cannot choose its SMs. So it has blocks for all of them, and those that land on an SM
// with work take it. Their orders and results are in host memory, which leaves the L2 undisturbed.

typedef unsigned long long u64;

// An order is a line's address plus one of these. Its time takes its place.
enum Kind { TOUCH, ATOMIC, LOAD, FIRST_OF_PAIR, SECOND_OF_PAIR };
constexpr u64 KIND_BITS = 127;

constexpr unsigned STAGED = 1024;
// The first brings the line into the L2. The clocks of SM and slice meet in another phase each time.
constexpr unsigned ATOMIC_TRIES = 9;
// In cycles: long enough for the first blocks to be dealt to all SMs before any leaves.
constexpr long long LINGER = 20000;
constexpr long long LONGEST_WAIT = 1ll << 24, LONGEST_RUN = 1ll << 32;

__device__ unsigned sm_id() {
    unsigned id;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
    return id;
}

__device__ u64 nanoseconds() {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__device__ unsigned load(u64 address) {
    unsigned value;
    asm volatile("ld.global.cg.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

__device__ void linger() {
    for (const long long start = clock64(); clock64() - start < LINGER;) {}
}

// Each block notes its SM, and twice its cycle counter at a tick of the timer that all SMs share.
extern "C" __global__ void fgpu_read_counters(u64 *rows) {
    u64 readings[4];
#pragma unroll
    for (unsigned i = 0; i < 4; i += 2) {
        const u64 before = nanoseconds();
        const long long start = clock64();
        do {
            readings[i] = nanoseconds();
            readings[i + 1] = clock64();
        } while (readings[i] == before && (long long)readings[i + 1] - start < LONGEST_WAIT);
        linger();
    }
    u64 *row = rows + 5 * blockIdx.x;
    row[0] = sm_id();
#pragma unroll
    for (unsigned i = 0; i < 4; i++) row[1 + i] = readings[i];
}

// `words` begins with the range of each SM's orders in it. A range is emptied once they are done.
// `zero` is an argument so that the compiler cannot turn the atomic into a load.
extern "C" __global__ void fgpu_time(volatile u64 *words, unsigned *tickets, unsigned zero) {
    __shared__ u64 staged[STAGED];
    // A store must wait for its value, and the clock is read after the store.
    __shared__ volatile unsigned sink;
    const unsigned sm = sm_id();
    const u64 begin = words[2 * sm], end = words[2 * sm + 1];
    if (!__syncthreads_or(threadIdx.x == 0 && begin < end && atomicAdd(tickets + sm, 1) == 0)) {
        return linger();
    }
    u64 partner = 0;
    for (u64 first = begin; first < end; first += STAGED) {
        const unsigned count = min(end - first, (u64)STAGED);
        for (unsigned i = threadIdx.x; i < count; i += blockDim.x) staged[i] = words[first + i];
        __syncthreads();
#pragma unroll 1
        for (unsigned i = 0; i < count && threadIdx.x == 0; i++) {
            const u64 line = staged[i] & ~KIND_BITS, kind = staged[i] & KIND_BITS;
            unsigned time = ~0u;
            if (kind == FIRST_OF_PAIR) {
                partner = line;
            } else if (kind == ATOMIC) {
#pragma unroll 1
                for (unsigned k = 0; k < ATOMIC_TRIES; k++) {
                    const long long start = clock64();
                    sink = atomicAdd((unsigned *)line, zero);
                    time = min(time, (unsigned)(clock64() - start));
                }
            } else if (kind == SECOND_OF_PAIR) {
                const long long start = clock64();
                sink = load(partner) + load(line);
                time = clock64() - start;
            } else {
                const long long start = clock64();
                sink = load(line);
                time = clock64() - start;
            }
            staged[i] = time;
        }
        __syncthreads();
        for (unsigned i = threadIdx.x; i < count; i += blockDim.x) words[first + i] = staged[i];
    }
    if (threadIdx.x == 0) words[2 * sm + 1] = begin;
}

// `words` begins with the range of each SM's readers in it. A reader is the range of its lines, and
// then the laps that it times, or 0 if it only disturbs. The cycles of those laps take their place.
// `progress` counts the readers that have started, and then says that the timing is over.
extern "C" __global__ void fgpu_contend(volatile u64 *words, unsigned *tickets,
                                        volatile unsigned *progress, unsigned readers) {
    __shared__ u64 lines[256];
    __shared__ volatile unsigned sink;
    const unsigned sm = sm_id();
    const u64 reader = words[2 * sm] + 3 * atomicAdd(tickets + sm, 1);
    if (reader >= words[2 * sm + 1]) return linger();
    const u64 begin = words[reader], count = words[reader + 1] - begin, laps = words[reader + 2];
    for (unsigned i = 0; i < count; i++) lines[i] = words[begin + i];
    const auto lap = [&] {
#pragma unroll 1
        for (unsigned i = 0; i < count; i++) sink = load(lines[i]);
    };

    atomicAdd((unsigned *)progress, 1);
    long long start = clock64();
    if (laps == 0) {
        while (progress[1] == 0 && clock64() - start < LONGEST_RUN) lap();
        return;
    }
    while (progress[0] < readers && clock64() - start < LONGEST_WAIT) {}
    const bool all_started = progress[0] == readers;
    lap();
    start = clock64();
    for (u64 i = 0; i < laps && clock64() - start < LONGEST_RUN / 2; i++) lap();
    const long long cycles = clock64() - start;
    if (all_started && cycles < LONGEST_RUN / 2) {
        words[reader + 1] = begin;
        words[reader + 2] = cycles;
    }
    progress[1] = 1;
}

// Reads a buffer that is several times the L2, and all zero. There is no instruction that flushes.
extern "C" __global__ void fgpu_flush(uint4 *quads) {
    uint4 *own = quads + (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (load((u64)own) != 0) own->x = 0;
}
