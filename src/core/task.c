/* Tasks: how they start, await, park and end. */
#include "core/task.h"

#include "core/tick.h"

#include <sley/library.h>
#include <sley/strand.h>

#include <assert.h>
#include <string.h>

/* A turn whose awaits keep ending at once is cut after this many of them, or this long. The clock
 * is read at every CLOCK_STRIDE. */
enum { STREAK_LIMIT = 256, CLOCK_STRIDE = 4 };
#define STREAK_TIME SLEY_MS(5)

/* ---- Parking ---- */

/* Whoever switches to a fiber does all that its await has left to do, and hands over the result.
 * So the await can end in a tail call. */
SLEY__INLINE ssize_t begin_turn(sley_loop *loop, sley__fiber *fiber)
{
    sley__task *task = loop->task = fiber->task;
    fiber->streak = 0;
    return task->result;
}

static void resume(sley__job *job, sley_loop *loop)
{
    sley__fiber *fiber = (sley__fiber *)job;
    loop->turns++;
    sley__context_switch(&loop->thread_fiber.context, &fiber->context, begin_turn(loop, fiber));
    loop->task = NULL;
    sley__alarms_settle(&loop->alarms);
}

const sley__task *sley__job_task(const sley__job *job)
{
    return job->run == resume ? ((const sley__fiber *)job)->task : NULL;
}

/* If a task's turn is next, a fiber that parks or ends goes straight there. Otherwise, NULL. */
SLEY__INLINE sley__fiber *take_successor(sley_loop *loop)
{
    if (!sley__queue_empty(&loop->deferred) || sley__loop_halted(loop) ||
        (sley__queue_empty(&loop->tick) && !sley__loop_roll_over(loop)) ||
        loop->tick.first->run != resume)
        return NULL;
    loop->turns++;
    sley__fiber *next = (sley__fiber *)sley__queue_pop(&loop->tick);
    if (loop->tick.first) { /* Probably another fiber, with its frames just below it. */
        for (size_t line = 0; line < 3; line++)
            __builtin_prefetch((char *)loop->tick.first - line * SLEY__CACHE_LINE);
    }
    return next;
}

SLEY__INLINE void return_to_starter(sley_loop *loop, const sley__fiber *fiber)
{
    loop->task = fiber->starter_task;
    loop->refusal = 0;
    sley__alarms_settle(&loop->alarms);
}

static ssize_t leave_await(sley_loop *loop, const sley__task *task, ssize_t result)
{
    if (sley__unlikely(task == &loop->thread))
        sley__loop_leave(loop);
    return result;
}

__attribute__((noinline)) static ssize_t park_thread(sley_loop *loop)
{
    sley__loop_run(loop, SLEY__GOAL_AWAIT, SIZE_MAX);
    ssize_t result = begin_turn(loop, &loop->thread_fiber);
    return leave_await(loop, loop->task, result);
}

SLEY__INLINE ssize_t park_fiber(sley_loop *loop, sley__fiber *fiber)
{
    if (!fiber->parked_before) {
        fiber->parked_before = true;
        return_to_starter(loop, fiber);
        return sley__context_switch(&fiber->context, &fiber->starter, SLEY__PENDING);
    }
    sley__fiber *next = take_successor(loop);
    if (!next)
        return sley__context_switch(&fiber->context, &loop->thread_fiber.context, 0);
    ssize_t result = begin_turn(loop, next);
    return next == fiber ? result : sley__context_switch(&fiber->context, &next->context, result);
}

SLEY__COLD static ssize_t park_amid_exceptions(sley_loop *loop, sley__fiber *fiber)
{
    sley__exceptions aside = sley__exceptions_take(loop->exceptions);
    ssize_t result = park_fiber(loop, fiber);
    *loop->exceptions = aside;
    return result;
}

SLEY__INLINE ssize_t park_any(sley_loop *loop, sley__fiber *fiber)
{
    if (fiber == &loop->thread_fiber)
        return park_thread(loop);
    if (sley__exceptions_active(loop->exceptions))
        return park_amid_exceptions(loop, fiber);
    return park_fiber(loop, fiber);
}

