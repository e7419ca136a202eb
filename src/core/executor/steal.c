/* How jobs reach a pool's workers: through their own queues, a shared stack, and stealing.
 *
 * Nothing here takes the pool's mutex, and a thief reads only the queues of the workers in the
 * pool's `with_jobs`. A worker joins that set as it adds to its queue, and stays in it until it or
 * a thief looks for jobs and finds the queue empty. So a busy worker writes nothing that is shared
 * by all, and each look in vain was paid for by a job.
 *
 * No job waits while a worker sleeps. A thread that has queued a job then reads `idle`, and a
 * worker that has joined `idle` then reads `shared` and `with_jobs`. Those accesses are
 * sequentially consistent, so one of the two threads sees the other. If the queue was in
 * `with_jobs` already, its lock orders the two instead. If no worker turns idle, the busy ones
 * check now and then for a worker that has stopped taking its jobs.
 *
 * Jobs that placement.c has assigned to a worker are the exception: they are never stolen. */
#include "core/executor/steal.h"

/* ---- Notifying ---- */

/* For a worker that the caller has taken out of `idle`. It may have woken by itself meanwhile, and
 * be leaving, so the lock keeps its loop valid. */
static sley__wake_up nudge(sley__worker *worker)
{
    sley__lock_acquire(&worker->lock);
    sley__wake_up owed = worker->loop ? sley__nudge_begin(worker->loop) : (sley__wake_up){0};
    sley__lock_release(&worker->lock, 0);
    return owed;
}

sley__wake_up sley__worker_notify(sley__worker *worker)
{
    bool was_idle = sley__worker_set_remove(&worker->pool->idle, worker->number);
    return was_idle ? nudge(worker) : (sley__wake_up){0};
}

/* The workers take turns, which spreads ops that stay where they start. Relaxed: whose turn it is
 * is only a hint. */
sley__wake_up sley__pool_notify_one(sley_pool *pool)
{
    size_t number = atomic_load_explicit(&pool->next_to_notify, memory_order_relaxed);
    sley__worker_walk walk = sley__worker_walk_from(&pool->idle, number, pool->numbered);
    while (sley__worker_walk_next(&walk, &number)) {
        if (sley__worker_set_remove(&pool->idle, number)) {
            atomic_store_explicit(&pool->next_to_notify, number + 1, memory_order_relaxed);
            return nudge(sley__pool_worker(pool, number));
        }
    }
    return (sley__wake_up){0};
}

/* ---- Under a worker's lock ---- */

static void advertise(sley__worker *worker, bool has_jobs)
{
    if (sley__likely(worker->advertised == has_jobs))
        return;
    worker->advertised = has_jobs;
    if (has_jobs)
        sley__worker_set_add(&worker->pool->with_jobs, worker->number);
    else
        (void)sley__worker_set_remove(&worker->pool->with_jobs, worker->number);
}

static sley__run_queue take_half(sley__worker *victim)
{
    sley__run_queue taken = {0};
    size_t count = (sley__run_queue_length(&victim->own) + 1) / 2;
    for (count = count < SLEY__POOL_BATCH ? count : SLEY__POOL_BATCH; count > 0; count--)
        sley__run_queue_push(&taken, sley__run_queue_pop(&victim->own));
    advertise(victim, !sley__queue_empty(&victim->own.jobs));
    return taken;
}

/* ---- Queueing ---- */

/* The job may lead to the pool's destruction before its poster has returned. So that waits until
 * as many posts have ended as have begun. */
bool sley__pool_push_shared(sley_pool *pool, sley__job *job, bool even_if_closed)
{
    pool->posts_begun++;
    if (pool->closed && !even_if_closed) {
        pool->posts_begun--;
        return false;
    }
    job->next = atomic_load_explicit(&pool->shared, memory_order_relaxed);
    for (sley__job *head = job->next; !atomic_compare_exchange_weak(&pool->shared, &head, job);)
        job->next = head;
    sley__wake_up owed = sley__pool_notify_one(pool);
    pool->posts_ended++;
    sley__nudge_end(owed);
    return true;
}

