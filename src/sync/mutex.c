/* Mutexes. */
#include "sync/mutex.h"

#include "core/task/coroutine.h"

#include <sley/library.h>

#include <assert.h>

/* The bits of the lock word, below the holder's stack. */
enum {
    HELD = 2,
    CONTENDED = 4, /* The permit queue has a say. Otherwise one exchange locks or unlocks. */
    INDIRECT = 8, /* The holder awaited the lock inside a combinator: it counts only for reports. */
};

/* Between two attempts of a spin. Long, since each change of thread costs the holder cache lines.
 */
#define SPIN_PAUSE SLEY_US(2)

static_assert(sizeof(sley__mutex) <= sizeof(sley_mutex), "a mutex fits its public struct");
static_assert(_Alignof(sley__fiber) > INDIRECT, "a holder leaves room for the bits");

static sley__mutex *mutex_of(sley__acquirer *acquirer)
{
    return sley__container_of(acquirer->permits, sley__mutex, permits);
}

static uintptr_t held_by(const sley__fiber *holder) { return (uintptr_t)holder | HELD; }

/* The hold of a lock that has rivals or later steps, as in sley_sequence(). */
__attribute__((noinline)) static uintptr_t held_through_combinator(const sley_op *op)
{
    for (; op->parent->cls != &sley__task_class; op = op->parent)
        if (op->parent->cls == &sley__coroutine_class ||
            (sley__op_is_scope(op->parent) && op->index != SLEY__SCOPE_BODY))
            return HELD; /* A coroutine has no stack, and nobody awaits a scope's members. */
    return held_by(((const sley__task *)op->parent)->fiber) | INDIRECT;
}

SLEY__INLINE uintptr_t held_through(const sley_op *op)
{
    const sley__fiber *awaiter = sley__fiber_awaiting(op);
    return awaiter ? held_by(awaiter) : held_through_combinator(op);
}

/* The part of a lock word that says who holds the mutex, or 0. */
static uintptr_t hold_in(uintptr_t bits) { return bits & ~(uintptr_t)(SLEY__LOCKED | CONTENDED); }

SLEY__INLINE void publish(sley__mutex *self, uintptr_t hold)
{
    sley__permit_queue *permits = &self->permits;
    bool contended = permits->reserved || sley__permit_queue_has_waiters(permits);
    sley__permit_queue_unlock(permits, !hold, &self->lock, hold | (contended ? CONTENDED : 0U));
}

uintptr_t sley__mutex_hold(sley_mutex *m)
{
    return hold_in(sley__lock_peek(&sley__mutex_inside(m)->lock));
}

const sley__fiber *sley__mutex_owner(sley_mutex *m)
{
    atomic_uintptr_t hold = sley__mutex_hold(m);
    return hold & INDIRECT ? NULL : sley__holder_in(&hold);
}

size_t sley__mutex_acquirer_lock(sley__acquirer *acquirer)
{
    return !(sley__lock_acquire(&mutex_of(acquirer)->lock) & HELD);
}

void sley__mutex_take(sley__acquirer *acquirer, uintptr_t hold)
{
    /* Relaxed: the word stays locked, and unlocking publishes it. */
    atomic_store_explicit(&mutex_of(acquirer)->lock, SLEY__LOCKED | hold, memory_order_relaxed);
}

void sley__mutex_acquirer_unlock(sley__acquirer *acquirer)
{
    publish(mutex_of(acquirer), hold_in(sley__lock_peek(&mutex_of(acquirer)->lock)));
}

__attribute__((noinline)) static bool try_lock_contended(sley__mutex *self, uintptr_t mine)
{
    uintptr_t hold = hold_in(sley__lock_acquire(&self->lock));
    bool admitted = sley__permit_queue_admits(&self->permits, !hold, 1);
    publish(self, admitted ? mine : hold);
    return admitted;
}

SLEY__INLINE bool try_lock(sley__mutex *self, uintptr_t hold)
{
    uintptr_t seen = 0;
    return atomic_compare_exchange_strong(&self->lock, &seen, hold) ||
           (!(seen & HELD) && try_lock_contended(self, hold));
}

bool sley_mutex_try_lock(sley_mutex *m)
{
    return try_lock(sley__mutex_inside(m), held_by(sley__fiber_running()));
}

SLEY__INLINE ssize_t lock_attempt(sley_op *op)
{
    return try_lock(mutex_of((sley__acquirer *)op), held_through(op)) ? 0 : -EAGAIN;
}

static ssize_t lock_take(sley__acquirer *acquirer)
{
    sley__mutex_take(acquirer, held_through(&acquirer->op));
    return 0;
}

typedef struct lock_op {
    sley__acquirer acquirer;
    sley__deadlock_candidate candidate;
    bool is_candidate;
} lock_op;

void sley__mutex_describe(const sley_op *op, sley__op_info *out)
{
    const sley__mutex *self = mutex_of((sley__acquirer *)op);
    out->awaits = self;
    out->holder = &self->lock;
    sley__op_info_add(out, "mutex %#zx", (size_t)out->awaits);
}

__attribute__((noinline)) static ssize_t lock_slowly(sley_op *op, sley_loop *loop)
{
    lock_op *self = (lock_op *)op;
    ssize_t result = sley__acquirer_may_spin(loop)
                         ? sley__acquirer_spin_then_start(op, loop, lock_attempt, SPIN_PAUSE)
                         : sley__acquirer_start(op, loop);
    self->is_candidate = result == SLEY__PENDING;
    if (self->is_candidate)
        sley__deadlock_candidate_add(&self->candidate, op, loop);
    return result;
}

static ssize_t lock_start(sley_op *op, sley_loop *loop)
{
    return lock_attempt(op) == 0 ? 0 : lock_slowly(op, loop);
}

static void lock_destroy(sley_op *op)
{
    lock_op *self = (lock_op *)op;
    if (self->is_candidate)
        sley__deadlock_candidate_remove(&self->candidate, self->acquirer.loop);
    sley__op_free(op);
}

sley_op *sley_mutex_lock(sley_mutex *m)
{
    static const sley__acquirer_class cls = {{.name = "mutex_lock",
                                              .start = lock_start,
                                              .cancel = sley__acquirer_cancel,
                                              .destroy = lock_destroy,
                                              .describe = sley__mutex_describe},
                                             sley__mutex_acquirer_lock,
                                             lock_take,
                                             sley__mutex_acquirer_unlock};
    lock_op *self = sley__acquirer_new(&cls, sizeof *self, &sley__mutex_inside(m)->permits, 1);
    if (sley__likely(self))
        self->is_candidate = false;
    return (sley_op *)self;
}

__attribute__((noinline)) static void unlock_contended(sley__mutex *self)
{
    bool held = sley__lock_acquire(&self->lock) & HELD;
    publish(self, 0);
    if (!held)
        sley_log("sley_mutex_unlock was called on a mutex that is not locked: unlock only after "
                 "a lock that yielded 0");
}

void sley_mutex_unlock(sley_mutex *m)
{
    sley__mutex *self = sley__mutex_inside(m);
    /* Relaxed: only a guess for the exchange. */
    uintptr_t seen = atomic_load_explicit(&self->lock, memory_order_relaxed);
    if ((seen & (SLEY__LOCKED | HELD | CONTENDED)) != HELD ||
        !atomic_compare_exchange_strong(&self->lock, &seen, 0))
        unlock_contended(self);
}
