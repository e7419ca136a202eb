/* Scopes, which own the ops that are started beside their starter. */
#include "core/op/scope.h"

#include "core/loop/loop.h"
#include "core/task/coroutine.h"
#include "memory/reserve.h"
#include "platform/io/clock.h"

#include <sley/library.h>
#include <sley/scope.h>
#include <sley/time.h>

/* Field by field, since GCC clears a struct of this size with a string instruction, which is slow.
 */
void sley__scope_init(sley__scope *scope, const sley__scope_kind *kind, sley_op *body)
{
    scope->branch.children = scope->waiters = (sley__list){0};
    scope->branch.live = scope->members = 0;
    scope->body = body;
    scope->kind = kind;
    scope->strand = NULL;
    scope->context = NULL;
    scope->timer = NULL;
    scope->result = scope->failure = 0;
    scope->remote_wait_count = 0;
    scope->cancelled = scope->fail_fast = scope->closed_to_wait = false;
    scope->reach = SLEY__REACH_ALL;
}

sley__scope *sley__scope_of(const sley_op *op)
{
    for (;; op = op->parent) {
        if (op->parent->cls == &sley__task_class)
            return ((sley__task *)op->parent)->scope;
        if (sley__op_is_scope(op->parent))
            return (sley__scope *)op->parent;
        if (op->parent->cls == &sley__coroutine_class)
            return ((sley__coroutine *)op->parent)->scope;
    }
}

bool sley__scope_in_body(const sley_op *op)
{
    while (!sley__op_is_scope(op->parent))
        op = op->parent;
    return op->index == SLEY__SCOPE_BODY && !((sley__scope *)op->parent)->closed_to_wait;
}

sley__reach sley__scope_reach(const sley_op *op)
{
    bool shielded = false;
    for (op = op->parent; !sley__op_is_scope(op); op = op->parent)
        shielded |= (op->flags & SLEY__OP_RESISTS) != 0;
    sley__reach reach = ((const sley__scope *)op)->reach;
    return shielded && reach == SLEY__REACH_ALL ? SLEY__REACH_MEMBERS : reach;
}

static sley__reserve spare_timers;

void sley__scope_drop_timer(sley__scope *scope, sley_loop *loop)
{
    if (sley__likely(!scope->timer))
        return;
    sley__alarm_clear(&scope->timer->alarm, loop);
    sley__reserve_free(&spare_timers, scope->timer, sizeof *scope->timer);
    scope->timer = NULL;
}

/* Gives up one count in `live`, and gives the scope's result if that was the last. */
static ssize_t release(sley__scope *scope, sley_loop *loop)
{
    if (--scope->branch.live)
        return SLEY__PENDING;
    if (sley__unlikely(scope->timer))
        sley__scope_drop_timer(scope, loop);
    return scope->result;
}

static void end_if_over(sley__scope *scope, sley_loop *loop, ssize_t result)
{
    if (result != SLEY__PENDING)
        sley__op_end(&scope->branch.op, loop, result);
}

static void cancel_inside(sley__scope *scope, sley_loop *loop, bool body_too)
{
    scope->branch.live++;
    scope->cancelled = true;
    if (body_too && scope->body)
        sley__op_cancel(scope->body, loop);
    sley__branch_sweep(&scope->branch, loop);
    end_if_over(scope, loop, release(scope, loop));
}

void sley__scope_cancel(sley_op *op, sley_loop *loop)
{
    cancel_inside((sley__scope *)op, loop, true);
}

void sley__scope_cancel_members(sley__scope *scope, sley_loop *loop)
{
    cancel_inside(scope, loop, false);
}

static void cancel_time_has_come(sley__alarm *alarm, sley_loop *loop)
{
    sley__scope *scope = sley__container_of(alarm, sley__scope_timer, alarm)->scope;
    sley__scope_drop_timer(scope, loop);
    sley__op_cancel(&scope->branch.op, loop);
}

