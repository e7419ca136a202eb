/* Running ops, and making ops of your own. */
#ifndef SLEY_OP_H
#define SLEY_OP_H

#include <sley/base.h>

SLEY_BEGIN_DECLS

/** Runs `op`, waits for it and frees it. A task parks meanwhile. A plain thread runs its own loop
 * meanwhile, even if that loop is stopped.
 *
 * Returns: the op's result; -ENOMEM, after others have had a turn, if `op` is NULL; -EDEADLK, with
 *          `op` discarded, inside a callback.
 * Cancel:  in a cancelled task it gives -ECANCELED without starting `op`, unless that is a
 *          sley_shield() or a sley_scope_wait(). Those two also start from inside ops such as
 *          sley_timeout() and sley_into(), but not from inside sley_all_of() and its kin. */
SLEY_API ssize_t sley_await(sley_op *op);

/** Runs `op` until it first has to wait, and then returns. The op goes on: it belongs to the
 * caller's innermost scope, and its result is dropped.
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
    /** Asks the op to end soon. It is called at most once, after `start` has returned and before
     * sley_op_complete(). If it is NULL, the op cannot be interrupted. */
    void (*cancel)(sley_op *op);
    /** Releases what the state holds. It is called once, even if the op never started. Optional. */
    void (*destroy)(sley_op *op);
} sley_op_class;

/** Makes an op with `state_size` zeroed bytes of state.
 *
 * Yields:  what is passed to sley_op_complete().
 * Borrows: `cls` until the op is destroyed. */
SLEY_API SLEY_USE sley_op *sley_op_new(const sley_op_class *cls, size_t state_size);

/** The state of an op from sley_op_new(), aligned for any standard type. NULL for a NULL op. */
SLEY_API void *sley_op_state(sley_op *op);

/** Ends a started op of your own. Call it once, from `start`, from `cancel` or later. The op and
 * its state are freed by the time this call, or the hook that it is in, returns. No task or handler
 * runs inside it, though other ops may be cancelled.
 *
 * Thread:  that of the op's loop. From another, sley_post() to it. */
SLEY_API void sley_op_complete(sley_op *op, ssize_t result);

SLEY_END_DECLS

#endif
