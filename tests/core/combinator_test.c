/* The five combinators, and sley_into for their children's results. */
#include "support/steps.h"

#include <errno.h>

enum { MAX_NESTING = 255 };

typedef sley_op *combinator(sley_op *const ops[], size_t n);
static combinator *const combinators[] = {sley_all_of_n, sley_any_of_n, sley_all_ok_n,
                                          sley_any_ok_n, sley_sequence_n};

static void all_of_runs_children_that_never_block_in_order(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_all_of(step("a", gives(1)), step("b", gives(2)))), 0);
    assert_trace("+a -a +b -b");
}

static void all_of_runs_children_side_by_side(void **state)
{
    (void)state;
    sley_op *both = sley_all_of(step("a", sley_sleep(0)), step("b", sley_sleep(0)));
    assert_int_equal(run_in_task(step("parent", both)), 0);
    assert_trace("+parent +a +b -a -b -parent");
}

static void all_of_ends_with_its_slowest_child(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    sley_op *all = sley_all_of(step("slow", sley_sleep_until(start + SLEY_MS(120))),
                               step("fast", sley_sleep_until(start + SLEY_MS(100))),
                               step("middle", sley_sleep_until(start + SLEY_MS(110))));
    assert_int_equal(run_in_task(step("parent", all)), 0);
    assert_elapsed(start, SLEY_MS(120));
    assert_trace("+parent +slow +fast +middle -fast -middle -slow -parent");
}

static void all_of_waits_for_the_rest_after_a_failure(void **state)
{
    (void)state;
    ssize_t failed = PENDING;
    ssize_t slept = PENDING;
    sley_ns start = steady_now();
    sley_op *both =
        sley_all_of(sley_into(&failed, gives(-EIO)), sley_into(&slept, sley_sleep(SLEY_MS(20))));
    assert_int_equal(sley_await(both), -EIO);
    assert_elapsed(start, SLEY_MS(20));
    assert_int_equal(failed, -EIO);
    assert_int_equal(slept, 0);
}

static void all_of_gives_the_failure_that_came_first(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_all_of(gives_after(0, -EIO), gives(-EPIPE))), -EPIPE);
}

static void any_of_starts_no_child_after_the_winner(void **state)
{
    (void)state;
    ssize_t second = PENDING;
    sley_op *race = sley_any_of(calls(note, "first"), sley_into(&second, calls(note, "second")));
    assert_int_equal(sley_await(race), 0);
    assert_int_equal(second, -ECANCELED);
    assert_trace("first");
}

static void any_of_cancels_the_loser_before_it_can_run_on(void **state)
{
    (void)state;
    sley_op *race = sley_any_of(step("a", sley_sleep(0)), step("b", never()));
    assert_int_equal(run_in_task(step("parent", race)), 0);
    assert_trace("+parent +a +b -a !b -parent");
}

static ssize_t sleep_then_tell_if_cancelled(void *name)
{
    trace("+%s", (const char *)name);
    ssize_t result = sley_await(sley_sleep(0));
    trace("%c%s", sley_cancelled() ? '!' : '-', (const char *)name);
    return result;
}

static void any_of_two_equal_tasks_is_won_by_the_first(void **state)
{
    (void)state;
    sley_op *race = sley_any_of(sley_task(sleep_then_tell_if_cancelled, "a"),
                                sley_task(sleep_then_tell_if_cancelled, "b"));
    assert_int_equal(run_in_task(step("parent", race)), 0);
    assert_trace("+parent +a +b -a !b -parent");
}

static void any_of_leaves_no_work_behind(void **state)
{
    (void)state;
    ssize_t loser = PENDING;
    sley_ns start = steady_now();
    assert_int_equal(sley_await(sley_any_of(sley_into(&loser, never()), sley_sleep(0))), 1);
    assert_int_equal(loser, -ECANCELED);
    assert_int_equal(sley_run(), 0);
    assert_prompt(start);
}

static void any_of_is_won_by_a_failure_too(void **state)
{
    (void)state;
    ssize_t winner = PENDING;
    sley_op *race = sley_any_of(never(), sley_into(&winner, gives_after(SLEY_MS(10), -EIO)));
    assert_int_equal(sley_await(race), 1);
    assert_int_equal(winner, -EIO);
}

static void loser_cleans_up_from_the_inside_before_the_parent_resumes(void **state)
{
    (void)state;
    sley_op *race = sley_any_of(step("a", step("b", never())), sley_sleep(0));
    assert_int_equal(run_in_task(step("parent", race)), 1);
    assert_trace("+parent +a +b !b !a -parent");
}

