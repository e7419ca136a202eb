/* Futures: handles to ops that run beside the caller. */
#ifndef SLEY_FUTURE_H
#define SLEY_FUTURE_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** A handle to an op that was spawned. It works from any thread. Every call here takes NULL for a
 * future that ended with -ENOMEM. */
typedef struct sley_future sley_future;

/** As sley_start(), but gives a future, which the caller must release.
 *
 * Returns: NULL, with `op` discarded, if there is no memory. Any other failure is the future's
 *          result. */
SLEY_API SLEY_USE sley_future *sley_spawn(sley_op *op);

/** As sley_start_on(), but gives a future, which the caller must release.
 *
 * Returns: as sley_spawn(). On a closed executor the result is -ESHUTDOWN.
 * Thread:  any. */
SLEY_API SLEY_USE sley_future *sley_spawn_on(sley_executor *ex, sley_op *op);

/** Describes a wait for `f` to end. Any number may wait, and `f` may be released meanwhile.
 *
 * Yields:  the future's result.
 * Cancel:  yields -ECANCELED. It ends this wait only; the future goes on. */
SLEY_API SLEY_USE sley_op *sley_join(sley_future *f);

/** Tells whether `f` has ended, and if so stores its result in `*result`, which may be NULL. */
SLEY_API bool sley_future_done(sley_future *f, ssize_t *result);

/** Cancels the future's op without waiting. No effect if it has ended or is already cancelled. */
SLEY_API void sley_future_cancel(sley_future *f);

/** Cancels `f` and waits for it, even in a cancelled task. You must still release `f`.
 *
 * Returns: the future's result; -EDEADLK inside a callback, if it would have to wait. */
SLEY_API ssize_t sley_future_stop(sley_future *f);

/** Drops the handle. The op goes on. */
SLEY_API void sley_future_release(sley_future *f);

SLEY_END_DECLS

#endif
