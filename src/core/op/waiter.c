/* Ops that wait in a list which other threads can reach. */
#include "core/op/waiter.h"

#include "core/loop/loop.h"

static void latch(sley__link *link, ssize_t result)
{
    __builtin_prefetch(sley__waiter_at(link));
    sley__waiter_at(link)->listed = false;
    sley__waiter_at(link)->completion.result = result;
}

sley__list sley__wait_list_latch(sley__wait_list *list, size_t most, ssize_t result)
{
    if (most == SIZE_MAX) {
        sley__list_for_each (link, &list->waiters)
            latch(link, result);
        return sley__list_take(&list->waiters);
    }
    sley__list latched = {0};
    for (sley__link *link; most > 0 && (link = sley__list_pop(&list->waiters)); most--) {
        latch(link, result);
        sley__list_push(&latched, link);
    }
    return latched;
}

void sley__waiters_wake(sley__list latched)
{
    sley_loop *here = sley__tls.loop;
    for (sley__link *link; (link = sley__list_pop(&latched));) {
        sley__waiter *waiter = sley__waiter_at(link);
        if (latched.first) /* Ending an op reads its parent, which is most often a task. */
            __builtin_prefetch(sley__waiter_at(latched.first)->op.parent);
        /* One end can wake the next, as in a chain of futures. The queue bounds that recursion. */
        if (here && waiter->loop == here && here->nesting + 1 < SLEY__MAX_NESTING) {
            here->nesting++;
            sley__op_end(&waiter->op, here, waiter->completion.result);
            here->nesting--;
        } else {
            sley__completion_send(&waiter->completion, waiter->loop, waiter->completion.result);
        }
    }
}

void sley__waiter_cancel(sley_op *op, sley_loop *loop)
{
    sley__waiter *waiter = (sley__waiter *)op;
    sley__wait_list *list = waiter->list;
    uintptr_t bits = sley__lock_acquire(&list->lock);
    bool listed = waiter->listed;
    if (listed)
        sley__list_remove(&list->waiters, &waiter->link);
    sley__lock_release(&list->lock, bits);
    if (listed)
        sley__op_end(op, loop, -ECANCELED);
}
