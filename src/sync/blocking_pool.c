/* Runs jobs that block on threads which come and go with the demand. */
#include "sync/blocking.h"

#include "core/loop/loop.h"
#include "platform/host/fork.h"
#include "platform/host/spin.h"
#include "platform/io/threads.h"

#include <sley/library.h>

/* While a job is queued, some thread is searching for one, or all the allowed threads are at work.
 * A searching thread that takes a job notifies the next thread. So a burst costs the loop one
 * wake-up, and a job that blocks holds back no other. */

/* On its thread's stack. */
typedef struct worker {
    sley__link link;
    _Atomic uint32_t notified; /* The futex. Written under the lock. */
    bool searching;
    sley__spin spin;
} worker;

static void lock(sley__blocking_pool *pool) { sley__lock_acquire(&pool->room.lock); }
static void unlock(sley__blocking_pool *pool) { sley__lock_release(&pool->room.lock, 0); }

/* Relaxed: it changes under the lock, and a spinning thread takes it only as a cue to lock. */
static size_t queued(const sley__blocking_pool *pool)
{
    return atomic_load_explicit(&pool->queued, memory_order_relaxed);
}

static void set_queued(sley__blocking_pool *pool, size_t count)
{
    atomic_store_explicit(&pool->queued, count, memory_order_relaxed);
}

static const sley__blocking_class *class_of(const sley__blocking_job *job)
{
    return (const sley__blocking_class *)job->op.cls;
}

/* ---- First use, and forks ---- */

static _Atomic(sley__blocking_pool *) used_pools;

static void forget_threads(void)
{
    for (sley__blocking_pool *pool = used_pools; pool; pool = pool->next_used) {
        pool->room.waiters = pool->queue = pool->sleepers = (sley__list){0};
        pool->searching = pool->threads = 0;
        set_queued(pool, 0);
        unlock(pool);
    }
}

SLEY__AT_FORK(NULL, NULL, forget_threads)

static void note_use(sley__blocking_pool *pool)
{
    if (sley__likely(pool->used) || atomic_exchange(&pool->used, true))
        return;
    pool->cpus = sley__usable_cpus();
    pool->next_used = used_pools;
    while (!atomic_compare_exchange_weak(&used_pools, &pool->next_used, pool)) {
    }
}

/* A simulation's threads are its own, so it has its own pool, which begins with the same limits. */
SLEY__COLD static sley__blocking_pool *simulated_copy(sley__blocking_pool *pool)
{
    enum { ALIGNMENT = _Alignof(sley__blocking_pool) };
    char *memory = sley__tls.io->threads->local(pool, sizeof *pool + ALIGNMENT);
    if (!memory)
        return NULL;
    sley__blocking_pool *copy = (void *)(memory + ALIGNMENT - (uintptr_t)memory % ALIGNMENT);
    if (!copy->name) {
        lock(pool);
        *copy = (sley__blocking_pool){.name = pool->name,
                                      .max_threads = pool->max_threads,
                                      .max_queued = pool->max_queued,
                                      .idle = pool->idle,
                                      .cpus = 1}; /* This turns spinning off. */
        unlock(pool);
    }
    return copy;
}

/* The calling thread's instance of a static pool. NULL only in a simulation with no memory. */
static sley__blocking_pool *instance_of(sley__blocking_pool *pool)
{
    note_use(pool);
    return sley__unlikely(sley__tls.io->threads->local) ? simulated_copy(pool) : pool;
}

/* ---- The queue ---- */

static void finish(sley__job *carrier, sley_loop *loop)
{
    sley__blocking_job *job = sley__container_of(carrier, sley__blocking_job, job);
    sley__op_end(&job->op, loop, class_of(job)->finish(job, job->result));
}

/* The job has not `worked` if it got no thread. */
static void report(sley__blocking_job *job, bool worked)
{
    if (class_of(job)->report) {
        class_of(job)->report(job);
    } else if (worked && class_of(job)->finish) {
        job->job.run = finish;
        sley__loop_send(job->loop, &job->job);
    } else {
        sley__completion_send(&job->completion, job->loop, job->result);
    }
}

/* Under the lock. */
static void unqueue(sley__blocking_job *job)
{
    sley__list_remove(&job->pool->queue, &job->link);
    set_queued(job->pool, queued(job->pool) - 1);
    job->queued = false;
}

/* Under the lock. NULL if the queue is empty. */
static sley__blocking_job *dequeue(sley__blocking_pool *pool)
{
    if (sley__list_empty(&pool->queue))
        return NULL;
    sley__blocking_job *job = sley__container_of(pool->queue.first, sley__blocking_job, link);
    unqueue(job);
    return job;
}

