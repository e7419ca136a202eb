/* Starts threads and puts them to sleep, through the calling thread's table. */
#ifndef SLEY_PLATFORM_IO_THREADS_H
#define SLEY_PLATFORM_IO_THREADS_H

#include "platform/host/mutex.h"
#include "platform/host/thread.h"
#include "platform/io/clock.h"

#include <limits.h>

/* platform/host/thread.h has the contracts of these. */

static inline int sley__thread_start(sley__thread *out, const sley__thread_main *main)
{
    return sley__tls.io->threads->start(out, main);
}

static inline void sley__thread_join(sley__thread thread) { thread.table->join(thread); }
static inline void sley__thread_detach(sley__thread thread) { thread.table->detach(thread); }

static inline int sley__current_thread_id(void) { return sley__tls.io->threads->id(); }

static inline bool sley__thread_preempt(void)
{
    const sley__threads *threads = sley__tls.io->threads;
    return threads->preempt && threads->preempt();
}

static inline bool sley__thread_visit(const sley_loop *loop, void (*fn)(void *arg), void *arg)
{
    const sley__threads *threads = sley__tls.io->threads;
    return threads->visit && threads->visit(loop, fn, arg);
}

static inline void sley__futex_wait(_Atomic uint32_t *word, uint32_t seen, sley_ns deadline)
{
    sley__tls.io->threads->wait(word, seen, deadline);
}

/* For a caller whose own deadline is on the real clock, which may not be the table's. */
static inline void sley__futex_wait_for(_Atomic uint32_t *word, uint32_t seen, sley_ns duration)
{
    sley__futex_wait(word, seen, sley__ns_add(sley__clock_steady(), duration));
}

static inline void sley__futex_wake(_Atomic uint32_t *word)
{
    sley__tls.io->threads->wake(word, 1);
}

/* A condition variable, ready when zeroed. Both calls are made with its mutex held. */
typedef struct sley__condvar {
    _Atomic uint32_t broadcasts;
    uint32_t waiters;
} sley__condvar;

/* It may return early. */
static inline void sley__condvar_wait(sley__condvar *condvar, sley__host_mutex *mutex)
{
    uint32_t seen = condvar->broadcasts;
    condvar->waiters++;
    sley__host_unlock(mutex);
    sley__futex_wait(&condvar->broadcasts, seen, SLEY_FOREVER);
    sley__host_lock(mutex);
    condvar->waiters--;
}

static inline void sley__condvar_broadcast(sley__condvar *condvar)
{
    condvar->broadcasts++;
    if (condvar->waiters > 0)
        sley__tls.io->threads->wake(&condvar->broadcasts, INT_MAX);
}

#endif
