/* Threads that have to share a CPU. */
#include "support/harness.h"

#include <pthread.h>
#include <sched.h>

enum { WARM_UP = 300, CALLS = 2000 };

typedef struct trial {
    bool shared_from_the_start;
    cpu_set_t cpu;
    sley_ns cpu_time;
} trial;

static ssize_t move_to(void *cpu) { return sched_setaffinity(0, sizeof(cpu_set_t), cpu); }

static void call(sley_pool *pool, int times)
{
    while (times-- > 0)
        check_equal(sley_await(sley_on(sley_pool_executor(pool), sley_yield())), 0);
}

/* A thread counts its CPUs once. So one that is moved later is like one on a crowded machine: it
 * believes that the other thread can run beside it. */
static void *run_trial(void *arg)
{
    trial *t = arg;
    sley_pool *pool;
    if (t->shared_from_the_start)
        check_equal(move_to(&t->cpu), 0);
    check_equal(sley_pool_create(&pool, 1), 0);
    call(pool, WARM_UP);
    check_equal(sley_await(sley_on(sley_pool_executor(pool), sley_task(move_to, &t->cpu))), 0);
    check_equal(move_to(&t->cpu), 0);
    sley_ns before = process_cpu_time();
    call(pool, CALLS);
    t->cpu_time = process_cpu_time() - before;
    sley_pool_destroy(pool);
    return NULL;
}

static sley_ns cpu_time_of_a_call(bool shared_from_the_start)
{
    trial t = {.shared_from_the_start = shared_from_the_start};
    pthread_t thread;
    CPU_SET((size_t)sched_getcpu(), &t.cpu);
    assert_int_equal(pthread_create(&thread, NULL, run_trial, &t), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    return t.cpu_time / CALLS;
}

/* Spinning would add up to 100 us to each call. */
static void threads_stop_spinning_for_one_that_cannot_run(void **state)
{
    (void)state;
    sley_ns never_spinning = cpu_time_of_a_call(true);
    assert_in_range(cpu_time_of_a_call(false), 0, 2 * never_spinning + SLEY_US(25));
}

RUN_TESTS(cmocka_unit_test(threads_stop_spinning_for_one_that_cannot_run))
