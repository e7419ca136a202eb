/* SLEY_SCOPE: a scope whose body is the rest of a block of C.
 *
 * It is sley_await(sley_scope(sley_task(...))) in two halves, with both ops on the user's stack, so
 * that it cannot fail. Between the halves the running task is the scope's body, a copy of the task
 * that entered the block. That task counts as awaiting the scope, so its cancel reaches inside. */
#include "core/task/park.h"

#include <sley/library.h>
#include <sley/scope.h>

#include <assert.h>

typedef struct block {
    sley__scope scope;
    sley__task body;
    sley_loop *loop; /* NULL if the block could not be entered. */
} block;

static_assert(sizeof(block) <= sizeof(sley_scope_block), "a block fits its public storage");

/* Makes `task` the one that is running, in place of another on the same stack. */
static void hand_over(sley_loop *loop, sley__task *task)
{
    if (!sley__loop_in_turn(loop))
        loop->plain_task = task;
    loop->task = task;
}

__attribute__((flatten)) sley_scope_block *sley_scope_enter(sley_scope_block *storage,
                                                            bool fail_fast)
{
    static const sley__scope_kind kind = {0};
    static const sley__op_class cls = {.name = "scope",
                                       .cancel = sley__scope_cancel,
                                       .destroy = sley__op_leave_on_stack,
                                       .child_ended = sley__scope_child_ended};
    block *self = (block *)storage;
    sley_loop *loop = sley__loop_get();
    sley__task *task = loop ? loop->task : NULL;
    self->loop = task ? loop : NULL;
    if (!task) {
        if (loop)
            sley_log("SLEY_SCOPE has no effect inside a callback, which cannot wait: start a task");
        return storage;
    }
    uint16_t flags =
        SLEY__OP_AWAITED |
        (task->op.flags & (SLEY__OP_CANCELLED | SLEY__OP_WATCHED | SLEY__OP_PREEMPTIBLE));
    sley_op *op = &self->scope.branch.op;
    *op = (sley_op){.cls = &cls, .parent = &task->op, .flags = flags};
    sley__scope_init(&self->scope, &kind, &self->body.op);
    sley__scope_inherit(&self->scope);
    self->scope.fail_fast = fail_fast;
    self->scope.branch.live = 1;
    sley__task *body = &self->body;
    body->op = (sley_op){
        .cls = &sley__task_class, .parent = op, .index = SLEY__SCOPE_BODY, .flags = flags};
    sley__task_init(body, task->fn, NULL);
    body->fiber = task->fiber;
    body->scope = &self->scope;
    body->is_block = true;
    task->awaited = op;
    hand_over(loop, body);
    return storage;
}

void sley_scope_leave(sley_scope_block **storage)
{
    block *self = (block *)*storage;
    sley_loop *loop = self->loop;
    if (!loop || loop != sley__tls.loop) /* A forked child leaves its parent's ops alone. */
        return;
    sley_op *op = &self->scope.branch.op;
    sley__task *task = (sley__task *)op->parent;
    hand_over(loop, task);
    if (sley__scope_child_ended(op, loop, SLEY__SCOPE_BODY, 0) == SLEY__PENDING) {
        task->last_await = SLEY__TASK_PARKED;
        (void)sley__task_park(loop, task);
    }
    task->awaited = NULL;
}
