/* Where users' code is entered and left, and the rules that hold each time.
 *
 * A turn is one stretch of users' code that the loop has taken from its queue: a callback, or a
 * task until it parks. Turns are counted, and sley_run_one() stops after one. Users' code also runs
 * nested in other code: a dispatched callback, a hook, or a new task until it first parks. */
#ifndef SLEY_CORE_LOOP_TURN_H
#define SLEY_CORE_LOOP_TURN_H

#include "core/loop/loop.h"

/* Wraps each call of a user's function. A C++ exception that leaves the function ends the program
 * where it is thrown, since unwinding through sley's frames would corrupt the loop. */
#define SLEY__CALL_USER(statement) \
    do {                           \
        statement;                 \
        sley__bar_exceptions();    \
    } while (0)

/* A job calls this before it runs users' code, or starts an op that may. `task` is NULL for a
 * callback. Whoever took the job from its queue leaves the turn. */
SLEY__INLINE void sley__turn_enter(sley_loop *loop, sley__task *task)
{
    loop->turns++;
    loop->task = task;
}

/* Ends the turn, if one is open: hands over what it has deferred. */
SLEY__INLINE void sley__turn_leave(sley_loop *loop)
{
    if (sley__unlikely(!sley__queue_empty(&loop->deferred)))
        sley__deferred_deliver(loop);
}

/* Users' code that a plain thread has set off, outside the loop, is a turn of its own. */
SLEY__INLINE void sley__turn_leave_if_outermost(sley_loop *loop)
{
    if (!sley__loop_in_turn(loop))
        sley__turn_leave(loop);
}

/* Between these two, users' code runs as a callback in `scope`, inside whatever is running. */
SLEY__INLINE void sley__call_enter(sley__call *call, sley_loop *loop, sley__scope *scope)
{
    *call =
        (sley__call){loop->call, loop->task, scope, loop->call ? loop->call->depth + 1 : 1, false};
    loop->call = call;
    loop->task = NULL;
}

/* Inlined in every build, since it puts the barrier to exceptions on its caller's frame. */
static inline __attribute__((always_inline)) void sley__call_leave(const sley__call *call,
                                                                   sley_loop *loop)
{
    sley__bar_exceptions();
    loop->call = call->outer;
    loop->task = call->caller;
    sley__turn_leave_if_outermost(loop);
}

/* Runs a hook of the user's as a callback in the op's scope. `loop` is NULL for an op that has
 * never started, and so has no scope. */
SLEY__INLINE void sley__call_hook(void (*hook)(sley_op *op), sley_op *op, sley_loop *loop)
{
    if (!loop) {
        SLEY__CALL_USER(hook(op));
        return;
    }
    sley__call call;
    sley__call_enter(&call, loop, sley__scope_of(op));
    if (sley__likely(call.depth % SLEY__MAX_NESTING))
        hook(op);
    else
        sley__op_call_on_new_stack(hook, op, loop);
    sley__call_leave(&call, loop);
}

#endif
