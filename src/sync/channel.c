/* Bounded channels. */
#include "core/loop/turn.h"
#include "platform/host/biased_lock.h"
#include "platform/host/libc.h"
#include "sync/permit_queue.h"

#include <sley/channel.h>
#include <sley/library.h>

#include <stdlib.h>
#include <string.h>

/* Senders and receivers each have a side of the ring, with its own lock. While no waiter needs to
 * be notified, moving an item takes only that side's lock. All else takes both, the senders' first.
 */
typedef enum role { SENDER, RECEIVER } role;

enum { LEAST_PAUSE_NS = 50, PAUSE_NS_PER_ITEM = 8, FULL_BATCH = 256 };

typedef struct side {
    _Alignas(SLEY__CACHE_LINE) sley__biased_lock lock;
    char *slot;   /* The next to fill or empty. */
    size_t moved; /* Items so far. Counts wrap around, and only their differences matter. */
    size_t limit; /* How far `moved` may go under this lock alone, as last seen. */
    bool one_lock_suffices; /* The channel is open, and no waiter has to be considered. */
    /* `moved`, for the other side, which looks only when it has reached its limit. */
    _Alignas(SLEY__CACHE_LINE) atomic_size_t published;
    atomic_size_t last_waited_at; /* `moved` when this side last had to wait. */
    sley__permit_queue permits;
} side;

struct sley_channel {
    size_t item_size, capacity;
    char *end;
    bool closed, destroyed;
    atomic_bool reported_skip;
    sley_channel_destructor_fn *destructor;
    void *destructor_arg;
    side sides[2];
    char ring[];
};

typedef struct transfer {
    sley__acquirer acquirer;
    sley_channel *channel;
    void *item;
    role role;
} transfer;

/* ---- Under one side's lock ---- */

/* How many items, or free slots, there are for `who`. Acquire: the other side has finished with
 * the slots that it has published. An old value only gives too few. */
SLEY__INLINE size_t ready_for(const sley_channel *c, role who)
{
    size_t theirs = atomic_load_explicit(&c->sides[!who].published, memory_order_acquire);
    return theirs + (who == SENDER ? c->capacity : 0) - c->sides[who].moved;
}

SLEY__INLINE void copy_item(void *to, const void *from, size_t size)
{
    if (sley__likely(size == sizeof(uint64_t))) /* Pointers and numbers need no call. */
        memcpy(to, from, sizeof(uint64_t));
    else if (size > 0)
        memcpy(to, from, size);
}

SLEY__INLINE void move(sley_channel *c, role who, void *item, size_t size)
{
    side *self = &c->sides[who];
    char *slot = self->slot, *next = slot + size;
    size_t moved = ++self->moved;
    self->slot = next == c->end ? c->ring : next;
    copy_item(who == SENDER ? slot : item, who == SENDER ? item : slot, size);
    /* Release: see ready_for(). No waiter can miss it, since enlisting takes this lock too. */
    atomic_store_explicit(&self->published, moved, memory_order_release);
}

/* The commonest case, which makes no call and so needs no stack frame: the lock is biased to this
 * thread, the item is a pointer or a number, and the side is within its limit. */
SLEY__INLINE bool move_word(sley_channel *c, role who, void *item)
{
    side *self = &c->sides[who];
    if (c->item_size != sizeof(uint64_t) || !item || !sley__biased_lock_enter(&self->lock))
        return false;
    bool moves = self->moved != self->limit;
    if (sley__likely(moves))
        move(c, who, item, sizeof(uint64_t));
    sley__biased_lock_leave(&self->lock);
    return moves;
}

/* 0; -EAGAIN; or -EBUSY if it takes both locks to tell. It leaves what is reserved for overtaken
 * waiters, a count that changes only under both locks. */
SLEY__INLINE int move_with_one_lock(sley_channel *c, role who, void *item)
{
    side *self = &c->sides[who];
    int result = 0;
    sley__biased_lock_acquire(&self->lock);
    if (sley__unlikely(self->moved == self->limit)) {
        if (self->one_lock_suffices)
            self->limit += ready_for(c, who) - self->permits.reserved;
        if (self->moved == self->limit)
            result = self->one_lock_suffices ? -EAGAIN : -EBUSY;
    }
    if (result == 0)
        move(c, who, item, c->item_size);
    sley__biased_lock_release(&self->lock);
    return result;
}

/* ---- Under both locks ---- */

SLEY__INLINE void lock_both(sley_channel *c)
{
    sley__biased_lock_acquire(&c->sides[SENDER].lock);
    sley__biased_lock_acquire(&c->sides[RECEIVER].lock);
}

SLEY__INLINE bool at_end(const sley_channel *c, role who)
{
    return c->closed && (who == SENDER || ready_for(c, RECEIVER) == 0);
}

