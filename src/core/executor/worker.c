/* A pool's worker: how it runs the pool's jobs on its loop, turns idle, comes and goes. */
#include "core/executor/steal.h"

#include "core/loop/tick.h"
#include "platform/host/libc.h"
#include "platform/io/threads.h"

#include <stdlib.h>

/* Ticks between a busy worker's reads of the coarse clock. If that has moved, it checks for stalls.
 */
enum { STALL_CHECK_STRIDE = 16 };

/* How long a worker with no job left spins before it turns idle. */
#define IDLE_SPIN SLEY_US(4)

/* ---- On the worker's thread ---- */

static void notify_one(sley_pool *pool) { sley__nudge_end(sley__pool_notify_one(pool)); }

/* For a thread that has just ended what may be the pool's last work. A join sets `watched` and then
 * looks for work, so one of the two sees the other. */
static void end_joins_if_watched(sley_pool *pool)
{
    if (pool->watched) {
        sley__host_lock(&pool->mutex);
        sley__pool_end_joins_and_unlock(pool);
    }
}

/* Tells whether that has left no worker busy. */
static bool set_busy(sley__worker *worker, bool busy)
{
    if (busy == worker->busy)
        return false;
    worker->busy = busy;
    uint64_t change = busy ? (UINT64_C(1) << 32) + 1 : UINT64_MAX;
    return sley__busy_workers(atomic_fetch_add(&worker->pool->activity, change) + change) == 0;
}

/* Relaxed: placement takes it as a hint. The load spares the cache line that thieves use. */
static void publish_load(sley__worker *worker, size_t ops)
{
    if (atomic_load_explicit(&worker->load, memory_order_relaxed) != ops)
        atomic_store_explicit(&worker->load, ops, memory_order_relaxed);
}

static bool has_jobs(const sley__worker *worker)
{
    return sley__run_queue_length(&worker->own) > 0 ||
           sley__run_queue_length(&worker->assigned) > 0;
}

static void unref(sley__worker *worker)
{
    sley_pool *pool = worker->pool;
    if (sley__likely(--worker->refs != 0))
        return;
    sley__host_lock(&pool->mutex);
    sley__list_push(&pool->spare_workers, &worker->link);
    sley__host_unlock(&pool->mutex);
    sley_executor_unref(&pool->executor);
}

/* Under the worker's lock. */
static sley__job *pop_assigned(sley__worker *worker)
{
    worker->assigned_since = sley__clock_coarse();
    publish_load(worker, worker->root.scope.members + 1); /* With the op that this job starts. */
    return sley__run_queue_pop(&worker->assigned);
}

static sley__job *next_job(sley__worker *worker, bool prefer_assigned)
{
    if (!has_jobs(worker))
        return NULL;
    sley__lock_acquire(&worker->lock);
    bool assigned = !sley__queue_empty(&worker->assigned.jobs) &&
                    (prefer_assigned || sley__queue_empty(&worker->own.jobs));
    sley__job *job = assigned ? pop_assigned(worker) : sley__run_queue_pop(&worker->own);
    __builtin_prefetch(worker->own.jobs.first, 1); /* Another CPU may have written it. */
    worker->stalled = false;
    bool notify = sley__run_queue_length(&worker->own) > 0 && sley__pool_any_idle(worker->pool);
    sley__lock_release(&worker->lock, 0);
    if (notify)
        notify_one(worker->pool);
    return job;
}

/* Takes one job at a time, so that a job which blocks leaves the rest to other workers. The two
 * queues take turns. */
static void run_jobs(sley__job *job, sley_loop *loop)
{
    sley__worker *worker = sley__container_of(job, sley__worker, runner);
    sley_pool *pool = worker->pool;
    if (loop->worker == worker)
        (void)sley__worker_take_shared(worker);
    worker->running_jobs = worker->in_demand = true;
    for (int left = SLEY__POOL_BATCH; left > 0 && (job = next_job(worker, left % 2)); left--) {
        if (sley__unlikely(
                loop->observed)) /* A simulation may let a later job overtake this one. */
            (void)sley__thread_preempt();
        sley__executor_scope_run(&worker->root, loop, job);
        if (!sley__loop_next_turn(loop))
            break;
    }
    worker->running_jobs = worker->runner_queued = false;
    /* Nobody was notified of a deferred job (see push_own()), and other turns may delay it. */
    if (sley__run_queue_length(&worker->own) > 0 &&
        (!sley__queue_empty(&loop->tick) || !sley__queue_empty(&loop->ready) ||
         !sley__executor_scope_empty(&worker->root)))
        notify_one(pool);
    unref(worker);
}

static void queue_runner(sley__worker *worker, sley__queue *queue)
{
    if (!worker->runner_queued) {
        worker->runner_queued = true;
        worker->refs++;
        sley__queue_push(queue, &worker->runner);
    }
}

