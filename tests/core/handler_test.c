/* Completion handlers: sley_then calls each exactly once, and from the loop. */
#include "support/steps.h"

#include <errno.h>

static void handler_runs_from_the_loop_even_if_its_op_is_ready(void **state)
{
    (void)state;
    assert_int_equal(sley_start(sley_then(gives(7), note_result, "a")), 0);
    assert_trace("");
    assert_int_equal(sley_run(), 1);
    assert_trace("a=7");
}

static void then_gives_the_result_of_its_op_after_the_handler(void **state)
{
    (void)state;
    assert_int_equal(run_in_task(step("task", sley_then(gives(-1), note_result, "a"))), -1);
    assert_trace("+task a=-1 -task");
}

static void stacked_handlers_run_from_the_inside_out(void **state)
{
    (void)state;
    sley_op *inner = sley_then(gives_after(0, 7), note_result, "inner");
    assert_int_equal(sley_await(sley_then(inner, note_result, "outer")), 7);
    assert_trace("inner=7 outer=7");
}

static void handler_of_a_cancelled_op_runs_from_the_loop(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(sley_then(never(), note_result, "a"));
    sley_future_cancel(future);
    assert_trace("");
    assert_int_equal(join_and_release(future), -ECANCELED);
    assert_trace("a=cancelled");
}

static void cancelling_does_not_change_a_result_that_awaits_its_handler(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(sley_then(gives(7), note_result, "a"));
    sley_future_cancel(future);
    assert_int_equal(join_and_release(future), 7);
    assert_trace("a=7");
}

static void
handler_of_a_child_that_never_starts_runs_from_the_loop_before_its_parent_ends(void **state)
{
    (void)state;
    typedef sley_op *combinator(sley_op *const ops[], size_t n);
    combinator *const combinators[] = {sley_any_of_n, sley_all_ok_n, sley_sequence_n};
    for (size_t i = 0; i < COUNT_OF(combinators); i++) {
        sley_op *unstarted = sley_then(calls(note, "ran"), note_result, "a");
        sley_op *ops[] = {gives(-EIO), sley_timeout(AGES, sley_all_of(unstarted))};
        assert_int_equal(sley_start(step("parent", combinators[i](ops, 2))), 0);
        assert_trace("+parent");
        assert_true(sley_run() > 0);
        assert_trace("a=cancelled -parent");
    }
}

static ssize_t await_a_handler_once_cancelled(void *arg)
{
    (void)arg;
    check_equal(sley_await(never()), -ECANCELED);
    return sley_await(sley_then(calls(note, "ran"), note_result, "a"));
}

static void handler_awaited_in_a_cancelled_task_is_called(void **state)
{
    (void)state;
    sley_op *task = step("task", sley_task(await_a_handler_once_cancelled, NULL));
    assert_int_equal(park_then_cancel(task), -ECANCELED);
    assert_trace("+task a=cancelled !task");
}

static void handler_of_a_discarded_op_is_called_at_once(void **state)
{
    (void)state;
    sley_discard(sley_then(calls(note, "ran"), note_result, "a"));
    assert_trace("a=cancelled");
    assert_int_equal(sley_run(), 0);
    assert_trace("");
}

static void keep_result(ssize_t result, void *kept)
{
    check_equal(*(ssize_t *)kept, PENDING);
    *(ssize_t *)kept = result;
}

static void handler_of_a_null_op_is_called_at_once(void **state)
{
    (void)state;
    ssize_t result = PENDING;
    assert_null(sley_then(NULL, keep_result, &result));
    assert_int_equal(result, -ECANCELED);
}

static void start_argument(ssize_t result, void *op)
{
    check_equal(result, 0);
    check_equal(sley_start(op), 0);
}

static void handler_runs_in_the_scope_of_its_op(void **state)
{
    (void)state;
    sley_op *next = step("next", sley_sleep(SLEY_MS(5)));
    assert_int_equal(sley_await(sley_scope(starts(sley_then(sley_sleep(0), start_argument, next)))),
                     0);
    assert_trace("+next -next");
}

static void count_down(ssize_t result, void *left)
{
    check_equal(result, 0);
    if (--*(int *)left > 0)
        check_equal(sley_start(sley_then(gives(0), count_down, left)), 0);
}

static void chain_of_handlers_uses_no_stack(void **state)
{
    (void)state;
    int left = 200000;
    assert_int_equal(sley_start(sley_then(gives(0), count_down, &left)), 0);
    assert_int_equal(sley_run(), 200000);
    assert_int_equal(left, 0);
}

static void trace_word(void *word) { trace("%s", (const char *)word); }

static void try_to_await(void *result) { *(ssize_t *)result = sley_await(sley_yield()); }

static void finally_is_a_callback_that_runs_as_soon_as_its_op_is_gone(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_any_of(sley_finally(sley_sleep(AGES), trace_word, "loser"),
                                            sley_finally(gives(1), trace_word, "winner"),
                                            sley_finally(gives(2), trace_word, "unstarted"))),
                     1);
    assert_trace("winner loser unstarted");
    sley_discard(sley_finally(sley_finally(gives(0), trace_word, "inner"), trace_word, "outer"));
    assert_null(sley_finally(NULL, trace_word, "null"));
    assert_trace("inner outer null");

    ssize_t awaited = PENDING;
    assert_int_equal(run_in_task(sley_finally(gives(7), try_to_await, &awaited)), 7);
    assert_int_equal(awaited, -EDEADLK);
    assert_logged_once("inside a callback");
}

RUN_TESTS(cmocka_unit_test(handler_runs_from_the_loop_even_if_its_op_is_ready),
          cmocka_unit_test(then_gives_the_result_of_its_op_after_the_handler),
          cmocka_unit_test(stacked_handlers_run_from_the_inside_out),
          cmocka_unit_test(handler_of_a_cancelled_op_runs_from_the_loop),
          cmocka_unit_test(cancelling_does_not_change_a_result_that_awaits_its_handler),
          cmocka_unit_test(
              handler_of_a_child_that_never_starts_runs_from_the_loop_before_its_parent_ends),
          cmocka_unit_test(handler_awaited_in_a_cancelled_task_is_called),
          cmocka_unit_test(handler_of_a_discarded_op_is_called_at_once),
          cmocka_unit_test(handler_of_a_null_op_is_called_at_once),
          cmocka_unit_test(handler_runs_in_the_scope_of_its_op),
          cmocka_unit_test(finally_is_a_callback_that_runs_as_soon_as_its_op_is_gone),
          cmocka_unit_test(chain_of_handlers_uses_no_stack))
