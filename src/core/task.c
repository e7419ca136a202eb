/* Tasks: how they start, await, park and end. */
#include "core/task.h"

#include "base/log.h"
#include "core/tick.h"

#include <string.h>

/* A turn whose awaits keep ending at once is cut after this many of them, or this long. The clock
 * is read at every CLOCK_STRIDE. */
enum { STREAK_LIMIT = 256, CLOCK_STRIDE = 4 };
#define STREAK_TIME SLEY_MS(5)

/* ---- Parking ---- */

static void resume(sley__job *job, sley_loop *loop)
{
    loop->turns++;
    sley__context_switch(&loop->thread_fiber.context, &((sley__fiber *)job)->context);
    loop->task = NULL;
    sley__alarms_settle(&loop->alarms);
}

/* Where to go from a fiber that parks or ends. If a task's turn is next, straight there: one switch
 * instead of two, and one whose return the CPU predicts. */
SLEY__INLINE sley__context *successor(sley_loop *loop, sley__fiber *fiber)
{
    sley__context *starter = fiber->starter;
    if (starter) {
        fiber->starter = NULL;
        return starter;
    }
    if (!sley__queue_empty(&loop->deferred) || sley__loop_halted(loop) ||
        (sley__queue_empty(&loop->tick) && !sley__loop_roll_over(loop)) ||
        loop->tick.first->run != resume)
        return &loop->thread_fiber.context;
    loop->turns++;
    return &((sley__fiber *)sley__queue_pop(&loop->tick))->context;
}

/* Returns once the fiber's job has been queued and its turn has come. */
SLEY__INLINE void park(sley_loop *loop, sley__task *task)
{
    sley__fiber *fiber = task->fiber;
    if (fiber == &loop->thread_fiber) {
        sley__loop_run(loop, SLEY__GOAL_AWAIT, SIZE_MAX);
    } else {
        sley__context *next = successor(loop, fiber);
        if (next != &fiber->context)
            sley__context_switch(&fiber->context, next);
        loop->task = task;
    }
    fiber->streak = 0;
}

/* ---- Yielding ---- */

typedef struct yield_op {
    sley_op op;
    sley__job job;
} yield_op;

static void yield_end(sley__job *job, sley_loop *loop)
{
    sley_op *op = &sley__container_of(job, yield_op, job)->op;
    sley__op_end(op, loop, sley__op_cancelled(op) ? -ECANCELED : 0);
}

static ssize_t yield_start(sley_op *op, sley_loop *loop)
{
    yield_op *self = (yield_op *)op;
    self->job.run = yield_end;
    sley__loop_queue(loop, &self->job);
    return SLEY__PENDING;
}

static const sley__op_class yield_class = {.name = "yield", .start = yield_start};

sley_op *sley_yield(void) { return sley__op_new(&yield_class, sizeof(yield_op)); }

/* ---- Awaiting ---- */

static bool streak_is_over(sley__fiber *fiber)
{
    sley_ns now = sley__clock_coarse();
    if (fiber->streak == CLOCK_STRIDE)
        fiber->streak_began = now;
    return fiber->streak >= STREAK_LIMIT || now - fiber->streak_began > STREAK_TIME;
}

static void call_inline(sley_loop *loop, sley__task *caller)
{
    sley__task *task = loop->inline_task;
    loop->inline_task = NULL;
    task->fiber = caller->fiber;
    loop->task = task;
    ssize_t result = sley__result(task->fn(task->arg));
    loop->task = caller;
    sley__op_end(&task->op, loop, result);
}

/* Gives the loop, made if need be; or NULL and why `op` cannot be awaited. */
SLEY__COLD static sley_loop *check_await(sley_op *op, ssize_t *error)
{
    sley_loop *loop = op ? sley_this_loop() : NULL;
    if (loop && loop->task)
        return loop;
    if (loop)
        sley__log("sley_await was called inside a callback: use sley_start with sley_then, or "
                  "start a task");
    sley_discard(op);
    *error = loop ? -EDEADLK : -ENOMEM;
    return NULL;
}

