/* Broadcasts. */
#include "core/op/op_info.h"
#include "platform/host/libc.h"
#include "sync/permit_queue.h"

#include <sley/broadcast.h>
#include <sley/library.h>

#include <stdlib.h>
#include <string.h>

/* Subscribers are grouped in shards, one for each loop while there are enough. A receive takes only
 * its shard's lock, so threads that receive write to no common cache line. Everything else takes
 * the main lock and then those of all shards. */
enum { SHARDS = 16 };

typedef struct shard {
    _Alignas(SLEY__CACHE_LINE) sley__lock lock;
    const sley_loop *home; /* Of its first subscriber. It is only compared. */
    size_t subscribers;
    /* With SLEY_BROADCAST_WAIT: how many subscribers have yet to receive the message in each slot,
     * and the number of the first message for which that is not 0. */
    size_t *unread;
    uint64_t oldest_unread;
    sley__list waiters;
    sley_loop *waiters_loop; /* NULL if the waiters are on several. */
    uint64_t wake_ups;       /* How many times the waiters have been taken off the list. */
} shard;

typedef struct slot {
    size_t size;
    char data[];
} slot;

struct sley_broadcast {
    size_t max_size, slot_size, capacity;
    sley_broadcast_policy policy;
    uint64_t sent;    /* The number of the next message. */
    size_t next_slot; /* `sent` modulo the capacity. */
    bool closed, destroyed, senders_wait;
    _Alignas(SLEY__CACHE_LINE) sley__lock lock;
    size_t shards_used, subscribers;
    sley__permit_queue permits; /* Of senders. */
    shard shards[SHARDS];
    char ring[];
};

/* Under its shard's lock. */
struct sley_subscription {
    sley_broadcast *broadcast;
    shard *shard;
    uint64_t received; /* The number of its next message. */
    size_t next_slot;
    uint64_t missed;
};

/* A receiver is only woken, and takes its message on its own thread, in the step that ends it. */
typedef struct receiver {
    sley_op op;
    sley_subscription *subscription;
    void *buf;
    size_t cap;
    sley_loop *loop;
    uint64_t wake_ups; /* It is in the shard's list while this equals the shard's count. */
    sley__link link;
    sley__job job; /* Wakes this receiver, and those that are linked after it. */
} receiver;

SLEY__INLINE slot *slot_at(sley_broadcast *b, size_t index)
{
    return (slot *)(void *)(b->ring + index * b->slot_size);
}

SLEY__INLINE size_t slot_after(const sley_broadcast *b, size_t index)
{
    return index + 1 == b->capacity ? 0 : index + 1;
}

/* ---- Under all locks ---- */

static void lock_all(sley_broadcast *b)
{
    sley__lock_acquire(&b->lock);
    for (size_t i = 0; i < b->shards_used; i++)
        sley__lock_acquire(&b->shards[i].lock);
}

/* How many messages can be sent. Once the broadcast is closed, every sender can go on. */
static size_t room(const sley_broadcast *b)
{
    if (b->closed || b->policy == SLEY_BROADCAST_OVERWRITE)
        return SIZE_MAX;
    uint64_t oldest = b->sent;
    for (size_t i = 0; i < b->shards_used; i++)
        if (b->shards[i].subscribers && b->shards[i].oldest_unread < oldest)
            oldest = b->shards[i].oldest_unread;
    return b->capacity - (size_t)(b->sent - oldest);
}

static receiver *receiver_at(sley__link *link) { return sley__container_of(link, receiver, link); }

/* Receivers that are all on one loop are woken by one job. */
static void take_waiters(shard *s, sley__queue *wake_ups)
{
    if (sley__list_empty(&s->waiters))
        return;
    s->wake_ups++;
    if (s->waiters_loop)
        sley__queue_push(wake_ups, &receiver_at(sley__list_take(&s->waiters).first)->job);
    for (sley__link *link; (link = sley__list_pop(&s->waiters));) {
        sley__list_push(&(sley__list){0}, link); /* No other receiver is linked after it. */
        sley__queue_push(wake_ups, &receiver_at(link)->job);
    }
}

/* Wakes the receivers if there is `news`, and the senders that have room. It frees a destroyed
 * broadcast that nothing refers to. */
