/* Events. */
#include "core/op/waiter.h"

#include <sley/event.h>

#include <assert.h>

enum { SET = 2 }; /* In the lock word. */

typedef struct event {
    sley__wait_list list;
    ssize_t value;
} event;

static_assert(sizeof(event) <= sizeof(sley_event), "an event fits its public struct");

static event *inside(sley_event *e) { return (event *)(void *)e; }

void sley_event_set(sley_event *e, ssize_t value)
{
    event *self = inside(e);
    sley__lock_acquire(&self->list.lock);
    self->value = sley__result(value);
    sley__list latched = sley__wait_list_latch(&self->list, SIZE_MAX, self->value);
    sley__lock_release(&self->list.lock, SET);
    sley__waiters_wake(latched);
}

void sley_event_reset(sley_event *e)
{
    sley__lock_acquire(&inside(e)->list.lock);
    sley__lock_release(&inside(e)->list.lock, 0);
}

bool sley_event_is_set(sley_event *e, ssize_t *value)
{
    event *self = inside(e);
    uintptr_t bits = sley__lock_acquire(&self->list.lock);
    if (bits & SET && value)
        *value = self->value;
    sley__lock_release(&self->list.lock, bits);
    return bits & SET;
}

static ssize_t wait_start(sley_op *op, sley_loop *loop)
{
    event *e = sley__container_of(((sley__waiter *)op)->list, event, list);
    uintptr_t bits = sley__lock_acquire(&e->list.lock);
    ssize_t result = bits & SET ? e->value : SLEY__PENDING;
    if (result == SLEY__PENDING)
        sley__waiter_add((sley__waiter *)op, loop);
    sley__lock_release(&e->list.lock, bits);
    return result;
}

sley_op *sley_event_wait(sley_event *e)
{
    static const sley__op_class cls = {
        .name = "event_wait", .start = wait_start, .cancel = sley__waiter_cancel};
    return sley__waiter_new(&cls, sizeof(sley__waiter), &inside(e)->list);
}
