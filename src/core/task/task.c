/* The task as an op: how it is made, starts on a stack, is cancelled and ends. */
#include "core/task/task.h"

#include "core/task/coroutine.h"
#include "core/task/park.h"

#include <sley/library.h>
#include <sley/strand.h>

#include <string.h>

/* The outermost frame on a task's own stack. */
static ssize_t run_on_fiber(void *arg)
{
    sley_loop *loop = sley__tls.loop;
    sley__task *task = arg;
    sley__fiber *fiber = task->fiber;
    ssize_t result;
    SLEY__CALL_USER(result = sley__result(task->fn(task->arg)));
    if (sley__unlikely(fiber->parks_slowly))
        sley__inspect_pause(task);
    if (!fiber->parked_before) { /* task_start() is still under way, and gives the result. */
        sley__fiber_return_to_starter(loop, fiber);
        sley__stacks_put(loop, fiber);
        return result;
    }
    loop->task = NULL;
    sley__op_end(&task->op, loop, result);
    sley__stacks_put(loop, fiber);
    sley__fiber *next = sley__fiber_successor(loop);
    if (!next)
        sley__context_exit(&loop->thread_fiber.context, SLEY__PENDING);
    sley__context_exit(&next->context, sley__fiber_begin_turn(loop, next));
}

SLEY__INLINE ssize_t launch(sley__task *task)
{
    sley__fiber *fiber = task->fiber;
    return sley__context_launch(&fiber->starter, &fiber->stack, fiber, run_on_fiber, task);
}

/* For a starter that is handling a C++ exception, and on a loop that is observed. */
SLEY__COLD static ssize_t launch_slowly(sley_loop *loop, sley__task *task)
{
    sley__turn turn;
    bool observed = sley__observing;
    sley__exceptions aside = sley__exceptions_set_aside(loop);
    task->fiber->parks_slowly = loop->observed;
    task->op.flags |= loop->thread.op.flags & SLEY__OP_PREEMPTIBLE;
    if (observed) {
        sley__inspect_launch(task->fiber);
        sley__turn_of_task(&turn, loop, task);
    }
    ssize_t result = launch(task);
    if (observed)
        sley__turn_end(&turn, loop);
    sley__exceptions_restore(aside);
    return result;
}

/* A task that is awaited needs no stack: sley_await() calls it, once its wrappers have started.
 * Any other runs here and now on a stack of its own, until it ends or first parks. */
__attribute__((flatten)) static ssize_t task_start(sley_op *op, sley_loop *loop)
{
    sley__task *task = (sley__task *)op;
    task->scope = sley__scope_of(op);
    if (op->flags & SLEY__OP_AWAITED && !task->size_class) {
        loop->callee = task;
        return SLEY__PENDING;
    }
    sley__fiber *fiber =
        sley__stacks_take(loop, task->size_class ? task->size_class : loop->stacks.default_class);
    if (sley__unlikely(!fiber))
        return loop->start_error = -ENOMEM;
    fiber->job.run = sley__fiber_resume;
    fiber->starter_task = loop->task;
    fiber->parked_before = false;
    fiber->parks_slowly = false;
    fiber->streak = 0;
    task->fiber = fiber;
    loop->task = task;
    if (sley__unlikely(loop->observed) || sley__exceptions_active(loop))
        return launch_slowly(loop, task);
    return launch(task);
}

static void task_cancel(sley_op *op, sley_loop *loop)
{
    sley__task *task = (sley__task *)op;
    if (task->awaited)
        sley__op_cancel(task->awaited, loop);
    else if (task->last_await == SLEY__TASK_YIELDED)
        task->result = -ECANCELED;
}

const sley__op_class sley__task_class = {
    .name = "task", .start = task_start, .cancel = task_cancel, .starts_cancelled = true};

SLEY__INLINE sley__task *task_new(sley_task_fn *fn, void *arg, size_t size)
{
    unsigned kind = size <= SLEY__RECORD_TASK_SIZE ? SLEY__RECORD_TASK : sley__record_kind(size);
    sley__task *task = sley__op_new_as(&sley__task_class, size, kind);
    if (task) {
        task->op.flags = SLEY__OP_HAS_TASK;
        sley__task_init(task, fn, arg);
    }
    return task;
}

SLEY__COLD static sley_op *misused(const char *why)
{
    sley_log("%s", why);
    return sley__op_ready(-EINVAL);
}

sley_op *sley_task(sley_task_fn *fn, void *arg)
{
    if (!fn)
        return misused("sley_task needs a function");
    return (sley_op *)task_new(fn, arg, sizeof(sley__task));
}

typedef struct task_with_copy {
    sley__task task;
    max_align_t copy[];
} task_with_copy;

sley_op *sley_task_copy(sley_task_fn *fn, const void *arg, size_t size)
{
    if (!fn || (!arg && size))
        return misused("sley_task_copy needs a function, and something to copy");
    if (size > PTRDIFF_MAX - sizeof(task_with_copy))
        return NULL;
    task_with_copy *self = (task_with_copy *)task_new(fn, NULL, sizeof *self + size);
    if (self)
        self->task.arg = size ? memcpy(self->copy, arg, size) : self->copy;
    return (sley_op *)self;
}

sley_op *sley_stack_size(size_t bytes, sley_op *task)
{
    if (!task)
        return NULL;
    if (task->cls != &sley__task_class) {
        sley_discard(task);
        return misused("sley_stack_size takes a task itself: put other wrappers around it");
    }
    if ((((sley__task *)task)->size_class = (uint8_t)sley__stack_class_for(bytes)))
        return task;
    sley_discard(task);
    return sley__op_ready(-EINVAL);
}

bool sley_cancelled(void)
{
    sley_loop *loop = sley__tls.loop;
    if (sley__unlikely(sley__tls.blocking_call) && sley__tls.blocking_call->cancelled)
        return true;
    if (!loop)
        return false;
    if (loop->task)
        return sley__op_cancelled(&loop->task->op);
    if (sley__coroutine_running(loop))
        return sley__op_cancelled(sley__coroutine_running(loop));
    /* The root scope of a pool or strand hears of nothing while it is empty. */
    const sley__scope *scope = sley__loop_scope(loop);
    if (scope->branch.live)
        return scope->cancelled;
    /* A strand's executor may be closing though this loop is not. */
    return loop->root.cancelled ||
           (scope->strand && sley__executor_closing(sley_strand_executor(scope->strand)));
}
