/* Mutexes. */
#include "sync/mutex.h"

#include <sley/library.h>

#include <assert.h>

/* In the lock word. Unless it is CROWDED, the permit queue has no say and one exchange will do. */
enum { HELD = 2, CROWDED = 4 };

/* Between attempts. Long, because each change of thread costs the holder its cache lines. */
#define PAUSE SLEY_US(2)

static_assert(sizeof(sley__mutex) <= sizeof(sley_mutex), "a mutex fits its public struct");
static_assert(_Alignof(sley__fiber) > CROWDED, "a holder leaves room for the bits");

static sley__mutex *mutex_of(sley__acquirer *acquirer)
{
    return sley__container_of(acquirer->permits, sley__mutex, permits);
}

static uintptr_t held_by(const sley__fiber *holder) { return (uintptr_t)holder | HELD; }

/* Of the lock word, what held_by() gave, or 0. */
static uintptr_t hold_in(uintptr_t bits) { return bits & ~(uintptr_t)(SLEY__LOCKED | CROWDED); }

SLEY__INLINE void publish(sley__mutex *self, uintptr_t hold)
{
    sley__permit_queue *permits = &self->permits;
    bool crowded = permits->kept || sley__permit_queue_has_queue(permits);
    sley__permit_queue_unlock(permits, !hold, &self->lock, hold | (crowded ? CROWDED : 0U));
}

bool sley__mutex_is_locked(sley_mutex *m)
{
    return sley__lock_peek(&sley__mutex_inside(m)->lock) & HELD;
}

size_t sley__mutex_acquirer_lock(sley__acquirer *acquirer)
{
    return !(sley__lock_acquire(&mutex_of(acquirer)->lock) & HELD);
}

void sley__mutex_take(sley__acquirer *acquirer, const sley__fiber *holder)
{
    /* Relaxed: the word stays locked, and unlocking publishes it. */
    atomic_store_explicit(&mutex_of(acquirer)->lock, SLEY__LOCKED | held_by(holder),
                          memory_order_relaxed);
}

void sley__mutex_acquirer_unlock(sley__acquirer *acquirer)
{
    publish(mutex_of(acquirer), hold_in(sley__lock_peek(&mutex_of(acquirer)->lock)));
}

__attribute__((noinline)) static bool try_lock_in_crowd(sley__mutex *self, uintptr_t mine)
{
    uintptr_t hold = hold_in(sley__lock_acquire(&self->lock));
    bool admitted = sley__permit_queue_admits(&self->permits, !hold, 1);
    publish(self, admitted ? mine : hold);
    return admitted;
}

SLEY__INLINE bool try_lock(sley__mutex *self, const sley__fiber *holder)
{
    uintptr_t seen = 0;
    return atomic_compare_exchange_strong(&self->lock, &seen, held_by(holder)) ||
           (!(seen & HELD) && try_lock_in_crowd(self, held_by(holder)));
}

bool sley_mutex_try_lock(sley_mutex *m)
{
    return try_lock(sley__mutex_inside(m), sley__fiber_running());
}

SLEY__INLINE ssize_t lock_attempt(sley_op *op)
{
    return try_lock(mutex_of((sley__acquirer *)op), sley__fiber_awaiting(op)) ? 0 : -EAGAIN;
}

static ssize_t lock_take(sley__acquirer *acquirer)
{
    sley__mutex_take(acquirer, sley__fiber_awaiting(&acquirer->op));
    return 0;
}

typedef struct locker {
    sley__acquirer acquirer;
    sley__deadlock_candidate candidate;
} locker;

void sley__mutex_describe(const sley_op *op, sley__op_info *out)
{
    const sley__mutex *self = mutex_of((sley__acquirer *)op);
    out->awaits = self;
    out->holder = &self->lock;
    sley__op_info_add(out, "mutex %p", out->awaits);
}

static void waiting_destroy(sley_op *op)
{
    sley__deadlock_candidate_remove(&((locker *)op)->candidate, ((locker *)op)->acquirer.loop);
    sley__op_free(op);
}

/* Only a lock that has to wait pays for being watched, by changing its class. */
__attribute__((noinline)) static ssize_t lock_slowly(sley_op *op, sley_loop *loop)
{
    static const sley__acquirer_class waiting = {{.name = "mutex_lock",
                                                  .cancel = sley__acquirer_cancel,
                                                  .destroy = waiting_destroy,
                                                  .describe = sley__mutex_describe},
                                                 sley__mutex_acquirer_lock,
                                                 lock_take,
                                                 sley__mutex_acquirer_unlock};
    ssize_t result = sley__acquirer_may_persist(loop)
                         ? sley__acquirer_persist(op, loop, lock_attempt, PAUSE)
                         : sley__acquirer_start(op, loop);
    if (result == SLEY__PENDING) {
        op->cls = &waiting.op;
        sley__deadlock_candidate_add(&((locker *)op)->candidate, op, loop);
    }
    return result;
}

static ssize_t lock_start(sley_op *op, sley_loop *loop)
{
    return lock_attempt(op) == 0 ? 0 : lock_slowly(op, loop);
}

sley_op *sley_mutex_lock(sley_mutex *m)
{
    static const sley__acquirer_class cls = {
        {.name = "mutex_lock", .start = lock_start, .cancel = sley__acquirer_cancel},
        sley__mutex_acquirer_lock,
        lock_take,
        sley__mutex_acquirer_unlock};
    return sley__acquirer_new(&cls, sizeof(locker), &sley__mutex_inside(m)->permits, 1);
}

__attribute__((noinline)) static void unlock_in_crowd(sley__mutex *self)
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
    if ((seen & (SLEY__LOCKED | HELD | CROWDED)) != HELD ||
        !atomic_compare_exchange_strong(&self->lock, &seen, 0))
        unlock_in_crowd(self);
}
