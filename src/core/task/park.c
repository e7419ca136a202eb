/* Parks fibers and resumes them. */
#include "core/task/park.h"

const sley__exceptions sley__always_careful = {.uncaught = 1};

void sley__fiber_resume(sley__job *job, sley_loop *loop)
{
    sley__fiber *fiber = (sley__fiber *)job;
    loop->turns++;
    sley__context_switch(&loop->thread_fiber.context, &fiber->context,
                         sley__fiber_begin_turn(loop, fiber));
    loop->task = NULL;
}

const sley__task *sley__job_task(const sley__job *job)
{
    return job->run == sley__fiber_resume ? ((const sley__fiber *)job)->task : NULL;
}

__attribute__((noinline)) static ssize_t park_thread(sley_loop *loop)
{
    sley__loop_run(loop, SLEY__GOAL_AWAIT, SIZE_MAX);
    ssize_t result = sley__fiber_begin_turn(loop, &loop->thread_fiber);
    return sley__await_leave(loop, loop->task, result);
}

SLEY__COLD static ssize_t park_amid_exceptions(sley_loop *loop, sley__fiber *fiber)
{
    sley__exceptions aside = sley__exceptions_take(loop->exceptions);
    ssize_t result = sley__fiber_park(loop, fiber);
    *loop->exceptions = aside;
    return result;
}

SLEY__INLINE ssize_t park_any(sley_loop *loop, sley__fiber *fiber)
{
    if (fiber == &loop->thread_fiber)
        return park_thread(loop);
    if (sley__exceptions_active(loop->exceptions))
        return park_amid_exceptions(loop, fiber);
    return sley__fiber_park(loop, fiber);
}

SLEY__COLD static ssize_t park_observed(sley_loop *loop, sley__fiber *fiber)
{
    if (fiber != &loop->thread_fiber)
        return park_any(loop, fiber);
    ssize_t result = park_thread(loop);
    sley__inspect_thread_runs(loop, fiber->task);
    return result;
}

__attribute__((noinline)) ssize_t sley__fiber_park_with_care(sley_loop *loop, sley__fiber *fiber)
{
    if (sley__unlikely(sley__observing))
        return sley__inspect_park(loop, fiber, park_observed);
    return park_any(loop, fiber);
}
