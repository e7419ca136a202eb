/* Rows for reader-writer locks, leases and broadcasts. */
#include "driver.h"

enum { ANSWER = 42 };

static struct scene {
    sley_rwlock lock;
    sley_lease_pool *pool;
    sley_event can_make;
    void *held, *item;
    sley_broadcast *broadcast;
    sley_subscription *subscription;
    int got;
} s;

/* ---- Reader-writer locks ---- */

static void open_written(void)
{
    s = (struct scene){0};
    check(sley_rwlock_try_write(&s.lock));
}

static void open_read(void)
{
    s = (struct scene){0};
    check(sley_rwlock_try_read(&s.lock));
}

static void end_write(void) { sley_rwlock_write_unlock(&s.lock); }
static void end_read(void) { sley_rwlock_read_unlock(&s.lock); }
MAKER(make_read, sley_rwlock_read(&s.lock))
MAKER(make_write, sley_rwlock_write(&s.lock))

static ssize_t follow_with_read(void *unused)
{
    (void)unused;
    if (sley_await(make_read()) == 0)
        end_read();
    return 0;
}

static void audit_lock(ssize_t result, void (*unlock)(void))
{
    if (took_effect(result, 0))
        unlock();
    (void)join_follower();
    check(sley_rwlock_try_write(&s.lock));
}

static void audit_read(ssize_t result) { audit_lock(result, end_read); }
static void audit_write(ssize_t result) { audit_lock(result, end_write); }

/* ---- Leases ---- */

static sley_op *make_item(void **out, void *unused)
{
    (void)unused;
    *out = &s;
    return sley_event_wait(&s.can_make);
}

static void open_empty_pool(void)
{
    s = (struct scene){0};
    sley_lease_options options = {.limit = 1, .make = make_item};
    check_equal(sley_lease_pool_create(&s.pool, &options), 0);
}

static void allow_making(void) { sley_event_set(&s.can_make, 0); }

static void open_leased(void)
{
    open_empty_pool();
    allow_making();
    check_equal(sley_await(sley_lease(s.pool, &s.held)), 0);
}

static void return_item(void) { sley_lease_return(s.pool, s.held); }
static void drop_item(void) { sley_lease_drop(s.pool, s.held); }
MAKER(make_lease, sley_lease(s.pool, (void **)lend((void *)&s.item, sizeof s.item)))

static void audit_lease(ssize_t result)
{
    bool leased = took_effect(result, 0);
    check(s.item == (leased ? &s : NULL));
    if (leased)
        sley_lease_return(s.pool, s.item);
    check_equal(sley_await(sley_lease(s.pool, &s.held)), 0);
    return_item();
    sley_lease_pool_destroy(s.pool);
}

/* ---- Broadcasts ---- */

static void open_broadcast(void)
{
    s = (struct scene){0};
    check_equal(sley_broadcast_create(&s.broadcast, sizeof(int), 1, SLEY_BROADCAST_WAIT), 0);
    check_equal(sley_broadcast_subscribe(&s.subscription, s.broadcast), 0);
}

static void send_answer(void)
{
    check_equal(sley_broadcast_try_send(s.broadcast, &(int){ANSWER}, sizeof(int)), 0);
}

static void receive_answer(void)
{
    int got = 0;
    check_equal(sley_subscription_try_recv(s.subscription, &got, sizeof got), sizeof got);
    check_equal(got, ANSWER);
}

static void open_full_broadcast(void)
{
    open_broadcast();
    send_answer();
}

MAKER(make_send,
      sley_broadcast_send(s.broadcast, lend_bytes(&(int){ANSWER}, sizeof(int)), sizeof(int)))
MAKER(make_recv, sley_subscription_recv(s.subscription, LEND(s.got), sizeof s.got))

static void close_broadcast(bool has_message)
{
    if (has_message)
        receive_answer();
    check_equal(sley_subscription_try_recv(s.subscription, NULL, 0), -EAGAIN);
    sley_subscription_destroy(s.subscription);
    sley_broadcast_destroy(s.broadcast);
}

static void audit_send(ssize_t result) { close_broadcast(took_effect(result, 0)); }

static void audit_recv(ssize_t result)
{
    bool received = took_effect(result, sizeof(int));
    check_equal(s.got, received ? ANSWER : 0);
    close_broadcast(!received);
}

static const struct row rows[] = {
    ROW(sley_rwlock_read, "", open_written, make_read, end_write, audit_read,
        EXCLUSIVE | ANY_THREAD, .follower = follow_with_read),
    ROW(sley_rwlock_write, "", open_read, make_write, end_read, audit_write, EXCLUSIVE | ANY_THREAD,
        .follower = follow_with_read),
    ROW(sley_lease, "_at_the_limit", open_leased, make_lease, return_item, audit_lease,
        EXCLUSIVE | ANY_THREAD),
    ROW(sley_lease, "_after_a_drop", open_leased, make_lease, drop_item, audit_lease,
        EXCLUSIVE | ANY_THREAD),
    ROW(sley_lease, "_while_making", open_empty_pool, make_lease, allow_making, audit_lease,
        EXCLUSIVE | ANY_THREAD),
    ROW(sley_broadcast_send, "", open_full_broadcast, make_send, receive_answer, audit_send,
        EXCLUSIVE | ANY_THREAD),
    ROW(sley_subscription_recv, "", open_broadcast, make_recv, send_answer, audit_recv,
        EXCLUSIVE | ANY_THREAD),
};

RUN_ROWS(rows, NULL, NULL)
