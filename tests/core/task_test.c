/* Tasks: starting, awaiting, taking turns. */
#include "support/steps.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void started_task_that_never_blocks_ends_inside_start(void **state)
{
    (void)state;
    assert_int_equal(sley_start(step("a", gives(-EIO))), 0);
    assert_trace("+a -a");
}

static void started_task_runs_until_it_first_blocks(void **state)
{
    (void)state;
    assert_int_equal(sley_start(step("a", sley_sleep(0))), 0);
    trace("starter");
    assert_int_equal(sley_run(), 1);
    assert_trace("+a starter -a");
}

static ssize_t sleep_twice(void *ended)
{
    check_equal(sley_await(sley_sleep(SLEY_MS(10))), 0);
    check_equal(sley_await(sley_sleep(SLEY_MS(20))), 0);
    increment(ended);
    return 0;
}

static ssize_t start_four_sleepers(void *ended)
{
    for (int i = 0; i < 4; i++)
        check_equal(sley_start(sley_task(sleep_twice, ended)), 0);
    return 0;
}

static void run_waits_for_tasks_whose_starter_has_ended(void **state)
{
    (void)state;
    int ended = 0;
    sley_ns start = steady_now();
    assert_int_equal(sley_start(sley_task(start_four_sleepers, &ended)), 0);
    assert_int_equal(ended, 0);
    assert_true(sley_run() > 0);
    assert_int_equal(ended, 4);
    assert_elapsed(start, SLEY_MS(30));
}

static void awaited_tasks_nest_like_calls(void **state)
{
    (void)state;
    assert_int_equal(run_in_task(step("a", step("b", step("c", gives_after(0, 7))))), 7);
    assert_trace("+a +b +c -c -b -a");
}

static ssize_t post_then_await_a_task(void *arg)
{
    (void)arg;
    check_equal(sley_post(this_executor(), note, "other"), 0);
    ssize_t result = sley_await(step("child", gives(7)));
    trace("parent");
    return result;
}

static void awaiting_a_task_that_never_blocks_lets_nothing_else_run(void **state)
{
    (void)state;
    assert_int_equal(run_in_task(sley_task(post_then_await_a_task, NULL)), 7);
    assert_true(sley_run() >= 0);
    assert_trace("+child -child parent other");
}

static ssize_t note_and_sleep_three_times(void *name)
{
    for (int i = 0; i < 3; i++) {
        note(name);
        check_equal(sley_await(sley_sleep(0)), 0);
    }
    return 0;
}

static ssize_t note_and_yield_three_times(void *name)
{
    for (int i = 0; i < 3; i++) {
        note(name);
        check_equal(sley_await(sley_yield()), 0);
    }
    return 0;
}

static void tasks_that_sleep_for_no_time_or_yield_take_turns(void **state)
{
    (void)state;
    sley_task_fn *const bodies[] = {note_and_sleep_three_times, note_and_yield_three_times};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        assert_int_equal(sley_start(sley_task(bodies[i], "a")), 0);
        assert_int_equal(sley_start(sley_task(bodies[i], "b")), 0);
        assert_int_equal(sley_run(), 6);
        assert_trace("a b a b a b");
    }
}

static ssize_t copy_then_sleep(void *arg)
{
    int value = *(int *)arg;
    check_equal(sley_await(sley_sleep(0)), 0);
    return value;
}

static void started_task_can_copy_its_argument_from_the_starter(void **state)
{
    (void)state;
    int value = 1;
    sley_future *future = sley_spawn(sley_task(copy_then_sleep, &value));
    memset(&value, 0, sizeof value);
    assert_int_equal(join_and_release(future), 1);
}

static ssize_t count_leading_letters(void *copy)
{
    check_equal((uintptr_t)copy % _Alignof(max_align_t), 0);
    check_equal(sley_await(sley_sleep(0)), 0);
    return (ssize_t)strspn(copy, "x");
}

static void task_copy_takes_an_aligned_copy_of_any_size_when_it_is_built(void **state)
{
    (void)state;
    static char text[1 << 20];
    for (size_t size = 1; size <= sizeof text; size += size / 3 + 1) {
        memset(text, 'x', size - 1);
        text[size - 1] = '\0';
        sley_op *awaited = sley_task_copy(count_leading_letters, text, size);
        sley_op *spawned = sley_task_copy(count_leading_letters, text, size);
        memset(text, 0, size);
        assert_int_equal(sley_await(awaited), size - 1);
        assert_int_equal(join_and_release(sley_spawn(spawned)), size - 1);
    }
}

