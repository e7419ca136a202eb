/* The ops whose result the user gives: ready and translate. */
#include "core/loop/turn.h"

#include <sley/coroutine.h>

sley_op *sley_ready(ssize_t result) { return sley__op_ready(sley__result(result)); }

typedef struct translate {
    sley__wrapper wrapper;
    sley_translate_fn *fn;
    void *arg;
    ssize_t result;
} translate;

static void call_fn(sley_op *op)
{
    translate *self = (translate *)op;
    self->result = sley__result(self->fn(self->result, self->arg));
}

static ssize_t translate_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    translate *self = (translate *)op;
    self->result = sley__wrapper_child_ended(op, loop, index, result);
    sley__call_hook(call_fn, op, loop);
    return self->result;
}

static ssize_t translate_start(sley_op *op, sley_loop *loop)
{
    ssize_t result = sley__wrapper_start_child((sley__wrapper *)op, loop);
    return result == SLEY__PENDING ? result : translate_child_ended(op, loop, 0, result);
}

static void translate_destroy(sley_op *op)
{
    translate *self = (translate *)op;
    if (self->wrapper.child) {
        sley__op_destroy(self->wrapper.child);
        SLEY__CALL_USER(self->fn(-ECANCELED, self->arg));
    }
    sley__op_free(op);
}

sley_op *sley_translate(sley_op *op, sley_translate_fn *fn, void *arg)
{
    static const sley__op_class cls = {.name = "translate",
                                       .start = translate_start,
                                       .cancel = sley__wrapper_cancel,
                                       .destroy = translate_destroy,
                                       .child_ended = translate_child_ended,
                                       .starts_cancelled = true,
                                       .keeps_result = true,
                                       .transparent = true};
    if (!fn)
        return op;
    translate *self = sley__wrapper_new(&cls, sizeof *self, op);
    if (!self) {
        SLEY__CALL_USER(fn(-ENOMEM, arg));
        return NULL;
    }
    self->fn = fn;
    self->arg = arg;
    return &self->wrapper.op;
}
