// A round is two kernels. In `select`, each vertex reads its inbox, and those that it makes active
// put their edges in the frontier, in slices. In `advance`, a warp sends one slice's message along
// its edges. No message is read in the kernel that sends it, and all are integers, so the frontiers
// and the result do not depend on the order of threads.
using Rank = unsigned long long;

constexpr unsigned SLICE = 32, UNSET = ~0u, ALL_LANES = ~0u;

// The first edge, the number of edges, and the message's low and high word.
using Slice = uint4;

#define SELECT(name, Value)                                                                        \
    extern "C" __global__ void name(Value *values, Value *inboxes, Slice *frontier,                \
                                    unsigned *counts, const unsigned *offsets, unsigned vertices,  \
                                    unsigned round, unsigned room, unsigned setting)

#define ADVANCE(name, Value)                                                                       \
    extern "C" __global__ void name(Value *inboxes, const Value *values, const Slice *frontier,    \
                                    const unsigned *targets, const unsigned *weights,              \
                                    unsigned slices)

// `update` takes a vertex, its value, its inbox and its degree. It returns whether the vertex is
// active, and then sets the message.
template <typename Value, typename Update>
__device__ __forceinline__ void select(const Value *values, const Value *inboxes, Slice *frontier,
                                       unsigned *count, const unsigned *offsets, unsigned vertices,
                                       unsigned room, Update update) {
    const unsigned vertex = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
    unsigned first = 0, edges = 0;
    Rank message = 0;
    if (vertex < vertices) {
        first = offsets[vertex];
        const unsigned degree = offsets[vertex + 1] - first;
        edges = update(vertex, values[vertex], inboxes[vertex], degree, message) ? degree : 0;
    }

    // One atomic reserves the places of the whole warp.
    const unsigned own = (edges + SLICE - 1) / SLICE;
    unsigned through = own, start = 0;
#pragma unroll
    for (unsigned distance = 1; distance < 32; distance *= 2) {
        const unsigned before = __shfl_up_sync(ALL_LANES, through, distance);
        through += lane >= distance ? before : 0;
    }
    if (lane == 31 && through > 0) {
        start = atomicAdd(count, through);
    }
    unsigned place = __shfl_sync(ALL_LANES, start, 31) + through - own;
#pragma unroll 1
    for (unsigned done = 0; done < edges && place < room; done += SLICE) {
        frontier[place++] = {first + done, min(edges - done, SLICE), unsigned(message),
                             unsigned(message >> 32)};
    }
}

// `send` takes an edge and the message.
template <typename Send>
__device__ __forceinline__ void advance(const Slice *frontier, unsigned slices, Send send) {
    const unsigned warp = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (warp < slices) {
        const Slice slice = frontier[warp];
        if (lane < slice.y) {
            send(slice.x + lane, Rank{slice.w} << 32 | slice.z);
        }
    }
}

// The setting is the source.
SELECT(select_nearer, unsigned) {
    select(values, inboxes, frontier, counts + round, offsets, vertices, room,
           [=](unsigned vertex, unsigned value, unsigned inbox, unsigned, Rank &message) {
               const unsigned offer = vertex == setting ? 0 : inbox;
               if (offer < value) {
                   message = values[vertex] = offer;
               }
               return offer < value;
           });
}

ADVANCE(advance_levels, unsigned) {
    advance(frontier, slices, [=](unsigned edge, unsigned level) {
        const unsigned target = targets[edge];
        if (values[target] == UNSET) {
            inboxes[target] = level + 1;
        }
    });
}

ADVANCE(advance_distances, unsigned) {
    advance(frontier, slices, [=](unsigned edge, unsigned distance) {
        atomicMin(inboxes + targets[edge], distance + weights[edge]);
    });
}

// The setting is k, an inbox counts lost neighbors, and a value is the round of removal.
SELECT(select_sparse, unsigned) {
    select(values, inboxes, frontier, counts + round, offsets, vertices, room,
           [=](unsigned vertex, unsigned value, unsigned lost, unsigned degree, Rank &) {
               const bool leaves = (value == UNSET) & (degree - lost < setting);
               if (leaves) {
                   values[vertex] = round;
               }
               return leaves;
           });
}

ADVANCE(advance_losses, unsigned) {
    advance(frontier, slices, [=](unsigned edge, unsigned) {
        const unsigned target = targets[edge];
        if (values[target] == UNSET) {
            atomicAdd(inboxes + target, 1);
        }
    });
}

// Ranks count in 2^-32 of the teleport's share. An inbox is the rank that a vertex has yet to take
// and pass on, and the setting is how much of it may stay there.
SELECT(select_residual, Rank) {
    select(values, inboxes, frontier, counts + round, offsets, vertices, room,
           [=](unsigned vertex, Rank rank, Rank inbox, unsigned degree, Rank &message) {
               const Rank residual = round == 0 ? Rank{1} << 32 : inbox;
               if (residual > setting) {
                   values[vertex] = rank + residual;
                   inboxes[vertex] = 0;
                   message = residual / 20 * 17 / max(degree, 1);
               }
               return residual > setting;
           });
}

ADVANCE(advance_ranks, Rank) {
    advance(frontier, slices, [=](unsigned edge, Rank share) {
        atomicAdd(inboxes + targets[edge], share);
    });
}