static void task_copy_of_an_impossible_size_gives_no_op(void **state)
{
    (void)state;
    assert_null(sley_task_copy(count_leading_letters, "", SIZE_MAX));
}

static void task_without_a_function_is_refused_and_explained(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_task(NULL, NULL)), -EINVAL);
    assert_logged_once("sley_task");
    assert_int_equal(sley_await(sley_task_copy(count_leading_letters, NULL, 1)), -EINVAL);
    assert_logged_once("sley_task_copy");
}

static void building_and_discarding_a_task_runs_nothing(void **state)
{
    (void)state;
    sley_op *op = calls(note, "ran");
    assert_int_equal(sley_run(), 0);
    sley_discard(op);
    assert_int_equal(sley_run(), 0);
    assert_trace("");
}

/* Enough live values that the compiler keeps some in every callee-saved register. */
static ssize_t compute_across_switches(void *arg)
{
    const bool yields = *(const int *)arg < 0;
    const unsigned seed = (unsigned)abs(*(const int *)arg);
    unsigned a = seed, b = seed * 3, c = seed * 5, d = seed * 7, e = seed * 11, f = seed * 13;
    double x = seed, y = seed * 0.5, z = seed * 0.25;
    for (int i = 0; i < 20; i++) {
        if (yields)
            check_equal(sley_await(sley_yield()), 0);
        a += f, b ^= a, c += b, d ^= c, e += d, f ^= e;
        x += z / 2, y += x / 4, z += y / 8;
    }
    return (ssize_t)(f % 1000003) + (ssize_t)z;
}

static void locals_survive_switches(void **state)
{
    (void)state;
    sley_future *futures[8];
    for (int i = 0; i < 8; i++)
        futures[i] = sley_spawn(sley_task(compute_across_switches, &(int){-(i + 1)}));
    for (int i = 0; i < 8; i++)
        assert_int_equal(join_and_release(futures[i]), compute_across_switches(&(int){i + 1}));
}

struct spinner {
    ssize_t each_result;
    int awaits;
    int others_ran;
};

static ssize_t spin_until_another_ran(void *arg)
{
    struct spinner *spinner = arg;
    check_equal(sley_post(this_executor(), increment, &spinner->others_ran), 0);
    for (; !spinner->others_ran && spinner->awaits < 100000; spinner->awaits++)
        check_equal(sley_await(gives(spinner->each_result)), spinner->each_result);
    return 0;
}

static void task_whose_awaits_end_at_once_still_gives_others_a_turn(void **state)
{
    (void)state;
    const ssize_t results[] = {1, -EIO};
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        struct spinner spinner = {.each_result = results[i]};
        assert_int_equal(run_in_task(sley_task(spin_until_another_ran, &spinner)), 0);
        assert_in_range(spinner.awaits, 2, 257);
    }
}

static ssize_t work_slowly_until_another_ran(void *arg)
{
    struct spinner *spinner = arg;
    check_equal(sley_post(this_executor(), increment, &spinner->others_ran), 0);
    for (; !spinner->others_ran; spinner->awaits++) {
        block_for(SLEY_MS(2));
        check_equal(sley_await(gives(0)), 0);
    }
    return 0;
}

static void slow_task_gives_others_a_turn_long_before_its_count_is_up(void **state)
{
    (void)state;
    struct spinner spinner = {0};
    assert_int_equal(run_in_task(sley_task(work_slowly_until_another_ran, &spinner)), 0);
    assert_in_range(spinner.awaits, 1, 32);
}

static ssize_t spin_until_cancelled(void *arg)
{
    (void)arg;
    ssize_t result = 0;
    while (result == 0)
        result = sley_await(gives(0));
    return result;
}

static void timeout_ends_a_task_whose_awaits_end_at_once(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    sley_op *spin = sley_task(spin_until_cancelled, NULL);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(20), spin)), -ETIMEDOUT);
    assert_elapsed(start, SLEY_MS(20));
}

static ssize_t ignore_cancellation_until_set(void *flag)
{
    while (!*(volatile int *)flag)
        check_equal(sley_await(never()), -ECANCELED);
    return 0;
}

