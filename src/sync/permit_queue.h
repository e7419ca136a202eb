/* Decides who takes next from a mutex, a semaphore or one side of a channel. */
#ifndef SLEY_SYNC_PERMIT_QUEUE_H
#define SLEY_SYNC_PERMIT_QUEUE_H

#include "core/loop/loop.h"
#include "platform/host/lock.h"

/* Nothing is taken on a waiter's behalf. It gets a notice, and takes on its own thread in the same
 * step that ends its op, so a cancelled waiter has nothing to give back. Until then a running
 * acquirer may overtake it. If it wakes and finds too little it is a loser: losers come first, and
 * what they are notified of is kept for them.
 *
 * The owner counts the units that are `available`, and holds its lock around every call. */
typedef struct sley__permit_queue {
    sley__list overtaken, waiters; /* Without a notice, oldest first. */
    size_t notified;               /* Units that the notices under way are for. */
    size_t reserved;               /* The part of those that is for losers. */
} sley__permit_queue;

/* The first member of an op that takes. */
typedef struct sley__acquirer {
    sley_op op;
    sley__permit_queue *permits;
    size_t want; /* At least 1. */
    sley_loop *loop;
    sley__link link;
    sley__job notification;
    bool listed, overtaken; /* Under the lock. */
    bool withdrawn;         /* Cancelled with a notice under way. */
} sley__acquirer;

typedef struct sley__acquirer_class {
    sley__op_class op;
    /* Gives how many units are available. */
    size_t (*lock)(sley__acquirer *acquirer);
    /* Takes what it wants, and gives the op's result. */
    ssize_t (*take)(sley__acquirer *acquirer);
    /* Also notifies. The owner may be gone afterwards. */
    void (*unlock)(sley__acquirer *acquirer);
} sley__acquirer_class;

/* The `start`, `cancel` and `describe` of an acquirer. */
ssize_t sley__acquirer_start(sley_op *op, sley_loop *loop);
void sley__acquirer_cancel(sley_op *op, sley_loop *loop);
void sley__acquirer_describe(const sley_op *op, struct sley__op_info *out);

/* If not, the next call is just sley__acquirer_start(). */
SLEY__INLINE bool sley__acquirer_may_spin(const sley_loop *loop) { return loop->inbox.spin.on; }

/* sley__acquirer_start() for one whose quick `attempt` has just given -EAGAIN. If its thread would
 * only spin, it first makes a few more, `pause` apart: a notice slows its giver down too. */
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

/* Tells whether anyone still waits for a notice. */
SLEY__INLINE bool sley__permit_queue_has_waiters(const sley__permit_queue *self)
{
    return !sley__list_empty(&self->waiters) || !sley__list_empty(&self->overtaken);
}

/* Tells whether nobody waits, with or without a notice. */
static inline bool sley__permit_queue_unused(const sley__permit_queue *self)
{
    return !self->notified && !sley__permit_queue_has_waiters(self);
}

/* Tells whether an acquirer that is no loser would leave the losers their due. */
SLEY__INLINE bool sley__permit_queue_has_spare(const sley__permit_queue *self, size_t available,
                                               size_t want)
{
    return sley__list_empty(&self->overtaken) && available - self->reserved >= want;
}

/* Tells whether a running acquirer may take. It overtakes only while a notice is under way:
 * otherwise small acquirers could keep a large waiter from ever getting one. */
SLEY__INLINE bool sley__permit_queue_admits(const sley__permit_queue *self, size_t available,
                                            size_t want)
{
    return sley__permit_queue_has_spare(self, available, want) &&
           (self->notified || sley__list_empty(&self->waiters));
}

/* Adds to `notifications` those whom the units will do for. Due after every change, before
 * unlocking. */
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