/* An idle worker is notified of every job, so only a pool with none needs this. One worker checks
 * for all, each time that the coarse clock has moved. Relaxed: the time guards no other data. */
__attribute__((noinline)) static void check_for_stalls(sley__worker *worker)
{
    _Atomic sley_ns *checked_at = &worker->pool->stalls_checked_at;
    sley_ns last = atomic_load_explicit(checked_at, memory_order_relaxed),
            now = sley__clock_coarse();
    if (now != last && !sley__pool_any_idle(worker->pool) &&
        worker->loop->goal == SLEY__GOAL_SERVE &&
        atomic_compare_exchange_strong(checked_at, &last, now))
        sley__worker_steal_from_stalled(worker);
}

void sley__worker_poll(sley__worker *worker)
{
    if (sley__unlikely(++worker->ticks % STALL_CHECK_STRIDE == 0))
        check_for_stalls(worker);
    publish_load(worker, worker->root.scope.members);
    if (has_jobs(worker) || sley__pool_has_shared_jobs(worker->pool))
        queue_runner(worker, &worker->loop->ready);
}

/* Notifying a worker costs a poster far more than the post. So a worker that has had jobs spins
 * briefly before it turns idle. Posts from outside then reach it in batches, and a chain of posts
 * on another worker notifies it less often. True if something has arrived. */
static bool spin_before_idling(sley__worker *worker)
{
    sley__inbox *inbox = &worker->loop->inbox;
    if (!worker->in_demand || worker->left_jobs_to_steal || !inbox->spin.on)
        return false;
    worker->in_demand = false;
    sley__spinner spinner = sley__spinner_start(IDLE_SPIN, SLEY__SPIN_PAUSE);
    while (sley__spinner_pause(&spinner)) {
        if (sley__pool_has_shared_jobs(worker->pool) || !sley__inbox_empty(inbox)) {
            sley__spin_succeeded(&inbox->spin);
            return true;
        }
    }
    return false;
}

/* Tells whether the worker has been notified. */
static bool leave_idle_set(sley__worker *worker)
{
    return !sley__worker_set_remove(&worker->pool->idle, worker->number);
}

bool sley__worker_begin_idle(sley__worker *worker)
{
    sley_pool *pool = worker->pool;
    if (spin_before_idling(worker))
        return false;
    sley__worker_set_add(&pool->idle, worker->number);
    if (sley__worker_steal(worker)) {
        if (leave_idle_set(worker))
            sley__worker_pass_notification_on(worker);
        queue_runner(worker, &worker->loop->tick);
        return false;
    }
    publish_load(worker, worker->root.scope.members); /* Placement may have marked it since. */
    if (sley__executor_scope_empty(&worker->root) && set_busy(worker, false))
        end_joins_if_watched(pool);
    return true;
}

void sley__worker_end_idle(sley__worker *worker)
{
    (void)set_busy(worker, true);
    worker->in_demand = leave_idle_set(worker);
    /* The job that it was notified of goes ahead of its own turns, which might block. */
    if (worker->in_demand && sley__worker_steal(worker)) {
        queue_runner(worker, &worker->loop->tick);
        sley__worker_pass_notification_on(worker);
    }
}

/* ---- Coming and going ---- */

static void attach(sley__executor_scope *root, sley_loop *loop)
{
    (void)loop;
    sley__container_of(root, sley__worker, root)->refs++;
}

static void detach(sley__executor_scope *root)
{
    unref(sley__container_of(root, sley__worker, root));
}

/* Under the mutex: a spare worker, or one with the next number. NULL if there is no memory. */
static sley__worker *find_worker(sley_pool *pool)
{
    if (!sley__list_empty(&pool->spare_workers))
        return sley__container_of(sley__list_pop(&pool->spare_workers), sley__worker, link);
    size_t number = pool->numbered;
    if (number == SLEY__MOST_WORKERS)
        return NULL;
    sley__worker ***block = &pool->blocks[number / SLEY__WORKERS_IN_A_WORD];
    if (!*block)
        *block = (sley__worker **)calloc(SLEY__WORKERS_IN_A_WORD, sizeof **block);
    sley__worker *worker =
        *block ? sley__aligned_alloc(_Alignof(sley__worker), sizeof *worker) : NULL;
    if (!worker)
        return NULL;
    *worker = (sley__worker){.pool = pool, .number = number, .runner.run = run_jobs};
    (*block)[number % SLEY__WORKERS_IN_A_WORD] = worker;
    pool->numbered++;
    return worker;
}

