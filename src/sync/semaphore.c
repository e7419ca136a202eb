/* Counting semaphores. */
#include "sync/permit_queue.h"

#include <sley/library.h>
#include <sley/semaphore.h>

#include <assert.h>

typedef struct semaphore {
    sley__lock lock;
    size_t units;
    sley__turnstile turnstile;
} semaphore;

static_assert(sizeof(semaphore) <= sizeof(sley_semaphore), "a semaphore fits its public struct");

static semaphore *inside(sley_semaphore *s) { return (semaphore *)(void *)s; }

static semaphore *semaphore_of(sley__taker *taker)
{
    return sley__container_of(taker->turnstile, semaphore, turnstile);
}

static void unlock(semaphore *self)
{
    sley__turnstile_unlock(&self->turnstile, self->units, &self->lock, 0);
}

static size_t acquire_lock(sley__taker *taker)
{
    sley__lock_acquire(&semaphore_of(taker)->lock);
    return semaphore_of(taker)->units;
}

static ssize_t acquire_take(sley__taker *taker)
{
    semaphore_of(taker)->units -= taker->want;
    return 0;
}

static void acquire_unlock(sley__taker *taker) { unlock(semaphore_of(taker)); }

sley_op *sley_semaphore_acquire(sley_semaphore *s, size_t n)
{
    static const sley__taker_class cls = {{.name = "semaphore_acquire",
                                           .start = sley__taker_start,
                                           .cancel = sley__taker_cancel,
                                           .describe = sley__taker_describe},
                                          acquire_lock,
                                          acquire_take,
                                          acquire_unlock};
    if (n == 0)
        return sley__op_ready(0);
    return sley__taker_new(&cls, sizeof(sley__taker), &inside(s)->turnstile, n);
}

bool sley_semaphore_try_acquire(sley_semaphore *s, size_t n)
{
    semaphore *self = inside(s);
    sley__lock_acquire(&self->lock);
    bool admitted = n == 0 || sley__turnstile_admits(&self->turnstile, self->units, n);
    if (admitted)
        self->units -= n;
    sley__lock_release(&self->lock, 0);
    return admitted;
}

void sley_semaphore_release(sley_semaphore *s, size_t n)
{
    semaphore *self = inside(s);
    sley__lock_acquire(&self->lock);
    bool fits = n <= SIZE_MAX - self->units;
    if (fits)
        self->units += n;
    unlock(self);
    if (!fits)
        sley_log("sley_semaphore_release of %zu units would overflow the count: none were added",
                 n);
}
