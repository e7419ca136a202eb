/* Mutexes. */
#include "sync/mutex.h"

#include "base/log.h"

#include <assert.h>

enum { HELD = 2 }; /* In the lock word. */

static_assert(sizeof(sley__mutex) <= sizeof(sley_mutex), "a mutex fits its public struct");

static sley__mutex *mutex_of(sley__taker *taker)
{
    return sley__container_of(taker->turnstile, sley__mutex, turnstile);
}

/* Relaxed: under the lock, and see sley__mutex_holder(). */
static void set_holder(sley__mutex *self, const sley__fiber *holder)
{
    atomic_store_explicit(&self->holder, holder, memory_order_relaxed);
}

bool sley__mutex_is_locked(sley_mutex *m)
{
    return sley__lock_peek(&sley__mutex_inside(m)->lock) & HELD;
}

size_t sley__mutex_taker_lock(sley__taker *taker)
{
    return !(sley__lock_acquire(&mutex_of(taker)->lock) & HELD);
}

void sley__mutex_take(sley__taker *taker, const sley__fiber *holder)
{
    set_holder(mutex_of(taker), holder);
    /* Relaxed: the word stays locked, and unlocking publishes it. */
    atomic_store_explicit(&mutex_of(taker)->lock, SLEY__LOCKED | HELD, memory_order_relaxed);
}

void sley__mutex_taker_unlock(sley__taker *taker)
{
    sley__mutex *self = mutex_of(taker);
    uintptr_t held = sley__lock_peek(&self->lock) & HELD;
    sley__turnstile_unlock(&self->turnstile, !held, &self->lock, held);
}

static ssize_t lock_take(sley__taker *taker)
{
    sley__mutex_take(taker, sley__fiber_awaiting(&taker->op));
    return 0;
}

sley_op *sley_mutex_lock(sley_mutex *m)
{
    static const sley__taker_class cls = {
        {.name = "mutex_lock", .start = sley__taker_start, .cancel = sley__taker_cancel},
        sley__mutex_taker_lock,
        lock_take,
        sley__mutex_taker_unlock};
    return sley__taker_new(&cls, sizeof(sley__taker), &sley__mutex_inside(m)->turnstile, 1);
}

bool sley_mutex_try_lock(sley_mutex *m)
{
    sley__mutex *self = sley__mutex_inside(m);
    uintptr_t held = sley__lock_acquire(&self->lock);
    bool admitted = sley__turnstile_admits(&self->turnstile, !held, 1);
    if (admitted)
        set_holder(self, sley__fiber_running());
    sley__lock_release(&self->lock, admitted ? HELD : held);
    return admitted;
}

void sley_mutex_unlock(sley_mutex *m)
{
    sley__mutex *self = sley__mutex_inside(m);
    uintptr_t held = sley__lock_acquire(&self->lock);
    set_holder(self, NULL);
    sley__turnstile_unlock(&self->turnstile, 1, &self->lock, 0);
    if (!held)
        sley__log("sley_mutex_unlock was called on a mutex that is not locked: unlock only after "
                  "a lock that yielded 0");
}
