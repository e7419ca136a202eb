/* Waiting for signals.
 *
 * sley installs a handler while anything catches a signal, and then restores the earlier action.
 * Everything that catches a signal gets each arrival, on whatever thread. Masks are left alone, so
 * at least one thread must have the signal unblocked. */
#ifndef SLEY_SIGNAL_H
#define SLEY_SIGNAL_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Describes a wait for one arrival of `signo`, which is caught only while the op waits.
 *
 * Yields:  `signo`; otherwise a failure as from sley_signals_create().
 * Cancel:  yields -ECANCELED, or `signo` if that had arrived. */
SLEY_API SLEY_USE sley_op *sley_signal(int signo);

/** Runs `op`, and cancels it at SIGINT or SIGTERM. Both are caught from before `op` starts until it
 * has ended, so a second one does not cut its clean-up short.
 *
 * Yields:  the op's own result, except that -ECANCELED becomes -EINTR where a signal caused it; or
 *          a failure as from sley_signals_create().
 * Cancel:  cancels `op`. */
SLEY_API SLEY_USE sley_op *sley_until_signal(sley_op *op);

/** Catches a set of signals from its creation to its end, so that none is missed between waits. */
typedef struct sley_signals sley_signals;

/** Starts catching `n` signals. One that is named twice counts once.
 *
 * Returns: 0; -EINVAL, logged, if `n` is 0 or a number is no signal, cannot be caught (SIGKILL,
 *          SIGSTOP) or reports a fault (SIGSEGV, SIGBUS, SIGFPE, SIGILL); otherwise a negative
 *          errno. On failure `*out` is NULL.
 * Thread:  any. The set binds to the loop that first runs a wait on it. */
SLEY_API int sley_signals_create(sley_signals **out, const int signos[], size_t n);

/** Describes a wait that takes one arrival. Of those that are held, the lowest number comes first.
 * Of several waits, the oldest is served first.
 *
 * Yields:  the signal's number; -EBADF if the set is destroyed; -EXDEV on another loop.
 * Cancel:  yields -ECANCELED and takes nothing. The set goes on catching.
 * Thread:  the set's. */
SLEY_API SLEY_USE sley_op *sley_signals_wait(sley_signals *s);

/** Stops catching, drops what is held, and ends waits with -EBADF. NULL is ignored.
 *
 * Thread:  any. */
SLEY_API void sley_signals_destroy(sley_signals *s);

SLEY_END_DECLS

#endif
