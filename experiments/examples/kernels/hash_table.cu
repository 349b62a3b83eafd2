// A hash table with linear probing. Its capacity is a power of two, and above the number of keys.
struct Slot {
    unsigned key, value;
};

constexpr unsigned EMPTY = 0xffffffff;

__device__ unsigned hash(unsigned key) {
    key = (key ^ key >> 16) * 0x85ebca6b;
    key = (key ^ key >> 13) * 0xc2b2ae35;
    return key ^ key >> 16;
}

// Keeps the first position of each key.
__global__ void insert(Slot* table, unsigned capacity, const unsigned* keys, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    unsigned key = keys[i];
    for (unsigned at = hash(key);; at++) {
        Slot& slot = table[at & (capacity - 1)];
        unsigned old = atomicCAS(&slot.key, EMPTY, key);
        if (old == EMPTY || old == key) {
            atomicMin(&slot.value, i);
            return;
        }
    }
}

// A key that is not there gets the position `count`.
__global__ void find(const Slot* table, unsigned capacity, const unsigned* keys, unsigned count,
                     unsigned* positions) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    unsigned key = keys[i];
    for (unsigned at = hash(key);; at++) {
        Slot slot = table[at & (capacity - 1)];
        if (slot.key == key || slot.key == EMPTY) {
            positions[i] = slot.key == key ? slot.value : count;
            return;
        }
    }
}
