/* What ops with children share. */
#include "core/op/parent.h"

#include "core/loop/loop.h"

#include <sley/library.h>

static ssize_t too_high_start(sley_op *op, sley_loop *loop)
{
    (void)op;
    sley_log(
        "ops are nested more than %d deep: pass many children to one combinator, or use a task",
        SLEY__OP_MAX_HEIGHT);
    return loop->start_error = -E2BIG;
}

sley_op *sley__op_too_high(sley_op *op)
{
    static const sley__op_class cls = {.name = "too deep", .start = too_high_start};
    sley_discard(op);
    op = sley__op_new(&cls, sizeof *op);
    if (op)
        op->height = SLEY__OP_MAX_HEIGHT; /* So that no parent can hide the failure. */
    return op;
}

ssize_t sley__wrapper_start(sley_op *op, sley_loop *loop)
{
    return sley__wrapper_start_child((sley__wrapper *)op, loop);
}

void sley__wrapper_cancel(sley_op *op, sley_loop *loop)
{
    sley__wrapper *self = (sley__wrapper *)op;
    if (self->child)
        sley__op_cancel(self->child, loop);
}

SLEY__COLD static void destroy_both(sley_op *op, sley_op *child)
{
    sley__op_destroy(child);
    sley__op_free(op);
}

void sley__wrapper_destroy(sley_op *op)
{
    sley_op *child = ((sley__wrapper *)op)->child;
    if (sley__unlikely(child))
        destroy_both(op, child);
    else
        sley__op_free(op);
}

ssize_t sley__wrapper_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    (void)loop, (void)index;
    ((sley__wrapper *)op)->child = NULL;
    return result;
}

/* Cancelling one child can end any other, so no place in the list is kept across it. Each child
 * goes to the back instead, and the sweep is over when a swept one comes round. */
void sley__branch_sweep(sley__branch *self, sley_loop *loop)
{
    while (!sley__list_empty(&self->children)) {
        sley_op *child = sley__child_at(self->children.first);
        if (child->flags & SLEY__OP_SWEPT)
            return;
        child->flags |= SLEY__OP_SWEPT;
        if (sley__list_has_several(&self->children))
            sley__list_push(&self->children, sley__list_pop(&self->children));
        sley__op_cancel(child, loop);
    }
}