sley__worker *sley__worker_create(sley_pool *pool, sley_loop *loop, bool attached)
{
    sley__host_lock(&pool->mutex);
    sley__worker *worker = find_worker(pool);
    if (worker) {
        sley_executor_ref(&pool->executor);
        sley__lock_acquire(&worker->lock);
        worker->loop = (sley_loop *)sley_executor_ref(&loop->executor);
        sley__lock_release(&worker->lock, 0);
        worker->refs = 1;
        worker->attached = attached;
        worker->stopped = false;
        worker->root = (sley__executor_scope){.attach = attach, .detach = detach};
        sley__executor_scope_init(&worker->root);
        publish_load(worker, 0);
        (void)set_busy(worker, true);
        loop->worker = worker;
        sley__list_push(&pool->workers, &worker->link);
        pool->worker_count++;
        if (attached && pool->joined) /* It is to be stopped once the work runs out. */
            pool->watched = true;
    }
    sley__host_unlock(&pool->mutex);
    return worker;
}

void sley__worker_destroy(sley__worker *worker)
{
    sley_pool *pool = worker->pool;
    sley_loop *loop = worker->loop;
    sley__host_lock(&pool->mutex);
    sley__worker_hand_over(worker);
    sley__list_remove(&pool->workers, &worker->link);
    pool->worker_count--;
    (void)set_busy(worker, false);
    sley__condvar_broadcast(&pool->changed);
    sley__pool_end_joins_and_unlock(pool);
    loop->worker = NULL;
    sley_executor_unref(&loop->executor);
    unref(worker);
}

/* ---- The pool as an executor ---- */

static sley__worker *worker_here(const sley_executor *ex, const sley_loop *here)
{
    return here && here->worker && &here->worker->pool->executor == ex ? here->worker : NULL;
}

static void push_own(sley__worker *worker, sley__job *job)
{
    /* A job that is deferred between two of a batch is taken soonest by this worker itself. */
    bool taken_next = worker->running_jobs && !worker->loop->call;
    sley__worker_push(worker, job, !taken_next);
}

static int submit(sley_executor *ex, sley_loop *here, sley__job *job)
{
    sley_pool *pool = (sley_pool *)ex;
    sley__worker *worker = worker_here(ex, here);
    if (worker) {
        push_own(worker, job);
        return 0;
    }
    return sley__pool_push_shared(pool, job, false) ? 0 : -ESHUTDOWN;
}

static void deliver(sley_executor *ex, sley_loop *here, sley__job *job)
{
    sley_pool *pool = (sley_pool *)ex;
    sley__worker *worker = worker_here(ex, here);
    if (worker) {
        if (job)
            push_own(worker, job);
        return;
    }
    if (job)
        (void)sley__pool_push_shared(pool, job, true);
    if (--pool->reserved == 0 && (pool->closed || pool->watched)) {
        sley__host_lock(&pool->mutex);
        sley__condvar_broadcast(&pool->changed);
        sley__pool_end_joins_and_unlock(pool);
    }
    sley_executor_unref(ex);
}

static int reserve(sley_executor *ex, sley_loop *here)
{
    sley_pool *pool = (sley_pool *)ex;
    if (worker_here(ex, here))
        return 0;
    /* Destroying sets its flag and then reads the count, so one of the two sees the other. */
    sley_executor_ref(ex);
    pool->reserved++;
    if (!pool->closed)
        return 0;
    deliver(ex, here, NULL);
    return -ESHUTDOWN;
}

static bool running_in(const sley_executor *ex, const sley_loop *here)
{
    return worker_here(ex, here);
}

static sley__scope *root(sley_executor *ex, sley_loop *here)
{
    sley__worker *worker = worker_here(ex, here);
    return worker ? &worker->root.scope : &here->root;
}

static void guard(sley_executor *ex, int change)
{
    sley_pool *pool = (sley_pool *)ex;
    /* A worker that is awake checks the joins when it next turns idle. */
    if (atomic_fetch_add(&pool->guards, (size_t)change) == (size_t)-change &&
        !worker_here(ex, sley__tls.loop))
        end_joins_if_watched(pool);
}

static void free_pool(sley_executor *ex)
{
    sley_pool *pool = (sley_pool *)ex;
    for (size_t number = 0; number < pool->numbered; number++)
        sley__aligned_free(sley__pool_worker(pool, number));
    for (size_t block = 0; block < sizeof pool->blocks / sizeof *pool->blocks; block++)
        free((void *)pool->blocks[block]);
    free(pool->threads);
    sley__aligned_free(pool);
}

const sley__executor_class sley__pool_class = {.submit = submit,
                                               .reserve = reserve,
                                               .deliver = deliver,
                                               .running_in = running_in,
                                               .try_call = sley__executor_try_call,
                                               .root = root,
                                               .guard = guard,
                                               .free = free_pool};