/* False if there is no memory. */
static bool cancel_later(sley__scope *scope, sley_loop *loop, sley_ns deadline)
{
    if (scope->timer && scope->timer->alarm.deadline <= deadline)
        return true;
    sley__scope_drop_timer(scope, loop);
    scope->timer = sley__reserve_alloc(&spare_timers, sizeof *scope->timer);
    if (!scope->timer) {
        sley_log("sley_scope_cancel has no memory to wait with, so it cancels the scope now");
        return false;
    }
    *scope->timer = (sley__scope_timer){.scope = scope};
    sley__alarm_set(&scope->timer->alarm, loop, deadline, cancel_time_has_come);
    return true;
}

void sley__scope_cancel_at(sley__scope *scope, sley_loop *loop, sley_ns deadline, ssize_t failure)
{
    if (scope->kind->relay) {
        scope->kind->relay(scope, deadline, failure);
        return;
    }
    if (failure && !scope->failure)
        scope->result = scope->failure = failure;
    if (deadline == 0 || !cancel_later(scope, loop, deadline))
        sley__op_cancel(&scope->branch.op, loop);
}

void sley_scope_cancel(sley_ns after)
{
    sley_loop *loop = sley__loop_get();
    if (loop) {
        sley_ns deadline = after > 0 ? sley__ns_add(sley_now(), after) : 0;
        sley__scope_cancel_at(sley__loop_scope(loop), loop, deadline, 0);
    }
}

static void body_ended(sley__scope *scope, sley_loop *loop, ssize_t result)
{
    scope->body = NULL;
    if (scope->kind->body_ended)
        scope->kind->body_ended(scope, result);
    else if (scope->fail_fast && result < 0)
        sley__scope_cancel_at(scope, loop, 0, result);
    else if (!scope->fail_fast || !scope->failure)
        scope->result = result;
}

/* An op of sley_scope_wait(). */
typedef struct waiter {
    sley_op op;
    sley__link link;
} waiter;

/* Tells whether there are waits or remote waits, and no member that they wait for. */
SLEY__INLINE bool waits_can_end(const sley__scope *scope)
{
    return scope->members == scope->remote_wait_count && !sley__list_empty(&scope->waiters);
}

void sley__scope_end_waits(sley__scope *scope, sley_loop *loop)
{
    scope->branch.live++;
    if (scope->members == scope->remote_wait_count) {
        while (scope->remote_wait_count > 0) {
            scope->remote_wait_count--;
            sley__link *link = sley__list_pop(&scope->waiters);
            sley__remote_wait *remote_wait = sley__container_of(link, sley__remote_wait, link);
            remote_wait->end(remote_wait);
        }
    }
    for (sley__link *link; scope->members == 0 && (link = sley__list_pop(&scope->waiters));)
        sley__op_end(&sley__container_of(link, waiter, link)->op, loop, 0);
    end_if_over(scope, loop, release(scope, loop));
}

SLEY__COLD static void serve_waits(sley__scope *scope, sley_loop *loop)
{
    if (scope->kind->drained)
        scope->kind->drained(scope);
    else
        sley__scope_end_waits(scope, loop);
}

void sley__scope_add_remote_wait(sley__scope *scope, sley_loop *loop,
                                 sley__remote_wait *remote_wait)
{
    sley__list_push_front(&scope->waiters, &remote_wait->link);
    scope->remote_wait_count++;
    if (waits_can_end(scope))
        serve_waits(scope, loop);
}

/* A member that was cancelled alone, through its future, has not failed. */
SLEY__COLD static void member_failed(sley__scope *scope, sley_loop *loop, ssize_t result)
{
    if (result == -ECANCELED && !scope->cancelled)
        return;
    if (scope->fail_fast)
        sley__scope_cancel_at(scope, loop, 0, result);
    if (!scope->failure && scope->reach != SLEY__REACH_NOTHING)
        scope->failure = result;
}

ssize_t sley_scope_failure(void)
{
    return sley__tls.loop ? sley__loop_scope(sley__tls.loop)->failure : 0;
}

SLEY__INLINE void member_ended(sley__scope *scope, sley_loop *loop, ssize_t result)
{
    if (sley__unlikely(result < 0))
        member_failed(scope, loop, result);
    scope->members--;
    if (waits_can_end(scope))
        serve_waits(scope, loop);
}

ssize_t sley__scope_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    sley__scope *scope = (sley__scope *)op;
    if (index == SLEY__SCOPE_BODY)
        body_ended(scope, loop, result);
    else
        member_ended(scope, loop, result);
    return release(scope, loop);
}

