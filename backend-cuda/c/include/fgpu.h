/* Runs a program's own kernels in a partition of `fgpu serve`. Link with -lfgpu_client.
 *
 * A function that returns int gives 0 when it succeeds. Otherwise fgpu_error() names the cause.
 * Any thread may use the partition and its handles. If several threads have each joined one, each
 * has its own. A handle that is stale, of another kind or of another partition is an error,
 * never a crash. */
#ifndef FGPU_H
#define FGPU_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct { uint64_t id; } fgpu_buffer;
typedef struct { uint64_t id; } fgpu_module;
typedef struct { uint64_t id; } fgpu_kernel;
typedef struct { uint64_t id; } fgpu_stream;
typedef struct { uint64_t id; } fgpu_graph;

/* Why this thread's last failed call failed. The text lasts until another fails. */
const char *fgpu_error(void);

/* The partition */

enum { FGPU_ANY_PARTITION = -1 };
enum { FGPU_WAIT = 1 }; /* Wait for another client to leave, rather than fail. A signal ends it. */

/* With a NULL socket: $FGPU_SOCKET, or the default of `fgpu serve`.
 * Call it before any other use of CUDA and before starting threads: it sets the environment
 * variables through which the driver finds the server's MPS daemon. */
int fgpu_join(const char *socket, int partition, unsigned flags);

/* What the server's policy is told of a client. A field of 0 states nothing.
 * A job is all that is queued on a stream until the program waits for that stream. */
typedef struct {
    unsigned weight;   /* Its claim relative to the others', up to 255. */
    double deadline_s; /* The longest that a job may take. Without one it is best-effort. */
    double jobs_per_s; /* By default its jobs run back to back. */
    double runtime_s;  /* A job's time on the whole GPU, from which the policy predicts. */
} fgpu_demand;

/* A policy may refuse the client. Later it may give it other SMs, other colors or a budget between
 * two jobs, or have its next job wait. All handles stay valid. */
int fgpu_join_with_demand(const char *socket, int partition, unsigned flags,
                          const fgpu_demand *demand);

/* Waits for all work, frees every handle and gives the partition back, even if the work failed.
 * Without this call, the partition ends with the process, and the work is waited for only if the
 * thread that joined ends or calls exit. */
int fgpu_leave(void);

/* Waits for all work in the partition. */
int fgpu_synchronize_all(void);

enum {
    FGPU_PARTITION = 0,      /* Its number. */
    FGPU_SM_COUNT = 1,       /* The device itself still reports all its SMs. */
    FGPU_COLOR_COUNT = 2,    /* 0 if buffers are ordinary memory. */
    FGPU_COLORED_BYTES = 3,  /* The room for colored buffers. */
    FGPU_ORDINARY_BYTES = 4, /* The limit of all other memory, the driver's own included. */
    FGPU_ARCHITECTURE = 5,   /* 90 for sm_90. */
    FGPU_BUDGET = 6,         /* The bytes a second that its kernels may request, or 0 for any. */
    FGPU_DRIVER_VERSION = 7  /* The newest CUDA that the driver supports: 12050 for 12.5. */
};
/* As it is now. */
int fgpu_describe(int property, uint64_t *value);

/* Buffers */

/* Aligned to 256 bytes. It holds zeros, or what this client left in a buffer that it freed. */
int fgpu_allocate(size_t bytes, fgpu_buffer *buffer);
/* A further handle, on a part. */
int fgpu_slice(fgpu_buffer whole, size_t offset, size_t bytes, fgpu_buffer *part);
/* The memory stays until its slices, its graphs and the queued work are gone too. */
int fgpu_free(fgpu_buffer buffer);
/* The pointer that kernels of fgpu_load see, to be stored in a buffer or a struct. If the buffer
 * is colored, any other kernel or copy faults on it, and a fault reaches every client. */
int fgpu_address(fgpu_buffer buffer, uint64_t *address);

/* Kernels, which stay loaded until the client leaves */

/* The PTX is rewritten if the partition has colors, or refused with the line that cannot be. */
int fgpu_load(const char *ptx, fgpu_module *module);
/* By its name in the PTX, or in its C++ source. */
int fgpu_find_kernel(fgpu_module module, const char *name, fgpu_kernel *kernel);

typedef struct {
    uint32_t grid[3], block[3];
    size_t shared_memory; /* Dynamic bytes for each block. */
} fgpu_shape;

/* A number takes the type of its parameter, and one that does not fit is refused. */
enum { FGPU_BUFFER = 1, FGPU_INTEGER = 2, FGPU_REAL = 3, FGPU_BYTES = 4 };
typedef struct {
    int kind;
    fgpu_buffer buffer;
    int64_t integer;
    double real;
    const void *bytes;
    size_t size;
} fgpu_arg;

