/* Starts, stops and waits for the threads of a pool. */
#include "core/executor/pool.h"

#include "core/loop/tick.h"
#include "platform/host/fork.h"
#include "platform/io/threads.h"

#include <sley/library.h>

#include <stdlib.h>

enum { MOST_THREADS = 4096 };

static bool is_given(const void *pointer, const char *call)
{
    if (!pointer)
        sley_log("%s was given NULL in place of a pool", call);
    return pointer;
}

static bool holds_caller(const sley_pool *pool, const char *call)
{
    bool inside = sley_running_in(&pool->executor);
    if (inside)
        sley_log("%s would wait for its own caller: use it from outside the pool", call);
    return inside;
}

static sley__worker *worker_at(sley__link *link)
{
    return sley__container_of(link, sley__worker, link);
}

/* ---- Forks ---- */

static sley__host_mutex pools_mutex;
static sley__list pools;

static void lock_pools(void) { sley__host_lock(&pools_mutex); }
static void unlock_pools(void) { sley__host_unlock(&pools_mutex); }

/* In the child each pool is left closed, with no thread and no job, so destroying it waits for
 * nothing. */
static void forget_pools(void)
{
    sley__list_for_each (link, &pools) {
        sley_pool *pool = sley__container_of(link, sley_pool, link);
        *pool = (sley_pool){.executor = pool->executor,
                            .closed = true,
                            .stopped = true,
                            .threads = pool->threads,
                            .link = pool->link};
    }
    unlock_pools();
}

SLEY__AT_FORK(lock_pools, unlock_pools, forget_pools)

/* ---- Under the mutex ---- */

static void stop_workers(sley_pool *pool, bool attached_only)
{
    sley__list_for_each (link, &pool->workers) {
        sley__worker *worker = worker_at(link);
        if (!worker->stopped && (worker->attached || !attached_only)) {
            worker->stopped = true;
            sley_loop_stop(worker->loop);
        }
    }
}

static bool has_assigned_jobs(const sley_pool *pool)
{
    sley__list_for_each (link, &pool->workers)
        if (sley__run_queue_length(&worker_at(link)->assigned) > 0)
            return true;
    return false;
}

/* Work moves on without the mutex: from a guard to a reservation, from that to the shared jobs, and
 * from there to a busy worker, which can make any kind. So they are read in that order, and no
 * worker may have been busy meanwhile. One that has been comes here itself when it is done. */
static bool nothing_outstanding(const sley_pool *pool)
{
    if (pool->stopped)
        return pool->serving == 0;
    uint64_t activity = pool->activity;
    return sley__busy_workers(activity) == 0 && pool->guards == 0 && pool->reserved == 0 &&
           !pool->shared && !has_assigned_jobs(pool) && pool->activity == activity;
}

void sley__pool_end_joins_and_unlock(sley_pool *pool)
{
    sley__list joins = {0};
    if (pool->joined && nothing_outstanding(pool)) {
        pool->watched = false;
        stop_workers(pool, true);
        joins = sley__wait_list_lock_and_latch(&pool->joins, SIZE_MAX);
    }
    sley__host_unlock(&pool->mutex);
    sley__waiters_wake(joins);
}

/* ---- Workers ---- */

/* Runs the worker's loop until the pool stops the worker. */
static void serve(sley__worker *worker)
{
    sley_pool *pool = worker->pool;
    sley_loop *loop = worker->loop;
    bool was_stopped = loop->stopped;
    sley__host_lock(&pool->mutex);
    pool->serving++;
    while (!worker->stopped && !pool->stopped) {
        loop->stopped = false;
        sley__host_unlock(&pool->mutex);
        sley__loop_run(loop, SLEY__GOAL_SERVE, SIZE_MAX);
        sley__loop_leave(loop);
        sley__host_lock(&pool->mutex);
    }
    worker->stopped = true; /* So that its loop is not stopped again. */
    loop->stopped = was_stopped;
    pool->serving--;
    sley__pool_end_joins_and_unlock(pool);
}

/* Waits for the pool to be destroyed, and runs what is queued while it closes the worker's loop. */
static void close_worker(sley__worker *worker)
{
    sley_pool *pool = worker->pool;
    sley__host_lock(&pool->mutex);
    while ((!pool->closed || pool->reserved > 0) && !sley__exit_asked(worker->loop))
        sley__condvar_wait(&pool->changed, &pool->mutex);
    sley__host_unlock(&pool->mutex);
    if (sley__exit_asked(worker->loop))
        sley__exit_comply(worker->loop);
    sley_loop_close();
    sley__worker_destroy(worker);
}

