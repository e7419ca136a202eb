/* Scopes: nothing outlives the one it was started in. */
#include "support/steps.h"

#include <errno.h>

static void cancel_scope_now(void *arg)
{
    (void)arg;
    sley_scope_cancel(0);
}

static void cancel_scope_after(void *delay) { sley_scope_cancel(*(sley_ns *)delay); }

static sley_op *cancels_its_scope(void) { return calls(cancel_scope_now, NULL); }

static void scope_ends_after_its_children_with_the_result_of_its_body(void **state)
{
    (void)state;
    sley_op *child = step("child", gives_after(SLEY_MS(5), -EIO));
    assert_int_equal(sley_await(sley_scope(step("body", sley_sequence(starts(child), gives(7))))),
                     7);
    assert_trace("+body +child -body -child");
}

static void scope_waits_for_what_its_children_start(void **state)
{
    (void)state;
    sley_op *grandchild = step("grandchild", sley_sleep(SLEY_MS(5)));
    sley_op *child = sley_sequence(sley_sleep(0), starts(grandchild));
    assert_int_equal(sley_await(sley_scope(starts(child))), 0);
    assert_trace("+grandchild -grandchild");
}

static void failure_of_the_body_does_not_cancel_a_plain_scope(void **state)
{
    (void)state;
    sley_op *body = sley_sequence(starts(step("child", sley_sleep(SLEY_MS(5)))), gives(-EIO));
    assert_int_equal(sley_await(sley_scope(body)), -EIO);
    assert_trace("+child -child");
}

static void cancelled_scope_cancels_its_children_and_waits_for_them(void **state)
{
    (void)state;
    sley_op *child = step("child", sley_shield(SLEY_MS(5), never()));
    sley_op *body = sley_sequence(starts(child), step("body", never()));
    assert_int_equal(park_then_cancel(step("outside", sley_scope(body))), -ECANCELED);
    assert_trace("+outside +child +body !body !child !outside");
}

static void cancellation_reaches_children_after_the_body_has_ended(void **state)
{
    (void)state;
    sley_op *inner = sley_scope(starts(step("child", never())));
    assert_int_equal(park_then_cancel(sley_scope(starts(inner))), 0);
    assert_trace("+child !child");
}

static void only_a_scope_holds_what_is_started_inside_it(void **state)
{
    (void)state;
    sley_event release = {0};
    sley_op *start = starts(step("child", sley_event_wait(&release)));
    sley_op *wrapped = sley_all_of(sley_timeout(AGES, shielded(sley_named("a", in_task(start)))));
    assert_int_equal(sley_await(wrapped), 0);
    assert_trace("+child");
    sley_event_set(&release, 0);
    assert_int_equal(sley_await(sley_scope_wait()), 0);
    assert_trace("-child");
}

static ssize_t start_after_an_inner_scope(void *arg)
{
    (void)arg;
    check_equal(sley_await(sley_scope(starts(step("inner", sley_sleep(0))))), 0);
    return sley_start(step("outer", sley_sleep(0)));
}

static void task_is_back_in_its_own_scope_after_an_inner_one(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_scope(sley_task(start_after_an_inner_scope, NULL))), 0);
    assert_trace("+inner -inner +outer -outer");
}

static void scope_ok_gives_the_result_of_its_body_when_nothing_fails(void **state)
{
    (void)state;
    sley_op *body = sley_sequence(starts(step("child", gives_after(0, 1))), gives(7));
    assert_int_equal(sley_await(sley_scope_ok(body)), 7);
    assert_trace("+child -child");
}

static void failed_child_cancels_the_rest_of_scope_ok(void **state)
{
    (void)state;
    ssize_t sibling = PENDING;
    sley_op *body = sley_sequence(starts(sley_into(&sibling, never())),
                                  starts(gives_after(0, -EIO)), step("body", never()));
    assert_int_equal(sley_await(sley_scope_ok(body)), -EIO);
    assert_int_equal(sibling, -ECANCELED);
    assert_trace("+body !body");
}

static void child_that_fails_at_once_fails_scope_ok(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_scope_ok(sley_sequence(starts(gives(-EIO)), never()))), -EIO);
}

static void failed_body_cancels_the_children_of_scope_ok(void **state)
{
    (void)state;
    sley_op *body = sley_sequence(starts(step("child", never())), gives(-EIO));
    assert_int_equal(sley_await(sley_scope_ok(body)), -EIO);
    assert_trace("+child !child");
}

static void scope_ok_gives_the_first_failure_even_after_its_body_succeeded(void **state)
{
    (void)state;
    sley_op *body = sley_sequence(starts(gives_once_cancelled(-EPIPE)),
                                  starts(sley_sequence(sley_yield(), gives(-EIO))), gives(7));
    assert_int_equal(sley_await(sley_scope_ok(body)), -EIO);
}