static void unlock_all(sley_broadcast *b, bool news)
{
    sley__queue notifications = {0}, wake_ups = {0};
    if (sley__permit_queue_has_waiters(&b->permits))
        sley__permit_queue_notify(&b->permits, room(b), &notifications);
    b->senders_wait = sley__permit_queue_has_waiters(&b->permits);
    bool unused = b->destroyed && !b->subscribers && sley__permit_queue_unused(&b->permits);
    for (size_t i = 0; i < b->shards_used; i++) {
        if (news)
            take_waiters(&b->shards[i], &wake_ups);
        sley__lock_release(&b->shards[i].lock, 0);
    }
    sley__lock_release(&b->lock, 0);
    sley__notifications_send(&notifications);
    for (sley__job *job; (job = sley__queue_pop(&wake_ups));)
        sley__loop_send(sley__container_of(job, receiver, job)->loop, job);
    if (!unused)
        return;
    for (size_t i = 0; i < b->shards_used; i++)
        free(b->shards[i].unread);
    sley__aligned_free(b);
}

static int put(sley_broadcast *b, const void *data, size_t size)
{
    if (b->closed)
        return -EPIPE;
    slot *to = slot_at(b, b->next_slot);
    to->size = size;
    if (size > 0)
        memcpy(to->data, data, size);
    for (size_t i = 0; i < b->shards_used && b->policy == SLEY_BROADCAST_WAIT; i++)
        b->shards[i].unread[b->next_slot] = b->shards[i].subscribers;
    b->sent++;
    b->next_slot = slot_after(b, b->next_slot);
    return 0;
}

/* ---- Sending ---- */

SLEY__COLD static int no_memory_given(const char *call)
{
    sley_log("a broadcast's %s was given NULL with a size that is not 0", call);
    return -EINVAL;
}

static int check_message(const sley_broadcast *b, const void *data, size_t size)
{
    if (!data && size)
        return no_memory_given("send");
    return size > b->max_size ? -EMSGSIZE : 0;
}

int sley_broadcast_try_send(sley_broadcast *b, const void *data, size_t size)
{
    int result = check_message(b, data, size);
    if (result < 0)
        return result;
    lock_all(b);
    result = sley__permit_queue_admits(&b->permits, room(b), 1) ? put(b, data, size) : -EAGAIN;
    unlock_all(b, result == 0);
    return result;
}

typedef struct sender {
    sley__acquirer acquirer;
    sley_broadcast *broadcast;
    const void *data;
    size_t size;
    bool sent;
} sender;

static size_t sender_lock(sley__acquirer *acquirer)
{
    lock_all(((sender *)acquirer)->broadcast);
    return room(((sender *)acquirer)->broadcast);
}

static ssize_t sender_take(sley__acquirer *acquirer)
{
    sender *self = (sender *)acquirer;
    int result = put(self->broadcast, self->data, self->size);
    self->sent = result == 0;
    return result;
}

static void sender_unlock(sley__acquirer *acquirer)
{
    unlock_all(((sender *)acquirer)->broadcast, ((sender *)acquirer)->sent);
}

static void sender_describe(const sley_op *op, sley__op_info *out)
{
    sley__op_info_add(out, "to broadcast %#zx", (size_t)((const sender *)op)->broadcast);
}

sley_op *sley_broadcast_send(sley_broadcast *b, const void *data, size_t size)
{
    static const sley__acquirer_class cls = {{.name = "broadcast_send",
                                              .start = sley__acquirer_start,
                                              .cancel = sley__acquirer_cancel,
                                              .describe = sender_describe},
                                             sender_lock,
                                             sender_take,
                                             sender_unlock};
    int error = check_message(b, data, size);
    if (error)
        return sley__op_ready(error);
    sender *self = sley__acquirer_new(&cls, sizeof *self, &b->permits, 1);
    if (self) {
        self->broadcast = b;
        self->data = data;
        self->size = size;
        self->sent = false;
    }
    return (sley_op *)self;
}

/* ---- Under one shard's lock ---- */

/* Moves past a message, and tells whether its shard has no other subscriber that needs it. */
SLEY__INLINE bool advance(sley_subscription *s)
{
    sley_broadcast *b = s->broadcast;
    size_t index = s->next_slot;
    s->received++;
    s->next_slot = slot_after(b, index);
    if (b->policy != SLEY_BROADCAST_WAIT || --s->shard->unread[index] > 0)
        return false;
    s->shard->oldest_unread = s->received;
    return true;
}

SLEY__COLD static ssize_t skip_gap(sley_subscription *s)
{
    const sley_broadcast *b = s->broadcast;
    s->missed = b->sent - b->capacity - s->received;
    s->received += s->missed;
    s->next_slot = b->next_slot;
    return -ENOBUFS;
}

