/* Pools of items that are leased. */
#include "support/harness.h"

#include <stdatomic.h>
#include <stdlib.h>

static atomic_int made, alive;
static ssize_t next_failure;
static sley_lease_pool *pool;

/* It ignores a cancel. */
static ssize_t make_now(void *out)
{
    (void)sley_await(sley_yield());
    if (next_failure)
        return next_failure;
    *(void **)out = calloc(1, sizeof(int));
    made++;
    alive++;
    return 0;
}

static sley_op *make(void **out, void *unused)
{
    (void)unused;
    return sley_task(make_now, (void *)out);
}

static void destroy(void *item, void *unused)
{
    (void)unused;
    free(item);
    alive--;
}

static void open_pool(sley_lease_options options)
{
    made = alive = 0;
    next_failure = 0;
    options.make = make;
    options.destroy = destroy;
    assert_int_equal(sley_lease_pool_create(&pool, &options), 0);
}

static int close_pool(void **state)
{
    (void)state;
    sley_lease_pool_destroy(pool);
    pool = NULL;
    return alive;
}

static void *lease(void)
{
    void *item = NULL;
    check_equal(sley_await(sley_lease(pool, &item)), 0);
    return item;
}

static void items_are_made_on_demand_up_to_the_limit(void **state)
{
    (void)state;
    open_pool((sley_lease_options){.limit = 2});
    for (int i = 0; i < 3000; i++) /* Enough to bias the lock. */
        sley_lease_return(pool, lease());
    assert_int_equal(made, 1);
    void *first, *third;
    assert_true(sley_lease_try(pool, &first));
    assert_false(sley_lease_try(pool, &third));
    void *second = lease();
    sley_future *waiter = sley_spawn(sley_lease(pool, &third));
    let_others_run();
    assert_false(sley_future_done(waiter, NULL));
    sley_lease_return(pool, first);
    assert_int_equal(join_and_release(waiter), 0);
    assert_ptr_equal(third, first);
    assert_int_equal(made, 2);
    sley_lease_return(pool, second);
    sley_lease_return(pool, third);
    sley_lease_return(pool, third);
    assert_logged_once("has none leased");
}

static void a_dropped_item_or_a_failure_makes_room(void **state)
{
    (void)state;
    open_pool((sley_lease_options){.limit = 1});
    void *item = NULL;
    next_failure = -ECONNREFUSED;
    assert_int_equal(sley_await(sley_lease(pool, &item)), -ECONNREFUSED);
    assert_null(item);
    next_failure = 0;
    void *broken = lease();
    sley_future *waiter = sley_spawn(sley_lease(pool, &item));
    sley_lease_drop(pool, broken);
    assert_int_equal(alive, 0);
    assert_int_equal(join_and_release(waiter), 0);
    assert_int_equal(made, 2);
    sley_lease_return(pool, item);
}

static ssize_t hold_until_cancelled(void *unused)
{
    (void)unused;
    void *item = lease();
    ssize_t result = sley_await(sley_sleep(AGES));
    sley_lease_return(pool, item);
    return result;
}

static void cancels_lose_no_item(void **state)
{
    (void)state;
    open_pool((sley_lease_options){.limit = 1});
    void *item = NULL;
    sley_future *making = sley_spawn(sley_lease(pool, &item));
    sley_future_cancel(making);
    assert_int_equal(join_and_release(making), -ECANCELED);
    assert_null(item);
    for (int i = 0; i < 5; i++)
        assert_int_equal(park_then_cancel(sley_task(hold_until_cancelled, NULL)), -ECANCELED);
    assert_int_equal(made, 1);
    assert_int_equal(alive, 1);
}

static void idle_items_are_limited_in_number_and_time(void **state)
{
    (void)state;
    open_pool((sley_lease_options){.limit = 3, .max_idle = 2, .idle_timeout = SLEY_MS(20)});
    void *items[] = {lease(), lease(), lease()};
    for (size_t i = 0; i < COUNT_OF(items); i++)
        sley_lease_return(pool, items[i]);
    assert_int_equal(alive, 2);
    while (alive > 0)
        assert_int_equal(sley_await(sley_sleep(SLEY_MS(5))), 0);
    assert_false(sley_lease_try(pool, &items[0]));
    sley_lease_return(pool, lease());
    assert_int_equal(made, 4);
}

static void *lease_once(void *unused)
{
    sley_lease_return(pool, lease());
    return unused;
}

static void an_expired_item_is_not_lent_though_its_loop_has_closed(void **state)
{
    (void)state;
    open_pool((sley_lease_options){.limit = 1, .idle_timeout = SLEY_MS(1)});
    thread_join(thread_start(lease_once, NULL));
    while (made == 1) {
        assert_int_equal(sley_await(sley_sleep(SLEY_MS(20))), 0);
        thread_join(thread_start(lease_once, NULL));
    }
    assert_in_range(alive, 0, 1);
}

static void a_destroyed_pool_fails_waiters_and_outlasts_its_leases(void **state)
{
    (void)state;
    open_pool((sley_lease_options){.limit = 1, .idle_timeout = AGES});
    sley_lease_return(pool, lease());
    void *held, *item;
    assert_true(sley_lease_try(pool, &held));
    sley_future *waiter = sley_spawn(sley_lease(pool, &item));
    sley_lease_pool_destroy(pool);
    assert_int_equal(join_and_release(waiter), -EPIPE);
    sley_lease_return(pool, held);
    pool = NULL;
}

static void *use_items(void *unused)
{
    for (int i = 1; i <= 500; i++) {
        int *users = lease();
        check_equal(++*users, 1);
        check(alive <= 2);
        check_equal(sley_await(sley_yield()), 0);
        --*users;
        (i % 50 ? sley_lease_return : sley_lease_drop)(pool, users);
    }
    return unused;
}

static void threads_never_share_an_item(void **state)
{
    (void)state;
    open_pool((sley_lease_options){.limit = 2, .idle_timeout = AGES});
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = thread_start(use_items, NULL);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        thread_join(threads[i]);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    const sley_lease_options bad[] = {{.limit = 1},
                                      {.make = make},
                                      {.limit = SIZE_MAX, .make = make},
                                      {.limit = 1, .make = make, .idle_timeout = -1},
                                      {.limit = 1, .make = make, .reserved = {1}}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(sley_lease_pool_create(&pool, &bad[i]), -EINVAL);
        assert_logged_once("sley_lease_pool_create");
    }
    assert_int_equal(sley_await(sley_lease(pool, NULL)), -EINVAL);
    assert_logged_once("sley_lease needs");
}

#define pool_test(fn) cmocka_unit_test_teardown(fn, close_pool)
RUN_TESTS(pool_test(items_are_made_on_demand_up_to_the_limit),
          pool_test(a_dropped_item_or_a_failure_makes_room), pool_test(cancels_lose_no_item),
          pool_test(idle_items_are_limited_in_number_and_time),
          pool_test(an_expired_item_is_not_lent_though_its_loop_has_closed),
          pool_test(a_destroyed_pool_fails_waiters_and_outlasts_its_leases),
          pool_test(threads_never_share_an_item), pool_test(bad_arguments_are_refused))
