/* An op on a handle: it keeps the handle's memory alive, and waits in one of the handle's lists. */
#ifndef SLEY_IO_HANDLE_BOUND_OP_H
#define SLEY_IO_HANDLE_BOUND_OP_H

#include "core/op/op.h"
#include "io/handle/binding.h"

/* The first member of the op's own struct. It holds a reference from its constructor to its
 * `destroy`, so an op that starts after the close still finds the handle, and gives -EBADF. */
typedef struct sley__bound_op {
    sley_op op;
    sley__link link;
    sley__binding *binding;
} sley__bound_op;

/* Allocates `size` bytes that begin with a bound op. NULL if there is no memory. */
SLEY__INLINE void *sley__bound_op_new(const sley__op_class *cls, size_t size,
                                      sley__binding *binding)
{
    sley__bound_op *op = sley__op_new(cls, size);
    if (sley__likely(op)) {
        op->binding = binding;
        sley__binding_ref(binding);
    }
    return op;
}

/* The `destroy` of its class. */
void sley__bound_op_destroy(sley_op *op);

/* The oldest op in `list`, or NULL. To serve an op, use sley__bound_op_next() instead. */
SLEY__INLINE void *sley__bound_op_first(const sley__list *list)
{
    return list->first ? sley__container_of(list->first, sley__bound_op, link) : NULL;
}

/* The op in `list` that is to be served next, or NULL. This enforces the exit rule of binding.h. */
SLEY__INLINE void *sley__bound_op_next(const sley__binding *binding, const sley__list *list)
{
    return sley__binding_is_open(binding) ? sley__bound_op_first(list) : NULL;
}

/* Ending an op can cancel others and close the handle, so the caller holds a reference if it goes
 * on to use the handle. */
SLEY__INLINE void sley__bound_op_end(sley__bound_op *op, sley__list *list, sley_loop *loop,
                                     ssize_t result)
{
    sley__list_remove(list, &op->link);
    sley__op_end(&op->op, loop, result);
}

/* Ends every op in `list` with `result`, oldest first. */
void sley__bound_op_end_all(sley__list *list, sley_loop *loop, ssize_t result);

#endif
