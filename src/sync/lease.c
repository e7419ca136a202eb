/* Pools of items that are leased. */
#include "base/options.h"
#include "core/loop/turn.h"
#include "core/op/op_info.h"
#include "platform/host/biased_lock.h"
#include "sync/permit_queue.h"

#include <sley/lease.h>

#include <stdlib.h>

enum { LARGEST_LIMIT = 1 << 20 };

typedef struct idle_item {
    void *item;
    sley_ns expiry; /* Unset without an idle timeout. */
} idle_item;

/* A lease first takes one of `limit` permits, and with it an idle item if there is one. An item is
 * made only when none is idle, so the permits also bound the items. */
struct sley_lease_pool {
    sley__biased_lock lock;
    size_t leased; /* Permits that are taken. */
    sley__permit_queue permits;
    size_t users; /* Calls that have unlocked the pool to destroy an item, and come back. */
    bool destroyed;
    sley_lease_options options;
    /* The alarm for the oldest idle item is on the loop of some thread that gave an item back. */
    sley_loop *alarm_loop;
    sley_alarm alarm;
    sley__loop_resource alarm_resource;
    size_t oldest, newest, mask; /* The idle items are a ring, whose size is a power of two. */
    idle_item idle[];
};

SLEY__INLINE void lock(sley_lease_pool *pool) { sley__biased_lock_acquire(&pool->lock); }

SLEY__INLINE size_t idle_count(const sley_lease_pool *pool) { return pool->newest - pool->oldest; }

/* Once the pool is destroyed, every waiter can go on, and gets -EPIPE. */
SLEY__INLINE size_t available(const sley_lease_pool *pool)
{
    return pool->destroyed ? SIZE_MAX : pool->options.limit - pool->leased;
}

/* Notifies waiters, and frees a destroyed pool that nothing refers to. */
static void unlock(sley_lease_pool *pool)
{
    sley__queue notifications = {0};
    sley__permit_queue_notify(&pool->permits, available(pool), &notifications);
    bool unused = pool->destroyed && !pool->leased && !pool->users && !pool->alarm_loop &&
                  sley__permit_queue_unused(&pool->permits);
    sley__biased_lock_release(&pool->lock);
    sley__notifications_send(&notifications);
    if (unused)
        free(pool);
}

/* Without the lock. */
static void destroy_item(const sley_lease_pool *pool, void *item)
{
    if (pool->options.destroy)
        SLEY__CALL_USER(pool->options.destroy(item, pool->options.arg));
}

/* Under the lock, which it releases meanwhile. */
static void destroy_unlocked(sley_lease_pool *pool, void *item)
{
    pool->users++;
    sley__biased_lock_release(&pool->lock);
    destroy_item(pool, item);
    lock(pool);
    pool->users--;
}

static void destroy_oldest(sley_lease_pool *pool)
{
    destroy_unlocked(pool, pool->idle[pool->oldest++ & pool->mask].item);
}

/* ---- The idle timeout. The alarm is set and stopped under the lock, on its loop's thread. ---- */

static void stop_alarm(sley_lease_pool *pool)
{
    sley_alarm_clear(&pool->alarm);
    sley__loop_remove_resource(pool->alarm_loop, &pool->alarm_resource);
    pool->alarm_loop = NULL;
}

static void evict_alarm(sley__loop_resource *resource, sley_loop *loop, bool exiting)
{
    (void)loop, (void)exiting;
    sley_lease_pool *pool = sley__container_of(resource, sley_lease_pool, alarm_resource);
    lock(pool);
    sley_alarm_clear(&pool->alarm);
    pool->alarm_loop = NULL;
    unlock(pool);
}

static void expire_items(void *arg);

/* A thread with no loop sets none. An expired item is then destroyed by the lease that finds it. */
static void start_alarm(sley_lease_pool *pool)
{
    sley_loop *loop = sley__tls.loop;
    if (pool->alarm_loop || !loop || loop->closing || idle_count(pool) == 0 ||
        sley_alarm_set(&pool->alarm, pool->idle[pool->oldest & pool->mask].expiry, expire_items,
                       pool) < 0)
        return;
    pool->alarm_loop = loop;
    pool->alarm_resource.evict = evict_alarm;
    sley__loop_add_resource(loop, &pool->alarm_resource);
}

static void expire_items(void *arg)
{
    sley_lease_pool *pool = arg;
    sley_ns now = sley__clock_steady();
    lock(pool);
    stop_alarm(pool);
    while (idle_count(pool) > 0 && pool->idle[pool->oldest & pool->mask].expiry <= now)
        destroy_oldest(pool);
    start_alarm(pool);
    unlock(pool);
}

/* ---- Giving back ---- */

/* The pool is open, nobody waits, and no clock has to be read. */
SLEY__INLINE bool is_simple(const sley_lease_pool *pool)
{
    return !pool->destroyed && !pool->options.idle_timeout &&
           sley__permit_queue_unused(&pool->permits);
}

