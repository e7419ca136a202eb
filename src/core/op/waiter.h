/* Ops that wait in a list which other threads can reach. */
#ifndef SLEY_CORE_OP_WAITER_H
#define SLEY_CORE_OP_WAITER_H

#include "core/op/completion.h"
#include "platform/host/lock.h"

/* Empty and unlocked when zeroed. */
typedef struct sley__wait_list {
    sley__lock lock;
    sley__list waiters;
} sley__wait_list;

/* Waking has two steps. Under the list's lock, the waker latches waiters: it takes them off the
 * list and fixes their results, which no cancel can change. It ends them only after unlocking, so
 * the list's owner may be freed as soon as its last wait has ended. */
typedef struct sley__waiter {
    sley_op op;
    union {
        sley__completion completion; /* Has the result once it is latched. */
        sley__link link;             /* Lies where the completion's job does, until that is sent. */
    };
    sley__wait_list *list;
    sley_loop *loop;
    bool listed; /* Under the lock. */
} sley__waiter;

SLEY__COMPLETION_FOLLOWS_OP(sley__waiter, completion);

/* sley__op_new() for a struct that begins with a waiter. */
SLEY__INLINE void *sley__waiter_new(const sley__op_class *cls, size_t size, sley__wait_list *list)
{
    sley__waiter *waiter = sley__op_new(cls, size);
    if (sley__likely(waiter))
        waiter->list = list;
    return waiter;
}

static inline sley__waiter *sley__waiter_at(sley__link *link)
{
    return sley__container_of(link, sley__waiter, link);
}

/* Under the lock. */
static inline void sley__waiter_add(sley__waiter *waiter, sley_loop *loop)
{
    waiter->loop = loop;
    waiter->listed = true;
    sley__list_push(&waiter->list->waiters, &waiter->link);
}

/* The same, taking the lock. */
static inline void sley__waiter_lock_and_add(sley__waiter *waiter, sley_loop *loop)
{
    uintptr_t bits = sley__lock_acquire(&waiter->list->lock);
    sley__waiter_add(waiter, loop);
    sley__lock_release(&waiter->list->lock, bits);
}

/* Under the lock: takes up to `most` waiters, oldest first, that are to end with `result`. */
sley__list sley__wait_list_latch(sley__wait_list *list, size_t most, ssize_t result);

/* The same, taking the lock, with a result of 0. */
static inline sley__list sley__wait_list_lock_and_latch(sley__wait_list *list, size_t most)
{
    uintptr_t bits = sley__lock_acquire(&list->lock);
    sley__list latched = sley__wait_list_latch(list, most, 0);
    sley__lock_release(&list->lock, bits);
    return latched;
}

/* After unlocking: ends latched waiters, each on its own thread. */
void sley__waiters_wake(sley__list latched);

/* A waiter's `cancel`: ends it with -ECANCELED, unless its result is latched. */
void sley__waiter_cancel(sley_op *op, sley_loop *loop);

#endif
