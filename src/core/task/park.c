/* Parks fibers and resumes them. */
#include "core/task/park.h"

#include "memory/audit_hooks.h"

void sley__fiber_resume(sley__job *job, sley_loop *loop)
{
    sley__fiber *fiber = (sley__fiber *)job;
    sley__context_switch(&loop->thread_fiber.context, &fiber->context,
                         sley__fiber_begin_turn(loop, fiber));
    loop->task = NULL;
}

const sley__task *sley__job_task(const sley__job *job)
{
    return job->run == sley__fiber_resume ? ((const sley__fiber *)job)->task : NULL;
}

__attribute__((noinline)) ssize_t sley__fiber_park_last(sley_loop *loop, sley__fiber *fiber)
{
    return sley__fiber_switch(loop, fiber, sley__fiber_successor(loop));
}

void sley__thread_fiber_resume(sley__job *job, sley_loop *loop)
{
    (void)job;
    sley__loop_halt(loop);
}

/* The thread's own fiber parks by running the loop, until its job halts that. */
static ssize_t park_thread(sley_loop *loop, sley__fiber *fiber)
{
    sley__loop_run(loop, SLEY__GOAL_AWAIT, SIZE_MAX);
    fiber->streak = 0;
    ssize_t result = sley__await_leave(loop, fiber->task, fiber->task->result);
    if (sley__unlikely(sley__observing))
        sley__inspect_thread_runs(loop, fiber->task);
    return result;
}

/* While only tasks have turns, the thread's fiber switches to them and back as any fiber does. It
 * begins to run the loop only when some other job is next, or a tick has more to do. */
__attribute__((noinline)) static ssize_t park_thread_among_tasks(sley_loop *loop,
                                                                 sley__fiber *fiber)
{
    sley__task *task = fiber->task;
    sley__loop_begin_run(loop, SLEY__GOAL_AWAIT, SIZE_MAX, __builtin_dwarf_cfa());
    fiber->job.run = sley__fiber_resume;
    sley__fiber *next = sley__fiber_successor(loop);
    ssize_t result = next ? sley__fiber_switch(loop, fiber, next) : SLEY__PENDING;
    fiber->job.run = sley__thread_fiber_resume;
    if (result == SLEY__PENDING) {
        loop->task = task;
        return park_thread(loop, fiber);
    }
    sley__loop_end_run(loop);
    return sley__await_leave(loop, task, result);
}

__attribute__((noinline)) static ssize_t park_any(sley_loop *loop, sley__fiber *fiber)
{
    if (fiber == &loop->thread_fiber)
        return park_thread(loop, fiber);
    sley__exceptions aside = sley__exceptions_set_aside(loop);
    ssize_t result = sley__fiber_park(loop, fiber);
    sley__exceptions_restore(aside);
    return result;
}

SLEY__COLD static ssize_t park_observed(sley_loop *loop, sley__fiber *fiber)
{
    sley__audit *audit = sley__audit_here();
    if (audit)
        sley__audit_wait(audit);
    ssize_t result =
        sley__observing ? sley__inspect_park(loop, fiber, park_any) : park_any(loop, fiber);
    if (audit)
        sley__audit_wait(audit);
    return result;
}

__attribute__((noinline)) ssize_t sley__fiber_park_slowly(sley_loop *loop, sley__fiber *fiber)
{
    if (sley__unlikely(loop->observed))
        return park_observed(loop, fiber);
    if (fiber == &loop->thread_fiber && !loop->embedding && !sley__exceptions_active(loop))
        return park_thread_among_tasks(loop, fiber);
    return park_any(loop, fiber);
}