static sley__list latch_if_room(sley__blocking_pool *pool)
{
    if (sley__list_empty(&pool->room.waiters) || queued(pool) >= pool->max_queued)
        return (sley__list){0};
    return sley__wait_list_latch(&pool->room, SIZE_MAX, 0);
}

/* Under the lock. Gives the futex to wake, which does no harm if the thread has gone by then. */
static _Atomic uint32_t *notify_sleeper(sley__blocking_pool *pool)
{
    worker *sleeper = sley__container_of(sley__list_pop(&pool->sleepers), worker, link);
    pool->searching++;
    sleeper->notified = 1;
    return &sleeper->notified;
}

/* Under the lock. */
static bool needs_searcher(const sley__blocking_pool *pool)
{
    return queued(pool) > 0 && pool->searching == 0;
}

/* Unlocks, and notifies a sleeper if there is one and the queue needs it. */
static void notify_and_unlock(sley__blocking_pool *pool)
{
    bool calls = needs_searcher(pool) && !sley__list_empty(&pool->sleepers);
    _Atomic uint32_t *futex = calls ? notify_sleeper(pool) : NULL;
    unlock(pool);
    if (futex)
        sley__futex_wake(futex);
}

static void *thread_main(void *arg);
static void end_when_idle(void *arg);

/* If no thread can be started, the queue is left to those that exist. With none, its jobs fail. */
static void start_thread(sley__blocking_pool *pool)
{
    int error = sley__thread_start(
        NULL, &(sley__thread_main){pool->name, thread_main, end_when_idle, pool});
    if (!error)
        return;
    sley__queue failed = {0};
    lock(pool);
    pool->searching--;
    pool->threads--;
    for (sley__blocking_job *job; pool->threads == 0 && (job = dequeue(pool));)
        sley__queue_push(&failed, &job->job);
    sley__list producers = latch_if_room(pool);
    notify_and_unlock(pool); /* Jobs that came meanwhile counted on this thread to search. */
    if (!sley__queue_empty(&failed))
        sley_log("cannot start a thread for blocking calls: %s", sley_strerror(error));
    for (sley__job *carrier; (carrier = sley__queue_pop(&failed));) {
        sley__blocking_job *job = sley__container_of(carrier, sley__blocking_job, job);
        job->result = error;
        report(job, false);
    }
    sley__waiters_wake(producers);
}

/* Unlocks, and notifies or starts a thread if jobs are queued and none is searching. */
static void ensure_searcher_and_unlock(sley__blocking_pool *pool)
{
    if (needs_searcher(pool) && sley__list_empty(&pool->sleepers) &&
        pool->threads < pool->max_threads) {
        pool->threads++;
        pool->searching++;
        unlock(pool);
        start_thread(pool);
    } else {
        notify_and_unlock(pool);
    }
}

/* ---- Threads ---- */

static void spin_for_job(const sley__blocking_pool *pool, worker *self)
{
    sley__spinner spinner = sley__spinner_start(SLEY__SPIN_LIMIT, 0);
    while (queued(pool) == 0) {
        if (!sley__spinner_pause(&spinner)) {
            sley__spin_failed(&self->spin);
            return;
        }
    }
    sley__spin_succeeded(&self->spin);
}

/* The thread is among the sleepers. False if nobody notified it, and it has left the pool. */
static bool sleep_until_notified(sley__blocking_pool *pool, worker *self, sley_ns idle)
{
    sley_ns began = sley__spin_before_sleep(&self->spin);
    sley_ns now = sley__clock_steady(), deadline = sley__ns_add(now, idle);
    for (; !self->notified && now < deadline; now = sley__clock_steady())
        sley__futex_wait(&self->notified, 0, deadline);
    if (!self->notified) {
        lock(pool);
        bool leaves = !self->notified;
        if (leaves) {
            sley__list_remove(&pool->sleepers, &self->link);
            pool->threads--;
        }
        unlock(pool);
        if (leaves)
            return false;
    }
    sley__spin_woken(&self->spin, began);
    self->searching = true;
    return true;
}

/* Under the lock, with nothing to do: the thread becomes the one that spins, or a sleeper. */
static void go_idle(sley__blocking_pool *pool, worker *self)
{
    self->searching = self->spin.on && pool->searching == 0;
    if (self->searching) {
        pool->searching++;
    } else {
        self->notified = 0;
        sley__list_push_front(&pool->sleepers, &self->link);
    }
}