static void wake_receivers(sley__job *job, sley_loop *loop);

static ssize_t enlist(receiver *self)
{
    shard *s = self->subscription->shard;
    bool one_loop = sley__list_empty(&s->waiters) || s->waiters_loop == self->loop;
    s->waiters_loop = one_loop ? self->loop : NULL;
    self->wake_ups = s->wake_ups;
    self->job.run = wake_receivers;
    sley__list_push(&s->waiters, &self->link);
    return SLEY__PENDING;
}

/* ---- Receiving ---- */

__attribute__((noinline)) static void notify_senders(sley_broadcast *b)
{
    lock_all(b);
    unlock_all(b, false);
}

/* If there is no message, it enlists `waiter`, or gives -EAGAIN if that is NULL. */
__attribute__((noinline)) static ssize_t receive_any(sley_subscription *s, void *buf, size_t cap,
                                                     receiver *waiter)
{
    if (sley__unlikely(!buf && cap))
        return no_memory_given("receive");
    sley_broadcast *b = s->broadcast;
    const slot *from;
    ssize_t result;
    bool made_room = false;
    sley__lock_acquire(&s->shard->lock);
    if (s->received == b->sent) {
        result = b->closed ? -EPIPE : waiter ? enlist(waiter) : -EAGAIN;
    } else if (b->sent - s->received > b->capacity) {
        result = skip_gap(s);
    } else if ((from = slot_at(b, s->next_slot))->size > cap) {
        result = -EMSGSIZE;
    } else {
        result = (ssize_t)from->size;
        if (result > 0)
            memcpy(buf, from->data, from->size);
        made_room = advance(s) && b->senders_wait;
    }
    sley__lock_release(&s->shard->lock, 0);
    if (sley__unlikely(made_room))
        notify_senders(b);
    return result;
}

/* The commonest case makes no call and so needs no stack frame: the lock is free, a pointer or a
 * number is ready, and no sender has to be notified. */
SLEY__INLINE ssize_t receive(sley_subscription *s, void *buf, size_t cap, receiver *waiter)
{
    sley_broadcast *b = s->broadcast;
    shard *group = s->shard;
    uintptr_t unlocked = 0;
    if (sley__unlikely(!buf || cap < sizeof(uint64_t) || b->max_size != sizeof(uint64_t) ||
                       !atomic_compare_exchange_strong(&group->lock, &unlocked, SLEY__LOCKED)))
        return receive_any(s, buf, cap, waiter);
    const slot *from = slot_at(b, s->next_slot);
    /* With nothing ready, the subtraction wraps around. */
    if (sley__unlikely(b->sent - s->received - 1 >= b->capacity || from->size != sizeof(uint64_t) ||
                       (b->senders_wait && group->unread[s->next_slot] == 1))) {
        sley__lock_release(&group->lock, 0);
        return receive_any(s, buf, cap, waiter);
    }
    (void)advance(s);
    memcpy(buf, from->data, sizeof(uint64_t));
    sley__lock_release(&group->lock, 0);
    return sizeof(uint64_t);
}

ssize_t sley_subscription_try_recv(sley_subscription *s, void *buf, size_t cap)
{
    return receive(s, buf, cap, NULL);
}

static ssize_t receiver_start(sley_op *op, sley_loop *loop)
{
    receiver *self = (receiver *)op;
    self->loop = loop;
    return receive(self->subscription, self->buf, self->cap, self);
}

/* Ending one receiver may cancel a later one, which stays until its own turn here. */
static void wake_receivers(sley__job *job, sley_loop *loop)
{
    for (sley__link *link = &sley__container_of(job, receiver, job)->link; link;) {
        sley_op *op = &receiver_at(link)->op;
        link = link->next;
        ssize_t result = sley__op_cancelled(op) ? -ECANCELED : receiver_start(op, loop);
        if (result != SLEY__PENDING)
            sley__op_end(op, loop, result);
    }
}

static void receiver_cancel(sley_op *op, sley_loop *loop)
{
    receiver *self = (receiver *)op;
    shard *s = self->subscription->shard;
    sley__lock_acquire(&s->lock);
    bool listed = self->wake_ups == s->wake_ups;
    if (listed)
        sley__list_remove(&s->waiters, &self->link);
    sley__lock_release(&s->lock, 0);
    if (listed)
        sley__op_end(op, loop, -ECANCELED);
}

static void receiver_describe(const sley_op *op, sley__op_info *out)
{
    sley__op_info_add(out, "from broadcast %#zx",
                      (size_t)((const receiver *)op)->subscription->broadcast);
}

