/* Results, cancellation and scopes that cross from one thread to another. */
#include "support/workers.h"

#include <errno.h>
#include <string.h>

static sley_pool *pool;
static sley_executor *there;

static int open_pool(void **state)
{
    (void)state;
    pool = pool_of(2);
    there = sley_pool_executor(pool);
    return 0;
}

static int close_pool(void **state)
{
    (void)state;
    sley_pool_destroy(pool);
    return 0;
}

#define with_a_pool(test) cmocka_unit_test_setup_teardown(test, open_pool, close_pool)

static ssize_t this_thread(void) { return (ssize_t)sley_this_loop(); }

static ssize_t tell_thread(void *executor)
{
    check(sley_running_in(executor));
    return this_thread();
}

static void on_runs_its_op_there_and_brings_the_result_back(void **state)
{
    (void)state;
    ssize_t thread = run_in_task(sley_on(there, sley_task(tell_thread, there)));
    assert_true(thread > 0 && thread != this_thread());
    assert_int_equal(sley_await(sley_on(there, gives_after(SLEY_MS(1), -EIO))), -EIO);
}

static void on_can_hop_back_to_the_loop_that_waits(void **state)
{
    (void)state;
    sley_op *back = sley_on(this_executor(), sley_task(tell_thread, this_executor()));
    assert_int_equal(sley_await(sley_on(there, in_task(back))), this_thread());
    assert_int_equal(sley_await(sley_on(this_executor(), gives_after(0, 7))), 7);
}

static void no_wake_up_is_lost_whether_loops_sleep_with_or_without_io(void **state)
{
    (void)state;
    for (int with_io = 0; with_io < 2; with_io++) {
        for (int i = 0; i < 2000; i++) {
            sley_op *trip = sley_on(there, sley_on(this_executor(), gives(i)));
            if (i % 4 == 0)
                block_for((sley_ns)random_below(SLEY_US(100)));
            assert_int_equal(sley_await(trip), i);
        }
        sley_ns far_off = sley_wall_now() + AGES;
        assert_int_equal(sley_start(sley_sleep_until_wall(far_off)), 0);
        for (int i = 0; i < 8; i++)
            assert_int_equal(sley_start_on(there, sley_sleep_until_wall(far_off)), 0);
    }
}

static void op_on_another_thread_counts_as_work_here(void **state)
{
    (void)state;
    sley_op *away = sley_on(there, gives_after(SLEY_MS(10), 7));
    assert_int_equal(sley_start(sley_then(away, note_result, "back")), 0);
    assert_true(sley_run() >= 1);
    assert_trace("back=7");
}

static void cancellation_crosses_over_and_is_waited_for(void **state)
{
    (void)state;
    sley_op *slow_to_stop = step("there", sley_shield(SLEY_MS(10), never()));
    assert_int_equal(park_then_cancel(step("here", sley_on(there, slow_to_stop))), -ECANCELED);
    assert_trace("+here +there !there !here");
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(5), sley_on(there, never()))), -ETIMEDOUT);
}

static void success_crosses_back_though_it_was_being_cancelled(void **state)
{
    (void)state;
    sley_op *away = sley_on(there, in_task(shielded(gives_after(SLEY_MS(10), 7))));
    assert_int_equal(sley_await(sley_timeout(0, away)), 7);
}

static void on_that_never_starts_runs_nothing(void **state)
{
    (void)state;
    sley_op *away = sley_on(there, sley_then(calls(note, "ran"), note_result, "a"));
    assert_int_equal(sley_await(sley_any_of(gives(0), away)), 0);
    assert_trace("a=cancelled");
    sley_discard(sley_on(there, calls(note, "ran")));
    assert_null(sley_on(there, NULL));
    assert_trace("");
}

static void null_executor_is_refused_and_explained(void **state)
{
    (void)state;
    assert_int_equal(sley_post(NULL, note, "ran"), -EINVAL);
    assert_logged_once("NULL");
    assert_int_equal(sley_post(there, NULL, NULL), -EINVAL);
    assert_logged_once("NULL");
    assert_int_equal(sley_start_on(NULL, calls(note, "ran")), -EINVAL);
    assert_logged_once("NULL");
    assert_int_equal(sley_await(sley_on(NULL, calls(note, "ran"))), -EINVAL);
    assert_logged_once("NULL");
    assert_trace("");
}