/* A thread marks itself as searching or asleep before it reports a result. A caller that submits
 * its next job at once then finds this thread, and does not start another. */
static void *thread_main(void *arg)
{
    sley__blocking_pool *pool = arg;
    worker self = {.searching = true, .spin.cpus = pool->cpus};
    for (sley__blocking_job *job = NULL;;) {
        sley__blocking_job *done = job;
        lock(pool);
        pool->searching -= self.searching;
        self.searching = false;
        bool surplus = pool->threads > pool->max_threads;
        pool->threads -= surplus;
        job = surplus ? NULL : dequeue(pool);
        if (!job && !surplus)
            go_idle(pool, &self);
        sley_ns idle = pool->idle;
        sley__list producers = latch_if_room(pool);
        ensure_searcher_and_unlock(pool);

        if (done)
            report(done, true);
        sley__waiters_wake(producers);

        if (job)
            job->result = sley__result(class_of(job)->work(job));
        else if (self.searching)
            spin_for_job(pool, &self);
        else if (surplus || !sleep_until_notified(pool, &self, idle))
            return NULL;
    }
}

static void apply_limits(sley__blocking_pool *pool, size_t threads, size_t queue, sley_ns idle)
{
    lock(pool);
    pool->max_threads = threads;
    pool->max_queued = queue;
    pool->idle = idle;
    while (!sley__list_empty(&pool->sleepers)) /* They go by the new limits from now. */
        sley__futex_wake(notify_sleeper(pool));
    sley__list producers = latch_if_room(pool);
    ensure_searcher_and_unlock(pool);
    sley__waiters_wake(producers);
}

static void end_when_idle(void *arg)
{
    sley__blocking_pool *pool = arg;
    apply_limits(pool, pool->max_threads, pool->max_queued, 0);
}

int sley__blocking_set_limits(sley__blocking_pool *pool, size_t threads, size_t queue, sley_ns idle)
{
    pool = instance_of(pool);
    if (!pool)
        return -ENOMEM;
    apply_limits(pool, threads, queue, idle);
    return 0;
}

/* ---- Ops ---- */

void sley__blocking_submit(sley__blocking_job *job)
{
    sley__blocking_pool *pool = instance_of(job->pool);
    if (!pool) {
        job->queued = false;
        job->result = -ENOMEM;
        report(job, false);
        return;
    }
    job->pool = pool;
    job->queued = true;
    lock(pool);
    sley__list_push(&pool->queue, &job->link);
    set_queued(pool, queued(pool) + 1);
    ensure_searcher_and_unlock(pool);
}

ssize_t sley__blocking_start(sley_op *op, sley_loop *loop)
{
    ((sley__blocking_job *)op)->loop = loop;
    sley__blocking_submit((sley__blocking_job *)op);
    return SLEY__PENDING;
}

bool sley__blocking_withdraw(sley__blocking_job *job)
{
    sley__blocking_pool *pool = job->pool;
    lock(pool);
    bool withdrawn = job->queued;
    if (withdrawn)
        unqueue(job);
    sley__list producers = latch_if_room(pool);
    unlock(pool);
    sley__waiters_wake(producers);
    return withdrawn;
}

void sley__blocking_cancel(sley_op *op, sley_loop *loop)
{
    if (sley__blocking_withdraw((sley__blocking_job *)op))
        sley__op_end(op, loop, -ECANCELED);
}

void sley__blocking_destroy(sley_op *op)
{
    sley__blocking_job *job = (sley__blocking_job *)op;
    if (class_of(job)->clean_up)
        class_of(job)->clean_up(job);
    sley__op_free(op);
}

static ssize_t room_start(sley_op *op, sley_loop *loop)
{
    sley__waiter *self = (sley__waiter *)op;
    sley__blocking_pool *pool =
        instance_of(sley__container_of(self->list, sley__blocking_pool, room));
    if (!pool)
        return -ENOMEM;
    self->list = &pool->room;
    lock(pool);
    bool full = queued(pool) >= pool->max_queued;
    if (full)
        sley__waiter_add(self, loop);
    unlock(pool);
    return full ? SLEY__PENDING : 0;
}

sley_op *sley__blocking_room(sley__blocking_pool *pool)
{
    static const sley__op_class cls = {
        .name = "blocking_room", .start = room_start, .cancel = sley__waiter_cancel};
    return sley__waiter_new(&cls, sizeof(sley__waiter), &pool->room);
}