ssize_t sley__scope_start_body(sley__scope *scope, sley_loop *loop, unsigned flags)
{
    sley_op *op = &scope->branch.op;
    scope->branch.live = 1;
    scope->body->index = SLEY__SCOPE_BODY;
    ssize_t result = sley__op_start(scope->body, loop, op, flags);
    if (result == SLEY__PENDING)
        return result;
    return sley__scope_child_ended(op, loop, SLEY__SCOPE_BODY, result);
}

void sley__scope_member_ended_at_once(sley__scope *scope, sley_loop *loop, ssize_t result)
{
    member_ended(scope, loop, result);
    end_if_over(scope, loop, release(scope, loop));
}

ssize_t sley__scope_adopt(sley__scope *scope, sley_loop *loop, sley_op *op)
{
    unsigned flags = sley__scope_count_member(scope, loop);
    ssize_t result = sley__branch_start(&scope->branch, loop, op, flags);
    if (result != SLEY__PENDING)
        sley__scope_member_ended_at_once(scope, loop, result);
    return result;
}

void sley__scope_inherit(sley__scope *scope)
{
    const sley__scope *outer = sley__scope_of(&scope->branch.op);
    scope->strand = outer->strand;
    scope->context = outer->context;
    scope->cancelled = sley__op_cancelled(&scope->branch.op);
}

void sley__scope_destroy(sley_op *op)
{
    sley_discard(((sley__scope *)op)->body);
    sley__op_free(op);
}

void *sley__scope_new(const sley__op_class *cls, size_t size, sley_op *body)
{
    static const sley__scope_kind kind = {0};
    sley__scope *scope = sley__parent_new(cls, size, &body);
    if (scope)
        sley__scope_init(scope, &kind, body);
    return scope;
}

static ssize_t scope_start(sley_op *op, sley_loop *loop)
{
    sley__scope_inherit((sley__scope *)op);
    return sley__scope_start_body((sley__scope *)op, loop, op->flags & SLEY__OP_TO_ONLY_CHILD);
}

sley_op *sley_scope(sley_op *op)
{
    static const sley__op_class cls = {SLEY__SCOPE_OP("scope"), .start = scope_start};
    return sley__scope_new(&cls, sizeof(sley__scope), op);
}

sley_op *sley_scope_ok(sley_op *op)
{
    sley__scope *scope = (sley__scope *)sley_scope(op);
    if (scope)
        scope->fail_fast = true;
    return (sley_op *)scope;
}

static ssize_t wait_start(sley_op *op, sley_loop *loop)
{
    (void)loop;
    if (!sley__scope_in_body(op)) {
        sley_log("sley_scope_wait would wait for its own caller: use it in a scope's body, or wrap "
                 "this task in sley_scope");
        return -EDEADLK;
    }
    sley__scope *scope = sley__scope_of(op);
    if (scope->members == 0 && !scope->kind->drained)
        return 0;
    sley__list_push(&scope->waiters, &((waiter *)op)->link);
    if (scope->members == 0)
        scope->kind->drained(scope);
    return SLEY__PENDING;
}

/* If sley_scope_wait() failed for want of memory, its task would return while its children still
 * use its locals. So the process keeps some waits in reserve. */
static sley__reserve spare_waits;

static void return_spare_wait(sley_op *op) { sley__reserve_free(&spare_waits, op, sizeof(waiter)); }

SLEY__COLD static sley_op *take_spare_wait(void)
{
    static const sley__op_class cls = {.name = "scope_wait",
                                       .start = wait_start,
                                       .destroy = return_spare_wait,
                                       .starts_cancelled = true};
    sley_op *op = sley__reserve_take(&spare_waits);
    if (op)
        *op = (sley_op){.cls = &cls};
    return op;
}

sley_op *sley_scope_wait(void)
{
    static const sley__op_class cls = {
        .name = "scope_wait", .start = wait_start, .starts_cancelled = true};
    sley_op *op = sley__op_new(&cls, sizeof(waiter));
    if (sley__unlikely(!op))
        op = take_spare_wait();
    if (op)
        op->flags = SLEY__OP_RESISTS;
    return op;
}
