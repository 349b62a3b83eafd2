/* A client that does what its arguments say, one after another. */
#define _POSIX_C_SOURCE 200809L

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <fgpu.h>

#define REQUIRE(holds) ((holds) ? (void)0 : fail(#holds))
#define CHECK(call) ((call) == 0 ? (void)0 : fail(fgpu_error()))
#define REFUSED(call, cause) ((call) && strstr(fgpu_error(), cause) ? (void)0 : fail(#call))

enum { THREADS = 256, PAIR = 2 * sizeof(double) };

static char ptx[4096];
static size_t pairs = 200003;
static fgpu_demand demand;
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
    CHECK(fgpu_join_with_demand(NULL, partition, flags, &demand));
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

/* Joins, and prints jobs without a buffer. */
static void jobs_without_buffers(void) {
    CHECK(fgpu_join(NULL, FGPU_ANY_PARTITION, 0));
    for (long long start = now(); sleep(1) == 0; start = now()) {
        if (printf("fgpu-job %lld %lld\n", start, now()) < 0 || fflush(stdout) != 0) return;
    }
}

/* Prints the seconds that eight jobs of one graph take. */
static void time_jobs(void) {
    fgpu_graph graph;
    CHECK(fgpu_begin_graph(stream));
    CHECK(launch(stream, sum, fgpu_integer_arg(pairs)));
    CHECK(fgpu_end_graph(stream, &graph));
    const long long start = now();
    for (int job = 0; job < 8; job++) {
        CHECK(fgpu_launch_graph(stream, graph));
        CHECK(fgpu_synchronize(stream));
    }
    printf("%f\n", (now() - start) / 1e9);
}

/* Sets the byte of each SM that it runs on. Only a card can run it. */
static const char NOTE_SMS[] =
    ".version 7.0\n.target sm_70\n.address_size 64\n"
    ".visible .entry note_sms(.param .u64 notes) {\n"
    ".reg .b32 %sm; .reg .b64 %at, %offset;\n"
    "ld.param.u64 %at, [notes]; mov.u32 %sm, %smid; cvt.u64.u32 %offset, %sm;\n"
    "add.u64 %at, %at, %offset; st.global.u8 [%at], 1; ret; }";

typedef struct {
    uint64_t sms, colors, budget;
} lease;

static lease describe(void) {
    lease it;
    CHECK(fgpu_describe(FGPU_SM_COUNT, &it.sms));
    CHECK(fgpu_describe(FGPU_COLOR_COUNT, &it.colors));
    CHECK(fgpu_describe(FGPU_BUDGET, &it.budget));
    return it;
}

/* Runs one graph again and again, for at most a minute or until its input is closed. After the
 * second job under each lease it prints that lease, the SMs that the job was seen on, and the job's
 * bytes a second. */
static void follow(int notes_sms) {
    uint8_t seen[256];
    fgpu_buffer notes;
    fgpu_stream side;
    fgpu_graph graph;
    fgpu_kernel note_sms;
    CHECK(fgpu_allocate(sizeof seen, &notes));
    CHECK(fgpu_create_stream(&side));
    if (notes_sms) {
        fgpu_module noting;
        CHECK(fgpu_load(NOTE_SMS, &noting));
        CHECK(fgpu_find_kernel(noting, "note_sms", &note_sms));
    }
    CHECK(fgpu_begin_graph(stream));
    CHECK(fgpu_fill(stream, notes, 0));
    CHECK(fgpu_wait_for(side, stream));
    CHECK(launch(side, sum, fgpu_integer_arg(pairs)));
    CHECK(fgpu_wait_for(stream, side));
    if (notes_sms) {
        const fgpu_shape shape = {{8192, 1, 1}, {THREADS, 1, 1}, 0};
        const fgpu_arg arg = fgpu_buffer_arg(notes);
        CHECK(fgpu_launch(stream, note_sms, &shape, &arg, 1));
    }
    CHECK(fgpu_end_graph(stream, &graph));

    lease last = describe();
    const long long end = now() + 60000000000LL;
    for (int jobs = 1; poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) == 0 && now() < end; jobs++) {
        const long long start = now();
        CHECK(fgpu_launch_graph(stream, graph));
        CHECK(fgpu_synchronize(stream));
        const double rate = 3e9 * pairs * PAIR / (now() - start);
        const lease it = describe();
        if (memcmp(&it, &last, sizeof it) != 0) jobs = 0;
        last = it;
        if (jobs != 2) continue;
        int sms = 0;
        CHECK(fgpu_read(stream, seen, notes, sizeof seen));
        for (size_t sm = 0; sm < sizeof seen; sm++) sms += seen[sm];
        printf("%lu %lu %lu %d %.0f\n", it.sms, it.colors, it.budget, sms, rate);
        REQUIRE(fflush(stdout) == 0);
    }
    /* Its input has survived every move, and single launches still work too. */
    expect(sum, 2);
    CHECK(fgpu_fill(stream, sum, 0));
    CHECK(launch(stream, sum, fgpu_integer_arg(pairs)));
    expect(sum, 2);
}

