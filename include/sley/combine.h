/* Combinators: ops made of ops. */
#ifndef SLEY_COMBINE_H
#define SLEY_COMBINE_H

#include <sley/executor.h>

SLEY_BEGIN_DECLS

/* Each of these owns the ops that it is given, its children. It starts them in order, and ends only
 * after they have. Cancelling it cancels them. Given a NULL child it discards the others and
 * returns NULL. The array is not kept. Ops nest 255 deep at most: one level more makes an op that
 * yields -E2BIG and logs why. */

/** Runs all side by side and waits for all.
 *
 * Yields:  0, or the first failure. */
SLEY_API SLEY_USE sley_op *sley_all_of_n(sley_op *const ops[], size_t n);

/** Runs all side by side until one ends, then starts no more and cancels the rest. Of reads,
 * receives, accepts, connects, channel ops and locks, only the winner takes effect. Any other
 * loser may still succeed: sley_into() tells.
 *
 * Yields:  the index of the first to end, whatever its result; -EINVAL with no children.
 * Cancel:  yields the index of a child that had won, or that succeeds; else -ECANCELED. */
SLEY_API SLEY_USE sley_op *sley_any_of_n(sley_op *const ops[], size_t n);

/** As sley_all_of_n(), but the first failure cancels the rest. */
SLEY_API SLEY_USE sley_op *sley_all_ok_n(sley_op *const ops[], size_t n);

/** As sley_any_of_n(), but only a success wins.
 *
 * Yields:  the index of the first success, or the last failure; -EINVAL with no children. */
SLEY_API SLEY_USE sley_op *sley_any_ok_n(sley_op *const ops[], size_t n);

/** Runs one after another, and stops at a failure.
 *
 * Yields:  the first failure, or the last result; 0 with no children. */
SLEY_API SLEY_USE sley_op *sley_sequence_n(sley_op *const ops[], size_t n);

#ifdef __cplusplus
extern "C++" template <size_t n>
SLEY_USE sley_op *sley_combine_(decltype(sley_all_of_n) *combine, sley_op *const (&ops)[n])
{
    return combine(ops, n);
}
#define SLEY_COMBINE_(combine, ...) ::sley_combine_(combine, {__VA_ARGS__})
#else
#define SLEY_COMBINE_(combine, ...) \
    combine((sley_op *[]){__VA_ARGS__}, sizeof((sley_op *[]){__VA_ARGS__}) / sizeof(sley_op *))
#endif
/** As the call that ends in _n, with the children as arguments. */
#define sley_all_of(...) SLEY_COMBINE_(sley_all_of_n, __VA_ARGS__)
#define sley_any_of(...) SLEY_COMBINE_(sley_any_of_n, __VA_ARGS__)
#define sley_all_ok(...) SLEY_COMBINE_(sley_all_ok_n, __VA_ARGS__)
#define sley_any_ok(...) SLEY_COMBINE_(sley_any_ok_n, __VA_ARGS__)
#define sley_sequence(...) SLEY_COMBINE_(sley_sequence_n, __VA_ARGS__)

/** Also stores the result of `op` in `*result`: -ECANCELED if it is never started.
 *
 * Borrows: `result` until the op has ended or is discarded. */
SLEY_API SLEY_USE sley_op *sley_into(ssize_t *result, sley_op *op);

/** Cancels `op` if it has not ended `after` nanoseconds from its start. An op that is ready at
 * once succeeds whatever the limit.
 *
 * Yields:  the op's own result, a success that came while it was being cancelled included.
 *          -ECANCELED becomes -ETIMEDOUT only where this limit caused it. */
SLEY_API SLEY_USE sley_op *sley_timeout(sley_ns after, sley_op *op);

/** As sley_timeout(), for a point on the clock of sley_now(). */
SLEY_API SLEY_USE sley_op *sley_deadline(sley_ns steady, sley_op *op);

/** Holds cancellation back from `op` for `grace` after it is first seen; SLEY_FOREVER for good.
 * It starts even when a cancelled task awaits it, so clean-up code can wait. */
SLEY_API SLEY_USE sley_op *sley_shield(sley_ns grace, sley_op *op);

/** Runs `op` on `ex`. A cancel reaches it there, and its result comes back. What it starts there
 * belongs to the caller's scope.
 *
 * Yields:  the op's result; -ESHUTDOWN if `ex` is closed, or -EINVAL if it is NULL.
 * Cancel:  if `ex` has not yet begun `op`, this ends at once. But if `op` contains a task or a
 *          handler, or is a shield, it waits until `ex` has run it.
 * Borrows: `ex` until this op starts. */
SLEY_API SLEY_USE sley_op *sley_on(sley_executor *ex, sley_op *op);

/** A completion handler. It is a callback, so it cannot await. */
typedef void sley_then_fn(ssize_t result, void *arg);

/** Calls `fn` with the result of `op`, in the op's scope and strand, and ends when `fn` returns.
 *
 * `fn` is called exactly once, so it can own clean-up: from the loop, never inside the call that
 * started `op`; with -ECANCELED if `op` is never started. Only where nothing can be queued (no
 * memory, a discard, a closed executor) is it called at once.
 *
 * Yields:  the op's result. */
SLEY_API SLEY_USE sley_op *sley_then(sley_op *op, sley_then_fn *fn, void *arg);

/** Calls `fn` exactly once, as soon as `op` is gone: ended, never started, discarded or NULL. It is
 * for freeing what `op` borrows. Unlike a handler it is not queued, so adding it never changes
 * which op wins a race. `fn` is a callback, and must not start ops.
 *
 * Yields:  the op's result. */
SLEY_API SLEY_USE sley_op *sley_finally(sley_op *op, sley_fn *fn, void *arg);

/** Names `op` for diagnostics, such as the report of a stack overflow. `name` is copied. */
SLEY_API SLEY_USE sley_op *sley_named(const char *name, sley_op *op);

SLEY_END_DECLS

#endif
