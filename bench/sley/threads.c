/* Executors across two threads. */
#include "cases.h"

#include <pthread.h>

static _Alignas(64) long sum;
static _Alignas(64) long left;

/* A loop on a second thread. */
static struct {
    _Alignas(64) pthread_t thread;
    sley_event ready;
    sley_executor *ex, *home;
} remote;

static void *run_remote(void *unused)
{
    remote.ex = sley_loop_executor(sley_this_loop());
    sley_work_begin(remote.ex);
    sley_event_set(&remote.ready, 0);
    CHECK(sley_run() >= 0);
    return unused;
}

static void open_remote(void)
{
    CHECK(pthread_create(&remote.thread, NULL, run_remote, NULL) == 0);
    CHECK(sley_await(sley_event_wait(&remote.ready)) == 0);
    remote.home = sley_loop_executor(sley_this_loop());
}

/* Waits for all that was posted to it. */
static void close_remote(void)
{
    sley_work_end(remote.ex);
    CHECK(pthread_join(remote.thread, NULL) == 0);
}

static void add(void *number) { sum += as_number(number); }

static double post_remote(long n)
{
    int64_t t = now_ns();
    open_remote();
    for (long i = 0; i < n; i++)
        CHECK(sley_post(remote.ex, add, as_arg(i)) == 0);
    close_remote();
    CHECK(sum == sum_below(n));
    return ns_per_op(t, n);
}

static void ping(void *unused);

static void pong(void *unused) { CHECK(sley_post(remote.home, ping, unused) == 0); }

static void ping(void *unused)
{
    if (left-- > 0)
        CHECK(sley_post(remote.ex, pong, unused) == 0);
    else
        sley_work_end(remote.home);
}

static double ping_pong(long n)
{
    open_remote();
    left = n;
    sley_work_begin(remote.home);
    CHECK(sley_post(remote.home, ping, NULL) == 0);
    double ns = timed_run(n);
    close_remote();
    CHECK(left == -1);
    return ns;
}

typedef int queue_fn(sley_executor *ex, sley_fn *fn, void *arg);

typedef struct {
    _Alignas(64) sley_executor *ex;
    queue_fn *queue;
    long left;
} chain;

static void next_link(void *arg)
{
    chain *c = arg;
    if (--c->left > 0)
        CHECK(c->queue(c->ex, next_link, c) == 0);
}

/* Times `count` chains on a pool of two, each on a strand of its own if several. */
static double timed_chains(queue_fn *queue, int count, long n)
{
    static chain chains[FAN];
    sley_pool *pool;
    CHECK(sley_pool_create(&pool, 2) == 0);
    for (int i = 0; i < count; i++) {
        sley_strand *lane = NULL;
        CHECK(count == 1 || sley_strand_create(&lane, sley_pool_executor(pool)) == 0);
        chains[i].queue = queue;
        chains[i].ex = lane ? sley_strand_executor(lane) : sley_pool_executor(pool);
        chains[i].left = n / count;
    }
    int64_t t = now_ns();
    for (int i = 0; i < count; i++)
        CHECK(sley_post(chains[i].ex, next_link, &chains[i]) == 0);
    CHECK(sley_await(sley_pool_join(pool)) == 0);
    for (int i = 0; i < count; i++)
        CHECK(chains[i].left == 0);
    return ns_per_op(t, n);
}

static double strand(long n) { return timed_chains(sley_post, FAN, n); }
static double pool_post(long n) { return timed_chains(sley_post, 1, n); }
static double pool_defer(long n) { return timed_chains(sley_defer, 1, n); }

const bench_case thread_cases[] = {
    {"post-remote", .measure = post_remote}, {"ping-pong", .measure = ping_pong},
    {"strand", .measure = strand},           {"pool-post", .measure = pool_post},
    {"pool-defer", .measure = pool_defer},   {0},
};