static inline fgpu_arg fgpu_buffer_arg(fgpu_buffer buffer) {
    fgpu_arg arg = {FGPU_BUFFER, {buffer.id}, 0, 0, NULL, 0};
    return arg;
}
static inline fgpu_arg fgpu_integer_arg(int64_t integer) {
    fgpu_arg arg = {FGPU_INTEGER, {0}, integer, 0, NULL, 0};
    return arg;
}
static inline fgpu_arg fgpu_real_arg(double real) {
    fgpu_arg arg = {FGPU_REAL, {0}, 0, real, NULL, 0};
    return arg;
}
static inline fgpu_arg fgpu_bytes_arg(const void *bytes, size_t size) {
    fgpu_arg arg = {FGPU_BYTES, {0}, 0, 0, bytes, size};
    return arg;
}

/* Streams */

int fgpu_create_stream(fgpu_stream *stream);
/* Waits for its work. */
int fgpu_destroy_stream(fgpu_stream stream);

/* These queue work and return. */
int fgpu_launch(fgpu_stream stream, fgpu_kernel kernel, const fgpu_shape *shape,
                const fgpu_arg *args, size_t arg_count);
/* All of `from` to the start of `to`. They must not overlap. */
int fgpu_copy(fgpu_stream stream, fgpu_buffer to, fgpu_buffer from);
int fgpu_fill(fgpu_stream stream, fgpu_buffer to, uint8_t byte);
/* Later work waits for all that is queued on `other` now. */
int fgpu_wait_for(fgpu_stream stream, fgpu_stream other);

/* Begins a job whose request came so long ago, so that its deadline counts from then. Otherwise a
 * job begins with its first launch. A policy sees the jobs of other CUDA code only through this.
 * A job ends at fgpu_synchronize, and at no wait of CUDA's own. */
int fgpu_begin_job(fgpu_stream stream, uint64_t waited_ns);

/* These follow the work queued so far, and wait. */
int fgpu_write(fgpu_stream stream, fgpu_buffer to, const void *from, size_t bytes);
int fgpu_read(fgpu_stream stream, void *to, fgpu_buffer from, size_t bytes);
int fgpu_synchronize(fgpu_stream stream);

/* Graphs, which are better isolated than separate launches */

/* Work is recorded in place of running, also on streams that wait for this one. Those must be
 * waited for before the end. Meanwhile only launches, copies, fills and waits are allowed. */
int fgpu_begin_graph(fgpu_stream stream);
int fgpu_end_graph(fgpu_stream stream, fgpu_graph *graph);
int fgpu_launch_graph(fgpu_stream stream, fgpu_graph graph);
int fgpu_destroy_graph(fgpu_graph graph);

typedef struct {
    const char *kernel; /* Its name in the PTX, or in its C++ source. */
    fgpu_shape shape;
    const fgpu_arg *args;
    size_t arg_count;
} fgpu_graph_launch;

/* A graph of these launches in a row. Their kernels must reach no memory but the buffers among the
 * arguments. In return they need no range check, and launch early even beside other CUDA code. */
int fgpu_closed_graph(const char *ptx, const fgpu_graph_launch *launches, size_t count,
                      fgpu_graph *graph);
/* Holds those launches that would fill the memory system's queues just under their speed, and says
 * how many they are. It runs the graph a few dozen times. The buffers in `written` get their present
 * contents back before each run and at the end, so name all that it both reads and writes. */
int fgpu_throttle_graph(fgpu_graph graph, const fgpu_buffer *written, size_t count,
                        size_t *throttled);

/* Other CUDA code: it runs on the partition's SMs, but its memory has all colors */

/* Makes the partition's context current on this thread. cudaSetDevice undoes that. From then on no
 * policy changes the partition. */
int fgpu_make_current(void);
/* The same, and gives the CUstream or cudaStream_t. */
int fgpu_driver_stream(fgpu_stream stream, void **driver_stream);
/* These queue a copy of a whole buffer from or to such code's memory. Nothing checks that address. */
int fgpu_copy_in(fgpu_stream stream, fgpu_buffer to, uint64_t from);
int fgpu_copy_out(fgpu_stream stream, uint64_t to, fgpu_buffer from);
/* Zeroed memory of the host that any kernel can reach, or NULL. The pair fits PyTorch's
 * CUDAPluggableAllocator. */
void *fgpu_allocate_pinned(size_t bytes);
int fgpu_free_pinned(void *start);

#ifdef __cplusplus
}
#endif

#endif
