/* An op on a handle: it keeps the handle's memory alive, and waits in one of the handle's lists. */
#include "io/handle/bound_op.h"

void sley__bound_op_destroy(sley_op *op)
{
    sley__binding *binding = ((sley__bound_op *)op)->binding;
    sley__op_free(op);
    sley__binding_unref(binding);
}

void sley__bound_op_end_all(sley__list *list, sley_loop *loop, ssize_t result)
{
    for (sley__bound_op *op; (op = sley__bound_op_first(list));)
        sley__bound_op_end(op, list, loop, result);
}
