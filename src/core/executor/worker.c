/* How jobs reach a pool's workers: through their own queues, a shared queue, and stealing.
 *
 * No job waits while a worker sleeps. A thread that leaves a job in a queue notifies an idle
 * worker, and a worker that has turned idle checks every queue. Both happen under that queue's
 * lock, so one of the two sees the other, and `idle_count` may be read relaxed. If no worker turns
 * idle, the busy ones check now and then for a worker that has stopped taking its jobs.
 *
 * Jobs that placement.c has assigned to a worker are the exception: they are never stolen. */
#include "core/executor/pool.h"

#include "core/loop/tick.h"
#include "platform/host/libc.h"
#include "platform/io/threads.h"

#include <stdlib.h>
#include <string.h>

/* Jobs in a row before the worker's own loop has a turn, and the most to move one by one. */
enum { BATCH = 64 };
/* Ticks between a busy worker's reads of the coarse clock. If that has moved, it checks for stalls.
 */
enum { STALL_CHECK_STRIDE = 16 };

/* How long a worker with no job left spins before it turns idle. */
#define IDLE_SPIN SLEY_US(4)
/* How long to spin for the pool's mutex before sleeping on it. */
enum { MUTEX_SPIN_NS = 3200, MUTEX_PAUSE_NS = 200 };

static bool any_idle(const sley_pool *pool)
{
    return atomic_load_explicit(&pool->idle_count, memory_order_relaxed) > 0;
}

/* Spins first, since the mutex is held for less time than a sleep and a wake-up take. */
void sley__pool_lock(sley_pool *pool)
{
    if (sley__host_try_lock(&pool->mutex))
        return;
    sley__spinner spinner = sley__spinner_start(MUTEX_SPIN_NS, MUTEX_PAUSE_NS);
    while (sley__spinner_pause(&spinner))
        if (sley__host_try_lock(&pool->mutex))
            return;
    sley__host_lock(&pool->mutex);
}

/* ---- Under the pool's mutex ---- */

static void set_busy(sley__worker *worker, bool busy)
{
    worker->pool->busy += (size_t)busy - (size_t)worker->busy;
    worker->busy = busy;
}

static void set_idle(sley__worker *worker, bool idle)
{
    sley_pool *pool = worker->pool;
    if (idle)
        sley__list_push(&pool->idle, &worker->idle_link);
    else if (worker->idle)
        sley__list_remove(&pool->idle, &worker->idle_link);
    pool->idle_count += (size_t)idle - (size_t)worker->idle;
    worker->idle = idle;
    set_busy(worker, !idle || !sley__executor_scope_empty(&worker->root));
}

sley__wake_up sley__worker_notify(sley__worker *worker)
{
    if (!worker->idle)
        return (sley__wake_up){0};
    set_idle(worker, false);
    worker->notified = true;
    return sley__nudge_begin(worker->loop);
}

static sley__wake_up notify_one_begin(sley_pool *pool)
{
    if (sley__list_empty(&pool->idle))
        return (sley__wake_up){0};
    return sley__worker_notify(sley__container_of(pool->idle.first, sley__worker, idle_link));
}

sley__wake_up sley__pool_push_shared(sley_pool *pool, sley__job *job)
{
    sley__run_queue_push(&pool->shared, job);
    return notify_one_begin(pool);
}

static void notify_one_locked(sley_pool *pool) { sley__nudge_end(notify_one_begin(pool)); }

/* Moves one part in `parts` of a queue to the worker's own queue. Holding the mutex makes it safe
 * to hold two workers' locks. */
static bool take_share(sley__worker *worker, sley__run_queue *from, size_t parts)
{
    size_t count = (sley__run_queue_length(from) + parts - 1) / parts;
    if (count == 0)
        return false;
    sley__lock_acquire(&worker->lock);
    if (parts == 1 || sley__run_queue_length(from) == 1) {
        sley__run_queue_move_all(&worker->own, from);
    } else {
        for (count = count < BATCH ? count : BATCH; count > 0; count--)
            sley__run_queue_push(&worker->own, sley__run_queue_pop(from));
    }
    sley__lock_release(&worker->lock, 0);
    return true;
}

/* Tells whether the thief has jobs to run: those that it has just taken, or assigned ones. */
static bool steal(sley__worker *thief)
{
    sley_pool *pool = thief->pool;
    if (take_share(thief, &pool->shared, pool->worker_count))
        return true;
    sley__list_for_each (link, &pool->workers) {
        sley__worker *victim = sley__container_of(link, sley__worker, link);
        if (victim == thief)
            continue;
        sley__lock_acquire(&victim->lock);
        bool stolen = take_share(thief, &victim->own, 2);
        sley__lock_release(&victim->lock, 0);
        if (stolen)
            return true;
    }
    return sley__run_queue_length(&thief->assigned) > 0;
}

