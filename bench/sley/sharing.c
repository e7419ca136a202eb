/* Shapes of what requests share: context, leases, reader-writer locks and broadcasts. */
#include "shapes.h"

/* ---- Context ---- */

static char outer_key, inner_key;

static ssize_t read_context(void *value)
{
    while (sley_context(&outer_key) == value)
        count_ops(1);
    abort();
}

static void context(void)
{
    long value;
    sley_op *reader = sley_with(&inner_key, NULL, sley_task(read_context, &value));
    sley_await(sley_with(&outer_key, &value, reader));
}

static sley_op *with(actor *a)
{
    count_turn(a);
    return sley_with(&outer_key, a, sley_yield());
}

/* ---- Leases ---- */

static sley_lease_pool *pool;

static sley_op *make_item(void **out, void *unused)
{
    (void)unused;
    *out = zeroed(1, sizeof(long));
    return sley_yield();
}

static void make_pool(void)
{
    sley_lease_options options = {.limit = UNITS, .make = make_item};
    CHECK(sley_lease_pool_create(&pool, &options) == 0);
}

static sley_op *lease(actor *a)
{
    for (bool held = a->turn > 0; held; held = sley_lease_try(pool, &a->in)) {
        ++*(long *)a->in;
        sley_lease_return(pool, a->in);
        count_ops(1);
    }
    return sley_lease(pool, &a->in);
}

static sley_op *await_lease(actor *a)
{
    if (a->turn)
        sley_lease_return(pool, a->in);
    count_turn(a);
    return sley_lease(pool, &a->in);
}

/* ---- Reader-writer locks ---- */

static sley_rwlock rwlock;

static sley_op *read_lock(actor *a)
{
    for (bool held = a->turn > 0; held; held = sley_rwlock_try_read(&rwlock)) {
        sley_rwlock_read_unlock(&rwlock);
        count_ops(1);
    }
    return sley_rwlock_read(&rwlock);
}

static sley_op *await_read_lock(actor *a)
{
    if (a->turn)
        sley_rwlock_read_unlock(&rwlock);
    count_turn(a);
    return sley_rwlock_read(&rwlock);
}

static sley_op *hold_write_lock(actor *a)
{
    if (a->turn % 2)
        return sley_yield();
    if (a->turn)
        sley_rwlock_write_unlock(&rwlock);
    count_turn(a);
    return sley_rwlock_write(&rwlock);
}

/* ---- Broadcasts. The sender counts, since it is never more than the capacity ahead. ---- */

static sley_broadcast *broadcast;
static sley_semaphore subscribed;

static void make_broadcast(void)
{
    CHECK(sley_broadcast_create(&broadcast, sizeof(long), CAPACITY, SLEY_BROADCAST_WAIT) == 0);
}

static ssize_t receive_in_order(void *unused)
{
    (void)unused;
    sley_subscription *s;
    CHECK(sley_broadcast_subscribe(&s, broadcast) == 0);
    sley_semaphore_release(&subscribed, 1);
    for (long expected = 0, got;; expected++) {
        ssize_t size = sley_subscription_try_recv(s, &got, sizeof got);
        if (size == -EAGAIN)
            size = sley_await(sley_subscription_recv(s, &got, sizeof got));
        CHECK(size == sizeof got && got == expected);
    }
    return 0;
}

static ssize_t send_numbers(void *unused)
{
    (void)unused;
    CHECK(sley_await(sley_semaphore_acquire(&subscribed, (size_t)given.count)) == 0);
    for (long i = 0; sley_await(sley_broadcast_send(broadcast, &i, sizeof i)) == 0; i++)
        count_ops(given.count);
    abort();
}

static void join_broadcast(void)
{
    for (long i = thread_number; i < given.count; i += given.threads)
        CHECK(sley_start(sley_task(receive_in_order, NULL)) == 0);
    if (thread_number == 0)
        CHECK(sley_start(sley_task(send_numbers, NULL)) == 0);
}

static sley_op *await_number(actor *a)
{
    CHECK(!a->turn || a->number == a->turn - 1);
    return sley_subscription_recv(a->in, &a->number, sizeof a->number);
}

static sley_op *send_number(actor *a)
{
    count_ops(a->turn ? given.count : 0);
    a->number = a->turn;
    return sley_broadcast_send(broadcast, &a->number, sizeof a->number);
}

static void await_broadcasts(void)
{
    make_broadcast();
    for (long i = 0; i < given.count; i++) {
        sley_subscription *s;
        CHECK(sley_broadcast_subscribe(&s, broadcast) == 0);
        launch((actor){await_number, .in = s});
    }
    launch((actor){.step = send_number});
}

const shape sharing_shapes[] = {
    {"context", .task = context},
    {"lease", .once = make_pool, .one = lease},
    {"read-lock", .one = read_lock},
    {"broadcast", .once = make_broadcast, .on_each_thread = join_broadcast},
    {"with", .one = with},
    {"lease-await", .once = make_pool, .one = await_lease},
    {"read-lock-await", .one = await_read_lock},
    {"write-lock", .many = hold_write_lock},
    {"broadcast-await", .once = await_broadcasts},
    {0},
};