static void scope_waits_for_children_started_on_another_thread(void **state)
{
    (void)state;
    sley_op *child = step("child", sley_sleep(SLEY_MS(20)));
    assert_int_equal(sley_await(sley_scope(sley_on(there, starts(child)))), 0);
    assert_trace("+child -child");
}

static void on_does_not_wait_for_the_children_that_its_scope_owns(void **state)
{
    (void)state;
    sley_event release = {0};
    sley_op *away = sley_on(there, starts(step("child", sley_event_wait(&release))));
    assert_int_equal(sley_await(away), 0);
    assert_trace("+child");
    sley_event_set(&release, 0);
    assert_int_equal(sley_await(sley_scope_wait()), 0);
    assert_trace("-child");
}

static void cancel_scope(void *arg)
{
    (void)arg;
    sley_scope_cancel(0);
}

static void cancelled_scope_reaches_children_on_another_thread(void **state)
{
    (void)state;
    sley_op *away = sley_on(there, sley_on(there, starts(step("child", never()))));
    assert_int_equal(sley_await(sley_scope(sley_sequence(away, calls(cancel_scope, NULL)))), 0);
    assert_trace("+child !child");
}

static void task_on_another_thread_can_cancel_the_scope_of_its_caller(void **state)
{
    (void)state;
    sley_op *body = sley_sequence(starts(step("sibling", never())),
                                  sley_on(there, calls(cancel_scope, NULL)), never());
    assert_int_equal(sley_await(sley_scope(body)), -ECANCELED);
    assert_trace("+sibling !sibling");
}

static void failure_on_another_thread_fails_scope_ok(void **state)
{
    (void)state;
    sley_op *away = sley_on(there, starts(gives_after(SLEY_MS(5), -EIO)));
    assert_int_equal(sley_await(sley_scope_ok(sley_sequence(away, never()))), -EIO);
}

static void scope_wait_under_on_waits_for_children_on_every_thread(void **state)
{
    (void)state;
    for (int last = 0; last < 3; last++) {
        sley_op *children[3];
        for (int i = 0; i < 3; i++)
            children[i] = starts(i == last ? step("last", sley_sleep(SLEY_MS(20))) : sley_yield());
        sley_op *inner = sley_sequence(children[2], sley_scope_wait(), calls(note, "waited"));
        sley_op *outer = sley_sequence(children[1], sley_on(there, inner));
        sley_op *body = sley_sequence(children[0], sley_on(there, outer));
        assert_int_equal(sley_await(sley_scope(body)), 0);
        assert_trace("+last -last waited");
    }
}

static void scope_waits_on_several_threads_do_not_wait_for_one_another(void **state)
{
    (void)state;
    sley_op *waits[4] = {sley_scope_wait()};
    for (size_t i = 1; i < COUNT_OF(waits); i++)
        waits[i] = sley_on(there, sley_sequence(sley_scope_wait(), sley_scope_wait()));
    sley_op *body = sley_sequence(starts(step("child", sley_sleep(SLEY_MS(5)))),
                                  sley_all_of_n(waits, COUNT_OF(waits)), calls(note, "waited"));
    assert_int_equal(sley_await(sley_scope(body)), 0);
    assert_trace("+child -child waited");
}

static ssize_t cancel_scope_and_look(void *arg)
{
    (void)arg;
    sley_scope_cancel(0);
    return sley_cancelled();
}

static void cancelling_the_scope_under_on_is_seen_at_once(void **state)
{
    (void)state;
    sley_op *away = sley_on(there, sley_task(cancel_scope_and_look, NULL));
    assert_int_equal(sley_await(sley_scope(sley_on(there, away))), true);
}

