/* Decides who takes next from a mutex, a semaphore or one side of a channel. */
#ifndef SLEY_SYNC_PERMIT_QUEUE_H
#define SLEY_SYNC_PERMIT_QUEUE_H

#include "core/loop/loop.h"
#include "platform/host/lock.h"

/* Nothing is taken on a waiter's behalf. The waiter is notified, and takes on its own thread in the
 * step that ends its op, so a cancelled waiter has nothing to give back. Until then a running
 * acquirer may take the units first. A waiter that wakes and finds too few has been overtaken.
 * Overtaken waiters are notified first, and their units are reserved, so none is overtaken twice.
 *
 * The queue's owner counts the units that are `available`, and holds its lock around every call. */
typedef struct sley__permit_queue {
    sley__list overtaken, waiters; /* Not yet notified, oldest first. */
    size_t notified;               /* Units wanted by waiters that are notified and have not run. */
    size_t reserved;               /* The part of those that is for overtaken waiters. */
} sley__permit_queue;

/* The first member of an op that takes units. */
typedef struct sley__acquirer {
    sley_op op;
    sley__permit_queue *permits;
    size_t want; /* At least 1. */
    sley_loop *loop;
    sley__link link;
    sley__job notification;
    bool listed, overtaken; /* Under the lock. */
    bool withdrawn;         /* Cancelled while its notification was queued. */
} sley__acquirer;

typedef struct sley__acquirer_class {
    sley__op_class op;
    /* Takes the owner's lock, and gives how many units are available. */
    size_t (*lock)(sley__acquirer *acquirer);
    /* Takes the units that the acquirer wants, and gives the op's result. */
    ssize_t (*take)(sley__acquirer *acquirer);
    /* Notifies waiters and unlocks. The owner may be gone afterwards. */
    void (*unlock)(sley__acquirer *acquirer);
} sley__acquirer_class;

/* The `start`, `cancel` and `describe` of an acquirer. */
ssize_t sley__acquirer_start(sley_op *op, sley_loop *loop);
void sley__acquirer_cancel(sley_op *op, sley_loop *loop);
void sley__acquirer_describe(const sley_op *op, struct sley__op_info *out);

/* If this is false, sley__acquirer_spin_then_start() is just sley__acquirer_start(). */
SLEY__INLINE bool sley__acquirer_may_spin(const sley_loop *loop) { return loop->inbox.spin.on; }

/* sley__acquirer_start() for an op whose quick `attempt` has just given -EAGAIN. If its loop has
 * nothing else to do, it first makes more attempts, `pause` apart. That spares the other thread the
 * cost of notifying it. */
ssize_t sley__acquirer_spin_then_start(sley_op *op, sley_loop *loop,
                                       ssize_t (*attempt)(sley_op *op), sley_ns pause);

SLEY__INLINE void *sley__acquirer_new(const sley__acquirer_class *cls, size_t size,
                                      sley__permit_queue *permits, size_t want)
{
    sley__acquirer *acquirer = sley__op_new(&cls->op, size);
    if (sley__likely(acquirer)) {
        acquirer->permits = permits;
        acquirer->want = want;
    }
    return acquirer;
}

/* Tells whether any waiter has yet to be notified. */
SLEY__INLINE bool sley__permit_queue_has_waiters(const sley__permit_queue *self)
{
    return !sley__list_empty(&self->waiters) || !sley__list_empty(&self->overtaken);
}

/* Tells whether there is no waiter, notified or not. */
static inline bool sley__permit_queue_unused(const sley__permit_queue *self)
{
    return !self->notified && !sley__permit_queue_has_waiters(self);
}

/* Tells whether `want` units can be taken without delaying an overtaken waiter. */
SLEY__INLINE bool sley__permit_queue_has_spare(const sley__permit_queue *self, size_t available,
                                               size_t want)
{
    return sley__list_empty(&self->overtaken) && available - self->reserved >= want;
}

/* Tells whether a running acquirer may take. It passes the queue only while some waiter is
 * notified. Otherwise small acquirers could keep a large waiter from ever being notified. */
SLEY__INLINE bool sley__permit_queue_admits(const sley__permit_queue *self, size_t available,
                                            size_t want)
{
    return sley__permit_queue_has_spare(self, available, want) &&
           (self->notified || sley__list_empty(&self->waiters));
}

/* Adds to `notifications` the waiters for which there are enough units. Call it after every change,
 * before unlocking. */
void sley__permit_queue_notify(sley__permit_queue *self, size_t available,
                               sley__queue *notifications);

/* After unlocking. It only queues jobs: no op ends inside it. */
void sley__notifications_send(sley__queue *notifications);

/* Notifies, releases `lock` with `bits`, and sends. */
void sley__permit_queue_notify_and_unlock(sley__permit_queue *self, size_t available,
                                          sley__lock *lock, uintptr_t bits);

/* The same, with the common case inline. */
SLEY__INLINE void sley__permit_queue_unlock(sley__permit_queue *self, size_t available,
                                            sley__lock *lock, uintptr_t bits)
{
    if (available > self->notified && sley__permit_queue_has_waiters(self))
        sley__permit_queue_notify_and_unlock(self, available, lock, bits);
    else
        sley__lock_release(lock, bits);
}

#endif
