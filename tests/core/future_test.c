/* Futures on one loop. */
#include "support/steps.h"

#include <errno.h>

static void future_is_done_only_once_its_op_has_ended(void **state)
{
    (void)state;
    ssize_t result = PENDING;
    sley_future *future = sley_spawn(step("a", gives_after(0, 7)));
    assert_trace("+a");
    assert_false(sley_future_done(future, &result));
    assert_int_equal(result, PENDING);
    assert_int_equal(sley_await(sley_join(future)), 7);
    assert_true(sley_future_done(future, &result));
    assert_true(sley_future_done(future, NULL));
    assert_int_equal(result, 7);
    sley_future_release(future);
}

static void every_join_gives_the_result(void **state)
{
    (void)state;
    ssize_t results[2];
    sley_future *future = sley_spawn(gives_after(0, -EIO));
    sley_op *both = sley_all_of(sley_into(&results[0], sley_join(future)),
                                sley_into(&results[1], in_task(sley_join(future))));
    assert_int_equal(sley_await(both), -EIO);
    assert_int_equal(results[0], -EIO);
    assert_int_equal(results[1], -EIO);
    assert_int_equal(join_and_release(future), -EIO);
}

static void cancelling_a_join_ends_that_wait_only(void **state)
{
    (void)state;
    sley_event release = {0};
    sley_future *future = sley_spawn(sley_event_wait(&release));
    assert_int_equal(park_then_cancel(sley_join(future)), -ECANCELED);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), sley_join(future))), -ETIMEDOUT);
    sley_event_set(&release, 7);
    assert_int_equal(join_and_release(future), 7);
}

static void cancelling_twice_has_no_further_effect(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(step("a", never()));
    sley_future_cancel(future);
    sley_future_cancel(future);
    assert_int_equal(sley_await(sley_join(future)), -ECANCELED);
    sley_future_cancel(future);
    assert_int_equal(join_and_release(future), -ECANCELED);
    assert_trace("+a !a");
}

static void result_stands_when_an_ended_op_is_cancelled(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(in_task(gives(7)));
    sley_future_cancel(future);
    assert_int_equal(sley_future_stop(future), 7);
    assert_int_equal(join_and_release(future), 7);
}

static void stop_cancels_and_waits(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(step("a", sley_shield(SLEY_MS(5), never())));
    assert_int_equal(sley_future_stop(future), -ECANCELED);
    assert_trace("+a !a");
    sley_future_release(future);
}

static ssize_t stop_once_cancelled(void *future)
{
    check_equal(sley_await(never()), -ECANCELED);
    return sley_future_stop(future);
}

static void stop_waits_even_in_a_cancelled_task(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(shielded(gives_after(SLEY_MS(20), 7)));
    assert_int_equal(park_then_cancel(sley_task(stop_once_cancelled, future)), 7);
    sley_future_release(future);
}

static void try_to_stop(void *future) { check_equal(sley_future_stop(future), -EDEADLK); }

static void stop_in_a_callback_is_refused_and_explained(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(in_task(sley_shield(SLEY_MS(1), never())));
    assert_int_equal(sley_post(this_executor(), try_to_stop, future), 0);
    assert_int_equal(sley_run_one(), 1);
    assert_logged_once("callback");
    assert_int_equal(sley_future_stop(future), -ECANCELED);
    sley_future_release(future);
}

static void op_goes_on_after_its_future_is_released(void **state)
{
    (void)state;
    sley_future_release(sley_spawn(step("a", sley_sleep(SLEY_MS(1)))));
    assert_int_equal(sley_run(), 1);
    assert_trace("+a -a");
}

static void join_keeps_a_released_future_alive(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(gives_after(0, 7));
    sley_op *join = sley_join(future);
    sley_discard(sley_join(future));
    sley_future_release(future);
    assert_true(sley_run() >= 0);
    assert_int_equal(sley_await(join), 7);
}

static void spawn_a_long_wait(void *future) { *(sley_future **)future = sley_spawn(never()); }

static void spawned_op_belongs_to_the_scope_of_its_spawner(void **state)
{
    (void)state;
    sley_future *future = NULL;
    assert_int_equal(park_then_cancel(sley_scope(calls(spawn_a_long_wait, &future))), 0);
    assert_true(sley_future_done(future, NULL));
    assert_int_equal(join_and_release(future), -ECANCELED);
}

static void spawn_on_this_loop_never_runs_inline(void **state)
{
    (void)state;
    sley_future *future = sley_spawn_on(this_executor(), step("a", gives(7)));
    assert_trace("");
    assert_int_equal(join_and_release(future), 7);
}

static void task_cancelled_before_it_began_still_runs(void **state)
{
    (void)state;
    sley_future *future = sley_spawn_on(this_executor(), step("a", gives(7)));
    sley_future_cancel(future);
    assert_int_equal(join_and_release(future), -ECANCELED);
    assert_trace("+a !a");
}

static void future_outlives_its_loop(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(in_task(never()));
    assert_int_equal(sley_loop_close(), 0);
    sley_future_cancel(future);
    assert_int_equal(join_and_release(future), -ECANCELED);
}

static void null_future_reads_as_out_of_memory(void **state)
{
    (void)state;
    ssize_t result = PENDING;
    assert_true(sley_future_done(NULL, &result));
    assert_int_equal(result, -ENOMEM);
    assert_int_equal(sley_await(sley_join(NULL)), -ENOMEM);
    assert_int_equal(sley_future_stop(NULL), -ENOMEM);
    sley_future_cancel(NULL);
    sley_future_release(NULL);
}

RUN_TESTS(cmocka_unit_test(future_is_done_only_once_its_op_has_ended),
          cmocka_unit_test(every_join_gives_the_result),
          cmocka_unit_test(cancelling_a_join_ends_that_wait_only),
          cmocka_unit_test(cancelling_twice_has_no_further_effect),
          cmocka_unit_test(result_stands_when_an_ended_op_is_cancelled),
          cmocka_unit_test(stop_cancels_and_waits),
          cmocka_unit_test(stop_waits_even_in_a_cancelled_task),
          cmocka_unit_test(stop_in_a_callback_is_refused_and_explained),
          cmocka_unit_test(op_goes_on_after_its_future_is_released),
          cmocka_unit_test(join_keeps_a_released_future_alive),
          cmocka_unit_test(spawned_op_belongs_to_the_scope_of_its_spawner),
          cmocka_unit_test(spawn_on_this_loop_never_runs_inline),
          cmocka_unit_test(task_cancelled_before_it_began_still_runs),
          cmocka_unit_test(future_outlives_its_loop),
          cmocka_unit_test(null_future_reads_as_out_of_memory))
