/* Context: values, such as a request's id, that follow the work they belong to.
 *
 * A thread-local cannot do that, since many tasks share a thread. */
#ifndef SLEY_CONTEXT_H
#define SLEY_CONTEXT_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Runs `op` with `value` under `key`. Only the key's address counts, so use that of a static.
 *
 * The value is inherited by the op's children, by what it starts with sley_start() or sley_spawn(),
 * by handlers, and across sley_on() and sley_blocking(). Posts, sley_start_on() and sley_spawn_on()
 * inherit nothing.
 *
 * This op is a scope, as sley_scope() is, so it ends only after all that inherited the value. The
 * value may therefore be a local of the function that awaits it. Inside a sley_scope_ok(), the
 * first failure cancels the rest here too.
 *
 * Yields:  the result of `op`, once that and everything started inside it have ended.
 * Cancel:  cancels `op` and everything started.
 * Borrows: `value` until the op ends. */
SLEY_API SLEY_USE sley_op *sley_with(const void *key, void *value, sley_op *op);

/** Returns: the value of the innermost sley_with() around the caller that has `key`, or NULL.
 * Thread:  any. */
SLEY_API void *sley_context(const void *key);

SLEY_END_DECLS

#endif