static void cancelling_the_scope_under_on_stops_at_a_shield_left_behind(void **state)
{
    (void)state;
    sley_op *away = sley_on(there, sley_task(cancel_scope_and_look, NULL));
    assert_int_equal(sley_await(sley_scope(shielded(in_task(sley_on(there, away))))), false);
}

static void refusal_to_cancel_a_pools_root_scope_holds_under_on(void **state)
{
    (void)state;
    sley_op *back = sley_on(this_executor(), sley_task(cancel_scope_and_look, NULL));
    assert_int_equal(join_and_release(sley_spawn_on(there, back)), false);
    assert_logged_once("root scope");
}

static void timeout_withdraws_an_op_that_no_worker_has_reached(void **state)
{
    (void)state;
    sley_pool *unmanned = pool_of(0);
    ssize_t result = PENDING;
    sley_op *away = sley_on(sley_pool_executor(unmanned), sley_into(&result, gives(7)));
    assert_int_equal(sley_await(sley_scope(sley_timeout(SLEY_MS(1), away))), -ETIMEDOUT);
    assert_int_equal(result, -ECANCELED);
    result = PENDING;
    sley_pool_destroy(unmanned);
    assert_int_equal(result, PENDING);
}

static void op_that_races_its_withdrawal_runs_wholly_or_not_at_all(void **state)
{
    (void)state;
    for (int i = 0; i < 3000; i++) {
        ssize_t inner = PENDING;
        sley_future *future = sley_spawn(sley_on(there, sley_into(&inner, gives(7))));
        for (sley_ns until = steady_now() + (sley_ns)random_below(SLEY_US(30));
             steady_now() < until;) {
        }
        ssize_t result = sley_future_stop(future);
        sley_future_release(future);
        assert_true(result == 7 || result == -ECANCELED);
        assert_int_equal(inner, result);
    }
}

static void spawn_in_background(void *future)
{
    *(sley_future **)future = sley_spawn_on(there, never());
}

static void spawn_on_does_not_hold_the_scope_of_its_caller(void **state)
{
    (void)state;
    sley_future *future = NULL;
    sley_op *body = sley_sequence(calls(spawn_in_background, &future), calls(cancel_scope, NULL));
    assert_int_equal(sley_await(sley_scope(body)), 0);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(10), sley_join(future))), -ETIMEDOUT);
    assert_int_equal(sley_future_stop(future), -ECANCELED);
    sley_future_release(future);
}

static void *join_and_expect_seven(void *future)
{
    check_equal(sley_await(sley_join(future)), 7);
    return NULL;
}

static void many_threads_join_one_future(void **state)
{
    (void)state;
    sley_event release = {0};
    sley_future *future = sley_spawn_on(there, sley_event_wait(&release));
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = thread_start(join_and_expect_seven, future);
    block_for(SLEY_MS(5));
    sley_event_set(&release, 7);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        thread_join(threads[i]);
    assert_int_equal(join_and_release(future), 7);
}

static void *stop_and_release(void *future)
{
    check_equal(sley_future_stop(future), -ECANCELED);
    sley_future_release(future);
    return NULL;
}

static void another_thread_can_stop_a_future_of_this_loop(void **state)
{
    (void)state;
    pthread_t thread = thread_start(stop_and_release, sley_spawn(step("a", never())));
    assert_true(sley_run() >= 1);
    thread_join(thread);
    assert_trace("+a !a");
}

static void *spawn_there_and_end(void *op) { return sley_spawn_on(there, op); }

static void future_outlives_the_thread_that_spawned_it(void **state)
{
    (void)state;
    sley_future *future =
        thread_join(thread_start(spawn_there_and_end, gives_after(SLEY_MS(10), 7)));
    assert_int_equal(join_and_release(future), 7);
}

static void task_cancelled_while_it_is_queued_still_runs(void **state)
{
    (void)state;
    sley_pool *unmanned = pool_of(0);
    sley_future *future = sley_spawn_on(sley_pool_executor(unmanned), step("a", gives(7)));
    sley_future_cancel(future);
    pthread_t thread = thread_start(attach_to, unmanned);
    assert_int_equal(join_and_release(future), -ECANCELED);
    assert_trace("+a !a");
    sley_pool_stop(unmanned);
    thread_join(thread);
    sley_pool_destroy(unmanned);
}

