/* sley_with() and sley_context(): values that a scope passes on to all that runs inside it. */
#include "core/loop/loop.h"

#include <sley/context.h>

typedef struct with {
    sley__scope scope;
    sley__context_value entry;
} with;

static ssize_t with_start(sley_op *op, sley_loop *loop)
{
    with *self = (with *)op;
    sley__scope_inherit(&self->scope);
    /* A value that is added inside sley_scope_ok() must not hide failures from it. */
    self->scope.fail_fast = sley__scope_of(op)->fail_fast;
    self->entry.outer = self->scope.context;
    self->scope.context = &self->entry;
    return sley__scope_start_body(&self->scope, loop, op->flags & SLEY__OP_TO_ONLY_CHILD);
}

sley_op *sley_with(const void *key, void *value, sley_op *op)
{
    static const sley__op_class cls = {SLEY__SCOPE_OP("with"), .start = with_start};
    with *self = sley__scope_new(&cls, sizeof *self, op);
    if (self)
        self->entry = (sley__context_value){.key = key, .value = value};
    return (sley_op *)self;
}

void *sley_context(const void *key)
{
    sley_loop *loop = sley__tls.loop;
    const sley__context_value *entry =
        loop ? sley__context_find(sley__loop_scope(loop)->context, key) : NULL;
    if (!entry && sley__tls.blocking_call)
        entry = sley__context_find(sley__tls.blocking_call->context, key);
    return entry ? entry->value : NULL;
}
