/* Keyed waits and events on one loop, and the request-and-replies flow built on them. */
#include "support/steps.h"

#include <errno.h>

static void notify_wakes_only_its_key_and_not_inside_the_call(void **state)
{
    (void)state;
    sley_future *zero = sley_spawn(step("zero", sley_key_wait(0)));
    sley_future *seven = sley_spawn(step("seven", sley_key_wait(7)));
    assert_int_equal(sley_key_notify(7, 42), 1);
    assert_int_equal(sley_key_notify(7, 43), 0);
    assert_trace("+zero +seven");
    assert_int_equal(join_and_release(seven), 42);
    assert_trace("-seven");
    assert_int_equal(sley_key_notify(0, -EIO), 1);
    assert_int_equal(join_and_release(zero), -EIO);
}

static void notify_wakes_every_waiter_of_the_key_in_order(void **state)
{
    (void)state;
    char *const names[] = {"a", "b", "c"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_int_equal(sley_start(sley_then(sley_key_wait(UINT64_MAX), note_result, names[i])),
                         0);
    assert_int_equal(sley_key_notify(UINT64_MAX, 1), 3);
    assert_int_equal(sley_run(), 3);
    assert_trace("a=1 b=1 c=1");
}

static void notify_without_a_waiter_is_not_remembered(void **state)
{
    (void)state;
    assert_int_equal(sley_key_notify(1, 0), 0);
    assert_int_equal(park_then_cancel(sley_key_wait(1)), -ECANCELED);
}

static void key_works_again_after_a_timeout(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), sley_key_wait(1))), -ETIMEDOUT);
    assert_int_equal(sley_key_notify(1, 0), 0);
    sley_future *future = sley_spawn(sley_key_wait(1));
    assert_int_equal(sley_key_notify(1, 7), 1);
    assert_int_equal(join_and_release(future), 7);
}

static void cancelling_one_waiter_leaves_the_others_of_its_key(void **state)
{
    (void)state;
    sley_future *first = sley_spawn(sley_key_wait(1));
    sley_future *second = sley_spawn(sley_key_wait(1));
    sley_future_cancel(first);
    assert_int_equal(sley_key_notify(1, 7), 1);
    assert_int_equal(join_and_release(first), -ECANCELED);
    assert_int_equal(join_and_release(second), 7);
}

static void notified_waiter_succeeds_though_cancelled_before_it_runs(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(in_task(sley_key_wait(1)));
    assert_int_equal(sley_key_notify(1, 7), 1);
    sley_future_cancel(future);
    assert_int_equal(join_and_release(future), 7);
}

static void wait_that_begins_during_a_notify_needs_the_next_one(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(sley_sequence(sley_key_wait(1), sley_key_wait(1)));
    assert_int_equal(sley_key_notify(1, 7), 1);
    let_others_run();
    assert_int_equal(sley_key_notify(1, 8), 1);
    assert_int_equal(join_and_release(future), 8);
}

static void notify_counts_the_waits_that_succeed_when_two_of_them_race(void **state)
{
    (void)state;
    ssize_t second = PENDING;
    sley_future *future =
        sley_spawn(sley_any_of(sley_key_wait(1), sley_into(&second, sley_key_wait(1))));
    size_t woken = sley_key_notify(1, 7);
    assert_int_equal(join_and_release(future), 0);
    assert_int_equal(woken, second == 7 ? 2 : 1);
}

static void *notify_on_another_loop(void *arg)
{
    check_equal(sley_key_notify(1, 7), 0);
    return arg;
}

static void keys_belong_to_one_loop(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(sley_key_wait(1));
    thread_join(thread_start(notify_on_another_loop, NULL));
    assert_int_equal(sley_key_notify(1, 8), 1);
    assert_int_equal(join_and_release(future), 8);
}

static void event_wakes_its_waiter_once_and_not_inside_the_call(void **state)
{
    (void)state;
    sley_event event = {0};
    sley_future *future = sley_spawn(step("a", sley_event_wait(&event)));
    sley_event_set(&event, 7);
    sley_event_set(&event, 7);
    assert_trace("+a");
    assert_int_equal(join_and_release(future), 7);
    assert_int_equal(sley_run(), 0);
    assert_trace("-a");
}

static void event_stays_set_until_it_is_reset(void **state)
{
    (void)state;
    sley_event event = {0};
    sley_event_set(&event, -EIO);
    assert_int_equal(sley_await(sley_event_wait(&event)), -EIO);
    assert_int_equal(sley_await(sley_event_wait(&event)), -EIO);
    sley_event_reset(&event);
    assert_int_equal(park_then_cancel(sley_event_wait(&event)), -ECANCELED);
    sley_event_set(&event, 7);
    assert_int_equal(sley_await(sley_event_wait(&event)), 7);
}

