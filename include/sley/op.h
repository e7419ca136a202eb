/* Running ops, and making ops of your own. */
#ifndef SLEY_OP_H
#define SLEY_OP_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Runs `op`, waits for it and frees it. A task parks; a plain thread runs its own loop meanwhile,
 * stopped or not.
 *
 * Returns: the op's result; -ENOMEM, after others have had a turn, if `op` is NULL; -EDEADLK, with
 *          `op` discarded, inside a callback.
 * Cancel:  in a cancelled task it gives -ECANCELED without starting `op`, unless that is a
 *          sley_shield() or sley_scope_wait(), bare or inside one-child wrappers. */
SLEY_API ssize_t sley_await(sley_op *op);

/** Runs `op` until it first blocks, then returns. It belongs to the caller's innermost scope, and
 * its result is dropped.
 *
 * Returns: 0; or, with a log line, why it could not begin: -ENOMEM (`op` is NULL, or a task has no
 *          stack) or -E2BIG (nested too deep).
 * Cancel:  in a cancelled scope `op` begins cancelled. A task still runs. */
SLEY_API int sley_start(sley_op *op);

/** Queues `op` on `ex`, where it belongs to the root scope. Never runs it inside this call.
 *
 * Returns: 0; or, with a log line and `op` discarded, -ENOMEM, -EINVAL for a NULL `ex`, or
 *          -ESHUTDOWN.
 * Thread:  any. */
SLEY_API int sley_start_on(sley_executor *ex, sley_op *op);

/** Frees an op that will not be run, with its children. NULL is ignored. */
SLEY_API void sley_discard(sley_op *op);

/** What an op of your own does. The hooks are callbacks, in the op's scope: they cannot await. */
typedef struct sley_op_class {
    /** For dumps and traces. */
    const char *name;
    /** Begins the work. Not called if the op is cancelled before it starts. */
    void (*start)(sley_op *op);
    /** Asks it to end soon. At most once, and only between start's return and sley_op_complete().
     * NULL: it cannot be interrupted. */
    void (*cancel)(sley_op *op);
    /** Releases what the state holds. Once, started or not. Optional. */
    void (*destroy)(sley_op *op);
} sley_op_class;

/** Makes an op with `state_size` zeroed bytes of state.
 *
 * Yields:  what is passed to sley_op_complete().
 * Borrows: `cls` until the op is destroyed. */
SLEY_API SLEY_USE sley_op *sley_op_new(const sley_op_class *cls, size_t state_size);

/** The state of an op from sley_op_new(), aligned for any standard type. NULL for a NULL op. */
SLEY_API void *sley_op_state(sley_op *op);

/** Ends a started op of your own. Call it once; inside `start` or `cancel` will do. The op and its
 * state are freed by the time this call, or the hook that it is in, returns. No task or handler
 * runs inside it, though other ops may be cancelled.
 *
 * Thread:  that of the op's loop. From another, sley_post() to it. */
SLEY_API void sley_op_complete(sley_op *op, ssize_t result);

SLEY_END_DECLS

#endif