SLEY__COLD static ssize_t park_observed(sley_loop *loop, sley__fiber *fiber)
{
    if (fiber != &loop->thread_fiber)
        return park_any(loop, fiber);
    ssize_t result = park_thread(loop);
    sley__sight_thread_runs(loop, fiber->task);
    return result;
}

__attribute__((noinline)) static ssize_t park_with_care(sley_loop *loop, sley__fiber *fiber)
{
    if (sley__unlikely(sley__observing))
        return sley__sight_park(loop, fiber, park_observed);
    return park_any(loop, fiber);
}

/* Gives the task's `result` once the fiber's job has been queued and its turn has come. */
SLEY__INLINE ssize_t park(sley_loop *loop, sley__task *task)
{
    sley__fiber *fiber = task->fiber;
    fiber->task = task;
    if (fiber->parks_with_care)
        return park_with_care(loop, fiber);
    return park_fiber(loop, fiber);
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
    sley_ns now = sley__coarse_now();
    if (fiber->streak == CLOCK_STRIDE)
        fiber->streak_began = now;
    return fiber->streak >= STREAK_LIMIT || now - fiber->streak_began > STREAK_TIME;
}

SLEY__COLD static ssize_t call_observed(sley_loop *loop, const sley__task *task)
{
    bool on_thread = task->fiber == &loop->thread_fiber;
    if (on_thread)
        sley__sight_thread_runs(loop, task);
    ssize_t result = task->fn(task->arg);
    sley__bar_exceptions();
    if (on_thread)
        sley__sight_thread_runs(loop, sley__task_awaiting(&task->op));
    return result;
}

static void call_inline(sley_loop *loop, sley__task *caller)
{
    sley__task *task = loop->inline_task;
    loop->inline_task = NULL;
    task->fiber = caller->fiber;
    loop->task = task;
    ssize_t result = sley__result(sley__unlikely(sley__observing) ? call_observed(loop, task)
                                                                  : task->fn(task->arg));
    sley__bar_exceptions();
    loop->task = caller;
    sley__op_end(&task->op, loop, result);
}

/* For an await that is its thread's first use of sley, or that cannot be done. */
/* Ends an await with `result`, once everything that is ready has had a turn. */
SLEY__INLINE ssize_t give_way(sley_loop *loop, sley__task *task, ssize_t result)
{
    task->result = result;
    task->last_await = SLEY__TASK_AWAKE;
    sley__loop_queue(loop, &task->fiber->job);
    return park(loop, task);
}

/* With no memory it gives way, or a task that tries again would hold up those that can free some.
 */
SLEY__COLD static ssize_t await_oddly(sley_op *op)
{
    sley_loop *loop = op ? sley_this_loop() : sley__here;
    if (loop && loop->task)
        return op ? sley_await(op) : give_way(loop, loop->task, -ENOMEM);
    if (!op)
        return -ENOMEM;
    if (loop)
        sley_log("sley_await was called inside a callback: use sley_start with sley_then, or "
                 "start a task");
    sley_discard(op);
    return loop ? -EDEADLK : -ENOMEM;
}

ssize_t sley_await(sley_op *op)
{
    sley_loop *loop = sley__here;
    if (sley__unlikely(!loop || !op || !loop->task))
        return await_oddly(op);
    sley__task *task = loop->task;
    unsigned flags = SLEY__OP_AWAITED;
    if (sley__unlikely(task->op.flags & (SLEY__OP_CANCELLED | SLEY__OP_WATCHED)) &&
        (sley__op_cancelled(&task->op) || op->cls != &yield_class)) {
        flags |= sley__op_watch |
                 (sley__op_cancelled(&task->op) ? sley__op_flags_when_cancelled(op) : 0);
    } else if (op->cls == &yield_class) {
        /* The fiber's own job stands in for the op's, which saves a trip through the queue. */
        sley__record_free(op, sizeof(yield_op));
        task->last_await = SLEY__TASK_YIELDED;
        task->result = 0;
        sley__loop_queue(loop, &task->fiber->job);
        return park(loop, task);
    }

    bool lends = op->flags & SLEY__OP_LENDS;
    task->awaited = op;
    ssize_t result = sley__op_start(op, loop, &task->op, flags);
    if (result == SLEY__PENDING) {
        if (loop->inline_task)
            call_inline(loop, task);
        if (task->awaited) {
            task->last_await = SLEY__TASK_PARKED;
            return park(loop, task);
        }
        result = task->result;
    }
    task->awaited = NULL;
    sley__fiber *fiber = task->fiber;
    if (lends || ++fiber->streak % CLOCK_STRIDE || !streak_is_over(fiber))
        return leave_await(loop, task, result);
    return give_way(loop, task, result);
}

