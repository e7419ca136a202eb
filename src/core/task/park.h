/* Parks fibers and resumes them. It is inline, so that each switch is its caller's tail call. */
#ifndef SLEY_CORE_TASK_PARK_H
#define SLEY_CORE_TASK_PARK_H

#include "core/loop/tick.h"

/* The `run` of a fiber's job. */
__attribute__((visibility("hidden"))) void sley__fiber_resume(sley__job *job, sley_loop *loop);

/* The `run` of the thread's own fiber's job, while that fiber runs the loop. */
void sley__thread_fiber_resume(sley__job *job, sley_loop *loop);

/* For a fiber that `parks_slowly`, and for one that is handling a C++ exception. */
ssize_t sley__fiber_park_slowly(sley_loop *loop, sley__fiber *fiber);

/* Called before a switch to `fiber`. It does all that the fiber's await has left to do, and gives
 * the result to pass through the switch. So the await can end in a tail call. */
SLEY__INLINE ssize_t sley__fiber_begin_turn(sley_loop *loop, sley__fiber *fiber)
{
    sley__turn_enter(loop, fiber->task);
    fiber->streak = 0;
    return fiber->task->result;
}

SLEY__INLINE bool sley__loop_may_switch(const sley_loop *loop)
{
    return sley__likely(sley__queue_empty(&loop->deferred)) && !sley__loop_halted(loop);
}

/* Takes the first job of the tick, which has one, if that resumes a fiber. Otherwise, NULL. */
SLEY__INLINE sley__fiber *sley__fiber_take_next(sley_loop *loop)
{
    if (sley__unlikely(loop->tick.first->run != sley__fiber_resume))
        return NULL;
    sley__fiber *next = (sley__fiber *)sley__queue_pop(&loop->tick);
    if (loop->tick.first) { /* Probably another fiber, with its frames just below it. */
        for (size_t line = 0; line < 3; line++)
            __builtin_prefetch((char *)loop->tick.first - line * SLEY__CACHE_LINE);
    }
    return next;
}

/* If a task's turn is next, a fiber that parks or ends goes straight there. Otherwise, NULL. */
SLEY__INLINE sley__fiber *sley__fiber_successor(sley_loop *loop)
{
    if (!sley__loop_may_switch(loop) ||
        (sley__queue_empty(&loop->tick) && !sley__loop_roll_over(loop)))
        return NULL;
    return sley__fiber_take_next(loop);
}

SLEY__INLINE void sley__fiber_return_to_starter(sley_loop *loop, const sley__fiber *fiber)
{
    loop->task = fiber->starter_task;
    loop->start_error = 0;
}

static inline ssize_t sley__await_leave(sley_loop *loop, const sley__task *task, ssize_t result)
{
    if (sley__unlikely(task == loop->plain_task))
        sley__loop_leave(loop);
    return result;
}

/* With no `next`, the thread's own stack gets SLEY__PENDING, which tells it to run the loop. */
SLEY__INLINE ssize_t sley__fiber_switch(sley_loop *loop, sley__fiber *fiber, sley__fiber *next)
{
    if (sley__unlikely(!next))
        return sley__context_switch(&fiber->context, &loop->thread_fiber.context, SLEY__PENDING);
    ssize_t result = sley__fiber_begin_turn(loop, next);
    return next == fiber ? result : sley__context_switch(&fiber->context, &next->context, result);
}

/* Parks the last fiber of a tick. It is apart, since its calls would make every park save
 * registers. */
ssize_t sley__fiber_park_last(sley_loop *loop, sley__fiber *fiber);

SLEY__INLINE ssize_t sley__fiber_park(sley_loop *loop, sley__fiber *fiber)
{
    if (!fiber->parked_before) {
        fiber->parked_before = true;
        sley__fiber_return_to_starter(loop, fiber);
        return sley__context_switch(&fiber->context, &fiber->starter, SLEY__PENDING);
    }
    if (sley__queue_empty(&loop->tick))
        return sley__fiber_park_last(loop, fiber);
    return sley__fiber_switch(loop, fiber,
                              sley__loop_may_switch(loop) ? sley__fiber_take_next(loop) : NULL);
}

/* Gives the task's `result` once the fiber's job has been queued and its turn has come. */
SLEY__INLINE ssize_t sley__task_park(sley_loop *loop, sley__task *task)
{
    sley__fiber *fiber = task->fiber;
    fiber->task = task;
    if (sley__unlikely(fiber->parks_slowly) || sley__exceptions_active(loop))
        return sley__fiber_park_slowly(loop, fiber);
    return sley__fiber_park(loop, fiber);
}

#endif