static void cancelled_task_that_keeps_awaiting_starves_nobody(void **state)
{
    (void)state;
    int flag = 0;
    sley_future *future = sley_spawn(sley_task(ignore_cancellation_until_set, &flag));
    sley_future_cancel(future);
    assert_int_equal(sley_start(sley_sequence(sley_sleep(SLEY_MS(5)), calls(increment, &flag))), 0);
    assert_int_equal(join_and_release(future), 0);
}

static void try_to_await(void *result)
{
    ssize_t inner = PENDING;
    *(ssize_t *)result = sley_await(sley_into(&inner, calls(note, "ran")));
    check_equal(inner, -ECANCELED);
}

static void try_to_await_in_handler(ssize_t ignored, void *result)
{
    (void)ignored;
    try_to_await(result);
}

static void await_in_a_callback_is_refused_and_explained(void **state)
{
    (void)state;
    ssize_t result = PENDING;
    assert_int_equal(sley_post(this_executor(), try_to_await, &result), 0);
    assert_int_equal(sley_run(), 1);
    assert_int_equal(result, -EDEADLK);
    assert_logged_once("callback");

    result = PENDING;
    assert_int_equal(sley_await(sley_then(sley_sleep(0), try_to_await_in_handler, &result)), 0);
    assert_int_equal(result, -EDEADLK);
    assert_logged_once("callback");
    assert_trace("");
}

static ssize_t dispatch_an_await_then_sleep(void *result)
{
    check_equal(sley_dispatch(this_executor(), try_to_await, result), 0);
    return sley_await(gives_after(0, 7));
}

static void callback_dispatched_from_a_task_cannot_await_either(void **state)
{
    (void)state;
    ssize_t result = PENDING;
    assert_int_equal(run_in_task(sley_task(dispatch_an_await_then_sleep, &result)), 7);
    assert_int_equal(result, -EDEADLK);
    assert_logged_once("callback");
}

static void start_a_sleeper(void *arg)
{
    check_equal(sley_start(step("task", sley_sleep(0))), 0);
    note(arg);
}

static void callback_can_start_a_task_that_awaits(void **state)
{
    (void)state;
    assert_int_equal(sley_post(this_executor(), start_a_sleeper, "callback"), 0);
    assert_int_equal(sley_run(), 2);
    assert_trace("+task callback -task");
}

static void named_op_keeps_its_result_and_can_be_cancelled(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_named("seven", gives_after(0, 7))), 7);
    assert_int_equal(sley_await(sley_named("", step("a", gives(-EIO)))), -EIO);
    assert_int_equal(park_then_cancel(sley_named("idle", never())), -ECANCELED);
}

RUN_TESTS(cmocka_unit_test(started_task_that_never_blocks_ends_inside_start),
          cmocka_unit_test(started_task_runs_until_it_first_blocks),
          cmocka_unit_test(run_waits_for_tasks_whose_starter_has_ended),
          cmocka_unit_test(awaited_tasks_nest_like_calls),
          cmocka_unit_test(awaiting_a_task_that_never_blocks_lets_nothing_else_run),
          cmocka_unit_test(tasks_that_sleep_for_no_time_or_yield_take_turns),
          cmocka_unit_test(started_task_can_copy_its_argument_from_the_starter),
          cmocka_unit_test(task_copy_takes_an_aligned_copy_of_any_size_when_it_is_built),
          cmocka_unit_test(task_copy_of_an_impossible_size_gives_no_op),
          cmocka_unit_test(task_without_a_function_is_refused_and_explained),
          cmocka_unit_test(building_and_discarding_a_task_runs_nothing),
          cmocka_unit_test(locals_survive_switches),
          cmocka_unit_test(task_whose_awaits_end_at_once_still_gives_others_a_turn),
          cmocka_unit_test(slow_task_gives_others_a_turn_long_before_its_count_is_up),
          cmocka_unit_test(timeout_ends_a_task_whose_awaits_end_at_once),
          cmocka_unit_test(cancelled_task_that_keeps_awaiting_starves_nobody),
          cmocka_unit_test(await_in_a_callback_is_refused_and_explained),
          cmocka_unit_test(callback_dispatched_from_a_task_cannot_await_either),
          cmocka_unit_test(callback_can_start_a_task_that_awaits),
          cmocka_unit_test(named_op_keeps_its_result_and_can_be_cancelled))