sley_op *sley_subscription_recv(sley_subscription *s, void *buf, size_t cap)
{
    static const sley__op_class cls = {.name = "subscription_recv",
                                       .start = receiver_start,
                                       .cancel = receiver_cancel,
                                       .describe = receiver_describe};
    receiver *self = sley__op_new(&cls, sizeof *self);
    if (sley__likely(self)) {
        self->subscription = s;
        self->buf = buf;
        self->cap = cap;
    }
    return (sley_op *)self;
}

uint64_t sley_subscription_missed(sley_subscription *s)
{
    sley__lock_acquire(&s->shard->lock);
    uint64_t missed = s->missed;
    sley__lock_release(&s->shard->lock, 0);
    return missed;
}

/* ---- Subscribing, under all locks ---- */

/* It leaves the new shard locked, as the others are. NULL if there is no memory. */
static shard *add_shard(sley_broadcast *b)
{
    shard *s = &b->shards[b->shards_used];
    if (b->policy == SLEY_BROADCAST_WAIT && !(s->unread = calloc(b->capacity, sizeof(size_t))))
        return NULL;
    b->shards_used++;
    sley__lock_acquire(&s->lock);
    return s;
}

/* The loop's own shard; else an empty one; else the one with the fewest subscribers. */
static shard *shard_for(sley_broadcast *b, const sley_loop *loop)
{
    shard *least = NULL;
    for (shard *s = b->shards; s < b->shards + b->shards_used; s++) {
        if (s->subscribers && s->home == loop)
            return s;
        if (!least || s->subscribers < least->subscribers)
            least = s;
    }
    return least && (!least->subscribers || b->shards_used == SHARDS) ? least : add_shard(b);
}

int sley_broadcast_subscribe(sley_subscription **out, sley_broadcast *b)
{
    if (out)
        *out = NULL;
    if (!out || !b) {
        sley_log("sley_broadcast_subscribe needs a place for the subscription, and a broadcast");
        return -EINVAL;
    }
    sley_subscription *s = malloc(sizeof *s);
    if (!s)
        return -ENOMEM;
    lock_all(b);
    shard *group = shard_for(b, sley__tls.loop);
    if (group) {
        if (group->subscribers++ == 0) {
            group->home = sley__tls.loop;
            group->oldest_unread = b->sent;
        }
        b->subscribers++;
        *s = (sley_subscription){b, group, b->sent, b->next_slot, 0};
        *out = s;
    }
    unlock_all(b, false);
    if (!group)
        free(s);
    return group ? 0 : -ENOMEM;
}

void sley_subscription_destroy(sley_subscription *s)
{
    if (!s)
        return;
    sley_broadcast *b = s->broadcast;
    lock_all(b);
    while (b->policy == SLEY_BROADCAST_WAIT && s->received != b->sent)
        (void)advance(s);
    s->shard->subscribers--;
    b->subscribers--;
    unlock_all(b, false);
    free(s);
}

/* ---- Creating and closing ---- */

int sley_broadcast_create(sley_broadcast **out, size_t max_size, size_t capacity,
                          sley_broadcast_policy policy)
{
    if (out)
        *out = NULL;
    if (!out || capacity == 0 || (unsigned)policy > SLEY_BROADCAST_WAIT) {
        sley_log("sley_broadcast_create needs a place for the broadcast, a capacity of 1 or more, "
                 "and a known policy");
        return -EINVAL;
    }
    size_t slot_size = sizeof(slot) + (max_size + sizeof(slot) - 1) / sizeof(slot) * sizeof(slot);
    void *memory = NULL;
    if (max_size > PTRDIFF_MAX || slot_size > (PTRDIFF_MAX - sizeof(sley_broadcast)) / capacity ||
        !(memory =
              sley__aligned_alloc(SLEY__CACHE_LINE, sizeof(sley_broadcast) + slot_size * capacity)))
        return -ENOMEM;
    sley_broadcast *b = memset(memory, 0, sizeof *b);
    b->max_size = max_size;
    b->slot_size = slot_size;
    b->capacity = capacity;
    b->policy = policy;
    *out = b;
    return 0;
}

void sley_broadcast_close(sley_broadcast *b)
{
    lock_all(b);
    b->closed = true;
    unlock_all(b, true);
}

void sley_broadcast_destroy(sley_broadcast *b)
{
    if (!b)
        return;
    lock_all(b);
    b->closed = b->destroyed = true;
    unlock_all(b, true);
}