void sley__pool_wake_stopped(sley_pool *pool)
{
    sley__host_lock(&pool->mutex);
    sley__condvar_broadcast(&pool->changed);
    sley__host_unlock(&pool->mutex);
}

static void *thread_main(void *arg)
{
    sley_pool *pool = arg;
    sley_loop *loop = sley_this_loop();
    int error = loop ? 0 : -ENOMEM;
    if (loop && !pool->closed)
        error = sley__loop_open_backend(loop);
    sley__worker *worker = error ? NULL : sley__worker_create(pool, loop, false);

    sley__host_lock(&pool->mutex);
    if (!worker)
        pool->start_error = error ? error : -ENOMEM;
    pool->starting--;
    sley__condvar_broadcast(&pool->changed);
    sley__host_unlock(&pool->mutex);
    if (worker) {
        loop->exit_state.pool = pool;
        serve(worker);
        close_worker(worker);
    }

    sley__host_lock(&pool->mutex);
    sley__list ends = {0};
    if (--pool->running == 0)
        ends = sley__wait_list_lock_and_latch(&pool->ends, SIZE_MAX);
    sley__host_unlock(&pool->mutex);
    sley__waiters_wake(ends);
    return NULL;
}

/* The threads run what is left, close their loops and end. */
static void close_pool(void *arg)
{
    sley_pool *pool = arg;
    sley_pool_stop(pool);
    sley__host_lock(&pool->mutex);
    pool->closed = true;
    sley__condvar_broadcast(&pool->changed);
    sley__host_unlock(&pool->mutex);
}

/* Returns when each thread has a loop, or has failed to make one. */
static int start_threads(sley_pool *pool, size_t count)
{
    const sley__thread_main main = {"sley-worker", thread_main, close_pool, pool};
    sley__host_lock(&pool->mutex);
    pool->start_error = 0;
    while (pool->thread_count < count && !pool->start_error) {
        sley__thread *thread = &pool->threads[pool->thread_count];
        pool->start_error = sley__thread_start(thread, &main);
        if (!pool->start_error)
            pool->thread_count++, pool->starting++, pool->running++;
    }
    while (pool->starting > 0)
        sley__condvar_wait(&pool->changed, &pool->mutex);
    int error = pool->start_error;
    sley__host_unlock(&pool->mutex);
    return error;
}

sley_executor *sley_pool_executor(sley_pool *pool) { return (sley_executor *)pool; }

ssize_t sley_pool_attach(sley_pool *pool)
{
    if (!is_given(pool, __func__))
        return -EINVAL;
    sley_loop *loop = sley_this_loop();
    if (!loop)
        return -ENOMEM;
    if (!sley__loop_may_run(loop, __func__))
        return -EDEADLK;
    sley__worker *worker = sley__worker_create(pool, loop, true);
    if (!worker)
        return -ENOMEM;
    size_t before = loop->turns;
    serve(worker);
    sley__worker_destroy(worker);
    return (ssize_t)(loop->turns - before);
}

void sley_pool_stop(sley_pool *pool)
{
    if (!pool)
        return;
    sley__host_lock(&pool->mutex);
    if (!pool->stopped)
        stop_workers(pool, false);
    pool->stopped = true;
    sley__pool_end_joins_and_unlock(pool);
}

/* ---- Waiting for a pool ---- */

static sley_pool *joined_by(const sley_op *op)
{
    return sley__container_of(((const sley__waiter *)op)->list, sley_pool, joins);
}

static ssize_t join_start(sley_op *op, sley_loop *loop)
{
    sley_pool *pool = joined_by(op);
    if (holds_caller(pool, "sley_pool_join"))
        return -EDEADLK;
    sley__host_lock(&pool->mutex);
    pool->joined = true;
    pool->watched = true;
    if (nothing_outstanding(pool)) {
        ((sley__waiter *)op)->listed = false; /* The end of an earlier join may cancel this one. */
        sley__pool_end_joins_and_unlock(pool);
        return 0;
    }
    /* Guards end without the mutex, so ending the joins here could end this op inside its start. */
    sley__waiter_lock_and_add((sley__waiter *)op, loop);
    sley__host_unlock(&pool->mutex);
    return SLEY__PENDING;
}

