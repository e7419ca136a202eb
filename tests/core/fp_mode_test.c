/* Each task has its own floating-point mode. */
#include "support/harness.h"

#include <fenv.h>
#include <math.h>

/* On x86-64, double and long double follow different registers. */
static bool rounds(int mode)
{
    static volatile double amount = 2.75;
    static volatile long double long_amount = 2.75L;
    long expected = mode == FE_TONEAREST ? 3 : 2;
    return fegetround() == mode && lrint(amount) == expected && lrintl(long_amount) == expected;
}

static ssize_t round_to_nearest(void *arg)
{
    (void)arg;
    for (int i = 0; i < 4; i++) {
        check(rounds(FE_TONEAREST));
        sley_await(sley_yield());
    }
    return 0;
}

/* It ends without putting the mode back. */
static ssize_t round_down(void *yields)
{
    check_equal(fesetround(FE_DOWNWARD), 0);
    for (int i = 0; i < *(int *)yields; i++) {
        sley_await(sley_yield());
        check(rounds(FE_DOWNWARD));
    }
    return 0;
}

static void mode_stays_with_its_task_whether_that_parks_or_ends(void **state)
{
    (void)state;
    for (int yields = 0; yields < 3; yields++) {
        assert_int_equal(sley_await(sley_all_of(sley_task(round_to_nearest, NULL),
                                                sley_task(round_down, &yields),
                                                sley_task(round_to_nearest, NULL))),
                         0);
        assert_true(rounds(FE_TONEAREST));
    }
}

static void check_nearest(void *calls)
{
    check(rounds(FE_TONEAREST));
    ++*(int *)calls;
}

static ssize_t round_down_beside_the_loop(void *calls)
{
    check_equal(sley_post(sley_loop_executor(sley_this_loop()), check_nearest, calls), 0);
    sley_future *other =
        sley_spawn_on(sley_loop_executor(sley_this_loop()), sley_task(round_to_nearest, NULL));
    round_down(&(int){2});
    return join_and_release(other);
}

static void task_that_is_awaited_changes_neither_the_loop_nor_its_awaiter(void **state)
{
    (void)state;
    int calls = 0;
    assert_int_equal(sley_await(sley_task(round_down_beside_the_loop, &calls)), 0);
    assert_true(rounds(FE_TONEAREST));
    assert_int_equal(run_in_task(sley_task(round_down_beside_the_loop, &calls)), 0);
    assert_true(rounds(FE_TONEAREST));
    assert_int_equal(calls, 2);
}

static ssize_t tell_whether_it_rounds_down(void *arg)
{
    (void)arg;
    sley_await(sley_yield());
    return rounds(FE_DOWNWARD);
}

static void new_task_begins_with_its_starters_mode(void **state)
{
    (void)state;
    assert_int_equal(fesetround(FE_DOWNWARD), 0);
    sley_future *task = sley_spawn(sley_task(tell_whether_it_rounds_down, NULL));
    assert_int_equal(fesetround(FE_TONEAREST), 0);
    assert_int_equal(join_and_release(task), true);
}

RUN_TESTS(cmocka_unit_test(mode_stays_with_its_task_whether_that_parks_or_ends),
          cmocka_unit_test(task_that_is_awaited_changes_neither_the_loop_nor_its_awaiter),
          cmocka_unit_test(new_task_begins_with_its_starters_mode))
