/* Active Object: a servant whose methods run one at a time, away from their callers. */
#ifndef SLEY_ACTIVE_H
#define SLEY_ACTIVE_H

#include <sley/future.h>

SLEY_BEGIN_DECLS

/** Every call works from any thread. */
typedef struct sley_active sley_active;

/** A method. It runs in a task, and ends before the next method begins. It may await, and may block
 * a thread that is the object's own. What it starts belongs to the executor's root scope. */
typedef ssize_t sley_method(void *servant, void *arg);

/** For sley_active_create(). */
typedef struct sley_active_options {
    /** The list of calls that have not begun is full at this many; 65,536 by default. */
    size_t capacity;
    /** Methods run here, and no thread is made. An idle object is not outstanding work. */
    sley_executor *executor;
    uint64_t reserved[4];
} sley_active_options;

/** When one call to an active object may begin. */
typedef struct sley_call_options {
    /** Of the calls on the list, that with the highest priority begins first, and equal ones in
     * their order of arrival. */
    int priority;
    /** Until this returns true, the call stays on the list and later calls pass it. It is asked
     * between methods, and again after each, so it may depend only on what methods change. It must
     * not await. */
    bool (*guard)(void *servant, void *arg);
    uint64_t reserved[4];
} sley_call_options;

/** Makes an active object. Its thread blocks asynchronous signals and never delays exit.
 *
 * Returns: 0; -EINVAL, logged, for a NULL `out`; -ENOMEM; or why its thread could not start. On
 *          failure `*out` is NULL.
 * Borrows: `servant` until the object is destroyed. */
SLEY_API int sley_active_create(sley_active **out, void *servant,
                                const sley_active_options *options);

/** Describes a call of `method`. While the list is full, calls wait for room in order of arrival.
 *
 * Yields:  what `method` returns; -EPIPE if the object is destroyed before it can begin; -ESHUTDOWN
 *          if the executor closes before that; -ENOMEM; -EINVAL, logged, for a NULL argument;
 *          -EDEADLK, logged, if one of the object's own methods waits for it. A call that is
 *          waiting for its guard gets -ESHUTDOWN only when the next call is made.
 * Cancel:  before the method has begun, yields -ECANCELED at once and never runs it. After that
 *          the method is cancelled as any task is, and the op yields what it returns.
 * Borrows: `arg` until the op yields. */
SLEY_API SLEY_USE sley_op *sley_active_call(sley_active *a, sley_method *method, void *arg,
                                            const sley_call_options *options);

/** Puts a call on the list now. It belongs to no scope, so it goes on when the caller's thread has
 * ended. The future gives its result and cancels it, as for sley_active_call(). `out` may be NULL.
 *
 * Returns: 0; -EAGAIN if the list is full; -EPIPE if the object is being destroyed; -ENOMEM;
 *          -EINVAL, logged. On failure `*out` is NULL.
 * Borrows: `arg` until the call has ended. */
SLEY_API int sley_active_submit(sley_future **out, sley_active *a, sley_method *method, void *arg,
                                const sley_call_options *options);

/** Runs the calls on the list that can run, ends every other call with -EPIPE, closes the object's
 * own loop, and frees it. NULL is ignored.
 *
 * It waits as sley_await() does, but cannot be cancelled; inside a callback it blocks the thread.
 * It cannot wait inside a method, on the object's own thread, or inside a callback for a busy
 * object that has an executor. There it logs a line and returns, and the object is freed once it
 * has finished. */
SLEY_API void sley_active_destroy(sley_active *a);

SLEY_END_DECLS

#endif