static void any_of_waits_for_a_shielded_loser(void **state)
{
    (void)state;
    ssize_t loser = PENDING;
    sley_ns start = steady_now();
    sley_op *slow = sley_into(&loser, shielded(sley_sleep(SLEY_MS(30))));
    assert_int_equal(sley_await(sley_any_of(slow, gives(0))), 1);
    assert_elapsed(start, SLEY_MS(30));
    assert_int_equal(loser, 0);
}

static void task_started_by_a_loser_runs_to_its_end(void **state)
{
    (void)state;
    sley_op *loser = sley_sequence(starts(step("child", sley_sleep(SLEY_MS(10)))), never());
    assert_int_equal(sley_await(sley_any_of(loser, gives(0))), 1);
    assert_true(sley_run() >= 0);
    assert_trace("+child -child");
}

static void cancelled_any_of_gives_a_child_that_still_succeeded(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(sley_any_of(never(), shielded(sley_sleep(0))));
    sley_future_cancel(future);
    assert_int_equal(join_and_release(future), 1);
}

static void all_ok_gives_zero_when_all_succeed(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_all_ok(gives(1), gives_after(0, 2))), 0);
}

static void all_ok_cancels_the_rest_at_the_first_failure(void **state)
{
    (void)state;
    sley_op *all = sley_all_ok(step("a", never()), gives_after(0, -EIO), step("b", never()));
    assert_int_equal(sley_await(all), -EIO);
    assert_trace("+a +b !a !b");
}

static void all_ok_starts_no_child_after_a_failure(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_all_ok(gives(-EIO), calls(note, "ran"))), -EIO);
    assert_trace("");
}

static void any_ok_passes_over_failures(void **state)
{
    (void)state;
    sley_op *any = sley_any_ok(gives(-EIO), step("a", never()), gives_after(0, 7));
    assert_int_equal(sley_await(any), 2);
    assert_trace("+a !a");
}

static void any_ok_gives_the_failure_that_came_last(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_any_ok(gives_after(0, -EIO), gives(-EPIPE))), -EIO);
}

static void sequence_runs_one_child_at_a_time_and_gives_the_last_result(void **state)
{
    (void)state;
    sley_op *both = sley_sequence(step("a", gives_after(0, 1)), step("b", gives_after(0, 2)));
    assert_int_equal(sley_await(both), 2);
    assert_trace("+a -a +b -b");
}

static void sequence_stops_at_the_first_failure(void **state)
{
    (void)state;
    ssize_t rest = PENDING;
    sley_op *steps = sley_sequence(gives_after(0, -EIO), sley_into(&rest, calls(note, "ran")));
    assert_int_equal(sley_await(steps), -EIO);
    assert_int_equal(rest, -ECANCELED);
    assert_trace("");
}

static void cancelled_sequence_starts_no_further_child(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(sley_sequence(shielded(sley_sleep(0)), calls(note, "ran")));
    sley_future_cancel(future);
    assert_int_equal(join_and_release(future), -ECANCELED);
    assert_trace("");
}

static void cancelled_sequence_still_runs_a_shielded_step(void **state)
{
    (void)state;
    sley_op *steps = sley_sequence(shielded(sley_sleep(0)), shielded(gives_after(0, 7)));
    sley_future *future = sley_spawn(steps);
    sley_future_cancel(future);
    assert_int_equal(join_and_release(future), 7);
}

static void every_combinator_can_be_cancelled(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(combinators); i++) {
        ssize_t results[2] = {PENDING, PENDING};
        sley_op *ops[] = {sley_into(&results[0], never()), sley_into(&results[1], never())};
        assert_int_equal(park_then_cancel(combinators[i](ops, 2)), -ECANCELED);
        assert_int_equal(results[0], -ECANCELED);
        assert_int_equal(results[1], -ECANCELED);
    }
}

static void all_of_nothing_succeeds_and_any_of_nothing_is_invalid(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_all_of_n(NULL, 0)), 0);
    assert_int_equal(sley_await(sley_all_ok_n(NULL, 0)), 0);
    assert_int_equal(sley_await(sley_sequence_n(NULL, 0)), 0);
    assert_int_equal(sley_await(sley_any_of_n(NULL, 0)), -EINVAL);
    assert_int_equal(sley_await(sley_any_ok_n(NULL, 0)), -EINVAL);
}

static void combinator_does_not_keep_the_array(void **state)
{
    (void)state;
    sley_op *ops[] = {gives_after(0, 1), gives_after(0, 2)};
    sley_op *both = sley_sequence_n(ops, 2);
    ops[0] = ops[1] = NULL;
    assert_int_equal(sley_await(both), 2);
}

