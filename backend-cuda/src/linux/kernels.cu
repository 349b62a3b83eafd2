// The backend's own kernels. In a colored tenant they are rewritten like any other, which is how
// data gets into and out of colored memory.

__device__ size_t thread_index() { return (size_t)blockIdx.x * blockDim.x + threadIdx.x; }

// One thread for each 16 bytes, which it moves at once if they are whole and aligned.
extern "C" __global__ void fgpu_copy(char* to, const char* from, size_t bytes) {
    size_t at = thread_index() * 16;
    if (at + 16 <= bytes && ((size_t)to | (size_t)from) % 16 == 0) {
        *(uint4*)(to + at) = *(const uint4*)(from + at);
    } else {
        for (size_t end = min(at + 16, bytes); at < end; at++) to[at] = from[at];
    }
}

// Likewise. `word` holds the same byte four times.
extern "C" __global__ void fgpu_fill(char* to, unsigned word, size_t bytes) {
    size_t at = thread_index() * 16;
    if (at + 16 <= bytes && (size_t)to % 16 == 0) {
        *(uint4*)(to + at) = make_uint4(word, word, word, word);
    } else {
        for (size_t end = min(at + 16, bytes); at < end; at++) to[at] = (char)word;
    }
}

// Each block notes its SM, and lingers so that the next ones go to other SMs.
extern "C" __global__ void fgpu_note_sms(unsigned* smids) {
    unsigned smid;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(smid));
    const unsigned start = clock();
    while ((unsigned)clock() - start < 20000) {
    }
    if (threadIdx.x == 0) smids[blockIdx.x] = smid;
}

// The throttle's two kernels, which run as they are compiled. Both work on a `Log`.
struct Slot {
    unsigned long long began, cycles, squared_cycles;
};
struct Log {
    unsigned long long current;
    const volatile unsigned* lines[32];
    Slot slots[1];
};

__device__ unsigned long long nanoseconds() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

// One thread notes that a slot begins.
extern "C" __global__ void fgpu_stamp(Log* log, unsigned slot) {
    log->slots[slot].began = nanoseconds();
    *(volatile unsigned long long*)&log->current = slot;
}

// One warp times loads of lines that the L2 holds, and adds each time to the current slot's sums.
// It ends when the slot `last` begins, or after `limit` nanoseconds.
extern "C" __global__ void fgpu_watch(Log* log, unsigned last, unsigned long long limit) {
    __shared__ volatile unsigned loaded;
    const volatile unsigned* line = log->lines[threadIdx.x];
    const unsigned long long start = nanoseconds();
    loaded = *line;
    while (nanoseconds() - start < limit) {
        const unsigned slot = *(volatile unsigned long long*)&log->current;
        if (slot == last) return;
        const long long before = clock64();
        loaded = *line;
        const unsigned long long cycles = clock64() - before;
        if (threadIdx.x == 0) {
            atomicAdd(&log->slots[slot].cycles, cycles);
            atomicAdd(&log->slots[slot].squared_cycles, cycles * cycles);
        }
    }
}

// The checkpoints of the mechanism `yield`, of one thread each. A best-effort tenant's keeps the
// launches behind it waiting while some job is urgent, for at most `limit` nanoseconds.
extern "C" __global__ void fgpu_yield(const volatile unsigned long long* urgent, unsigned long long limit) {
    const unsigned long long start = nanoseconds();
    while (*urgent != 0 && nanoseconds() - start < limit) {
    }
}

// A latency-critical tenant's tells its host how much of the job is left.
extern "C" __global__ void fgpu_report(volatile unsigned long long* word, unsigned long long left) {
    *word = left;
}
