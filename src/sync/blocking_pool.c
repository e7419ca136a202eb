/* Runs jobs that block on threads which come and go with the demand. */
#include "sync/blocking.h"

#include "base/fork.h"
#include "base/log.h"
#include "core/loop.h"
#include "os/thread.h"

/* While a job is queued, some thread is seeking, or all that are allowed are at work. A seeker that
 * takes a job calls the next, so a burst costs the loop one wake-up, and a job that blocks holds
 * back no other. */

/* A thread that was last called within QUICK of going to sleep spins for up to SPIN first. */
#define QUICK SLEY_US(200)
#define SPIN SLEY_US(50)

enum { QUEUED, RUNNING, ABANDONED, ENDED };

/* On its thread's stack. */
typedef struct worker {
    sley__link link;
    _Atomic uint32_t called; /* The futex. Written under the lock. */
    bool seeking, spins;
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
        pool->seekers = pool->threads = 0;
        set_queued(pool, 0);
        unlock(pool);
    }
}

SLEY__AT_FORK(NULL, NULL, forget_threads)

static void note_use(sley__blocking_pool *pool)
{
    if (sley__likely(pool->used) || atomic_exchange(&pool->used, true))
        return;
    pool->may_spin = sley__usable_cpus() > 1;
    pool->next_used = used_pools;
    while (!atomic_compare_exchange_weak(&used_pools, &pool->next_used, pool)) {
    }
}

/* ---- The queue ---- */

static void end_at_home(sley__job *carrier, sley_loop *loop)
{
    sley__blocking_job *job = sley__container_of(carrier, sley__blocking_job, job);
    sley__op_end(&job->op, loop, job->result);
}

static void finish_at_home(sley__job *carrier, sley_loop *loop)
{
    sley__blocking_job *job = sley__container_of(carrier, sley__blocking_job, job);
    if (class_of(job)->finish)
        job->result = class_of(job)->finish(job, job->result);
    end_at_home(carrier, loop);
}

static void report(sley__blocking_job *job, void (*at_home)(sley__job *carrier, sley_loop *loop))
{
    job->job.run = at_home;
    if (class_of(job)->report)
        class_of(job)->report(job);
    else
        sley__loop_send(job->loop, &job->job);
}

/* Under the lock. NULL if the queue is empty. */
static sley__blocking_job *dequeue(sley__blocking_pool *pool, uint8_t stage)
{
    sley__link *link = sley__list_pop(&pool->queue);
    if (!link)
        return NULL;
    set_queued(pool, queued(pool) - 1);
    sley__blocking_job *job = sley__container_of(link, sley__blocking_job, link);
    job->stage = stage;
    return job;
}

/* Under the lock. */
static void withdraw(sley__blocking_job *job)
{
    sley__list_remove(&job->pool->queue, &job->link);
    set_queued(job->pool, queued(job->pool) - 1);
}

static sley__list latch_if_room(sley__blocking_pool *pool)
{
    if (sley__list_empty(&pool->room.waiters) || queued(pool) >= pool->max_queued)
        return (sley__list){0};
    return sley__wait_list_latch(&pool->room, SIZE_MAX, 0);
}

static void *work_for(void *arg);

/* The threads that there are will get to the queue. With none, its jobs fail. */
static void start_thread(sley__blocking_pool *pool)
{
    pthread_t thread;
    int error = sley__thread_start(&thread, pool->name, work_for, pool);
    if (!error) {
        pthread_detach(thread);
        return;
    }
    sley__queue failed = {0};
    lock(pool);
    pool->seekers--;
    pool->threads--;
    for (sley__blocking_job *job; pool->threads == 0 && (job = dequeue(pool, ENDED));)
        sley__queue_push(&failed, &job->job);
    sley__list producers = latch_if_room(pool);
    unlock(pool);
    if (!sley__queue_empty(&failed))
        sley__log("cannot start a thread for blocking calls: %s", sley_strerror(error));
    for (sley__job *carrier; (carrier = sley__queue_pop(&failed));) {
        sley__blocking_job *job = sley__container_of(carrier, sley__blocking_job, job);
        job->result = error;
        report(job, end_at_home);
    }
    sley__waiters_wake(producers);
}

/* Under the lock. Gives the futex to wake, which does no harm if the thread has gone by then. */
static _Atomic uint32_t *call_sleeper(sley__blocking_pool *pool)
{
    worker *sleeper = sley__container_of(sley__list_pop(&pool->sleepers), worker, link);
    pool->seekers++;
    sleeper->called = 1;
    return &sleeper->called;
}

/* Unlocks, and sees to it that the queue has a seeker if it needs one. */
static void staff_and_unlock(sley__blocking_pool *pool)
{
    bool needed = queued(pool) > 0 && pool->seekers == 0;
    if (needed && !sley__list_empty(&pool->sleepers)) {
        _Atomic uint32_t *futex = call_sleeper(pool);
        unlock(pool);
        sley__futex_wake(futex);
    } else if (needed && pool->threads < pool->max_threads) {
        pool->threads++;
        pool->seekers++;
        unlock(pool);
        start_thread(pool);
    } else {
        unlock(pool);
    }
}

/* ---- Threads ---- */

static void drop(sley__blocking_job *job)
{
    if (job->owners > 1 && --job->owners > 0)
        return;
    if (class_of(job)->clean_up)
        class_of(job)->clean_up(job);
    sley__op_free(&job->op);
}

static void spin_for_job(const sley__blocking_pool *pool, worker *self)
{
    sley_ns until = sley__clock_steady() + SPIN;
    while (queued(pool) == 0 && self->spins) {
        sley__relax();
        self->spins = sley__clock_steady() < until;
    }
}

