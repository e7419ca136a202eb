/* Awaits an op: starts it, and parks the caller until it has ended. */
#include "core/task/coroutine.h"
#include "core/task/fairness.h"
#include "core/task/park.h"
#include "core/task/yield.h"

#include <sley/library.h>

/* Runs the task that `caller` awaits as a function call, on the caller's stack. */
__attribute__((noinline)) static void call_task(sley_loop *loop, sley__task *caller)
{
    sley__task *task = loop->callee;
    bool is_traced = sley__unlikely(sley__observing) && caller->fiber == &loop->thread_fiber;
    sley__fp_mode fp_mode = sley__fp_mode_get();
    if (caller == loop->plain_task)
        loop->fp_mode = fp_mode;
    loop->callee = NULL;
    task->fiber = caller->fiber;
    loop->task = task;
    if (is_traced)
        sley__inspect_thread_runs(loop, task);
    ssize_t result;
    SLEY__CALL_USER(result = sley__result(task->fn(task->arg)));
    if (is_traced)
        sley__inspect_thread_runs(loop, caller);
    sley__fp_mode_exchange(fp_mode);
    loop->task = caller;
    sley__op_end(&task->op, loop, result);
}

/* Ends an await with `result`, once everything that is ready has had a turn. */
SLEY__INLINE ssize_t give_way(sley_loop *loop, sley__task *task, ssize_t result)
{
    task->result = result;
    task->last_await = SLEY__TASK_AWAKE;
    sley__loop_queue(loop, &task->fiber->job);
    return sley__task_park(loop, task);
}

/* Starts `op`, and gives its result once it has ended. */
SLEY__INLINE ssize_t start_and_wait(sley_loop *loop, sley__task *task, sley_op *op, unsigned flags,
                                    bool may_yield_after)
{
    task->awaited = op;
    ssize_t result = sley__op_start(op, loop, &task->op, flags);
    if (result == SLEY__PENDING) {
        if (sley__unlikely(loop->callee))
            call_task(loop, task);
        if (task->awaited) {
            task->last_await = SLEY__TASK_PARKED;
            return sley__task_park(loop, task);
        }
        result = task->result;
    }
    task->awaited = NULL;
    if (may_yield_after && sley__task_must_yield(loop, task->fiber))
        return give_way(loop, task, result);
    return sley__await_leave(loop, task, result);
}

/* For sley_peek(), which lends bytes that may be gone once its caller has parked. So a task whose
 * turn is over gives way before the peek instead of after it. */
__attribute__((noinline)) static ssize_t await_loan(sley_loop *loop, sley__task *task, sley_op *op,
                                                    unsigned flags)
{
    if (!sley__task_must_yield(loop, task->fiber))
        return start_and_wait(loop, task, op, flags, false);
    (void)give_way(loop, task, 0);
    return sley_await(op);
}

/* For an await that is its thread's first use of sley, that has no op, or that is in a callback.
 * A task whose op could not be allocated yields. Otherwise one that retries in a loop would hold up
 * the tasks that can free memory. */
SLEY__COLD static ssize_t await_slowly(sley_op *op)
{
    sley_loop *loop = op ? sley_this_loop() : sley__tls.loop;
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

/* Under SLEY_DEBUG, lets an op say that it will not start because its awaiter is cancelled. */
static void report_skipped(const sley_op *op)
{
    while (sley__op_is_wrapper(op) && ((const sley__wrapper *)op)->child)
        op = ((const sley__wrapper *)op)->child;
    if (op->cls->report_skipped)
        op->cls->report_skipped(op);
}

/* For a task that is cancelled, runs under SLEY_DEBUG or is simulated. Gives more flags to start
 * `op` with. */
SLEY__COLD static unsigned prepare_await(const sley__task *task, const sley_op *op)
{
    unsigned preemptible = task->op.flags & SLEY__OP_PREEMPTIBLE;
    if (preemptible)
        (void)sley__thread_preempt();
    if (sley__op_watch && sley__op_cancelled(&task->op) && !(op->flags & SLEY__OP_RESISTS))
        report_skipped(op);
    return preemptible | sley__op_watch |
           (sley__op_cancelled(&task->op) ? sley__op_flags_when_cancelled(op) : 0);
}

/* The fiber's own job stands in for the op's, which saves a trip through the queue. */
SLEY__INLINE ssize_t await_yield(sley_loop *loop, sley__task *task)
{
    task->last_await = SLEY__TASK_YIELDED;
    task->result = 0;
    sley__loop_queue(loop, &task->fiber->job);
    return sley__task_park(loop, task);
}

__attribute__((noinline)) static ssize_t await_op(sley_op *op, sley_loop *loop, sley__task *task,
                                                  unsigned flags)
{
    if (sley__unlikely(op->flags & SLEY__OP_LENDS))
        return await_loan(loop, task, op, flags);
    return start_and_wait(loop, task, op, flags, true);
}

/* For what sley_await() cannot do without a call, and so without saving registers. */
__attribute__((noinline)) static ssize_t await_with_care(sley_op *op, sley_loop *loop,
                                                         sley__task *task)
{
    if (sley__op_cancelled(&task->op) || op->cls != &sley__yield_class)
        return await_op(op, loop, task, SLEY__OP_AWAITED | prepare_await(task, op));
    sley__record_free(op, sizeof(sley__yield));
    return await_yield(loop, task);
}

ssize_t sley_await(sley_op *op)
{
    sley_loop *loop = sley__tls.loop;
    if (sley__unlikely(!loop || !op || !loop->task))
        return await_slowly(op);
    sley__task *task = loop->task;
    if (sley__unlikely(task->op.flags &
                       (SLEY__OP_CANCELLED | SLEY__OP_WATCHED | SLEY__OP_PREEMPTIBLE)))
        return await_with_care(op, loop, task);
    if (op->cls != &sley__yield_class)
        return await_op(op, loop, task, SLEY__OP_AWAITED);
    if (sley__unlikely(loop->in_host || !sley__record_try_free(op, sizeof(sley__yield))))
        return await_with_care(op, loop, task);
    return await_yield(loop, task);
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
    for (; op->parent && !sley__op_runs_code(op->parent); op = op->parent)
        if (sley__op_is_scope(op->parent) && op->index != SLEY__SCOPE_BODY)
            return false;
    return op->parent == &loop->plain_task->op;
}
