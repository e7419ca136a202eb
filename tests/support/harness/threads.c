/* Threads for tests: the system's, or in a run on the back end sim the simulation's. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <stdio.h>
#include <stdlib.h>

/* It is a blocking call, which a pool of its own awaits so that it is no work of the test's loop.
 */
typedef struct simulated_thread {
    struct simulated_thread *next;
    sley_pool *pool;
    void *(*fn)(void *arg);
    void *arg, *result;
    bool ended;
} simulated_thread;

/* Destroying a pool runs the caller's loop, which a join must not. So that is left for later. */
static simulated_thread *joined;

static ssize_t run_simulated_thread(void *arg)
{
    simulated_thread *thread = arg;
    thread->result = thread->fn(thread->arg);
    check_equal(sley_loop_close(), 0);
    thread->ended = true;
    return 0;
}

static pthread_t start_simulated(void *(*fn)(void *arg), void *arg)
{
    simulated_thread *thread = malloc(sizeof *thread);
    if (!thread)
        abort();
    *thread = (simulated_thread){.fn = fn, .arg = arg};
    check_equal(sley_blocking_configure(&(sley_blocking_options){.threads = 4096}), 0);
    check_equal(sley_pool_create(&thread->pool, 1), 0);
    sley_op *call = sley_shield(SLEY_FOREVER, sley_blocking(run_simulated_thread, thread));
    check_equal(sley_start_on(sley_pool_executor(thread->pool), call), 0);
    return (pthread_t)thread;
}

static void *join_simulated(simulated_thread *thread)
{
    while (!thread->ended)
        block_for(SLEY_US(200));
    thread->next = joined;
    joined = thread;
    return thread->result;
}

void joined_threads_free(void)
{
    for (simulated_thread *thread; (thread = joined); free(thread)) {
        joined = thread->next;
        sley_pool_destroy(thread->pool);
    }
}

pthread_t thread_start(void *(*fn)(void *arg), void *arg)
{
    if (run_is_simulated() && sley_sim_seed())
        return start_simulated(fn, arg);
    pthread_t thread;
    needs_the_real_world("thread");
    errno = pthread_create(&thread, NULL, fn, arg);
    if (errno != 0) {
        perror("pthread_create");
        abort();
    }
    return thread;
}

void *thread_join(pthread_t thread)
{
    if (run_is_simulated())
        return join_simulated((simulated_thread *)thread); // NOLINT(performance-no-int-to-ptr)
    void *result = NULL;
    check_equal(pthread_join(thread, &result), 0);
    return result;
}

void wait_on_semaphore(sem_t *semaphore)
{
    if (sley_sim_seed()) {
        while (sem_trywait(semaphore) < 0)
            block_for(SLEY_US(200));
    } else {
        check_equal(uninterrupted(sem_wait(semaphore)), 0);
    }
}