/* ---- The task as an op ---- */

/* A `member` is one whose starter does not hear of its end, even if that comes at once. */
SLEY__INLINE ssize_t run(sley__task *task, bool observed, bool member)
{
    sley_loop *loop = sley__here;
    sley__fiber *fiber = task->fiber;
    ssize_t result = sley__result(task->fn(task->arg));
    sley__bar_exceptions();
    if (observed)
        sley__sight_pause(task);
    if (!fiber->parked_before) {
        return_to_starter(loop, fiber);
        if (member)
            sley__op_end(&task->op, loop, result);
        sley__stacks_put(loop, fiber);
        return member ? 0 : result;
    }
    loop->task = NULL;
    sley__op_end(&task->op, loop, result);
    sley__stacks_put(loop, fiber);
    sley__fiber *next = take_successor(loop);
    if (!next)
        sley__context_exit(&loop->thread_fiber.context, 0);
    sley__context_exit(&next->context, begin_turn(loop, next));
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
        sley__sight_launch(task->fiber);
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
    return sley__unlikely(loop->exceptions) &&
           (sley__observing || sley__exceptions_active(loop->exceptions));
}

SLEY__INLINE unsigned shelf_of(const sley__task *task, const sley_loop *loop)
{
    return task->shelf ? task->shelf : loop->stacks.default_shelf;
}

SLEY__INLINE void move_in(sley__task *task, sley_loop *loop, sley__fiber *fiber)
{
    fiber->job.run = resume;
    fiber->parked_before = false;
    fiber->parks_with_care = loop->exceptions != NULL;
    fiber->streak = 0;
    fiber->starter_task = loop->task;
    task->fiber = fiber;
    loop->task = task;
}

static ssize_t task_start(sley_op *op, sley_loop *loop)
{
    sley__task *task = (sley__task *)op;
    task->scope = sley__scope_of(op);
    sley__alarms_settle(&loop->alarms);
    if (op->flags & SLEY__OP_AWAITED && !task->shelf) {
        loop->inline_task = task;
        return SLEY__PENDING;
    }
    sley__fiber *fiber = sley__stacks_take(loop, shelf_of(task, loop));
    if (sley__unlikely(!fiber))
        return loop->refusal = -ENOMEM;
    move_in(task, loop, fiber);
    return needs_care(loop) ? launch_with_care(loop, task) : launch(fiber, run_task, task);
}

bool sley__task_can_launch(const sley_op *op, const sley_loop *loop)
{
    return op->cls == &sley__task_class && sley__loop_in_turn(loop) && !needs_care(loop) &&
           loop->stacks.shelves[shelf_of((const sley__task *)op, loop)].idle.last;
}

static_assert((int)SLEY__PENDING == 0, "a member that parks gives its starter 0");

int sley__task_launch(sley_op *op, sley_loop *loop)
{
    sley__task *task = (sley__task *)op;
    sley__scope *scope = task->scope = sley__loop_scope(loop);
    op->parent = &scope->branch.op;
    op->flags |= (uint16_t)sley__scope_admit(scope, loop);
    sley__branch_list(&scope->branch, op);
    sley__alarms_settle(&loop->alarms);
    sley__fiber *fiber = sley__shelf_take(&loop->stacks.shelves[shelf_of(task, loop)]);
    move_in(task, loop, fiber);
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

const sley__op_class sley__task_class = {"task", task_start, task_cancel, NULL, NULL, true, NULL};

SLEY__INLINE sley__task *task_new(sley_task_fn *fn, void *arg, size_t size)
{
    sley__task *task = sley__op_new(&sley__task_class, size);
    if (task) {
        task->op.flags = SLEY__OP_HAS_TASK;
        task->awaited = NULL;
        task->fn = fn;
        task->arg = arg;
        task->shelf = 0;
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
