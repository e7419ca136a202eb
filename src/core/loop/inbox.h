/* How other threads reach a loop, and how its thread sleeps until they do. */
#ifndef SLEY_CORE_LOOP_INBOX_H
#define SLEY_CORE_LOOP_INBOX_H

#include "base/job.h"
#include "platform/host/spin.h"
#include "platform/io/clock.h"

#include <sley/loop.h>

#include <stdatomic.h>

typedef struct sley__inbox {
    /* Jobs, newest first; or a mark that says how the thread sleeps, or that the loop is closed.
     * Whoever replaces a sleep mark owes the wake-up. */
    _Alignas(SLEY__CACHE_LINE) _Atomic(sley__job *) head;
    _Atomic uint32_t wakes_begun; /* The futex on which the thread sleeps when it has no I/O. */
    _Atomic uint32_t wakes_ended;
    /* Only the loop's thread uses these. It cannot close until `wakes_ended` equals the first. */
    _Alignas(SLEY__CACHE_LINE) uint32_t wakes_owed;
    sley__spin spin;
    size_t sent; /* Jobs that this thread has sent to others since it last got some, or spun. */
} sley__inbox;

/* Queues a job from any thread. The loop must be valid until the job is queued: a started op or a
 * reference sees to that. False if it has closed, which it cannot while it has ops or holds. */
bool sley__loop_send(sley_loop *loop, sley__job *job);

/* Makes the loop look again at its stop flag, its guards and its pool. The caller has changed one
 * of those with a sequentially consistent write, and keeps the loop valid throughout. */
void sley__loop_nudge(sley_loop *loop);

/* A nudge in two steps, for a caller that holds a lock which the woken thread will want. The loop
 * must be valid for the first; it cannot close before the second. Nothing is owed when zeroed. */
typedef struct sley__wake_up {
    sley_loop *loop;
    const sley__job *mark;
} sley__wake_up;

sley__wake_up sley__nudge_begin(sley_loop *loop);
void sley__nudge_end(sley__wake_up owed);

/* sley__loop_send() for a caller under a spin lock, who calls sley__nudge_end() after unlocking. */
sley__wake_up sley__loop_send_begin(sley_loop *loop, sley__job *job);

/* Relaxed: a job that this misses is seen in the next tick, or stops the thread from sleeping. */
static inline bool sley__inbox_empty(const sley__inbox *inbox)
{
    return !atomic_load_explicit(&inbox->head, memory_order_relaxed);
}

/* The same question, sequentially consistent, and also while the thread is about to sleep. */
bool sley__inbox_has_jobs(const sley__inbox *inbox);

/* For the loop. Moves what has been sent to the ready queue. */
void sley__inbox_collect(sley_loop *loop);

/* Sleeps, in the back end if it is busy, until `deadline` or something happens. `must_wake` is
 * asked once a nudge can no longer be missed. */
void sley__inbox_sleep(sley_loop *loop, sley_ns deadline, bool (*must_wake)(sley_loop *loop));

/* Between these two the thread is in another main loop, and a wake-up signals that loop. */
void sley__inbox_enter_host(sley_loop *loop);
void sley__inbox_leave_host(sley_loop *loop);

/* Refuses all further jobs, unless some are waiting: then it gives false. */
bool sley__inbox_close(sley_loop *loop);

/* In a forked child: refuses all further jobs, and drops those that are waiting. */
void sley__inbox_forget(sley__inbox *inbox);

#endif
