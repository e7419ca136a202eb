/* Half-Sync/Half-Async: calls that block, run on threads of their own while the loop goes on.
 *
 * The process has one such pool. Its threads start on demand, end when idle, block asynchronous
 * signals and never delay exit. */
#ifndef SLEY_BLOCKING_H
#define SLEY_BLOCKING_H

#include <sley/executor.h>
#include <sley/task.h>

SLEY_BEGIN_DECLS

/** Describes a call of `fn` on a thread that may block. Calls begin in the order of their start.
 * While the queue is full the op waits for room; it is never dropped, and never blocks the loop.
 *
 * Yields:  what `fn` returns; -EINVAL, logged, if that is NULL; -EAGAIN, logged, if the pool has
 *          no thread and cannot start one.
 * Cancel:  before `fn` has begun, yields -ECANCELED and never calls it. Once begun, `fn` runs to
 *          its end and the op yields its result. sley_cancelled() is then true inside it.
 * Borrows: `arg` until the op yields. */
SLEY_API SLEY_USE sley_op *sley_blocking(sley_task_fn *fn, void *arg);

/** As sley_blocking(), but a cancel after `fn` has begun also calls `interrupt(arg)`, which should
 * make `fn` return soon, as sqlite3_interrupt() does. It is called once, on the op's own thread and
 * before the op ends, and must not block. `fn` may be at any point then, even just before its first
 * line or past its last. `interrupt` may be NULL. */
SLEY_API SLEY_USE sley_op *sley_blocking_interruptible(sley_task_fn *fn, sley_fn *interrupt,
                                                       void *arg);

/** Describes a wait until the queue is not full. A producer that starts calls without awaiting them
 * awaits this before each, and so cannot run ahead of the threads. It reserves nothing.
 *
 * Yields:  0.
 * Cancel:  yields -ECANCELED. */
SLEY_API SLEY_USE sley_op *sley_blocking_room(void);

/** The size of the pool for blocking calls. */
typedef struct sley_blocking_options {
    /** The most calls that run at once; 64 by default. */
    size_t threads;
    /** How many calls that have not begun fill the queue; 1,024 by default. */
    size_t queue;
    /** How long a thread with nothing to do stays; 10 s by default. */
    sley_ns idle;
    uint64_t reserved[4];
} sley_blocking_options;

/** Sets all of the pool's limits, at any time. Calls that have begun are not disturbed.
 *
 * Returns: 0; -EINVAL, logged, for more than 4,096 threads or a negative `idle`.
 * Thread:  any. */
SLEY_API int sley_blocking_configure(const sley_blocking_options *options);

SLEY_END_DECLS

#endif
