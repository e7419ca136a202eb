/* A pool and its workers. pool.c starts and stops the workers, and worker.c gets jobs to
 * them. */
#ifndef SLEY_CORE_EXECUTOR_POOL_H
#define SLEY_CORE_EXECUTOR_POOL_H

#include "core/executor/executor.h"
#include "core/executor/executor_scope.h"
#include "core/executor/run_queue.h"
#include "core/op/waiter.h"
#include "platform/io/threads.h"

#include <sley/pool.h>

/* A thread that works for a pool. */
typedef struct sley__worker {
    /* Under `lock`, which other threads take only while they hold the pool's mutex. */
    _Alignas(SLEY__CACHE_LINE) sley__lock lock;
    sley__run_queue own;      /* Only this thread adds to it; any worker takes. */
    bool stalled;             /* This thread has taken no job since another saw some in `own`. */
    sley__run_queue assigned; /* By placement.c. */
    sley_ns assigned_since;   /* Since when the first of those has been next. */
    atomic_size_t load;       /* The pool's ops that run here, as of the last tick. */

    /* Only this thread changes these. */
    _Alignas(SLEY__CACHE_LINE) sley_pool *pool;
    sley_loop *loop;
    sley__job runner; /* Runs a batch of the pool's jobs on the loop. */
    bool runner_queued, running_jobs;
    bool in_demand; /* It has been notified, or has run jobs, since it was last idle. */
    unsigned refs;  /* One each for the thread, a queued `runner` and a `root` with members. */
    unsigned ticks;
    sley_ns stalls_checked_at;
    sley__executor_scope root;

    /* Under the pool's mutex. */
    sley__link link, idle_link;
    bool attached; /* A user's thread, not the pool's own. */
    bool stopped;
    bool idle;
    bool busy;            /* Counted in the pool's `busy`. */
    atomic_bool notified; /* It was idle, and has been woken for a job. */
} sley__worker;

struct sley_pool {
    sley_executor executor;
    atomic_size_t guards, reserved;
    atomic_bool closed;
    /* Read by every post, and written under the mutex. */
    _Alignas(SLEY__CACHE_LINE) atomic_size_t idle_count;

    _Alignas(SLEY__CACHE_LINE) sley__host_mutex mutex;
    sley__condvar changed;
    sley__run_queue shared; /* From threads that are no workers. */
    sley__list workers;
    sley__list idle; /* Longest idle first, which is the order of notifying. */
    size_t worker_count;
    size_t busy;     /* Workers that are awake, or that have ops of the pool's. */
    size_t serving;  /* Workers that have not yet halted for a stop. */
    size_t starting; /* Threads of its own that have no loop yet. */
    size_t running;  /* Threads of its own that have not ended. */
    bool stopped, joined;
    int start_error;
    sley__wait_list joins, ends;
    size_t thread_count;
    sley__thread *threads;
    sley__link link; /* Among the process's pools, until it is destroyed. */
};

extern const sley__executor_class sley__pool_class;

/* Wakes the threads of a stopped pool, so that they check whether the process is exiting. */
void sley__pool_wake_stopped(sley_pool *pool);

/* ---- For the worker's loop ---- */

/* Once a tick. Queues the worker's `runner` if there are jobs. */
void sley__worker_poll(sley__worker *worker);

/* Before sleeping. False if it has found jobs; otherwise the worker is idle until it has woken. */
bool sley__worker_begin_idle(sley__worker *worker);
void sley__worker_end_idle(sley__worker *worker);

static inline bool sley__worker_notified(const sley__worker *worker) { return worker->notified; }

/* ---- Between pool.c, worker.c and placement.c ---- */

/* Makes `loop`, the calling thread's, work for the pool. NULL if there is no memory. */
sley__worker *sley__worker_create(sley_pool *pool, sley_loop *loop, bool attached);

/* Undoes that, and leaves the worker's jobs to the others. */
void sley__worker_destroy(sley__worker *worker);

void sley__pool_lock(sley_pool *pool);

/* Under the mutex. Each gives the wake-up of an idle worker, if any, for sley__nudge_end(). */
sley__wake_up sley__pool_push_shared(sley_pool *pool, sley__job *job);
sley__wake_up sley__worker_notify(sley__worker *worker);

/* Unlocks the mutex, after ending the joins if nothing is outstanding. */
void sley__pool_end_joins_and_unlock(sley_pool *pool);

#endif