static void combinator_macro_evaluates_each_argument_once(void **state)
{
    (void)state;
    int evaluated = 0;
    assert_int_equal(sley_await(sley_sequence(gives(++evaluated))), 1);
    assert_int_equal(evaluated, 1);
}

static void combinator_given_null_discards_its_other_children(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(combinators); i++) {
        sley_op *ops[] = {sley_then(calls(note, "ran"), note_result, "before"), NULL,
                          sley_then(never(), note_result, "after")};
        assert_null(combinators[i](ops, 3));
        assert_trace("before=cancelled after=cancelled");
    }
}

static void discarding_a_tree_runs_none_of_it(void **state)
{
    (void)state;
    ssize_t result = PENDING;
    sley_discard(sley_all_of(sley_timeout(0, sley_into(&result, calls(note, "ran"))),
                             sley_scope(sley_any_of(never(), shielded(calls(note, "ran"))))));
    assert_int_equal(result, -ECANCELED);
    assert_int_equal(sley_run(), 0);
    assert_trace("");
}

static sley_op *nest(size_t depth, sley_op *op)
{
    for (size_t i = 0; i < depth; i++)
        op = combinators[i % COUNT_OF(combinators)](&op, 1);
    return op;
}

static void ops_nest_up_to_the_limit(void **state)
{
    (void)state;
    assert_int_equal(run_in_task(nest(MAX_NESTING, sley_sleep(0))), 0);
    assert_int_equal(park_then_cancel(nest(MAX_NESTING, never())), -ECANCELED);
}

static void ops_nested_past_the_limit_are_refused(void **state)
{
    (void)state;
    const size_t depths[] = {MAX_NESTING + 1, 100000};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        sley_op *leaf = sley_then(calls(note, "ran"), note_result, "leaf");
        assert_int_equal(run_in_task(nest(depths[i], leaf)), -E2BIG);
        assert_logged_once("");
        assert_true(sley_run() >= 0);
        assert_trace("leaf=cancelled");
    }
}

RUN_TESTS(cmocka_unit_test(all_of_runs_children_that_never_block_in_order),
          cmocka_unit_test(all_of_runs_children_side_by_side),
          cmocka_unit_test(all_of_ends_with_its_slowest_child),
          cmocka_unit_test(all_of_waits_for_the_rest_after_a_failure),
          cmocka_unit_test(all_of_gives_the_failure_that_came_first),
          cmocka_unit_test(any_of_starts_no_child_after_the_winner),
          cmocka_unit_test(any_of_cancels_the_loser_before_it_can_run_on),
          cmocka_unit_test(any_of_two_equal_tasks_is_won_by_the_first),
          cmocka_unit_test(any_of_leaves_no_work_behind),
          cmocka_unit_test(any_of_is_won_by_a_failure_too),
          cmocka_unit_test(loser_cleans_up_from_the_inside_before_the_parent_resumes),
          cmocka_unit_test(any_of_waits_for_a_shielded_loser),
          cmocka_unit_test(task_started_by_a_loser_runs_to_its_end),
          cmocka_unit_test(cancelled_any_of_gives_a_child_that_still_succeeded),
          cmocka_unit_test(all_ok_gives_zero_when_all_succeed),
          cmocka_unit_test(all_ok_cancels_the_rest_at_the_first_failure),
          cmocka_unit_test(all_ok_starts_no_child_after_a_failure),
          cmocka_unit_test(any_ok_passes_over_failures),
          cmocka_unit_test(any_ok_gives_the_failure_that_came_last),
          cmocka_unit_test(sequence_runs_one_child_at_a_time_and_gives_the_last_result),
          cmocka_unit_test(sequence_stops_at_the_first_failure),
          cmocka_unit_test(cancelled_sequence_starts_no_further_child),
          cmocka_unit_test(cancelled_sequence_still_runs_a_shielded_step),
          cmocka_unit_test(every_combinator_can_be_cancelled),
          cmocka_unit_test(all_of_nothing_succeeds_and_any_of_nothing_is_invalid),
          cmocka_unit_test(combinator_does_not_keep_the_array),
          cmocka_unit_test(combinator_macro_evaluates_each_argument_once),
          cmocka_unit_test(combinator_given_null_discards_its_other_children),
          cmocka_unit_test(discarding_a_tree_runs_none_of_it),
          cmocka_unit_test(ops_nest_up_to_the_limit),
          cmocka_unit_test(ops_nested_past_the_limit_are_refused))
