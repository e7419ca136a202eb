/* Starts ops beside their starter. */
#ifndef SLEY_CORE_OP_START_H
#define SLEY_CORE_OP_START_H

#include "core/loop/turn.h"

/* Starts `op` in the scope of the code that is running. Gives its result, or SLEY__PENDING. */
SLEY__INLINE ssize_t sley__start_here(sley_loop *loop, sley_op *op)
{
    ssize_t result = sley__scope_adopt(sley__loop_scope(loop), loop, op);
    sley__turn_leave_if_outermost(loop);
    return result;
}

/* Gives a future to a pending member of a scope, by putting that in the member's place. NULL if
 * there is no memory. */
struct sley_future *sley__future_insert(sley_op *member, sley_loop *loop);

#endif
