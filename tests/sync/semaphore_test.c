/* Semaphores that are taken several units at a time. */
#include "support/harness.h"

#include <stdatomic.h>

static void units_are_counted(void **state)
{
    (void)state;
    sley_semaphore s = {0};
    assert_int_equal(sley_await(sley_semaphore_acquire(&s, 0)), 0);
    assert_true(sley_semaphore_try_acquire(&s, 0));
    sley_semaphore_release(&s, 5);
    assert_false(sley_semaphore_try_acquire(&s, 6));
    assert_int_equal(sley_await(sley_semaphore_acquire(&s, 3)), 0);
    assert_true(sley_semaphore_try_acquire(&s, 2));
    assert_false(sley_semaphore_try_acquire(&s, 1));
}

static void one_release_wakes_all_that_it_covers(void **state)
{
    (void)state;
    sley_semaphore s = {0};
    ssize_t two, three, one;
    start_into(&two, sley_semaphore_acquire(&s, 2));
    start_into(&three, sley_semaphore_acquire(&s, 3));
    start_into(&one, sley_semaphore_acquire(&s, 1));
    sley_semaphore_release(&s, 5);
    run_until(two == 0 && three == 0);
    assert_int_equal(one, PENDING);
    sley_semaphore_release(&s, 1);
    run_until(one == 0);
}

static void small_takers_do_not_starve_a_large_one(void **state)
{
    (void)state;
    sley_semaphore s = {0};
    sley_future *large = sley_spawn(sley_semaphore_acquire(&s, 3));
    for (int i = 0; i < 2; i++) {
        sley_semaphore_release(&s, 1);
        assert_false(sley_semaphore_try_acquire(&s, 1));
    }
    sley_semaphore_release(&s, 1);
    assert_int_equal(join_and_release(large), 0);
}

static void cancelling_a_large_waiter_lets_those_behind_it_in(void **state)
{
    (void)state;
    sley_semaphore s = {0};
    sley_semaphore_release(&s, 2);
    sley_future *large = sley_spawn(sley_semaphore_acquire(&s, SIZE_MAX));
    sley_future *small = sley_spawn(sley_semaphore_acquire(&s, 1));
    let_others_run();
    assert_false(sley_future_done(small, NULL));
    sley_future_cancel(large);
    assert_int_equal(join_and_release(large), -ECANCELED);
    assert_int_equal(join_and_release(small), 0);

    /* Not when they have lost the same race, though. */
    assert_int_equal(sley_await(sley_any_of(sley_semaphore_acquire(&s, 2),
                                            sley_semaphore_acquire(&s, 1), sley_yield())),
                     2);
    assert_true(sley_semaphore_try_acquire(&s, 1));
}

static void a_release_that_would_overflow_is_refused(void **state)
{
    (void)state;
    sley_semaphore s = {0};
    sley_semaphore_release(&s, SIZE_MAX);
    sley_semaphore_release(&s, 1);
    assert_logged_once("overflow");
    assert_true(sley_semaphore_try_acquire(&s, SIZE_MAX));
    assert_false(sley_semaphore_try_acquire(&s, 1));
}

enum { UNITS = 7 };
static sley_semaphore shared;
static atomic_size_t in_use;

static void *take_random_amounts(void *seed)
{
    for (int i = 0; i < 4000; i++) {
        size_t n = 1 + random_below_from(seed, UNITS);
        sley_ns limit = i % 2 ? SLEY_FOREVER : (sley_ns)random_below_from(seed, 30000);
        ssize_t result = sley_await(sley_timeout(limit, sley_semaphore_acquire(&shared, n)));
        if (result == -ETIMEDOUT || !check_equal(result, 0))
            continue;
        check(atomic_fetch_add(&in_use, n) + n <= UNITS);
        check_equal(sley_await(i % 8 ? sley_yield() : sley_sleep(SLEY_US(1))), 0);
        in_use -= n;
        sley_semaphore_release(&shared, n);
    }
    return NULL;
}

static void threads_that_time_out_at_random_keep_the_count(void **state)
{
    (void)state;
    pthread_t threads[6];
    uint64_t seeds[COUNT_OF(threads)];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        seeds[i] = random_next();
        threads[i] = thread_start(take_random_amounts, &seeds[i]);
    }
    sley_semaphore_release(&shared, UNITS);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        thread_join(threads[i]);
    assert_true(sley_semaphore_try_acquire(&shared, UNITS));
    assert_false(sley_semaphore_try_acquire(&shared, 1));
}

RUN_TESTS(cmocka_unit_test(units_are_counted),
          cmocka_unit_test(one_release_wakes_all_that_it_covers),
          cmocka_unit_test(small_takers_do_not_starve_a_large_one),
          cmocka_unit_test(cancelling_a_large_waiter_lets_those_behind_it_in),
          cmocka_unit_test(a_release_that_would_overflow_is_refused),
          cmocka_unit_test(threads_that_time_out_at_random_keep_the_count))