__attribute__((noinline)) static void give_back(sley_lease_pool *pool, void *item, bool keep)
{
    sley_ns timeout = pool->options.idle_timeout;
    sley_ns expiry = timeout ? sley__ns_add(sley__clock_coarse(), timeout) : 0;
    lock(pool);
    if (pool->leased == 0) {
        unlock(pool);
        sley_log(
            "an item was given back to a lease pool that has none leased: give each back once");
        return;
    }
    if (keep && !pool->destroyed && idle_count(pool) < pool->options.max_idle) {
        pool->idle[pool->newest++ & pool->mask] = (idle_item){item, expiry};
        if (timeout)
            start_alarm(pool);
    } else {
        destroy_unlocked(pool, item);
    }
    pool->leased--;
    unlock(pool);
}

void sley_lease_return(sley_lease_pool *pool, void *item)
{
    if (sley__likely(sley__biased_lock_enter(&pool->lock))) {
        bool kept = is_simple(pool) && pool->leased && idle_count(pool) < pool->options.max_idle;
        if (sley__likely(kept)) {
            pool->idle[pool->newest++ & pool->mask].item = item;
            pool->leased--;
        }
        sley__biased_lock_leave(&pool->lock);
        if (sley__likely(kept))
            return;
    }
    give_back(pool, item, true);
}

void sley_lease_drop(sley_lease_pool *pool, void *item) { give_back(pool, item, false); }

/* ---- Taking a permit ---- */

typedef struct lease {
    sley__wrapper wrapper; /* Its child waits for a permit, or makes an item. */
    sley_lease_pool *pool;
    void **out;
    void *item;
    sley__job job;
} lease;

/* What came with a permit. */
enum { FOUND_ITEM, FOUND_EXPIRED_ITEM, FOUND_NOTHING };

static ssize_t take_permit(lease *self)
{
    sley_lease_pool *pool = self->pool;
    if (pool->destroyed)
        return -EPIPE;
    pool->leased++;
    if (idle_count(pool) == 0)
        return FOUND_NOTHING;
    const idle_item *found = &pool->idle[--pool->newest & pool->mask];
    self->item = found->item;
    return pool->options.idle_timeout && found->expiry <= sley__clock_coarse() ? FOUND_EXPIRED_ITEM
                                                                               : FOUND_ITEM;
}

static void release_permit(sley_lease_pool *pool)
{
    lock(pool);
    pool->leased--;
    unlock(pool);
}

static lease *lease_of(const sley__acquirer *acquirer) { return (lease *)acquirer->op.parent; }

static size_t wait_lock(sley__acquirer *acquirer)
{
    lock(lease_of(acquirer)->pool);
    return available(lease_of(acquirer)->pool);
}

static ssize_t wait_take(sley__acquirer *acquirer) { return take_permit(lease_of(acquirer)); }

static void wait_unlock(sley__acquirer *acquirer) { unlock(lease_of(acquirer)->pool); }

static const sley__acquirer_class wait_class = {
    {.name = "lease_wait", .start = sley__acquirer_start, .cancel = sley__acquirer_cancel},
    wait_lock,
    wait_take,
    wait_unlock};

/* ---- Leasing ---- */

enum { WAITING, MAKING }; /* The index of a lease's child. */

static ssize_t start_child(lease *self, sley_loop *loop, sley_op *child, uint32_t index)
{
    if (!child)
        return -ENOMEM;
    child->index = index;
    self->wrapper.child = child;
    return sley__wrapper_start_with(
        &self->wrapper, loop, self->wrapper.op.flags & SLEY__OP_TO_ONLY_CHILD & ~SLEY__OP_AWAITED);
}

static ssize_t deliver(lease *self)
{
    *self->out = self->item;
    return 0;
}

static ssize_t finish_making(lease *self, ssize_t result)
{
    if (result < 0) {
        release_permit(self->pool);
        return result;
    }
    if (!sley__op_cancelled(&self->wrapper.op))
        return deliver(self);
    sley_lease_return(self->pool, self->item);
    return -ECANCELED;
}

static ssize_t make_item(lease *self, sley_loop *loop)
{
    const sley_lease_options *options = &self->pool->options;
    if (sley__op_cancelled(&self->wrapper.op))
        return finish_making(self, -ECANCELED);
    sley_op *maker;
    SLEY__CALL_USER(maker = options->make(&self->item, options->arg));
    ssize_t result = start_child(self, loop, maker, MAKING);
    return result == SLEY__PENDING ? result : finish_making(self, result);
}

static void make_item_later(sley__job *job, sley_loop *loop)
{
    lease *self = sley__container_of(job, lease, job);
    sley__turn_enter(loop, NULL);
    ssize_t result = make_item(self, loop);
    if (result != SLEY__PENDING)
        sley__op_end(&self->wrapper.op, loop, result);
}

/* Gives the lease's result, or SLEY__PENDING if an item has to be made. */
static ssize_t use_permit(lease *self, ssize_t found)
{
    if (found == FOUND_EXPIRED_ITEM)
        destroy_item(self->pool, self->item);
    if (found < 0)
        return found;
    return found == FOUND_ITEM ? deliver(self) : SLEY__PENDING;
}