/* The thread is among the sleepers. False if nobody called it, and it has left the pool. */
static bool sleep_until_called(sley__blocking_pool *pool, worker *self, sley_ns idle)
{
    sley_ns began = sley__clock_steady(), deadline = sley__ns_add(began, idle), now = began;
    for (; !self->called && now < deadline; now = sley__clock_steady())
        sley__futex_wait(&self->called, 0, deadline);
    if (!self->called) {
        lock(pool);
        bool leaves = !self->called;
        if (leaves) {
            sley__list_remove(&pool->sleepers, &self->link);
            pool->threads--;
        }
        unlock(pool);
        if (leaves)
            return false;
    }
    self->spins = now - began < QUICK && pool->may_spin;
    self->seeking = true;
    return true;
}

/* Under the lock, with nothing to do: the thread becomes the one that spins, or a sleeper. */
static void stand_by(sley__blocking_pool *pool, worker *self)
{
    self->seeking = self->spins && pool->seekers == 0;
    if (self->seeking) {
        pool->seekers++;
    } else {
        self->called = 0;
        sley__list_push_front(&pool->sleepers, &self->link);
    }
}

/* A thread says what it does next before it reports a result, so that a caller who answers at once
 * finds it, and starts no other. */
static void *work_for(void *arg)
{
    sley__blocking_pool *pool = arg;
    worker self = {.seeking = true};
    for (sley__blocking_job *job = NULL;;) {
        sley__blocking_job *done = job;
        lock(pool);
        bool abandoned = done && done->stage == ABANDONED;
        if (done)
            done->stage = ENDED;
        pool->seekers -= self.seeking;
        self.seeking = false;
        bool surplus = pool->threads > pool->max_threads;
        pool->threads -= surplus;
        job = surplus ? NULL : dequeue(pool, RUNNING);
        if (!job && !surplus)
            stand_by(pool, &self);
        sley_ns idle = pool->idle;
        sley__list producers = latch_if_room(pool);
        staff_and_unlock(pool);

        if (abandoned)
            drop(done);
        else if (done)
            report(done, finish_at_home);
        sley__waiters_wake(producers);

        if (job)
            job->result = sley__result(class_of(job)->work(job));
        else if (self.seeking)
            spin_for_job(pool, &self);
        else if (surplus || !sleep_until_called(pool, &self, idle))
            return NULL;
    }
}

void sley__blocking_set_limits(sley__blocking_pool *pool, size_t threads, size_t queue,
                               sley_ns idle)
{
    note_use(pool);
    lock(pool);
    pool->max_threads = threads;
    pool->max_queued = queue;
    pool->idle = idle;
    while (!sley__list_empty(&pool->sleepers)) /* They go by the new limits from now. */
        sley__futex_wake(call_sleeper(pool));
    sley__list producers = latch_if_room(pool);
    staff_and_unlock(pool);
    sley__waiters_wake(producers);
}

/* ---- Ops ---- */

void sley__blocking_submit(sley__blocking_job *job)
{
    sley__blocking_pool *pool = job->pool;
    note_use(pool);
    job->stage = QUEUED;
    lock(pool);
    sley__list_push(&pool->queue, &job->link);
    set_queued(pool, queued(pool) + 1);
    staff_and_unlock(pool);
}

ssize_t sley__blocking_start(sley_op *op, sley_loop *loop)
{
    ((sley__blocking_job *)op)->loop = loop;
    sley__blocking_submit((sley__blocking_job *)op);
    return SLEY__PENDING;
}

bool sley__blocking_withdraw(sley__blocking_job *job)
{
    lock(job->pool);
    bool withdrawn = job->stage == QUEUED;
    if (withdrawn)
        withdraw(job);
    unlock(job->pool);
    return withdrawn;
}

void sley__blocking_cancel(sley_op *op, sley_loop *loop)
{
    sley__blocking_job *job = (sley__blocking_job *)op;
    sley__blocking_pool *pool = job->pool;
    lock(pool);
    bool withdrawn = job->stage == QUEUED;
    bool abandoned = job->stage == RUNNING && class_of(job)->abandons;
    if (withdrawn) {
        withdraw(job);
    } else if (abandoned) {
        job->stage = ABANDONED;
        job->owners = 2;
    }
    sley__list producers = latch_if_room(pool);
    unlock(pool);
    if (withdrawn || abandoned)
        sley__op_end(op, loop, -ECANCELED);
    sley__waiters_wake(producers);
}

void sley__blocking_destroy(sley_op *op) { drop((sley__blocking_job *)op); }

typedef struct room_wait {
    sley__waiter waiter;
    sley__blocking_pool *pool;
} room_wait;

static ssize_t room_start(sley_op *op, sley_loop *loop)
{
    room_wait *self = (room_wait *)op;
    sley__blocking_pool *pool = self->pool;
    note_use(pool);
    lock(pool);
    bool full = queued(pool) >= pool->max_queued;
    if (full)
        sley__wait_list_add(&pool->room, &self->waiter, loop);
    unlock(pool);
    return full ? SLEY__PENDING : 0;
}

static void room_cancel(sley_op *op, sley_loop *loop)
{
    (void)loop;
    sley__waiter_cancel((sley__waiter *)op, &((room_wait *)op)->pool->room);
}

sley_op *sley__blocking_room(sley__blocking_pool *pool)
{
    static const sley__op_class cls = {
        .name = "blocking_room", .start = room_start, .cancel = room_cancel};
    room_wait *self = sley__op_new(&cls, sizeof *self);
    if (self)
        self->pool = pool;
    return (sley_op *)self;
}