static void spawn_and_cancel(void *op)
{
    sley_future *future = sley_spawn(op);
    check_equal(sley_future_stop(future), -ECANCELED);
    sley_future_release(future);
}

static void child_cancelled_through_its_future_does_not_fail_scope_ok(void **state)
{
    (void)state;
    sley_op *body = sley_sequence(calls(spawn_and_cancel, in_task(never())), gives_after(0, 7));
    assert_int_equal(sley_await(sley_scope_ok(body)), 7);
}

static void failure_in_an_inner_plain_scope_does_not_reach_scope_ok(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_scope_ok(sley_scope(starts(gives_after(0, -EIO))))), 0);
}

static ssize_t lend_a_local_to_children(void *arg)
{
    (void)arg;
    int ended = 0;
    for (int round = 1; round <= 2; round++) {
        for (int i = 0; i < 3; i++)
            check_equal(sley_start(sley_sequence(sley_sleep(SLEY_MS(i)), calls(increment, &ended))),
                        0);
        check_equal(sley_await(sley_scope_wait()), 0);
        check_equal(ended, 3 * round);
    }
    return ended;
}

static void scope_wait_ends_when_the_children_have(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_scope(sley_task(lend_a_local_to_children, NULL))), 6);
}

static void plain_thread_can_wait_for_the_root_scope(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_scope_wait()), 0);
    assert_int_equal(lend_a_local_to_children(NULL), 6);
}

static ssize_t wait_for_a_slow_child(void *cancel_first)
{
    check_equal(sley_start(step("child", sley_shield(SLEY_MS(10), never()))), 0);
    if (*(bool *)cancel_first)
        check_equal(sley_await(never()), -ECANCELED);
    ssize_t result = sley_await(sley_scope_wait());
    trace("body");
    return result;
}

static void scope_wait_waits_even_when_cancelled(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        bool cancel_first = i;
        sley_op *scope = sley_scope(sley_task(wait_for_a_slow_child, &cancel_first));
        assert_int_equal(park_then_cancel(scope), 0);
        assert_trace("+child !child body");
    }
}

static void child_that_would_wait_for_itself_is_refused(void **state)
{
    (void)state;
    ssize_t result = PENDING;
    sley_op *child = sley_into(&result, in_task(sley_scope_wait()));
    assert_int_equal(sley_await(sley_scope(starts(child))), 0);
    assert_int_equal(result, -EDEADLK);
    assert_logged_once("scope");
}

static void child_can_cancel_its_scope(void **state)
{
    (void)state;
    sley_op *child = sley_sequence(sley_sleep(0), cancels_its_scope());
    sley_op *body = sley_sequence(starts(step("sibling", never())), starts(child), never());
    assert_int_equal(sley_await(sley_scope(body)), -ECANCELED);
    assert_trace("+sibling !sibling");
}

static void scope_cancel_reaches_only_the_innermost_scope(void **state)
{
    (void)state;
    sley_op *inner = sley_scope(sley_sequence(cancels_its_scope(), never()));
    sley_op *body = sley_all_of(starts(step("outer", sley_sleep(SLEY_MS(5)))), inner);
    assert_int_equal(sley_await(sley_scope(body)), -ECANCELED);
    assert_trace("+outer -outer");
    assert_false(sley_cancelled());
}

static void earliest_delayed_scope_cancel_holds(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    sley_ns soon = SLEY_MS(20);
    sley_ns late = AGES;
    sley_op *body =
        sley_sequence(calls(cancel_scope_after, &late), calls(cancel_scope_after, &soon),
                      calls(cancel_scope_after, &late), never());
    assert_int_equal(sley_await(sley_scope(body)), -ECANCELED);
    assert_elapsed(start, soon);
}

static ssize_t sleep_and_then_set_a_cancel(void *result)
{
    int status = sley_start(sley_into(result, sley_sleep(SLEY_MS(25))));
    sley_scope_cancel(SLEY_MS(25));
    return status;
}

/* A sleep this long shares a reading of the clock. The first round may be too slow to show that. */
static void delayed_scope_cancel_follows_an_earlier_sleep_of_the_same_duration(void **state)
{
    (void)state;
    for (int round = 0; round < 3; round++) {
        ssize_t slept = 1;
        assert_int_equal(sley_await(sley_scope(sley_task(sleep_and_then_set_a_cancel, &slept))), 0);
        assert_int_equal(slept, 0);
    }
}

static void delayed_scope_cancel_does_not_hold_the_scope_open(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    sley_ns late = AGES;
    assert_int_equal(sley_await(sley_scope(calls(cancel_scope_after, &late))), 0);
    assert_int_equal(sley_run(), 0);
    assert_prompt(start);
}

static ssize_t cancel_then_start(void *op)
{
    sley_scope_cancel(0);
    check(sley_cancelled());
    return sley_start(op);
}

