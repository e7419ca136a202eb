/* Ends and cancels ops. */
#include "core/loop/loop.h"

void sley__op_end(sley_op *op, sley_loop *loop, ssize_t result)
{
    if (sley__unlikely(loop->frozen))
        return;
    do {
        sley_op *parent = op->parent;
        uint32_t index = op->index;
        if (op->flags & SLEY__OP_LISTED)
            sley__list_remove(&((sley__branch *)parent)->children, &op->link);
        sley__op_destroy(op);
        op = parent;
        if (op->cls == &sley__task_class) {
            sley__task_wake((sley__task *)op, loop, result);
            return;
        }
        result = op->cls->child_ended(op, loop, index, result);
    } while (result != SLEY__PENDING);
}

typedef struct op_call {
    void (*fn)(sley_op *op);
    sley_op *op;
} op_call;

static ssize_t make_call(void *arg)
{
    const op_call *call = arg;
    call->fn(call->op);
    return 0;
}

void sley__op_call_on_new_stack(void (*fn)(sley_op *op), sley_op *op, sley_loop *loop)
{
    sley__fiber *fiber = sley__stacks_take(loop, SLEY__STACK_CLASS_DEFAULT);
    if (!fiber) {
        fn(op);
        return;
    }
    op_call call = {fn, op};
    sley__context_launch(&fiber->starter, &fiber->stack, fiber, make_call, &call);
    sley__stacks_put(loop, fiber);
}

static void go_on_cancelling(sley_op *op) { op->cls->cancel(op, sley__tls.loop); }

void sley__op_cancel(sley_op *op, sley_loop *loop)
{
    if (sley__op_cancelled(op))
        return;
    op->flags |= SLEY__OP_CANCELLED;
    if (!op->cls->cancel)
        return;
    if (sley__likely(++loop->nesting % SLEY__MAX_NESTING))
        op->cls->cancel(op, loop);
    else
        sley__op_call_on_new_stack(go_on_cancelling, op, loop);
    loop->nesting--;
}

void sley_discard(sley_op *op)
{
    if (op)
        sley__op_destroy(op);
}

typedef struct ready_op {
    sley_op op;
    ssize_t result;
} ready_op;

static ssize_t ready_start(sley_op *op, sley_loop *loop)
{
    (void)loop;
    return ((ready_op *)op)->result;
}

sley_op *sley__op_ready(ssize_t result)
{
    static const sley__op_class cls = {.name = "ready", .start = ready_start};
    ready_op *self = sley__op_new(&cls, sizeof *self);
    if (self)
        self->result = result;
    return (sley_op *)self;
}

ssize_t sley__op_stay_pending(sley_op *op, sley_loop *loop)
{
    (void)op, (void)loop;
    return SLEY__PENDING;
}

void sley__op_leave_on_stack(sley_op *op) { (void)op; }