static void join_destroy(sley_op *op)
{
    sley_executor_unref(&joined_by(op)->executor);
    sley__op_free(op);
}

sley_op *sley_pool_join(sley_pool *pool)
{
    static const sley__op_class cls = {.name = "pool_join",
                                       .start = join_start,
                                       .cancel = sley__waiter_cancel,
                                       .destroy = join_destroy};
    if (!is_given(pool, __func__))
        return sley__op_ready(-EINVAL);
    sley_op *op = sley__waiter_new(&cls, sizeof(sley__waiter), &pool->joins);
    if (op)
        sley_executor_ref(&pool->executor);
    return op;
}

static ssize_t end_start(sley_op *op, sley_loop *loop)
{
    sley__waiter *self = (sley__waiter *)op;
    sley_pool *pool = sley__container_of(self->list, sley_pool, ends);
    sley__host_lock(&pool->mutex);
    bool waits = pool->running > 0;
    if (waits)
        sley__waiter_lock_and_add(self, loop);
    sley__host_unlock(&pool->mutex);
    return waits ? SLEY__PENDING : 0;
}

/* The pool's last ops may need the caller's loop, so that keeps running where it can. */
static void join_threads(sley_pool *pool)
{
    static const sley__op_class cls = {.name = "pool_destroy",
                                       .start = end_start,
                                       .destroy = sley__op_leave_on_stack,
                                       .starts_cancelled = true};
    sley__waiter wait = {.op = {.cls = &cls, .flags = SLEY__OP_RESISTS}, .list = &pool->ends};
    if (sley__tls.loop && sley__tls.loop->task)
        sley_await(&wait.op);
    for (; pool->thread_count > 0; pool->thread_count--)
        sley__thread_join(pool->threads[pool->thread_count - 1]);
}

static bool posts_are_under_way(const sley_pool *pool)
{
    size_t ended = pool->posts_ended;
    return pool->posts_begun != ended;
}

/* Waits for the attached threads to leave, and tells whether jobs are left with no worker. */
static bool jobs_are_left(sley_pool *pool)
{
    sley__host_lock(&pool->mutex);
    while (pool->worker_count > 0 || pool->reserved > 0)
        sley__condvar_wait(&pool->changed, &pool->mutex);
    sley__host_unlock(&pool->mutex);
    /* A post counts itself and then reads `closed`, so one that is not seen here is refused. */
    for (unsigned tries = 0; posts_are_under_way(pool); tries++)
        sley__back_off(tries);
    return pool->shared;
}

static void destroy(sley_pool *pool)
{
    close_pool(pool);
    join_threads(pool);
    for (unsigned tries = 0; jobs_are_left(pool); tries++) {
        int error = start_threads(pool, 1);
        if (error < 0 && tries == 0)
            sley_log("sley_pool_destroy waits for a thread to run what is left: %s",
                     sley_strerror(error));
        if (error < 0)
            sley__back_off(tries);
        join_threads(pool);
    }
    lock_pools();
    sley__list_remove(&pools, &pool->link);
    unlock_pools();
    sley_executor_unref(&pool->executor);
}

void sley_pool_destroy(sley_pool *pool)
{
    if (!pool || holds_caller(pool, __func__))
        return;
    if (sley__tls.loop) /* Or it would wait for what the caller itself has deferred. */
        sley__turn_leave(sley__tls.loop);
    destroy(pool);
}

int sley_pool_create(sley_pool **out, int threads)
{
    if (!is_given(out, __func__))
        return -EINVAL;
    *out = NULL;
    if (threads < -1 || threads > MOST_THREADS) {
        sley_log("a pool cannot have %d threads: give 0 to %d, or -1 for one for each CPU", threads,
                 MOST_THREADS);
        return -EINVAL;
    }
    size_t count = (size_t)(threads < 0 ? sley__tls.io->threads->cpus() : threads);
    sley_pool *pool = sley__executor_new(&sley__pool_class, sizeof *pool);
    if (!pool)
        return -ENOMEM;
    pool->executor.closing = &pool->closed;
    pool->threads = calloc(count ? count : 1, sizeof *pool->threads);
    lock_pools();
    sley__list_push(&pools, &pool->link);
    unlock_pools();
    int error = pool->threads ? start_threads(pool, count) : -ENOMEM;
    if (error)
        destroy(pool);
    else
        *out = pool;
    return error;
}
