/* Shapes that hand work to other threads. */
#include "shapes.h"

#include <pthread.h>

typedef struct station {
    sley_executor *ex;
    struct station *next;
} station;

static station *stations;
static pthread_barrier_t all_open;

static void hop(void *arg)
{
    station *next = ((station *)arg)->next;
    count_ops(1);
    CHECK(sley_post(next->ex, hop, next) == 0);
}

static void make_ring(void)
{
    stations = zeroed(given.threads, sizeof *stations);
    CHECK(pthread_barrier_init(&all_open, NULL, (unsigned)given.threads) == 0);
}

static void join_ring(void)
{
    stations[thread_number] = (station){here(), &stations[(thread_number + 1) % given.threads]};
    pthread_barrier_wait(&all_open);
    for (long i = 0; i < given.count; i++)
        hop(&stations[thread_number]);
}

static sley_executor *new_pool(long threads)
{
    sley_pool *pool;
    CHECK(sley_pool_create(&pool, (int)threads) == 0);
    return sley_pool_executor(pool);
}

/* A chain is a ring of one station. */
static void start_chain(sley_executor *ex)
{
    station *s = zeroed(1, sizeof *s);
    *s = (station){ex, s};
    CHECK(sley_post(ex, hop, s) == 0);
}

static void pool_chains(void)
{
    sley_executor *pool = new_pool(given.threads);
    for (long i = 0; i < given.count; i++)
        start_chain(pool);
}

static void strand_chains(void)
{
    sley_executor *pool = new_pool(given.threads);
    for (long i = 0; i < given.count; i++) {
        sley_strand *strand;
        CHECK(sley_strand_create(&strand, pool) == 0);
        start_chain(sley_strand_executor(strand));
    }
}

static void *callee;

static ssize_t turn_of(void *a) { return ((actor *)a)->turn; }

static void count_call(const actor *a)
{
    CHECK(!a->turn || a->last == a->turn - 1);
    count_turn(a);
}

static sley_op *call_on_pool(actor *a)
{
    count_call(a);
    return sley_on(callee, sley_task(turn_of, a));
}

static void on(void)
{
    callee = new_pool(given.threads - 1);
    launch_many(call_on_pool);
}

static sley_op *call_blocking(actor *a)
{
    count_call(a);
    return sley_blocking(turn_of, a);
}

static void blocking(void) { launch_many(call_blocking); }

static ssize_t method(void *servant, void *a)
{
    (void)servant;
    return turn_of(a);
}

static sley_op *call_method(actor *a)
{
    count_call(a);
    return sley_active_call(callee, method, a, NULL);
}

static void active(void)
{
    sley_active *object;
    CHECK(sley_active_create(&object, NULL, NULL) == 0);
    callee = object;
    launch_many(call_method);
}

static ssize_t echo(sley_stream *s, void *unused)
{
    (void)unused;
    char data[BUFFER];
    ssize_t size;
    while ((size = sley_await(sley_read(s, data, sizeof data))) > 0 &&
           (size = sley_await(sley_write(s, data, (size_t)size))) > 0)
        continue;
    return size;
}

static void serve(void)
{
    sley_listener *listener;
    sley_serve_options options = {.executor = new_pool(given.threads)};
    CHECK(sley_listener_from_fd(&listener, server_socket(SOCK_STREAM, server_port())) == 0);
    CHECK(sley_start(sley_serve(listener, echo, NULL, &options)) == 0);
}

const shape thread_shapes[] = {
    {"ring", .once = make_ring, .on_each_thread = join_ring},
    {"pool", .once = pool_chains},
    {"strand", .once = strand_chains},
    {"on", .once = on},
    {"blocking", .once = blocking},
    {"active", .once = active},
    {"serve", .once = serve},
    {0},
};
