/* A client that does what its arguments say, one after another. */
#define _POSIX_C_SOURCE 200809L

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <fgpu.h>

#define REQUIRE(holds) ((holds) ? (void)0 : fail(#holds))
#define CHECK(call) ((call) == 0 ? (void)0 : fail(fgpu_error()))
#define REFUSED(call, cause) ((call) && strstr(fgpu_error(), cause) ? (void)0 : fail(#call))

enum { THREADS = 256, PAIR = 2 * sizeof(double) };

static char ptx[4096];
static size_t pairs = 200003;
static fgpu_stream stream;
static fgpu_module module;
static fgpu_kernel add;
static fgpu_buffer sum, values;

static void fail(const char *cause) {
    fprintf(stderr, "error: %s (%s)\n", cause, fgpu_error());
    exit(1);
}

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static int launch(fgpu_stream on, fgpu_buffer to, fgpu_arg count) {
    const fgpu_shape shape = {{(pairs + THREADS - 1) / THREADS, 1, 1}, {THREADS, 1, 1}, 0};
    const fgpu_arg from = fgpu_buffer_arg(values);
    const fgpu_arg args[] = {fgpu_buffer_arg(to), from, from, count};
    return fgpu_launch(on, add, &shape, args, 4);
}

static void join(int partition, unsigned flags) {
    CHECK(fgpu_join(NULL, partition, flags));
    CHECK(fgpu_create_stream(&stream));
    CHECK(fgpu_load(ptx, &module));
    CHECK(fgpu_find_kernel(module, "add_vectors", &add));
    CHECK(fgpu_allocate(pairs * PAIR, &sum));
    CHECK(fgpu_allocate(pairs * PAIR, &values));
}

/* Element i of the buffer must be i times the factor. */
static void expect(fgpu_buffer buffer, double factor) {
    double *host = malloc(pairs * PAIR);
    CHECK(fgpu_read(stream, host, buffer, pairs * PAIR));
    for (size_t i = 0; i < 2 * pairs; i++) REQUIRE(host[i] == factor * i);
    free(host);
}

/* Finds its memory wiped, and leaves it full. */
static void work(void) {
    expect(sum, 0);
    expect(values, 0);
    double *host = malloc(pairs * PAIR);
    for (size_t i = 0; i < 2 * pairs; i++) host[i] = i;
    CHECK(fgpu_write(stream, values, host, pairs * PAIR));
    free(host);
    CHECK(launch(stream, sum, fgpu_integer_arg(pairs)));
    expect(sum, 2);
}

/* A graph on two streams, which outlives the handle of a buffer that it uses. */
static void graph(void) {
    fgpu_stream side;
    fgpu_buffer between, later;
    fgpu_graph graph;
    CHECK(fgpu_create_stream(&side));
    CHECK(fgpu_allocate(pairs * PAIR, &between));
    CHECK(fgpu_fill(stream, sum, 0));
    CHECK(fgpu_begin_graph(stream));
    CHECK(fgpu_wait_for(side, stream));
    CHECK(launch(side, between, fgpu_integer_arg(pairs)));
    CHECK(fgpu_wait_for(stream, side));
    CHECK(fgpu_copy(stream, sum, between));
    REFUSED(fgpu_allocate(1, &later), "a graph is being captured");
    REFUSED(fgpu_end_graph(side, &graph), "no graph was begun on this stream");
    CHECK(fgpu_end_graph(stream, &graph));
    expect(sum, 0);

    CHECK(fgpu_free(between));
    CHECK(fgpu_allocate(pairs * PAIR, &later));
    CHECK(fgpu_launch_graph(stream, graph));
    expect(sum, 2);
    expect(later, 0);
    CHECK(fgpu_destroy_graph(graph));
    CHECK(fgpu_destroy_stream(side));
    CHECK(fgpu_free(later));
}

