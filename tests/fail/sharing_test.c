/* Failures under reader-writer locks, leases and broadcasts. */
#include "sweep.h"

static ssize_t read_once(void *l)
{
    if (succeeds(sley_rwlock_read(l)))
        sley_rwlock_read_unlock(l);
    return 0;
}

static ssize_t write_across_a_yield(void *l)
{
    if (succeeds(sley_rwlock_write(l))) {
        succeeds(sley_yield());
        sley_rwlock_write_unlock(l);
    }
    return 0;
}

static void rwlocks(void)
{
    sley_rwlock l = {0};
    succeeds(sley_all_ok(sley_task(write_across_a_yield, &l), sley_task(read_once, &l)));
    check(sley_rwlock_try_write(&l));
}

static sley_op *make_item(void **out, void *arg)
{
    *out = arg;
    return sley_yield();
}

static ssize_t lease_and_drop(void *pool)
{
    void *item;
    if (succeeds(sley_lease(pool, &item)))
        sley_lease_drop(pool, item);
    return 0;
}

static void leases(void)
{
    sley_lease_pool *pool;
    sley_lease_options options = {.limit = 1, .make = make_item, .idle_timeout = AGES};
    if (!ok(sley_lease_pool_create(&pool, &options)))
        return;
    void *item;
    if (succeeds(sley_all_ok(sley_task(lease_and_drop, pool), sley_task(lease_and_drop, pool))) &&
        succeeds(sley_lease(pool, &item)))
        sley_lease_return(pool, item);
    sley_lease_pool_destroy(pool);
}

static void broadcasts(void)
{
    sley_broadcast *b;
    sley_subscription *s;
    if (!ok(sley_broadcast_create(&b, 1, 1, SLEY_BROADCAST_WAIT)))
        return;
    char got[3] = {0};
    if (ok(sley_broadcast_subscribe(&s, b)) &&
        succeeds(sley_all_ok(sley_broadcast_send(b, "a", 1), sley_broadcast_send(b, "b", 1),
                             sley_subscription_recv(s, &got[0], 1),
                             sley_subscription_recv(s, &got[1], 1))))
        check(got[0] == 'a' && got[1] == 'b');
    sley_broadcast_destroy(b);
    sley_subscription_destroy(s);
}

SWEEP(SCENARIO(rwlocks), SCENARIO(leases), SCENARIO(broadcasts))