/* Once the channel has ended, every waiter can go on, and gets -EPIPE. */
SLEY__INLINE size_t available(const sley_channel *c, role who)
{
    return at_end(c, who) ? SIZE_MAX : ready_for(c, who);
}

SLEY__INLINE int take(sley_channel *c, role who, void *item)
{
    if (at_end(c, who))
        return -EPIPE;
    move(c, who, item, c->item_size);
    return 0;
}

SLEY__INLINE void notify(sley_channel *c, role who, sley__queue *notifications)
{
    sley__permit_queue *permits = &c->sides[who].permits;
    if (sley__permit_queue_has_waiters(permits) && available(c, who) > permits->notified)
        sley__permit_queue_notify(permits, available(c, who), notifications);
}

SLEY__INLINE void reset_limit(sley_channel *c, role who)
{
    side *self = &c->sides[who];
    self->limit = self->moved;
    self->one_lock_suffices = !c->closed && sley__list_empty(&self->permits.overtaken) &&
                              !sley__permit_queue_has_waiters(&c->sides[!who].permits);
}

static void unlock_both(sley_channel *c)
{
    sley__queue notifications = {0};
    notify(c, SENDER, &notifications);
    notify(c, RECEIVER, &notifications);
    reset_limit(c, SENDER);
    reset_limit(c, RECEIVER);
    sley__biased_lock_release(&c->sides[RECEIVER].lock);
    sley__biased_lock_release(&c->sides[SENDER].lock);
    if (!sley__queue_empty(&notifications))
        sley__notifications_send(&notifications);
}

SLEY__COLD static void free_channel(sley_channel *c)
{
    char *item = c->sides[RECEIVER].slot;
    for (size_t left = c->destructor ? ready_for(c, RECEIVER) : 0; left > 0; left--) {
        SLEY__CALL_USER(c->destructor(item, c->destructor_arg));
        item = item + c->item_size == c->end ? c->ring : item + c->item_size;
    }
    sley__aligned_free(c);
}

/* A destroyed channel is freed when its last waiter has gone. */
static void unlock_or_free(sley_channel *c)
{
    bool unused = c->destroyed && sley__permit_queue_unused(&c->sides[SENDER].permits) &&
                  sley__permit_queue_unused(&c->sides[RECEIVER].permits);
    unlock_both(c);
    if (unused)
        free_channel(c);
}

SLEY__INLINE int move_with_both(sley_channel *c, role who, void *item)
{
    lock_both(c);
    bool admitted = sley__permit_queue_admits(&c->sides[who].permits, available(c, who), 1);
    int result = admitted ? take(c, who, item) : -EAGAIN;
    unlock_both(c);
    return result;
}

/* ---- Sending and receiving ---- */

SLEY__COLD static int no_item(role who)
{
    sley_log("a channel's %s was given NULL: pass the address of the item",
             who == SENDER ? "send" : "receive");
    return -EINVAL;
}

SLEY__INLINE int move_any(sley_channel *c, role who, void *item)
{
    if (sley__unlikely(!item && c->item_size))
        return no_item(who);
    int result = move_with_one_lock(c, who, item);
    return result == -EBUSY ? move_with_both(c, who, item) : result;
}

__attribute__((noinline)) static int send_any(sley_channel *c, void *item)
{
    return move_any(c, SENDER, item);
}

__attribute__((noinline)) static int recv_any(sley_channel *c, void *item)
{
    return move_any(c, RECEIVER, item);
}

int sley_channel_try_send(sley_channel *c, const void *item)
{
    return move_word(c, SENDER, (void *)item) ? 0 : send_any(c, (void *)item);
}

int sley_channel_try_recv(sley_channel *c, void *item)
{
    return move_word(c, RECEIVER, item) ? 0 : recv_any(c, item);
}

SLEY__INLINE ssize_t transfer_attempt(sley_op *op)
{
    transfer *self = (transfer *)op;
    return self->role == SENDER ? send_any(self->channel, self->item)
                                : recv_any(self->channel, self->item);
}

/* The pause between a spinning side's attempts. A side that moves one item between waits wants the
 * next soon. A side that moves many is fastest in large batches, so it lets the other side run
 * undisturbed for longer. Relaxed: it is only a guess. */
static sley_ns pause_for(sley_channel *c, role who)
{
    side *self = &c->sides[who];
    size_t moved = atomic_load_explicit(&self->published, memory_order_relaxed);
    bool single = moved - atomic_load_explicit(&self->last_waited_at, memory_order_relaxed) <= 1;
    atomic_store_explicit(&self->last_waited_at, moved, memory_order_relaxed);
    size_t batch = c->capacity < FULL_BATCH ? c->capacity : FULL_BATCH;
    return LEAST_PAUSE_NS + (single ? 0 : (sley_ns)batch * PAUSE_NS_PER_ITEM);
}

