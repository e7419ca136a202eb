/* Counting semaphores. */
#include "sync/permit_queue.h"

#include <sley/library.h>
#include <sley/semaphore.h>

#include <assert.h>

typedef struct semaphore {
    sley__lock lock;
    size_t units;
    sley__permit_queue permits;
} semaphore;

static_assert(sizeof(semaphore) <= sizeof(sley_semaphore), "a semaphore fits its public struct");

static semaphore *inside(sley_semaphore *s) { return (semaphore *)(void *)s; }

static semaphore *semaphore_of(sley__acquirer *acquirer)
{
    return sley__container_of(acquirer->permits, semaphore, permits);
}

static void unlock(semaphore *self)
{
    sley__permit_queue_unlock(&self->permits, self->units, &self->lock, 0);
}

static size_t acquire_lock(sley__acquirer *acquirer)
{
    sley__lock_acquire(&semaphore_of(acquirer)->lock);
    return semaphore_of(acquirer)->units;
}

static ssize_t acquire_take(sley__acquirer *acquirer)
{
    semaphore_of(acquirer)->units -= acquirer->want;
    return 0;
}

static void acquire_unlock(sley__acquirer *acquirer) { unlock(semaphore_of(acquirer)); }

sley_op *sley_semaphore_acquire(sley_semaphore *s, size_t n)
{
    static const sley__acquirer_class cls = {{.name = "semaphore_acquire",
                                              .start = sley__acquirer_start,
                                              .cancel = sley__acquirer_cancel,
                                              .describe = sley__acquirer_describe},
                                             acquire_lock,
                                             acquire_take,
                                             acquire_unlock};
    if (n == 0)
        return sley__op_ready(0);
    return sley__acquirer_new(&cls, sizeof(sley__acquirer), &inside(s)->permits, n);
}

bool sley_semaphore_try_acquire(sley_semaphore *s, size_t n)
{
    semaphore *self = inside(s);
    sley__lock_acquire(&self->lock);
    bool admitted = n == 0 || sley__permit_queue_admits(&self->permits, self->units, n);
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