static void misuse(void) {
    fgpu_buffer part, stale;
    fgpu_kernel kernel;
    fgpu_module refused;
    uint64_t room;
    char bytes[8];
    CHECK(fgpu_slice(sum, 3, 5, &part));
    CHECK(fgpu_fill(stream, sum, 0));
    CHECK(fgpu_fill(stream, part, 7));
    CHECK(fgpu_read(stream, bytes, sum, 8));
    REQUIRE(memcmp(bytes, "\0\0\0\7\7\7\7\7", 8) == 0);
    REFUSED(fgpu_read(stream, bytes, part, 8), "the buffer has 5 bytes, not 8");
    REFUSED(fgpu_write(stream, part, NULL, 1), "NULL");
    REFUSED(fgpu_write(stream, part, bytes, -1), "larger than any memory");
    REFUSED(fgpu_slice(part, 1, -1, &stale), "are not in a buffer of 5");
    REFUSED(fgpu_copy(stream, part, sum), "cannot be copied into 5");
    REFUSED(fgpu_copy(stream, sum, part), "overlap");
    REFUSED(fgpu_allocate(1, NULL), "NULL");
    REFUSED(fgpu_allocate(-1, &stale), "there is no room");
    REFUSED(fgpu_describe(99, &room), "no property 99");
    REFUSED(fgpu_join(NULL, 0, 0), "has joined already");
    REFUSED(fgpu_find_kernel(module, "add", &kernel), "only `add_vectors`");
    REFUSED(fgpu_load(".address_size 64 .entry k() {\n frob.b32 [a], b; }", &refused), "frob");
    REFUSED(launch(stream, sum, fgpu_real_arg(1.5)), "argument 4 of kernel `add_vectors`");
    REFUSED(launch(stream, sum, fgpu_bytes_arg(bytes, 8)), "which 8 bytes cannot be");
    REFUSED(launch(stream, (fgpu_buffer){stream.id}, fgpu_integer_arg(1)), "is no buffer");

    /* Freed memory is handed out again. */
    CHECK(fgpu_describe(FGPU_COLORED_BYTES, &room));
    for (int round = 0; round < 3; round++) {
        CHECK(fgpu_allocate(room / 2 + 1, &stale));
        REFUSED(fgpu_allocate(room / 2, &part), "there is no room");
        CHECK(fgpu_free(stale));
    }
    REFUSED(fgpu_free(stale), "is no buffer");
}

/* Prints timings until nobody reads them, or for as many seconds as given. */
static void jobs(int seconds) {
    for (long long start = now(), end = start + seconds * 1000000000LL; start < end; start = now()) {
        CHECK(launch(stream, sum, fgpu_integer_arg(pairs)));
        CHECK(fgpu_synchronize(stream));
        if (printf("fgpu-job %lld %lld\n", start, now()) < 0 || fflush(stdout) != 0) return;
    }
}

static void note(int number) { (void)number; }
static const struct sigaction NOTE = {.sa_handler = note, .sa_flags = SA_RESTART};

int main(int count, char **words) {
    FILE *file = fopen("add_vectors.ptx", "r");
    REQUIRE(file && fread(ptx, 1, sizeof ptx - 1, file) > 0);
    REFUSED(fgpu_leave(), "has not joined");
    for (int index = 1; index < count; index++) {
#define IS(word) (strcmp(words[index], word) == 0)
        if (IS("pairs")) pairs = atol(words[++index]);
        else if (IS("join")) join(FGPU_ANY_PARTITION, 0);
        else if (IS("join-at")) join(atoi(words[++index]), 0);
        else if (IS("wait")) join(FGPU_ANY_PARTITION, FGPU_WAIT);
        else if (IS("work")) work();
        else if (IS("graph")) graph();
        else if (IS("misuse")) misuse();
        else if (IS("jobs")) jobs(atoi(words[++index]));
        else if (IS("queue")) CHECK(launch(stream, sum, fgpu_integer_arg(pairs)));
        else if (IS("capture")) CHECK(fgpu_begin_graph(stream));
        else if (IS("hardy")) REQUIRE(!sigaction(SIGPIPE, &NOTE, NULL) && !sigaction(SIGINT, &NOTE, NULL));
        else if (IS("current")) CHECK(fgpu_make_current());
        else if (IS("pause")) REQUIRE(puts("paused") >= 0 && fflush(stdout) == 0 && getchar() == EOF);
        else if (IS("sleep")) sleep(600);
        else if (IS("leave")) CHECK(fgpu_leave());
        else if (IS("vanish")) _exit(0);
        else if (IS("abort")) abort();
        else fail(words[index]);
    }
}