static void woken_event_waiter_succeeds_despite_a_reset_and_a_cancel(void **state)
{
    (void)state;
    sley_event event = {0};
    sley_future *future = sley_spawn(in_task(sley_event_wait(&event)));
    sley_event_set(&event, 7);
    sley_event_reset(&event);
    sley_future_cancel(future);
    assert_int_equal(join_and_release(future), 7);
}

struct request {
    uint64_t first_key;
    sley_ns patience;
    ssize_t replies[2];
};

static ssize_t await_both_replies(void *arg)
{
    struct request *request = arg;
    sley_op *both =
        sley_all_of(sley_into(&request->replies[0], sley_key_wait(request->first_key)),
                    sley_into(&request->replies[1], sley_key_wait(request->first_key + 1)));
    return sley_await(sley_any_of(both, sley_sleep(request->patience)));
}

static void two_replies_beat_the_timer(void **state)
{
    (void)state;
    struct request request = {.patience = AGES};
    sley_future *future = sley_spawn(sley_task(await_both_replies, &request));
    assert_int_equal(sley_key_notify(1, 11), 1);
    assert_int_equal(sley_key_notify(0, 10), 1);
    assert_int_equal(join_and_release(future), 0);
    assert_int_equal(request.replies[0], 10);
    assert_int_equal(request.replies[1], 11);
}

static void lone_reply_is_readable_after_the_timer_wins(void **state)
{
    (void)state;
    struct request request = {.patience = SLEY_MS(20)};
    sley_ns start = steady_now();
    sley_future *future = sley_spawn(sley_task(await_both_replies, &request));
    assert_int_equal(sley_key_notify(1, 11), 1);
    assert_int_equal(join_and_release(future), 1);
    assert_elapsed(start, request.patience);
    assert_int_equal(request.replies[0], -ECANCELED);
    assert_int_equal(request.replies[1], 11);
}

static void unanswered_requests_time_out_together(void **state)
{
    (void)state;
    struct request requests[100];
    sley_future *futures[COUNT_OF(requests)];
    sley_ns start = steady_now();
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        requests[i] = (struct request){.first_key = 2 * i, .patience = SLEY_MS(100)};
        futures[i] = sley_spawn(sley_task(await_both_replies, &requests[i]));
    }
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        assert_int_equal(join_and_release(futures[i]), 1);
    assert_elapsed(start, SLEY_MS(100));
}

static void an_event_tells_whether_it_is_set(void **state)
{
    (void)state;
    sley_event e = {0};
    ssize_t value = 1;
    assert_false(sley_event_is_set(&e, &value));
    assert_int_equal(value, 1);
    sley_event_set(&e, -EPIPE);
    assert_true(sley_event_is_set(&e, NULL) && sley_event_is_set(&e, &value));
    assert_int_equal(value, -EPIPE);
    sley_event_reset(&e);
    assert_false(sley_event_is_set(&e, NULL));
}

RUN_TESTS(cmocka_unit_test(an_event_tells_whether_it_is_set),
          cmocka_unit_test(notify_wakes_only_its_key_and_not_inside_the_call),
          cmocka_unit_test(notify_wakes_every_waiter_of_the_key_in_order),
          cmocka_unit_test(notify_without_a_waiter_is_not_remembered),
          cmocka_unit_test(key_works_again_after_a_timeout),
          cmocka_unit_test(cancelling_one_waiter_leaves_the_others_of_its_key),
          cmocka_unit_test(notified_waiter_succeeds_though_cancelled_before_it_runs),
          cmocka_unit_test(wait_that_begins_during_a_notify_needs_the_next_one),
          cmocka_unit_test(notify_counts_the_waits_that_succeed_when_two_of_them_race),
          cmocka_unit_test(keys_belong_to_one_loop),
          cmocka_unit_test(event_wakes_its_waiter_once_and_not_inside_the_call),
          cmocka_unit_test(event_stays_set_until_it_is_reset),
          cmocka_unit_test(woken_event_waiter_succeeds_despite_a_reset_and_a_cancel),
          cmocka_unit_test(two_replies_beat_the_timer),
          cmocka_unit_test(lone_reply_is_readable_after_the_timer_wins),
          cmocka_unit_test(unanswered_requests_time_out_together))
