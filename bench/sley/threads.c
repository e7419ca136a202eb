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
    for (long i = thread_number; i < given.count; i += given.threads)
        hop(&stations[thread_number]);
}

static void run_posted(void *number) { count_in_order((intptr_t)number); }

static void *post_all(void *ex)
{
    for (long i = 0; i < given.count; i++)
        CHECK(sley_post(ex, run_posted, as_arg(i)) == 0);
    return NULL;
}

static void post_remote(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, post_all, here()) == 0);
}

sley_executor *new_pool(long threads)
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

static void defer_again(void *ex)
{
    count_ops(1);
    CHECK(sley_defer(ex, defer_again, ex) == 0);
}

static void deferred_chains(void)
{
    sley_executor *pool = new_pool(given.threads);
    for (long i = 0; i < given.count; i++)
        CHECK(sley_post(pool, defer_again, pool) == 0);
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

const shape thread_shapes[] = {
    {"ring", .once = make_ring, .on_each_thread = join_ring},
    {"pool", .once = pool_chains},
    {"pool-defer", .once = deferred_chains},
    {"post-remote", .once = post_remote},
    {"strand", .once = strand_chains},
    {"on", .once = on},
    {"blocking", .once = blocking},
    {"active", .once = active},
    {0},
};