/* Steals from each worker that has taken none of its jobs since the last such check. */
static void steal_from_stalled(sley__worker *thief)
{
    sley__list_for_each (link, &thief->pool->workers) {
        sley__worker *victim = sley__container_of(link, sley__worker, link);
        if (victim == thief || sley__run_queue_length(&victim->own) == 0)
            continue;
        sley__lock_acquire(&victim->lock);
        bool stolen = victim->stalled && take_share(thief, &victim->own, 2);
        victim->stalled = true;
        sley__lock_release(&victim->lock, 0);
        if (stolen)
            notify_one_locked(thief->pool);
    }
}

/* A thief may have taken another job than the one that it was notified of. */
static void pass_notification_on(sley__worker *thief)
{
    sley_pool *pool = thief->pool;
    if (sley__list_empty(&pool->idle))
        return;
    sley__list_for_each (link, &pool->workers) {
        sley__worker *other = sley__container_of(link, sley__worker, link);
        if (other != thief && sley__run_queue_length(&other->own) > 0) {
            notify_one_locked(pool);
            return;
        }
    }
}

/* ---- On the worker's thread ---- */

/* The wake-up follows the unlock, since the first thing that the worker does is to take the mutex.
 */
static void notify_one(sley_pool *pool)
{
    sley__pool_lock(pool);
    sley__wake_up owed = notify_one_begin(pool);
    sley__host_unlock(&pool->mutex);
    sley__nudge_end(owed);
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
    if (--worker->refs == 0) {
        sley_executor_unref(&worker->pool->executor);
        sley__aligned_free(worker);
    }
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
    bool notify = sley__run_queue_length(&worker->own) > 0 && any_idle(worker->pool);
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
    if (loop->worker == worker && sley__run_queue_length(&pool->shared) > 0) {
        sley__pool_lock(pool);
        take_share(worker, &pool->shared, pool->worker_count);
        sley__host_unlock(&pool->mutex);
    }
    worker->running_jobs = worker->in_demand = true;
    for (int left = BATCH; left > 0 && (job = next_job(worker, left % 2)); left--) {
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

/* An idle worker is notified of every job, so only a pool with none needs this. */
__attribute__((noinline)) static void check_for_stalls(sley__worker *worker)
{
    sley_pool *pool = worker->pool;
    sley_ns now = sley__clock_coarse();
    if (now == worker->stalls_checked_at || any_idle(pool) ||
        worker->loop->goal != SLEY__GOAL_SERVE)
        return;
    worker->stalls_checked_at = now;
    sley__pool_lock(pool);
    steal_from_stalled(worker);
    sley__host_unlock(&pool->mutex);
}

void sley__worker_poll(sley__worker *worker)
{
    if (sley__unlikely(++worker->ticks % STALL_CHECK_STRIDE == 0))
        check_for_stalls(worker);
    publish_load(worker, worker->root.scope.members);
    if (has_jobs(worker) || sley__run_queue_length(&worker->pool->shared) > 0)
        queue_runner(worker, &worker->loop->ready);
}

/* Notifying a worker costs a poster far more than the post. So a worker that has had jobs spins
 * briefly before it turns idle. Posts from outside then reach it in batches, and a chain of posts
 * on another worker notifies it less often. True if something has arrived. */
static bool spin_before_idling(sley__worker *worker)
{
    sley__inbox *inbox = &worker->loop->inbox;
    if (!worker->in_demand || !inbox->spin.on)
        return false;
    worker->in_demand = false;
    sley__spinner spinner = sley__spinner_start(IDLE_SPIN, SLEY__SPIN_PAUSE);
    while (sley__spinner_pause(&spinner)) {
        if (sley__run_queue_length(&worker->pool->shared) > 0 || !sley__inbox_empty(inbox)) {
            sley__spin_succeeded(&inbox->spin);
            return true;
        }
    }
    return false;
}

bool sley__worker_begin_idle(sley__worker *worker)
{
    sley_pool *pool = worker->pool;
    if (spin_before_idling(worker))
        return false;
    sley__pool_lock(pool);
    publish_load(worker, worker->root.scope.members); /* Placement may have marked it since. */
    set_idle(worker, true);
    bool found = steal(worker);
    if (found) {
        set_idle(worker, false);
        queue_runner(worker, &worker->loop->tick);
    }
    sley__pool_end_joins_and_unlock(pool);
    return !found;
}

void sley__worker_end_idle(sley__worker *worker)
{
    sley__pool_lock(worker->pool);
    set_idle(worker, false);
    /* The job that it was notified of goes ahead of its own turns, which might block. */
    if (worker->notified && steal(worker)) {
        queue_runner(worker, &worker->loop->tick);
        pass_notification_on(worker);
    }
    worker->in_demand = worker->notified;
    worker->notified = false;
    sley__host_unlock(&worker->pool->mutex);
}

static void attach(sley__executor_scope *root, sley_loop *loop)
{
    (void)loop;
    sley__container_of(root, sley__worker, root)->refs++;
}

static void detach(sley__executor_scope *root)
{
    unref(sley__container_of(root, sley__worker, root));
}

sley__worker *sley__worker_create(sley_pool *pool, sley_loop *loop, bool attached)
{
    sley__worker *worker = sley__aligned_alloc(_Alignof(sley__worker), sizeof *worker);
    if (!worker)
        return NULL;
    memset(worker, 0, sizeof *worker);
    worker->pool = (sley_pool *)sley_executor_ref(&pool->executor);
    worker->loop = (sley_loop *)sley_executor_ref(&loop->executor);
    worker->runner.run = run_jobs;
    worker->refs = 1;
    worker->attached = attached;
    worker->root = (sley__executor_scope){.attach = attach, .detach = detach};
    sley__executor_scope_init(&worker->root);
    loop->worker = worker;

    sley__pool_lock(pool);
    sley__list_push(&pool->workers, &worker->link);
    pool->worker_count++;
    set_busy(worker, true);
    sley__host_unlock(&pool->mutex);
    return worker;
}

void sley__worker_destroy(sley__worker *worker)
{
    sley_pool *pool = worker->pool;
    sley__pool_lock(pool);
    /* The worker's lock is not needed: other threads take it only under the mutex. */
    sley__run_queue_move_all(&pool->shared, &worker->own);
    sley__run_queue_move_all(&pool->shared, &worker->assigned);
    if (sley__run_queue_length(&pool->shared) > 0)
        notify_one_locked(pool);
    sley__list_remove(&pool->workers, &worker->link);
    pool->worker_count--;
    set_busy(worker, false);
    sley__condvar_broadcast(&pool->changed);
    sley__pool_end_joins_and_unlock(pool);
    worker->loop->worker = NULL;
    sley_executor_unref(&worker->loop->executor);
    unref(worker);
}

/* ---- The pool as an executor ---- */

static sley__worker *worker_here(const sley_executor *ex, const sley_loop *here)
{
    return here && here->worker && &here->worker->pool->executor == ex ? here->worker : NULL;
}

static void push_own(sley__worker *worker, sley__job *job)
{
    sley__lock_acquire(&worker->lock);
    sley__run_queue_push(&worker->own, job);
    /* A job that is deferred between two of a batch is taken soonest by this worker itself. */
    bool taken_next = worker->running_jobs && !worker->loop->call;
    bool notify = !taken_next && any_idle(worker->pool);
    sley__lock_release(&worker->lock, 0);
    if (notify)
        notify_one(worker->pool);
}

static int submit(sley_executor *ex, sley_loop *here, sley__job *job)
{
    sley_pool *pool = (sley_pool *)ex;
    sley__worker *worker = worker_here(ex, here);
    if (worker) {
        push_own(worker, job);
        return 0;
    }
    sley__pool_lock(pool);
    if (pool->closed) {
        sley__host_unlock(&pool->mutex);
        return -ESHUTDOWN;
    }
    sley__wake_up owed = sley__pool_push_shared(pool, job);
    sley__host_unlock(&pool->mutex);
    sley__nudge_end(owed);
    return 0;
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
    sley__pool_lock(pool);
    sley__wake_up owed = job ? sley__pool_push_shared(pool, job) : (sley__wake_up){0};
    if (--pool->reserved == 0 && pool->closed)
        sley__condvar_broadcast(&pool->changed);
    sley__pool_end_joins_and_unlock(pool);
    sley__nudge_end(owed);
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
        !worker_here(ex, sley__tls.loop)) {
        sley__pool_lock(pool);
        sley__pool_end_joins_and_unlock(pool);
    }
}

static void free_pool(sley_executor *ex)
{
    sley_pool *pool = (sley_pool *)ex;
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