ssize_t sley_await(sley_op *op)
{
    sley_loop *loop = sley__here;
    if (sley__unlikely(!loop || !op || !loop->task)) {
        ssize_t error = 0;
        if (!(loop = check_await(op, &error)))
            return error;
    }
    sley__task *task = loop->task;
    unsigned flags = SLEY__OP_AWAITED;
    if (sley__unlikely(sley__op_cancelled(&task->op)))
        flags |= sley__op_flags_when_cancelled(op);

    ssize_t result;
    if (op->cls == &yield_class && flags == SLEY__OP_AWAITED) {
        /* The fiber's own job stands in for the op's, and saves a second trip through the queue. */
        sley__record_free(op, sizeof(yield_op));
        sley__loop_queue(loop, &task->fiber->job);
        park(loop, task);
        result = sley__op_cancelled(&task->op) ? -ECANCELED : 0;
    } else {
        bool lends = op->flags & SLEY__OP_LENDS;
        task->awaited = op;
        result = sley__op_start(op, loop, &task->op, flags);
        if (result != SLEY__PENDING) {
            task->awaited = NULL;
            task->result = result;
        } else if (loop->inline_task) {
            call_inline(loop, task);
        }
        sley__fiber *fiber = task->fiber;
        if (task->awaited) {
            task->parked = true;
            park(loop, task);
        } else if (!lends && ++fiber->streak % CLOCK_STRIDE == 0 && streak_is_over(fiber)) {
            sley__loop_queue(loop, &fiber->job);
            park(loop, task);
        }
        result = task->result;
    }
    if (sley__unlikely(task == &loop->thread))
        sley__loop_leave(loop);
    return result;
}

/* ---- The task as an op ---- */

static sley__context *run_task(void *arg)
{
    sley_loop *loop = sley__here;
    sley__task *task = arg;
    sley__fiber *fiber = task->fiber;
    ssize_t result = sley__result(task->fn(task->arg));
    loop->task = NULL;
    if (fiber->starter) {
        task->result = result;
        task->fiber = NULL;
    } else {
        sley__op_end(&task->op, loop, result);
    }
    sley__context *next = successor(loop, fiber);
    sley__stacks_put(loop, fiber);
    return next;
}

static ssize_t task_start(sley_op *op, sley_loop *loop)
{
    sley__task *task = (sley__task *)op, *starter = loop->task;
    task->scope = sley__scope_of(op);
    sley__alarms_settle(&loop->alarms);
    if (op->flags & SLEY__OP_AWAITED && !task->shelf) {
        loop->inline_task = task;
        return SLEY__PENDING;
    }
    sley__fiber *fiber =
        sley__stacks_take(loop, task->shelf ? task->shelf : loop->stacks.default_shelf);
    if (sley__unlikely(!fiber))
        return loop->refusal = -ENOMEM;

    sley__context here;
    fiber->job.run = resume;
    fiber->starter = &here;
    fiber->streak = 0;
    task->fiber = fiber;
    loop->task = task;
    sley__context_launch(&here, &fiber->stack, fiber, run_task, task);
    loop->task = starter;
    loop->refusal = 0;
    sley__alarms_settle(&loop->alarms);
    return task->fiber ? SLEY__PENDING : task->result;
}

static void task_cancel(sley_op *op, sley_loop *loop)
{
    sley__task *task = (sley__task *)op;
    if (task->awaited)
        sley__op_cancel(task->awaited, loop);
}

static ssize_t task_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    (void)index;
    sley__task *task = (sley__task *)op;
    task->awaited = NULL;
    task->result = result;
    if (task->parked) {
        task->parked = false;
        sley__loop_queue(loop, &task->fiber->job);
    }
    return SLEY__PENDING;
}

const sley__op_class sley__task_class = {"task", task_start,       task_cancel,
                                         NULL,   task_child_ended, true};

SLEY__INLINE sley__task *task_new(sley_task_fn *fn, void *arg, size_t size)
{
    sley__task *task = sley__op_new(&sley__task_class, size);
    if (task) {
        task->op.flags = SLEY__OP_HAS_TASK;
        task->awaited = NULL;
        task->fn = fn;
        task->arg = arg;
        task->shelf = 0;
        task->parked = false;
    }
    return task;
}

SLEY__COLD static sley_op *misused(const char *why)
{
    sley__log("%s", why);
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
    if ((((sley__task *)task)->shelf = (uint8_t)sley__shelf_for(bytes)))
        return task;
    sley_discard(task);
    return sley__op_ready(-EINVAL);
}

bool sley_cancelled(void)
{
    sley_loop *loop = sley__here;
    if (!loop)
        return false;
    return loop->task ? sley__op_cancelled(&loop->task->op) : sley__loop_scope(loop)->cancelled;
}

sley__task *sley__task_awaiting(const sley_op *op)
{
    if (!(op->flags & SLEY__OP_AWAITED))
        return NULL;
    while (op->parent->cls != &sley__task_class)
        op = op->parent;
    return (sley__task *)op->parent;
}

bool sley__op_awaited_by_thread(const sley_op *op, const sley_loop *loop)
{
    /* Nobody awaits a scope's members. */
    for (; op->parent && op->parent->cls != &sley__task_class; op = op->parent)
        if (op->parent->cls->child_ended == sley__scope_child_ended &&
            op->index != SLEY__SCOPE_BODY)
            return false;
    return op->parent == &loop->thread.op;
}