static void task_started_in_a_cancelled_scope_still_runs(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_scope(sley_task(cancel_then_start, step("a", gives(1))))), 0);
    assert_trace("+a !a");
}

static void wrapped_task_started_in_a_cancelled_scope_still_runs(void **state)
{
    (void)state;
    sley_op *task = sley_named("a", sley_stack_size(1 << 20, step("a", gives(1))));
    assert_int_equal(sley_await(sley_scope(sley_task(cancel_then_start, task))), 0);
    assert_trace("+a !a");
}

static void wait_started_in_a_cancelled_scope_does_not_hold_it(void **state)
{
    (void)state;
    sley_op *wait = sley_then(never(), note_result, "wait");
    assert_int_equal(sley_await(sley_scope(sley_task(cancel_then_start, wait))), 0);
    assert_trace("wait=cancelled");
}

static void start_argument(void *op) { check_equal(sley_start(op), 0); }

static void post_a_start(void *op)
{
    check_equal(sley_post(this_executor(), start_argument, op), 0);
}

static void dispatch_a_start(void *op)
{
    check_equal(sley_dispatch(this_executor(), start_argument, op), 0);
}

static void start_on_this_loop(void *op) { check_equal(sley_start_on(this_executor(), op), 0); }

static void callbacks_and_start_on_use_the_root_scope(void **state)
{
    (void)state;
    sley_fn *const ways[] = {post_a_start, dispatch_a_start, start_on_this_loop};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        sley_event release = {0};
        sley_op *background = step("background", sley_event_wait(&release));
        sley_op *body =
            sley_sequence(calls(ways[i], background), sley_sleep(0), cancels_its_scope());
        assert_int_equal(sley_await(sley_scope(body)), 0);
        sley_event_set(&release, 0);
        assert_true(sley_run() > 0);
        assert_trace("+background -background");
    }
}

static void root_scope_stays_cancelled_until_the_loop_closes(void **state)
{
    (void)state;
    assert_int_equal(sley_start(step("early", never())), 0);
    sley_scope_cancel(0);
    assert_int_equal(sley_await(sley_scope_wait()), 0);
    assert_int_equal(sley_start(step("late", never())), 0);
    assert_trace("+early !early +late !late");
    assert_true(sley_cancelled());
    assert_int_equal(sley_await(gives(7)), -ECANCELED);

    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(run_in_task(gives_after(0, 7)), 7);
}

RUN_TESTS(cmocka_unit_test(scope_ends_after_its_children_with_the_result_of_its_body),
          cmocka_unit_test(scope_waits_for_what_its_children_start),
          cmocka_unit_test(failure_of_the_body_does_not_cancel_a_plain_scope),
          cmocka_unit_test(cancelled_scope_cancels_its_children_and_waits_for_them),
          cmocka_unit_test(cancellation_reaches_children_after_the_body_has_ended),
          cmocka_unit_test(only_a_scope_holds_what_is_started_inside_it),
          cmocka_unit_test(task_is_back_in_its_own_scope_after_an_inner_one),
          cmocka_unit_test(scope_ok_gives_the_result_of_its_body_when_nothing_fails),
          cmocka_unit_test(failed_child_cancels_the_rest_of_scope_ok),
          cmocka_unit_test(child_that_fails_at_once_fails_scope_ok),
          cmocka_unit_test(failed_body_cancels_the_children_of_scope_ok),
          cmocka_unit_test(scope_ok_gives_the_first_failure_even_after_its_body_succeeded),
          cmocka_unit_test(child_cancelled_through_its_future_does_not_fail_scope_ok),
          cmocka_unit_test(failure_in_an_inner_plain_scope_does_not_reach_scope_ok),
          cmocka_unit_test(scope_wait_ends_when_the_children_have),
          cmocka_unit_test(plain_thread_can_wait_for_the_root_scope),
          cmocka_unit_test(scope_wait_waits_even_when_cancelled),
          cmocka_unit_test(child_that_would_wait_for_itself_is_refused),
          cmocka_unit_test(child_can_cancel_its_scope),
          cmocka_unit_test(scope_cancel_reaches_only_the_innermost_scope),
          cmocka_unit_test(earliest_delayed_scope_cancel_holds),
          cmocka_unit_test(delayed_scope_cancel_follows_an_earlier_sleep_of_the_same_duration),
          cmocka_unit_test(delayed_scope_cancel_does_not_hold_the_scope_open),
          cmocka_unit_test(task_started_in_a_cancelled_scope_still_runs),
          cmocka_unit_test(wrapped_task_started_in_a_cancelled_scope_still_runs),
          cmocka_unit_test(wait_started_in_a_cancelled_scope_does_not_hold_it),
          cmocka_unit_test(callbacks_and_start_on_use_the_root_scope),
          cmocka_unit_test(root_scope_stays_cancelled_until_the_loop_closes))
