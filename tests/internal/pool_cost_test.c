/* What a job costs a pool in locks and in looks at other workers' queues, at several sizes.
 *
 * The pool's own sources are compiled into this program, in front of the static library, with each
 * way of taking a lock or reading a queue replaced by one that counts. */
#include "core/executor/steal.h"
#include "core/loop/loop.h"

static atomic_size_t mutex_locks, spin_locks, queues_read;

static bool is_in_own_worker(const void *address)
{
    const sley__worker *own = sley__tls.loop ? sley__tls.loop->worker : NULL;
    return own && (uintptr_t)address - (uintptr_t)own < sizeof *own;
}

static void count_mutex(sley__host_mutex *mutex)
{
    mutex_locks++;
    sley__host_lock(mutex);
}

static uintptr_t count_lock(sley__lock *lock)
{
    spin_locks++;
    return sley__lock_acquire(lock);
}

static size_t count_length(const sley__run_queue *queue)
{
    queues_read += !is_in_own_worker(queue);
    return sley__run_queue_length(queue);
}

// NOLINTBEGIN(bugprone-suspicious-include, readability-identifier-naming)
#define sley__host_lock count_mutex
#define sley__lock_acquire count_lock
#define sley__run_queue_length count_length
#include "core/executor/steal.c"
#include "core/executor/worker.c"
// NOLINTEND(bugprone-suspicious-include, readability-identifier-naming)

#include "support/workers.h"

enum { JOBS = 512, BURST = 128 };

typedef struct batch {
    sley_executor *pool;
    atomic_int unposted, unfinished;
    sley_event done;
} batch;

static void finish(void *arg)
{
    batch *r = arg;
    if (--r->unfinished == 0)
        sley_event_set(&r->done, 0);
}

static void post_all(void *arg)
{
    batch *r = arg;
    for (int left = r->unposted; left > 0; left--)
        check_equal(sley_post(r->pool, finish, r), 0);
}

static void post_all_from_a_worker(void *arg)
{
    check_equal(sley_post(((batch *)arg)->pool, post_all, arg), 0);
}

static void post_a_chain(void *arg)
{
    batch *r = arg;
    if (r->unposted-- > 0)
        check_equal(sley_post(r->pool, post_a_chain, r), 0);
    else
        sley_event_set(&r->done, 0);
}

/* The most that a job can cost, whichever way the threads run, is well within these: it is queued
 * and taken, it wakes a worker, and that worker looks for it and turns idle again. Reading every
 * queue once would take 63 of each. */
enum { MOST_LOCKS = 20, MOST_QUEUES_READ = 10 };

static void assert_cost_is_flat(void (*post)(void *batch), int jobs_in_a_batch)
{
    for (int workers = 2; workers <= 64; workers *= 2) {
        sley_pool *pool = pool_of(workers);
        assert_int_equal(sley_await(sley_pool_join(pool)), 0); /* Every worker is idle. */
        mutex_locks = spin_locks = queues_read = 0;
        for (int jobs = 0; jobs < JOBS; jobs += jobs_in_a_batch) {
            batch r = {.pool = sley_pool_executor(pool),
                       .unposted = jobs_in_a_batch,
                       .unfinished = jobs_in_a_batch};
            post(&r);
            assert_int_equal(sley_await(sley_event_wait(&r.done)), 0);
        }
        size_t mutexes = mutex_locks, locks = spin_locks, reads = queues_read;
        pool_finish(pool);
        print_message("%2d workers: %.2f locks and %.2f other queues read for each job\n", workers,
                      (double)locks / JOBS, (double)reads / JOBS);
        assert_in_range(mutexes, 0,
                        (size_t)workers); /* For the join above, which may be slow to end. */
        assert_in_range(locks, JOBS, MOST_LOCKS * JOBS);
        assert_in_range(reads, 0, MOST_QUEUES_READ * JOBS);
    }
}

static void lone_jobs_cost_no_more_on_more_workers(void **state)
{
    (void)state;
    assert_cost_is_flat(post_all, 1);
}

static void bursts_from_outside_cost_no_more_on_more_workers(void **state)
{
    (void)state;
    assert_cost_is_flat(post_all, BURST);
}

static void bursts_from_a_worker_cost_no_more_on_more_workers(void **state)
{
    (void)state;
    assert_cost_is_flat(post_all_from_a_worker, BURST);
}

static void chains_of_posts_cost_no_more_on_more_workers(void **state)
{
    (void)state;
    assert_cost_is_flat(post_a_chain, BURST);
}

RUN_TESTS(cmocka_unit_test(lone_jobs_cost_no_more_on_more_workers),
          cmocka_unit_test(bursts_from_outside_cost_no_more_on_more_workers),
          cmocka_unit_test(bursts_from_a_worker_cost_no_more_on_more_workers),
          cmocka_unit_test(chains_of_posts_cost_no_more_on_more_workers))
