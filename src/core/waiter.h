/* Ops that wait in a list which other threads can reach. */
#ifndef SLEY_CORE_WAITER_H
#define SLEY_CORE_WAITER_H

#include "base/job.h"
#include "core/op.h"
#include "os/lock.h"

/* A waker takes waiters off the list under its lock, which latches their results; unlocks; and
 * only then wakes them. So the list's owner may be freed as soon as its last wait has ended. */
typedef struct sley__waiter {
    sley_op op;
    sley__link link;
    sley__job job;
    sley_loop *loop;
    ssize_t result;
    bool listed; /* Under the lock. */
} sley__waiter;

/* Empty and unlocked when zeroed. */
typedef struct sley__wait_list {
    sley__lock lock;
    sley__list waiters;
} sley__wait_list;

static inline sley__waiter *sley__waiter_at(sley__link *link)
{
    return sley__container_of(link, sley__waiter, link);
}

/* Under the lock. */
static inline void sley__wait_list_add(sley__wait_list *list, sley__waiter *waiter, sley_loop *loop)
{
    waiter->loop = loop;
    waiter->listed = true;
    sley__list_push(&list->waiters, &waiter->link);
}

/* Under the lock: takes up to `most` waiters, oldest first, that are to end with `result`. */
sley__list sley__wait_list_latch(sley__wait_list *list, size_t most, ssize_t result);

/* After unlocking: ends latched waiters, each on its own thread. */
void sley__waiters_wake(sley__list latched);

/* For a `cancel` hook: ends the waiter with -ECANCELED, unless its result is latched. */
void sley__waiter_cancel(sley__waiter *waiter, sley__wait_list *list);

#endif