static void destroying_the_pool_ends_an_op_that_a_loop_waits_for(void **state)
{
    (void)state;
    sley_pool *doomed = pool_of(1);
    sley_future *future = sley_spawn(sley_on(sley_pool_executor(doomed), step("a", never())));
    sley_pool_destroy(doomed);
    assert_trace("+a !a");
    assert_int_equal(join_and_release(future), -ECANCELED);
}

static void closing_the_loop_takes_its_ops_back_from_other_threads(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_on(there, starts(step("child", never())))), 0);
    assert_int_equal(sley_start(sley_on(there, sley_then(never(), note_result, "op"))), 0);
    assert_trace("+child");
    assert_int_equal(sley_loop_close(), 0);
    const char *words = trace_take();
    assert_non_null(strstr(words, "!child"));
    assert_non_null(strstr(words, "op=cancelled"));
}

static void wait_quietly(sley_op *op) { (void)op; }

static atomic_int deferred_ran;

static void defer_and_end(sley_op *op)
{
    check_equal(sley_defer(there, count_up, &deferred_ran), 0);
    sley_op_complete(op, -ECANCELED);
}

static void what_a_hook_defers_is_handed_over_though_the_loop_does_not_run(void **state)
{
    (void)state;
    static const sley_op_class cls = {.start = wait_quietly, .cancel = defer_and_end};
    sley_future *future = sley_spawn(sley_op_new(&cls, 0));
    sley_future_cancel(future);
    sley_future_release(future);
    for (sley_ns until = steady_now() + SLACK; !deferred_ran && steady_now() < until;)
        block_for(SLEY_MS(1));
    assert_int_equal(deferred_ran, 1);
}

RUN_TESTS(with_a_pool(on_runs_its_op_there_and_brings_the_result_back),
          with_a_pool(on_can_hop_back_to_the_loop_that_waits),
          with_a_pool(no_wake_up_is_lost_whether_loops_sleep_with_or_without_io),
          with_a_pool(op_on_another_thread_counts_as_work_here),
          with_a_pool(cancellation_crosses_over_and_is_waited_for),
          with_a_pool(success_crosses_back_though_it_was_being_cancelled),
          with_a_pool(on_that_never_starts_runs_nothing),
          with_a_pool(null_executor_is_refused_and_explained),
          with_a_pool(scope_waits_for_children_started_on_another_thread),
          with_a_pool(on_does_not_wait_for_the_children_that_its_scope_owns),
          with_a_pool(cancelled_scope_reaches_children_on_another_thread),
          with_a_pool(task_on_another_thread_can_cancel_the_scope_of_its_caller),
          with_a_pool(failure_on_another_thread_fails_scope_ok),
          with_a_pool(scope_wait_under_on_waits_for_children_on_every_thread),
          with_a_pool(scope_waits_on_several_threads_do_not_wait_for_one_another),
          with_a_pool(cancelling_the_scope_under_on_is_seen_at_once),
          with_a_pool(cancelling_the_scope_under_on_stops_at_a_shield_left_behind),
          with_a_pool(refusal_to_cancel_a_pools_root_scope_holds_under_on),
          with_a_pool(timeout_withdraws_an_op_that_no_worker_has_reached),
          with_a_pool(op_that_races_its_withdrawal_runs_wholly_or_not_at_all),
          with_a_pool(spawn_on_does_not_hold_the_scope_of_its_caller),
          with_a_pool(many_threads_join_one_future),
          with_a_pool(another_thread_can_stop_a_future_of_this_loop),
          with_a_pool(future_outlives_the_thread_that_spawned_it),
          with_a_pool(task_cancelled_while_it_is_queued_still_runs),
          with_a_pool(destroying_the_pool_ends_an_op_that_a_loop_waits_for),
          with_a_pool(closing_the_loop_takes_its_ops_back_from_other_threads),
          with_a_pool(what_a_hook_defers_is_handed_over_though_the_loop_does_not_run))
