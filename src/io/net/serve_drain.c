/* Tells a server's connections that its grace has begun. */
#include "io/net/server.h"

#include <sley/context.h>

static const char key;

void sley__drain_attach(sley__drain *drain, sley__scope *scope)
{
    drain->entry = (sley__context_value){.key = &key, .value = drain, .outer = scope->context};
    scope->context = &drain->entry;
}

void sley__drain_begin(sley__drain *drain)
{
    drain->begun = true;
    sley__waiters_wake(sley__wait_list_lock_and_latch(&drain->waits, SIZE_MAX));
}

bool sley_is_draining(void)
{
    const sley__drain *drain = sley_context(&key);
    return drain && drain->begun;
}

static ssize_t draining_start(sley_op *op, sley_loop *loop)
{
    sley__waiter *waiter = (sley__waiter *)op;
    const sley__context_value *entry = sley__context_find(sley__scope_of(op)->context, &key);
    if (!entry)
        return SLEY__PENDING;
    sley__drain *drain = entry->value;
    waiter->list = &drain->waits;
    uintptr_t bits = sley__lock_acquire(&drain->waits.lock);
    bool begun = drain->begun;
    if (!begun)
        sley__waiter_add(waiter, loop);
    sley__lock_release(&drain->waits.lock, bits);
    return begun ? 0 : SLEY__PENDING;
}

static void draining_cancel(sley_op *op, sley_loop *loop)
{
    if (((sley__waiter *)op)->list)
        sley__waiter_cancel(op, loop);
    else
        sley__op_end(op, loop, -ECANCELED);
}

sley_op *sley_draining(void)
{
    static const sley__op_class cls = {
        .name = "draining", .start = draining_start, .cancel = draining_cancel};
    return sley__waiter_new(&cls, sizeof(sley__waiter), NULL);
}
