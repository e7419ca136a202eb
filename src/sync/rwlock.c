/* Reader-writer locks. */
#include "core/op/op_info.h"
#include "platform/host/biased_lock.h"
#include "sync/permit_queue.h"

#include <sley/library.h>
#include <sley/rwlock.h>

#include <assert.h>

/* The lock is a semaphore of which a reader takes one unit, and a writer all. While no writer holds
 * it and nobody waits, each thread counts its readers in a shard of its own, so that readers share
 * no cache line. A writer first closes the shards, which moves their counts to the semaphore. */
enum { SHARDS = 8 };
#define ALL_UNITS (SIZE_MAX / 2)

typedef struct shard {
    _Alignas(64) sley__biased_lock lock; /* Taken after the main lock. */
    size_t readers;
    bool open;
} shard;

typedef struct rwlock {
    sley__lock lock;
    size_t taken;         /* Units, without those of the shards. */
    unsigned open_shards; /* A bit for each. */
    sley__permit_queue permits;
    shard shards[SHARDS];
} rwlock;

static_assert(sizeof(rwlock) + _Alignof(rwlock) <= sizeof(sley_rwlock),
              "a reader-writer lock fits its public struct, however that is aligned");

SLEY__INLINE rwlock *inside(sley_rwlock *l)
{
    return (rwlock *)(void *)((char *)l + (-(uintptr_t)l & (_Alignof(rwlock) - 1)));
}

static rwlock *rwlock_of(const sley__acquirer *acquirer)
{
    return sley__container_of(acquirer->permits, rwlock, permits);
}

/* ---- Under a shard's lock alone ---- */

SLEY__INLINE unsigned own_shard(void)
{
    return sley__likely(sley__tls.loop) ? sley__tls.loop->number % SHARDS : 0;
}

/* Adds or removes a reader, if the shard allows that. */
SLEY__INLINE bool count(shard *s, bool add)
{
    bool counts = add ? s->open : s->readers > 0;
    if (sley__likely(counts))
        s->readers += add ? 1 : SIZE_MAX;
    return counts;
}

/* The commonest case, which makes no call: the shard's lock is biased to this thread. */
SLEY__INLINE bool count_if_biased(rwlock *self, bool add)
{
    shard *s = &self->shards[own_shard()];
    if (sley__unlikely(!sley__biased_lock_enter(&s->lock)))
        return false;
    bool counted = count(s, add);
    sley__biased_lock_leave(&s->lock);
    return counted;
}

static bool count_in_shard(rwlock *self, bool add)
{
    shard *s = &self->shards[own_shard()];
    sley__biased_lock_acquire(&s->lock);
    bool counted = count(s, add);
    sley__biased_lock_release(&s->lock);
    return counted;
}

/* ---- Under the main lock ---- */

static void set_open(rwlock *self, unsigned index, bool open)
{
    shard *s = &self->shards[index];
    sley__biased_lock_acquire(&s->lock);
    self->taken += s->readers;
    s->readers = 0;
    s->open = open;
    sley__biased_lock_release(&s->lock);
    self->open_shards = (self->open_shards & ~(1U << index)) | (unsigned)open << index;
}

static void close_shards(rwlock *self)
{
    while (self->open_shards)
        set_open(self, (unsigned)__builtin_ctz(self->open_shards), false);
}

/* Gives the units that are available. */
static size_t lock_for(rwlock *self, size_t want)
{
    sley__lock_acquire(&self->lock);
    if (want == ALL_UNITS)
        close_shards(self);
    return ALL_UNITS - self->taken;
}

static void take(rwlock *self, size_t want)
{
    self->taken += want;
    if (want == 1 && sley__permit_queue_unused(&self->permits))
        set_open(self, own_shard(), true);
}

static void unlock(rwlock *self)
{
    sley__permit_queue_unlock(&self->permits, ALL_UNITS - self->taken, &self->lock, 0);
}

static bool try_take(rwlock *self, size_t want)
{
    bool admitted = sley__permit_queue_admits(&self->permits, lock_for(self, want), want);
    if (admitted)
        take(self, want);
    unlock(self);
    return admitted;
}

/* ---- Locking ---- */

static size_t acquirer_lock(sley__acquirer *acquirer)
{
    return lock_for(rwlock_of(acquirer), acquirer->want);
}

static ssize_t acquirer_take(sley__acquirer *acquirer)
{
    take(rwlock_of(acquirer), acquirer->want);
    return 0;
}

static void acquirer_unlock(sley__acquirer *acquirer) { unlock(rwlock_of(acquirer)); }

static void describe(const sley_op *op, sley__op_info *out)
{
    sley__op_info_add(out, "lock %#zx", (size_t)rwlock_of((const sley__acquirer *)op));
}

__attribute__((noinline)) static ssize_t read_slowly(sley_op *op, sley_loop *loop)
{
    return count_in_shard(rwlock_of((sley__acquirer *)op), true) ? 0
                                                                 : sley__acquirer_start(op, loop);
}

static ssize_t read_start(sley_op *op, sley_loop *loop)
{
    return count_if_biased(rwlock_of((sley__acquirer *)op), true) ? 0 : read_slowly(op, loop);
}

#define LOCK_CLASS(op_name, op_start)                     \
    {                                                     \
        {.name = (op_name),                               \
         .start = (op_start),                             \
         .cancel = sley__acquirer_cancel,                 \
         .describe = describe},                           \
            acquirer_lock, acquirer_take, acquirer_unlock \
    }

sley_op *sley_rwlock_read(sley_rwlock *l)
{
    static const sley__acquirer_class cls = LOCK_CLASS("rwlock_read", read_start);
    return sley__acquirer_new(&cls, sizeof(sley__acquirer), &inside(l)->permits, 1);
}

sley_op *sley_rwlock_write(sley_rwlock *l)
{
    static const sley__acquirer_class cls = LOCK_CLASS("rwlock_write", sley__acquirer_start);
    return sley__acquirer_new(&cls, sizeof(sley__acquirer), &inside(l)->permits, ALL_UNITS);
}

__attribute__((noinline)) static bool try_read_slowly(rwlock *self)
{
    return count_in_shard(self, true) || try_take(self, 1);
}

bool sley_rwlock_try_read(sley_rwlock *l)
{
    return count_if_biased(inside(l), true) || try_read_slowly(inside(l));
}

bool sley_rwlock_try_write(sley_rwlock *l) { return try_take(inside(l), ALL_UNITS); }

/* ---- Unlocking ---- */

__attribute__((noinline)) static void read_unlock_slowly(rwlock *self)
{
    if (count_in_shard(self, false))
        return;
    sley__lock_acquire(&self->lock);
    if (self->taken == 0) /* The reader locked on another thread. */
        close_shards(self);
    bool held = self->taken != 0 && self->taken != ALL_UNITS;
    self->taken -= held;
    unlock(self);
    if (!held)
        sley_log("sley_rwlock_read_unlock was called on a lock that has no reader");
}

void sley_rwlock_read_unlock(sley_rwlock *l)
{
    if (!count_if_biased(inside(l), false))
        read_unlock_slowly(inside(l));
}

void sley_rwlock_write_unlock(sley_rwlock *l)
{
    rwlock *self = inside(l);
    sley__lock_acquire(&self->lock);
    bool held = self->taken == ALL_UNITS;
    if (held)
        self->taken = 0;
    unlock(self);
    if (!held)
        sley_log("sley_rwlock_write_unlock was called on a lock that has no writer");
}
