/* Scopes: what is started inside one ends before it does. */
#ifndef SLEY_SCOPE_H
#define SLEY_SCOPE_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Runs `op` as the body of a new scope, which owns all that is started inside it.
 *
 * Yields:  the body's result, once the body and everything started have ended.
 * Cancel:  cancels the body and everything started, then or later. */
SLEY_API SLEY_USE sley_op *sley_scope(sley_op *op);

/** As sley_scope(), but the first failure inside cancels the rest, and is its result. An op that
 * was cancelled alone, through its future, is no failure. */
SLEY_API SLEY_USE sley_op *sley_scope_ok(sley_op *op);

/** Describes a wait until all that was started in the scope has ended. It is for a scope's own
 * body, or a plain thread in the root scope. Await it before locals that children use go away.
 * That covers every thread that the scope has reached through sley_on(). With no memory left, the
 * process can still make 1,024 of these ops at a time.
 *
 * Yields:  0; -EDEADLK, with a log line, in an op that the scope would itself be waiting for.
 * Cancel:  no effect. It starts, and goes on, in a cancelled task. */
SLEY_API SLEY_USE sley_op *sley_scope_wait(void);

/** Cancels the caller's innermost scope: now if `after` is zero or less, otherwise that much
 * later. Of several calls the earliest time holds. A thread's root scope includes the thread's own
 * awaits, and stays cancelled until the loop is closed. The root scope of a pool or a strand is
 * shared by strangers, so there the call only logs a line. */
SLEY_API void sley_scope_cancel(sley_ns after);

SLEY_END_DECLS

#endif