void sley__worker_push(sley__worker *worker, sley__job *job, bool notify)
{
    sley__lock_acquire(&worker->lock);
    sley__run_queue_push(&worker->own, job);
    advertise(worker, true);
    notify = notify && sley__pool_any_idle(worker->pool);
    sley__lock_release(&worker->lock, 0);
    if (notify)
        sley__nudge_end(sley__pool_notify_one(worker->pool));
}

/* No other worker sees jobs while they are being moved. But a worker notifies one whenever it takes
 * a job and leaves others. */
static bool keep(sley__worker *worker, sley__run_queue *jobs)
{
    if (sley__queue_empty(&jobs->jobs))
        return false;
    sley__lock_acquire(&worker->lock);
    sley__run_queue_move_all(&worker->own, jobs);
    advertise(worker, true);
    sley__lock_release(&worker->lock, 0);
    return true;
}

bool sley__worker_take_shared(sley__worker *worker)
{
    sley_pool *pool = worker->pool;
    if (!pool->shared)
        return false;
    size_t count;
    sley__run_queue taken = {
        .jobs = sley__queue_of_stack(atomic_exchange(&pool->shared, NULL), &count)};
    sley__run_queue_set_length(&taken, count);
    pool->posts_taken += count;
    return keep(worker, &taken);
}

void sley__worker_hand_over(sley__worker *worker)
{
    sley__run_queue left = {0};
    sley__lock_acquire(&worker->lock);
    sley__run_queue_move_all(&left, &worker->own);
    sley__run_queue_move_all(&left, &worker->assigned);
    advertise(worker, false);
    worker->loop = NULL;
    sley__lock_release(&worker->lock, 0);
    for (sley__job *job; (job = sley__run_queue_pop(&left));)
        (void)sley__pool_push_shared(worker->pool, job, true);
}

/* ---- Stealing ---- */

/* Each thief begins after itself, so that thieves spread over their victims. */
static sley__worker_walk victims_of(const sley__worker *thief)
{
    return sley__worker_walk_from(&thief->pool->with_jobs, thief->number + 1,
                                  thief->pool->numbered);
}

/* NULL once there are no more. */
static sley__worker *next_victim(const sley__worker *thief, sley__worker_walk *victims)
{
    for (size_t number; sley__worker_walk_next(victims, &number);)
        if (number != thief->number)
            return sley__pool_worker(thief->pool, number);
    return NULL;
}

bool sley__worker_steal(sley__worker *thief)
{
    thief->left_jobs_to_steal = false;
    if (sley__worker_take_shared(thief))
        return true;
    sley__worker_walk victims = victims_of(thief);
    for (sley__worker *victim; (victim = next_victim(thief, &victims));) {
        sley__lock_acquire(&victim->lock);
        sley__run_queue taken = take_half(victim);
        thief->left_jobs_to_steal = sley__run_queue_length(&victim->own) > SLEY__POOL_BATCH;
        sley__lock_release(&victim->lock, 0);
        if (keep(thief, &taken))
            return true;
    }
    sley__lock_acquire(&thief->lock);
    advertise(thief, !sley__queue_empty(&thief->own.jobs));
    bool has_jobs = thief->advertised || !sley__queue_empty(&thief->assigned.jobs);
    sley__lock_release(&thief->lock, 0);
    return has_jobs;
}

void sley__worker_pass_notification_on(sley__worker *thief)
{
    sley__worker_walk victims = victims_of(thief);
    if (thief->pool->shared || next_victim(thief, &victims))
        sley__nudge_end(sley__pool_notify_one(thief->pool));
}

void sley__worker_steal_from_stalled(sley__worker *thief)
{
    sley__worker_walk victims = victims_of(thief);
    for (sley__worker *victim; (victim = next_victim(thief, &victims));) {
        sley__lock_acquire(&victim->lock);
        sley__run_queue taken = victim->stalled ? take_half(victim) : (sley__run_queue){0};
        victim->stalled = !sley__queue_empty(&victim->own.jobs);
        advertise(victim, victim->stalled);
        sley__lock_release(&victim->lock, 0);
        if (keep(thief, &taken))
            sley__nudge_end(sley__pool_notify_one(thief->pool));
    }
}