static ssize_t lease_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    lease *self = (lease *)op;
    self->wrapper.child = NULL;
    if (index == MAKING)
        return finish_making(self, result);
    result = use_permit(self, result);
    if (result == SLEY__PENDING) { /* No op may start while another ends. */
        self->job.run = make_item_later;
        sley__loop_queue(loop, &self->job);
    }
    return result;
}

__attribute__((noinline)) static ssize_t lease_slowly(lease *self, sley_loop *loop)
{
    sley_lease_pool *pool = self->pool;
    lock(pool);
    bool admitted = sley__permit_queue_admits(&pool->permits, available(pool), 1);
    ssize_t result = admitted ? take_permit(self) : SLEY__PENDING;
    sley__biased_lock_release(&pool->lock);
    if (!admitted) {
        sley_op *wait = sley__acquirer_new(&wait_class, sizeof(sley__acquirer), &pool->permits, 1);
        if ((result = start_child(self, loop, wait, WAITING)) == SLEY__PENDING)
            return result;
    }
    result = use_permit(self, result);
    return result == SLEY__PENDING ? make_item(self, loop) : result;
}

/* The commonest case, which makes no call: the lock is biased to this thread, and an item is idle.
 */
SLEY__INLINE bool take_if_biased(sley_lease_pool *pool, void **out)
{
    if (sley__unlikely(!sley__biased_lock_enter(&pool->lock)))
        return false;
    bool found = is_simple(pool) && idle_count(pool) > 0;
    if (sley__likely(found)) {
        pool->leased++;
        *out = pool->idle[--pool->newest & pool->mask].item;
    }
    sley__biased_lock_leave(&pool->lock);
    return found;
}

static ssize_t lease_start(sley_op *op, sley_loop *loop)
{
    lease *self = (lease *)op;
    return take_if_biased(self->pool, self->out) ? 0 : lease_slowly(self, loop);
}

__attribute__((noinline)) static bool try_slowly(sley_lease_pool *pool, void **out)
{
    lease attempt = {.pool = pool, .out = out};
    lock(pool);
    bool admitted =
        idle_count(pool) > 0 && sley__permit_queue_admits(&pool->permits, available(pool), 1);
    ssize_t found = admitted ? take_permit(&attempt) : -EAGAIN;
    sley__biased_lock_release(&pool->lock);
    if (use_permit(&attempt, found) == SLEY__PENDING)
        release_permit(pool);
    return found == FOUND_ITEM;
}

bool sley_lease_try(sley_lease_pool *pool, void **out)
{
    return take_if_biased(pool, out) || try_slowly(pool, out);
}

static void lease_describe(const sley_op *op, sley__op_info *out)
{
    sley__op_info_add(out, "from pool %#zx", (size_t)((const lease *)op)->pool);
}

SLEY__COLD static sley_op *refuse_lease(void)
{
    sley_log("sley_lease needs a pool, and a place for the item");
    return sley__op_ready(-EINVAL);
}

sley_op *sley_lease(sley_lease_pool *pool, void **out)
{
    static const sley__op_class cls = {.name = "lease",
                                       .start = lease_start,
                                       .cancel = sley__wrapper_cancel,
                                       .child_ended = lease_child_ended,
                                       .describe = lease_describe};
    if (sley__unlikely(!pool || !out))
        return refuse_lease();
    lease *self = sley__op_new(&cls, sizeof *self);
    if (sley__likely(self)) {
        self->wrapper.op.flags = SLEY__OP_HAS_TASK; /* The op that makes an item may be a task. */
        self->wrapper.child = NULL;
        self->pool = pool;
        self->out = out;
    }
    return (sley_op *)self;
}

/* ---- Creating and destroying ---- */

int sley_lease_pool_create(sley_lease_pool **out, const sley_lease_options *options)
{
    if (out)
        *out = NULL;
    if (!out || !options || !options->make || options->limit == 0 ||
        options->limit > LARGEST_LIMIT || options->idle_timeout < 0) {
        sley_log("sley_lease_pool_create needs a place for the pool, a `make` function, a `limit` "
                 "from 1 to %d, and an `idle_timeout` that is not negative",
                 LARGEST_LIMIT);
        return -EINVAL;
    }
    if (!sley__options_known(options))
        return -EINVAL;
    size_t max_idle = options->max_idle, slots = 1;
    if (max_idle == 0 || max_idle > options->limit)
        max_idle = options->limit;
    while (slots < max_idle)
        slots *= 2;
    sley_lease_pool *pool = calloc(1, sizeof *pool + slots * sizeof(idle_item));
    if (!pool)
        return -ENOMEM;
    pool->options = *options;
    pool->options.max_idle = max_idle;
    pool->mask = slots - 1;
    *out = pool;
    return 0;
}

void sley_lease_pool_destroy(sley_lease_pool *pool)
{
    if (!pool)
        return;
    lock(pool);
    pool->destroyed = true;
    while (idle_count(pool) > 0)
        destroy_oldest(pool);
    /* An alarm on another loop frees the pool when it rings, or when that loop closes. */
    if (pool->alarm_loop && pool->alarm_loop == sley__tls.loop)
        stop_alarm(pool);
    unlock(pool);
}