/* Works with a stream and a buffer of its own, alternately by a graph and by a launch. */
static void *work_beside(void *unused) {
    fgpu_stream own;
    fgpu_buffer result;
    CHECK(fgpu_create_stream(&own));
    for (int round = 0; round < 6; round++) {
        fgpu_graph graph;
        CHECK(fgpu_allocate(pairs * PAIR, &result));
        CHECK(fgpu_fill(own, result, 0));
        if (round % 2) CHECK(fgpu_begin_graph(own));
        CHECK(launch(own, result, fgpu_integer_arg(pairs)));
        if (round % 2) CHECK(fgpu_end_graph(own, &graph));
        if (round % 2) CHECK(fgpu_launch_graph(own, graph));
        CHECK(fgpu_synchronize(own));
        if (round % 2) CHECK(fgpu_destroy_graph(graph));
        expect(result, 2);
        CHECK(fgpu_free(result));
    }
    CHECK(fgpu_destroy_stream(own));
    return unused;
}

static void *let_go(void *unused) {
    fgpu_graph graph;
    uint64_t sms;
    CHECK(fgpu_describe(FGPU_SM_COUNT, &sms));
    REQUIRE(fgpu_end_graph(stream, &graph) != 0);
    CHECK(fgpu_synchronize_all());
    return unused;
}

static void *fail_to_join(void *unused) {
    REQUIRE(fgpu_join(NULL, 99, 0) != 0);
    REFUSED(fgpu_leave(), "this thread has not joined");
    return unused;
}

static void *make_current(void *unused) {
    CHECK(fgpu_make_current());
    CHECK(launch(stream, sum, fgpu_integer_arg(pairs)));
    return unused;
}

/* Takes most of the room. */
static void *grow(void *unused) {
    uint64_t room;
    CHECK(fgpu_describe(FGPU_COLORED_BYTES, &room));
    CHECK(fgpu_allocate(room / 8 * 7, &(fgpu_buffer){0}));
    return unused;
}

static void on_a_thread(void *(*function)(void *)) {
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, function, NULL) && !pthread_join(thread, NULL));
}

/* Its children exit while it has work queued. */
static void fork_children(void) {
    for (int status, round = 0; round < 4; round++) {
        CHECK(launch(stream, sum, fgpu_integer_arg(pairs)));
        if (fork() == 0) exit(fgpu_synchronize(stream) == 0);
        REQUIRE(wait(&status) > 0 && status == 0);
    }
}

static void on_threads(void *(*function)(void *)) {
    pthread_t threads[3];
    for (int it = 0; it < 3; it++) REQUIRE(!pthread_create(&threads[it], NULL, function, NULL));
    for (int it = 0; it < 3; it++) REQUIRE(!pthread_join(threads[it], NULL));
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
        else if (IS("weight")) demand.weight = atoi(words[++index]);
        else if (IS("deadline")) demand.deadline_s = atof(words[++index]);
        else if (IS("rate")) demand.jobs_per_s = atof(words[++index]);
        else if (IS("runtime")) demand.runtime_s = atof(words[++index]);
        else if (IS("follow")) follow(0);
        else if (IS("follow-sms")) follow(1);
        else if (IS("threads")) on_threads(work_beside);
        else if (IS("let-go")) on_a_thread(let_go);
        else if (IS("fail-to-join")) on_a_thread(fail_to_join);
        else if (IS("current-elsewhere")) on_a_thread(make_current);
        else if (IS("fork")) fork_children();
        else if (IS("grow")) on_a_thread(grow);
        else if (IS("end-graph")) CHECK(fgpu_end_graph(stream, &(fgpu_graph){0}));
        else if (IS("join")) join(FGPU_ANY_PARTITION, 0);
        else if (IS("join-at")) join(atoi(words[++index]), 0);
        else if (IS("wait")) join(FGPU_ANY_PARTITION, FGPU_WAIT);
        else if (IS("work")) work();
        else if (IS("graph")) graph();
        else if (IS("misuse")) misuse();
        else if (IS("jobs")) jobs(atoi(words[++index]));
        else if (IS("jobs-without-buffers")) jobs_without_buffers();
        else if (IS("time-jobs")) time_jobs();
        else if (IS("begin-job")) CHECK(fgpu_begin_job(stream, atol(words[++index]) * 1000000000LL));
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
