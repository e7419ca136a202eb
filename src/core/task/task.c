/* The task as an op: how it is made, starts on a stack, is cancelled and ends. */
#include "core/task/task.h"

#include "core/task/park.h"

#include <sley/library.h>
#include <sley/strand.h>

#include <assert.h>
#include <string.h>

/* A `member` is one whose starter does not hear of its end, even if that comes at once. */
SLEY__INLINE ssize_t run(sley__task *task, bool observed, bool member)
{
    sley_loop *loop = sley__tls.loop;
    sley__fiber *fiber = task->fiber;
    ssize_t result = sley__result(task->fn(task->arg));
    sley__bar_exceptions();
    if (observed)
        sley__inspect_pause(task);
    if (!fiber->parked_before) {
        sley__fiber_return_to_starter(loop, fiber);
        if (member)
            sley__op_end(&task->op, loop, result);
        sley__stacks_put(loop, fiber);
        return member ? 0 : result;
    }
    loop->task = NULL;
    sley__op_end(&task->op, loop, result);
    sley__stacks_put(loop, fiber);
    sley__fiber *next = sley__fiber_successor(loop);
    if (!next)
        sley__context_exit(&loop->thread_fiber.context, 0);
    sley__context_exit(&next->context, sley__fiber_begin_turn(loop, next));
}

static ssize_t run_task(void *task) { return run(task, false, false); }
static ssize_t run_member(void *task) { return run(task, false, true); }
static ssize_t run_observed_task(void *task) { return run(task, true, false); }

SLEY__INLINE ssize_t launch(sley__fiber *fiber, sley__context_fn *fn, sley__task *task)
{
    return sley__context_launch(&fiber->starter, &fiber->stack, fiber, fn, task);
}

SLEY__COLD static ssize_t launch_with_care(sley_loop *loop, sley__task *task)
{
    sley__turn turn;
    bool observed = sley__observing, handling = sley__exceptions_active(loop->exceptions);
    sley__exceptions aside =
        handling ? sley__exceptions_take(loop->exceptions) : (sley__exceptions){0};
    if (observed) {
        task->fiber->care = &sley__always_careful;
        sley__inspect_launch(task->fiber);
        sley__turn_of_task(&turn, loop, task);
    }
    ssize_t result = launch(task->fiber, observed ? run_observed_task : run_task, task);
    if (observed)
        sley__turn_end(&turn, loop);
    if (handling)
        *loop->exceptions = aside;
    return result;
}

SLEY__INLINE bool needs_care(const sley_loop *loop)
{
    return sley__unlikely(sley__observing) || sley__exceptions_active(loop->exceptions);
}

SLEY__INLINE unsigned class_of(const sley__task *task, const sley_loop *loop)
{
    return task->size_class ? task->size_class : loop->stacks.default_class;
}

SLEY__INLINE void attach(sley__task *task, sley_loop *loop, sley__fiber *fiber)
{
    fiber->job.run = sley__fiber_resume;
    fiber->parked_before = false;
    fiber->care = loop->exceptions;
    fiber->streak = 0;
    fiber->starter_task = loop->task;
    task->fiber = fiber;
    loop->task = task;
}

static ssize_t task_start(sley_op *op, sley_loop *loop)
{
    sley__task *task = (sley__task *)op;
    task->scope = sley__scope_of(op);
    if (op->flags & SLEY__OP_AWAITED && !task->size_class) {
        loop->inline_task = task;
        return SLEY__PENDING;
    }
    sley__fiber *fiber = sley__stacks_take(loop, class_of(task, loop));
    if (sley__unlikely(!fiber))
        return loop->refusal = -ENOMEM;
    attach(task, loop, fiber);
    return needs_care(loop) ? launch_with_care(loop, task) : launch(fiber, run_task, task);
}

bool sley__task_can_launch(const sley_op *op, const sley_loop *loop)
{
    return op->cls == &sley__task_class && sley__loop_in_turn(loop) && !needs_care(loop) &&
           loop->stacks.classes[class_of((const sley__task *)op, loop)].idle.last;
}

static_assert((int)SLEY__PENDING == 0, "a member that parks gives its starter 0");

int sley__task_launch(sley_op *op, sley_loop *loop)
{
    sley__task *task = (sley__task *)op;
    sley__scope *scope = task->scope = sley__loop_scope(loop);
    op->parent = &scope->branch.op;
    op->flags |= (uint16_t)sley__scope_admit(scope, loop);
    sley__branch_list(&scope->branch, op);
    sley__fiber *fiber = sley__stack_class_take(&loop->stacks.classes[class_of(task, loop)]);
    attach(task, loop, fiber);
    return sley__context_launch_int(&fiber->starter, &fiber->stack, fiber, run_member, task);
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
    sley__task *task = sley__op_new(&sley__task_class, size);
    if (task) {
        task->op.flags = SLEY__OP_HAS_TASK;
        task->awaited = NULL;
        task->fn = fn;
        task->arg = arg;
        task->size_class = 0;
        task->last_await = SLEY__TASK_AWAKE;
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
    if (!loop)
        return false;
    if (loop->task)
        return sley__op_cancelled(&loop->task->op);
    /* The root scope of a pool or strand hears of nothing while it is empty. */
    const sley__scope *scope = sley__loop_scope(loop);
    if (scope->branch.live)
        return scope->cancelled;
    /* A simulated pool closes without its loop. */
    return loop->root.cancelled || (sley__simulated() && scope->strand &&
                                    sley__executor_closing(sley_strand_executor(scope->strand)));
}
