/* Cancelling as a state, and what sets or holds it back: timeouts, deadlines and shields. */
#include "support/steps.h"

#include <errno.h>

static void cancelled_children_end_before_their_task_resumes(void **state)
{
    (void)state;
    sley_op *all = sley_all_of(step("a", never()), step("b", never()), step("c", never()));
    assert_int_equal(park_then_cancel(step("parent", all)), -ECANCELED);
    assert_trace("+parent +a +b +c !a !b !c !parent");
}

static ssize_t await_once_cancelled(void *op)
{
    check(!sley_cancelled());
    check_equal(sley_await(never()), -ECANCELED);
    check(sley_cancelled());
    ssize_t result = sley_await(op);
    check(sley_cancelled());
    return result;
}

static ssize_t in_cancelled_task(sley_op *op)
{
    return park_then_cancel(sley_task(await_once_cancelled, op));
}

static void await_in_a_cancelled_task_does_not_start_its_op(void **state)
{
    (void)state;
    ssize_t result = PENDING;
    assert_int_equal(in_cancelled_task(never()), -ECANCELED);
    assert_int_equal(in_cancelled_task(gives(1)), -ECANCELED);
    assert_int_equal(in_cancelled_task(sley_yield()), -ECANCELED);
    assert_int_equal(in_cancelled_task(calls(note, "ran")), -ECANCELED);
    assert_int_equal(in_cancelled_task(sley_into(&result, calls(note, "ran"))), -ECANCELED);
    assert_int_equal(result, -ECANCELED);
    assert_trace("");
}

static ssize_t tell_if_cancelled(void *arg)
{
    (void)arg;
    return sley_cancelled();
}

static void shield_runs_its_op_in_a_cancelled_task(void **state)
{
    (void)state;
    assert_int_equal(in_cancelled_task(shielded(gives_after(SLEY_MS(5), 7))), 7);
    assert_int_equal(in_cancelled_task(shielded(sley_task(tell_if_cancelled, NULL))), false);
}

static void plain_thread_is_not_cancelled(void **state)
{
    (void)state;
    assert_false(sley_cancelled());
    assert_int_equal(sley_await(sley_task(tell_if_cancelled, NULL)), false);
}

static ssize_t sleep_shielded_then_not(void *arg)
{
    (void)arg;
    note_result(sley_await(shielded(sley_sleep(SLEY_MS(10)))), "shielded");
    note_result(sley_await(never()), "next");
    return 0;
}

static void loser_finishes_its_shielded_step_and_then_sees_the_cancellation(void **state)
{
    (void)state;
    sley_op *race = sley_any_of(sley_task(sleep_shielded_then_not, NULL), gives(0));
    assert_int_equal(sley_await(race), 1);
    assert_trace("shielded=0 next=cancelled");
}

static ssize_t sleep_twice(void *arg)
{
    (void)arg;
    note_result(sley_await(sley_sleep(SLEY_MS(10))), "first");
    note_result(sley_await(sley_sleep(SLEY_MS(10))), "second");
    return 0;
}

static void shielded_loser_sleeps_in_full(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    assert_int_equal(sley_await(sley_any_of(shielded(sley_task(sleep_twice, NULL)), gives(0))), 1);
    assert_elapsed(start, SLEY_MS(20));
    assert_trace("first=0 second=0");
}

static void grace_counts_from_the_cancellation(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(sley_shield(SLEY_MS(20), never()));
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(30))), 0);
    assert_false(sley_future_done(future, &(ssize_t){0}));
    sley_ns start = steady_now();
    sley_future_cancel(future);
    assert_int_equal(join_and_release(future), -ECANCELED);
    assert_elapsed(start, SLEY_MS(20));
}

static void grace_counts_from_the_start_in_a_task_that_is_already_cancelled(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    assert_int_equal(in_cancelled_task(sley_shield(SLEY_MS(20), step("a", never()))), -ECANCELED);
    assert_elapsed(start, SLEY_MS(20));
    assert_trace("+a !a");
}

static void op_that_ends_within_its_grace_succeeds_and_leaves_no_timer(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    assert_int_equal(in_cancelled_task(sley_shield(AGES, gives_after(SLEY_MS(5), 7))), 7);
    assert_int_equal(sley_run(), 0);
    assert_elapsed(start, SLEY_MS(5));
}

static void shield_without_grace_holds_nothing_back(void **state)
{
    (void)state;
    assert_int_equal(park_then_cancel(sley_shield(0, never())), -ECANCELED);
    assert_int_equal(park_then_cancel(sley_shield(INT64_MIN, never())), -ECANCELED);
}

static void timeout_inside_a_shield_still_fires(void **state)
{
    (void)state;
    assert_int_equal(in_cancelled_task(shielded(sley_timeout(SLEY_MS(5), never()))), -ETIMEDOUT);
}

static void timeout_and_deadline_end_an_op_that_takes_too_long(void **state)
{
    (void)state;
    ssize_t inner = PENDING;
    sley_ns start = steady_now();
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(10), sley_into(&inner, never()))), -ETIMEDOUT);
    assert_elapsed(start, SLEY_MS(10));
    assert_int_equal(inner, -ECANCELED);

    start = steady_now();
    assert_int_equal(run_in_task(sley_deadline(start + SLEY_MS(10), never())), -ETIMEDOUT);
    assert_elapsed(start, SLEY_MS(10));
}

