/* A pool and its workers. pool.c starts and stops the workers, steal.c gets jobs to them, and
 * worker.c runs those. */
#ifndef SLEY_CORE_EXECUTOR_POOL_H
#define SLEY_CORE_EXECUTOR_POOL_H

#include "core/executor/executor.h"
#include "core/executor/executor_scope.h"
#include "core/executor/run_queue.h"
#include "core/executor/worker_set.h"
#include "core/op/waiter.h"
#include "platform/io/threads.h"

#include <sley/pool.h>

/* A thread that works for a pool. Other threads may reach it by its number at any time, so it is
 * freed only with the pool, and meanwhile is used again for a thread that comes later. */
typedef struct sley__worker {
    /* Under `lock`. */
    _Alignas(SLEY__CACHE_LINE) sley__lock lock;
    sley__run_queue own; /* Only this thread adds to it; any worker takes. */
    bool advertised;     /* It is in the pool's `with_jobs`, as it is whenever `own` has any. */
    bool stalled;        /* This thread has taken no job since another saw some in `own`. */
    sley__run_queue assigned; /* By placement.c. */
    sley_ns assigned_since;   /* Since when the first of those has been next. */
    atomic_size_t load;       /* The pool's ops that run here, as of the last tick. */

    /* Only this thread changes these. */
    _Alignas(SLEY__CACHE_LINE) sley_pool *pool;
    size_t number;
    sley_loop *loop;  /* NULL once the thread has left. Changed under `lock`. */
    sley__job runner; /* Runs a batch of the pool's jobs on the loop. */
    bool runner_queued, running_jobs;
    bool in_demand;          /* It has been notified, or has run jobs, since it was last idle. */
    bool left_jobs_to_steal; /* Its last victim had many more. */
    bool busy;               /* Counted in the pool's `activity`. */
    unsigned refs; /* One each for the thread, a queued `runner` and a `root` with members. */
    unsigned ticks;
    sley__executor_scope root;

    /* Under the pool's mutex. */
    sley__link link;
    bool attached; /* A user's thread, not the pool's own. */
    bool stopped;
} sley__worker;

struct sley_pool {
    sley_executor executor;
    atomic_bool closed;
    /* Something waits for the pool to run out of work. Written under the mutex. */
    atomic_bool watched;
    /* The workers by number, in blocks. Under the mutex each is added, and then counted. */
    atomic_size_t numbered;
    sley__worker **blocks[SLEY__MOST_WORKERS / SLEY__WORKERS_IN_A_WORD];

    /* A stack of the jobs from threads that are no workers. A worker takes all of them at once. */
    _Alignas(SLEY__CACHE_LINE) _Atomic(sley__job *) shared;
    atomic_size_t posts_taken;
    _Alignas(SLEY__CACHE_LINE) atomic_size_t posts_begun;
    atomic_size_t posts_ended;
    sley__worker_set with_jobs;
    sley__worker_set idle; /* Whoever takes a worker out of it has notified that worker. */
    atomic_size_t next_to_notify;
    /* The low half counts the workers that are awake, or that have ops of the pool's. The high half
     * counts how often one has become so. */
    _Atomic uint64_t activity;
    atomic_size_t guards, reserved;
    _Atomic sley_ns stalls_checked_at;

    _Alignas(SLEY__CACHE_LINE) sley__host_mutex mutex;
    sley__condvar changed;
    sley__list workers;
    sley__list spare_workers; /* Those whose threads have left. */
    size_t worker_count;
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

/* Between those two. */
static inline bool sley__worker_notified(const sley__worker *worker)
{
    return !sley__worker_set_has(&worker->pool->idle, worker->number);
}

/* ---- Between the pool's own files ---- */

/* The number is below the pool's `numbered`. */
static inline sley__worker *sley__pool_worker(const sley_pool *pool, size_t number)
{
    return pool->blocks[number / SLEY__WORKERS_IN_A_WORD][number % SLEY__WORKERS_IN_A_WORD];
}

static inline uint32_t sley__busy_workers(uint64_t activity) { return (uint32_t)activity; }

/* Makes `loop`, the calling thread's, work for the pool. NULL if there is no memory. */
sley__worker *sley__worker_create(sley_pool *pool, sley_loop *loop, bool attached);

/* Undoes that, and leaves the worker's jobs to the others. */
void sley__worker_destroy(sley__worker *worker);

/* Unlocks the mutex, after ending the joins if nothing is outstanding. */
void sley__pool_end_joins_and_unlock(sley_pool *pool);

#endif