__attribute__((noinline)) static ssize_t spin_then_start(sley_op *op, sley_loop *loop)
{
    transfer *self = (transfer *)op;
    return sley__acquirer_spin_then_start(op, loop, transfer_attempt,
                                          pause_for(self->channel, self->role));
}

__attribute__((noinline)) static ssize_t start_slowly(sley_op *op, sley_loop *loop)
{
    ssize_t result = transfer_attempt(op);
    if (result != -EAGAIN)
        return result;
    return sley__acquirer_may_spin(loop) ? spin_then_start(op, loop)
                                         : sley__acquirer_start(op, loop);
}

SLEY__INLINE ssize_t transfer_start(sley_op *op, sley_loop *loop, role who)
{
    transfer *self = (transfer *)op;
    return move_word(self->channel, who, self->item) ? 0 : start_slowly(op, loop);
}

static ssize_t send_start(sley_op *op, sley_loop *loop) { return transfer_start(op, loop, SENDER); }

static ssize_t recv_start(sley_op *op, sley_loop *loop)
{
    return transfer_start(op, loop, RECEIVER);
}

static size_t transfer_lock(sley__acquirer *acquirer)
{
    transfer *self = (transfer *)acquirer;
    lock_both(self->channel);
    return available(self->channel, self->role);
}

static ssize_t transfer_take(sley__acquirer *acquirer)
{
    transfer *self = (transfer *)acquirer;
    return take(self->channel, self->role, self->item);
}

static void transfer_unlock(sley__acquirer *acquirer)
{
    unlock_or_free(((transfer *)acquirer)->channel);
}

static void report_skipped_send(const sley_op *op)
{
    sley_channel *c = ((const transfer *)op)->channel;
    if (!atomic_exchange(&c->reported_skip, true))
        sley_log(
            "a send to channel %#zx was skipped, because its task is cancelled: if the item must "
            "not be lost, use sley_channel_try_send, sley_shield or a sley_lease_pool",
            (size_t)c);
}

#define TRANSFER_CLASS(op_name, op_start, op_skipped)     \
    {                                                     \
        {.name = (op_name),                               \
         .start = (op_start),                             \
         .cancel = sley__acquirer_cancel,                 \
         .report_skipped = (op_skipped),                  \
         .describe = sley__acquirer_describe},            \
            transfer_lock, transfer_take, transfer_unlock \
    }

static const sley__acquirer_class classes[] = {
    [SENDER] = TRANSFER_CLASS("channel_send", send_start, report_skipped_send),
    [RECEIVER] = TRANSFER_CLASS("channel_recv", recv_start, NULL),
};

SLEY__INLINE sley_op *transfer_new(sley_channel *c, role who, void *item)
{
    transfer *self = sley__acquirer_new(&classes[who], sizeof *self, &c->sides[who].permits, 1);
    if (self) {
        self->channel = c;
        self->item = item;
        self->role = who;
    }
    return (sley_op *)self;
}

sley_op *sley_channel_send(sley_channel *c, const void *item)
{
    return transfer_new(c, SENDER, (void *)item);
}

sley_op *sley_channel_recv(sley_channel *c, void *item) { return transfer_new(c, RECEIVER, item); }

/* ---- Creating and closing ---- */

int sley_channel_create(sley_channel **out, size_t item_size, size_t capacity)
{
    if (out)
        *out = NULL;
    if (!out || capacity == 0) {
        sley_log("sley_channel_create needs a place for the channel, and a capacity of 1 or more");
        return -EINVAL;
    }
    void *memory = NULL;
    if (item_size > (PTRDIFF_MAX - sizeof(sley_channel)) / capacity ||
        !(memory =
              sley__aligned_alloc(SLEY__CACHE_LINE, sizeof(sley_channel) + item_size * capacity)))
        return -ENOMEM;
    sley_channel *c = memset(memory, 0, sizeof *c);
    c->item_size = item_size;
    c->capacity = capacity;
    c->end = c->ring + item_size * capacity;
    c->sides[SENDER].slot = c->sides[RECEIVER].slot = c->ring;
    *out = c;
    return 0;
}

void sley_channel_set_destructor(sley_channel *c, sley_channel_destructor_fn *fn, void *arg)
{
    lock_both(c);
    c->destructor = fn;
    c->destructor_arg = arg;
    unlock_both(c);
}

void sley_channel_close(sley_channel *c)
{
    lock_both(c);
    c->closed = true;
    unlock_both(c);
}

void sley_channel_destroy(sley_channel *c)
{
    if (!c)
        return;
    lock_both(c); /* Also waits for a call whose item has been seen, but that has not returned. */
    c->closed = c->destroyed = true;
    unlock_or_free(c);
}
