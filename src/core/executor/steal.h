/* How jobs reach a pool's workers: through their own queues, a shared stack, and stealing. */
#ifndef SLEY_CORE_EXECUTOR_STEAL_H
#define SLEY_CORE_EXECUTOR_STEAL_H

#include "core/executor/pool.h"

/* Jobs in a row before a worker's own loop has a turn, and the most that it steals at once. */
enum { SLEY__POOL_BATCH = 64 };

/* ---- From any thread ---- */

static inline bool sley__pool_any_idle(const sley_pool *pool)
{
    size_t count = pool->numbered;
    return sley__worker_set_next(&pool->idle, 0, count) != count;
}

/* Relaxed: a worker that misses a job here finds it before it sleeps. */
static inline bool sley__pool_has_shared_jobs(const sley_pool *pool)
{
    return atomic_load_explicit(&pool->shared, memory_order_relaxed);
}

/* Each of these gives the wake-up of an idle worker, if any, for sley__nudge_end(). */
sley__wake_up sley__worker_notify(sley__worker *worker);
sley__wake_up sley__pool_notify_one(sley_pool *pool);

/* Queues a job for any worker. A pool that is closed refuses it, unless `even_if_closed`. */
bool sley__pool_push_shared(sley_pool *pool, sley__job *job, bool even_if_closed);

/* ---- On the worker's thread ---- */

/* Adds to the worker's own queue, and with `notify` wakes an idle worker to take it. */
void sley__worker_push(sley__worker *worker, sley__job *job, bool notify);

/* Moves the shared jobs to the worker's own queue. False if there are none. */
bool sley__worker_take_shared(sley__worker *worker);

/* For a worker whose own queue is empty. Tells whether it has jobs to run: those that it has just
 * taken, or assigned ones. */
bool sley__worker_steal(sley__worker *thief);

/* A thief may have taken another job than the one that it was notified of. */
void sley__worker_pass_notification_on(sley__worker *thief);

/* Steals from each worker that has taken none of its jobs since the last such call. */
void sley__worker_steal_from_stalled(sley__worker *thief);

/* For a worker that is leaving: gives its jobs to the others. */
void sley__worker_hand_over(sley__worker *worker);

#endif