static void timeout_gives_the_result_of_an_op_that_is_in_time(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    assert_int_equal(sley_await(sley_timeout(AGES, gives_after(0, 7))), 7);
    assert_int_equal(sley_await(sley_timeout(SLEY_FOREVER, gives_after(0, -EIO))), -EIO);
    assert_int_equal(sley_await(sley_deadline(SLEY_FOREVER, gives_after(SLEY_MS(1), 7))), 7);
    assert_int_equal(sley_run(), 0);
    assert_prompt(start);
}

static void expired_timeout_still_lets_a_ready_op_succeed(void **state)
{
    (void)state;
    const sley_ns limits[] = {0, -1, INT64_MIN};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        assert_int_equal(sley_await(sley_timeout(limits[i], gives(7))), 7);
        assert_int_equal(sley_await(sley_deadline(limits[i], gives(7))), 7);
        assert_int_equal(sley_await(sley_timeout(limits[i], never())), -ETIMEDOUT);
        assert_int_equal(sley_await(sley_deadline(limits[i], never())), -ETIMEDOUT);
    }
}

static sley_op *wait_briefly_for(sley_event *event)
{
    return sley_timeout(SLEY_MS(10), sley_event_wait(event));
}

static void timeout_built_by_a_helper_counts_from_when_it_runs(void **state)
{
    (void)state;
    sley_event event = {0};
    sley_op *op = wait_briefly_for(&event);
    block_for(SLEY_MS(15));
    sley_ns start = steady_now();
    assert_int_equal(sley_await(op), -ETIMEDOUT);
    assert_elapsed(start, SLEY_MS(10));

    sley_event_set(&event, 7);
    assert_int_equal(sley_await(wait_briefly_for(&event)), 7);
}

static void timeout_tells_the_truth_about_an_op_that_ended_otherwise(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), gives_once_cancelled(7))), 7);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), gives_once_cancelled(-EIO))), -EIO);
}

static void only_the_deadline_that_cancelled_reports_a_timeout(void **state)
{
    (void)state;
    assert_int_equal(park_then_cancel(sley_timeout(AGES, never())), -ECANCELED);
    assert_int_equal(sley_await(sley_timeout(AGES, gives_after(0, -ECANCELED))), -ECANCELED);

    ssize_t inner = PENDING;
    sley_op *patient = sley_into(&inner, sley_timeout(AGES, never()));
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), patient)), -ETIMEDOUT);
    assert_int_equal(inner, -ECANCELED);
}

static void deadline_that_passes_after_a_cancellation_reports_no_timeout(void **state)
{
    (void)state;
    sley_op *slow_to_stop = sley_shield(SLEY_MS(20), never());
    sley_future *future = sley_spawn(sley_timeout(SLEY_MS(5), slow_to_stop));
    sley_future_cancel(future);
    assert_int_equal(join_and_release(future), -ECANCELED);
}

static ssize_t time_out_then_go_on(void *arg)
{
    (void)arg;
    check_equal(sley_await(sley_timeout(SLEY_MS(1), step("a", never()))), -ETIMEDOUT);
    check(!sley_cancelled());
    return sley_await(gives_after(0, 7));
}

static void timeout_cancels_its_op_and_not_the_awaiting_task(void **state)
{
    (void)state;
    assert_int_equal(run_in_task(sley_task(time_out_then_go_on, NULL)), 7);
    assert_trace("+a !a");
}

static void task_that_is_cancelled_in_a_yield_is_told_by_that_yield(void **state)
{
    (void)state;
    sley_future *yielding = sley_spawn(in_task(sley_yield()));
    sley_future_cancel(yielding);
    assert_int_equal(join_and_release(yielding), -ECANCELED);
}

RUN_TESTS(cmocka_unit_test(cancelled_children_end_before_their_task_resumes),
          cmocka_unit_test(await_in_a_cancelled_task_does_not_start_its_op),
          cmocka_unit_test(shield_runs_its_op_in_a_cancelled_task),
          cmocka_unit_test(plain_thread_is_not_cancelled),
          cmocka_unit_test(loser_finishes_its_shielded_step_and_then_sees_the_cancellation),
          cmocka_unit_test(shielded_loser_sleeps_in_full),
          cmocka_unit_test(grace_counts_from_the_cancellation),
          cmocka_unit_test(grace_counts_from_the_start_in_a_task_that_is_already_cancelled),
          cmocka_unit_test(op_that_ends_within_its_grace_succeeds_and_leaves_no_timer),
          cmocka_unit_test(shield_without_grace_holds_nothing_back),
          cmocka_unit_test(timeout_inside_a_shield_still_fires),
          cmocka_unit_test(timeout_and_deadline_end_an_op_that_takes_too_long),
          cmocka_unit_test(timeout_gives_the_result_of_an_op_that_is_in_time),
          cmocka_unit_test(expired_timeout_still_lets_a_ready_op_succeed),
          cmocka_unit_test(timeout_built_by_a_helper_counts_from_when_it_runs),
          cmocka_unit_test(timeout_tells_the_truth_about_an_op_that_ended_otherwise),
          cmocka_unit_test(only_the_deadline_that_cancelled_reports_a_timeout),
          cmocka_unit_test(deadline_that_passes_after_a_cancellation_reports_no_timeout),
          cmocka_unit_test(timeout_cancels_its_op_and_not_the_awaiting_task),
          cmocka_unit_test(task_that_is_cancelled_in_a_yield_is_told_by_that_yield))
