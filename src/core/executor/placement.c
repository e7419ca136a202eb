/* Places long-lived ops, such as connections, on the least loaded worker of a pool.
 *
 * An op never moves once it has started. With stealing, the worker that wakes first would start a
 * whole burst and keep it. So the job that starts each op is assigned to one worker, and is given
 * to another only if that worker has stalled. */
#include "core/executor/placement.h"

#include "core/executor/steal.h"

/* Far longer than a worker waits for a CPU on a busy machine. */
#define STALL_TIME SLEY_MS(100)

/* The `load` of a stalled worker, until that worker next publishes its own. */
#define STALLED_LOAD (SIZE_MAX / 2)

/* ---- Under the pool's mutex ---- */

static size_t load_of(const sley__worker *worker)
{
    return atomic_load_explicit(&worker->load, memory_order_relaxed) +
           sley__run_queue_length(&worker->assigned);
}

/* NULL if no worker is serving. The chosen one goes last in the list, so that equals take turns. */
static sley__worker *choose_worker(sley_pool *pool)
{
    sley__worker *best = NULL;
    sley__list_for_each (link, &pool->workers) {
        sley__worker *worker = sley__container_of(link, sley__worker, link);
        if (!worker->stopped && (!best || load_of(worker) < load_of(best)))
            best = worker;
    }
    if (best) {
        sley__list_remove(&pool->workers, &best->link);
        sley__list_push(&pool->workers, &best->link);
    }
    return best;
}

static sley__wake_up assign(sley_pool *pool, sley__job *job)
{
    sley__worker *worker = choose_worker(pool);
    if (!worker) {
        (void)sley__pool_push_shared(pool, job, true);
        return (sley__wake_up){0};
    }
    sley__lock_acquire(&worker->lock);
    if (sley__queue_empty(&worker->assigned.jobs))
        worker->assigned_since = sley__clock_coarse();
    sley__run_queue_push(&worker->assigned, job);
    sley__lock_release(&worker->lock, 0);
    return sley__worker_notify(worker);
}

/* Moves the worker's assigned jobs to `taken` if it has stalled. Tells whether it had any. */
static bool take_back_if_stalled(sley__worker *worker, sley__run_queue *taken)
{
    sley__lock_acquire(&worker->lock);
    bool has_jobs = !sley__queue_empty(&worker->assigned.jobs);
    if (has_jobs && sley__clock_coarse() - worker->assigned_since >= STALL_TIME) {
        sley__run_queue_move_all(taken, &worker->assigned);
        atomic_store_explicit(&worker->load, STALLED_LOAD, memory_order_relaxed);
    }
    sley__lock_release(&worker->lock, 0);
    return has_jobs;
}

/* ---- On the placer's thread ---- */

static void check_for_stalls(sley__alarm *alarm, sley_loop *loop)
{
    sley_pool *pool = sley__container_of(alarm, sley__placer, stall_check)->pool;
    sley__run_queue taken = {0};
    bool jobs_wait = false;
    sley__host_lock(&pool->mutex);
    sley__list_for_each (link, &pool->workers)
        jobs_wait |= take_back_if_stalled(sley__container_of(link, sley__worker, link), &taken);
    for (sley__job *job; (job = sley__run_queue_pop(&taken));)
        sley__nudge_end(assign(pool, job));
    sley__host_unlock(&pool->mutex);
    if (jobs_wait)
        sley__alarm_set_after(alarm, loop, STALL_TIME / 2, check_for_stalls);
}

static int submit(sley_executor *ex, sley_loop *here, sley__job *job)
{
    sley__placer *placer = (sley__placer *)ex;
    sley_pool *pool = placer->pool;
    sley__host_lock(&pool->mutex);
    if (pool->closed) {
        sley__host_unlock(&pool->mutex);
        return -ESHUTDOWN;
    }
    sley__wake_up owed = assign(pool, job);
    sley__host_unlock(&pool->mutex);
    sley__nudge_end(owed);
    if (!sley__alarm_is_set(&placer->stall_check))
        sley__alarm_set_after(&placer->stall_check, here, STALL_TIME, check_for_stalls);
    return 0;
}

sley_executor *sley__placer_open(sley__placer *placer, sley_executor *ex)
{
    static const sley__executor_class cls = {.submit = submit};
    *placer = (sley__placer){0};
    if (!ex || ex->cls != &sley__pool_class)
        return ex;
    placer->executor.cls = &cls;
    placer->executor.closing = ex->closing;
    placer->pool = (sley_pool *)sley_executor_ref(ex);
    return &placer->executor;
}

void sley__placer_close(sley__placer *placer, sley_loop *loop)
{
    sley__alarm_clear(&placer->stall_check, loop);
    sley_executor_unref(sley_pool_executor(placer->pool));
}
