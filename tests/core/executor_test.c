/* Post, dispatch and defer on loops. */
#include "support/workers.h"

#include <errno.h>
#include <stdatomic.h>

typedef int submit_fn(sley_executor *executor, sley_fn *fn, void *arg);
static submit_fn *const submitters[] = {sley_post, sley_dispatch, sley_defer};

static void from_outside_the_loop_all_three_queue_in_order(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(submitters); i++) {
        assert_int_equal(submitters[i](this_executor(), note, "a"), 0);
        assert_int_equal(sley_post(this_executor(), note, "b"), 0);
        assert_int_equal(submitters[i](this_executor(), note, "c"), 0);
        assert_trace("");
        assert_int_equal(sley_run(), 3);
        assert_trace("a b c");
    }
}

static void count_down_by_post(void *arg)
{
    int *count = arg;
    if (*count == 0)
        return;
    int left = --*count;
    check_equal(sley_post(this_executor(), count_down_by_post, count), 0);
    check_equal(*count, left);
}

static void post_never_runs_inside_the_call(void **state)
{
    (void)state;
    int count = 10;
    assert_int_equal(sley_post(this_executor(), count_down_by_post, &count), 0);
    assert_int_equal(sley_run(), 11);
    assert_int_equal(count, 0);
}

static void count_down_by_dispatch(void *count)
{
    if (--*(int *)count > 0)
        check_equal(sley_dispatch(this_executor(), count_down_by_dispatch, count), 0);
}

static void dispatch_runs_inside_the_call_on_its_own_loop(void **state)
{
    (void)state;
    int count = 10;
    assert_int_equal(sley_post(this_executor(), count_down_by_dispatch, &count), 0);
    assert_int_equal(sley_run_one(), 1);
    assert_int_equal(count, 0);
}

static void endless_dispatch_is_queued_before_the_stack_runs_out(void **state)
{
    (void)state;
    int count = 1000000;
    assert_int_equal(sley_start(calls(count_down_by_dispatch, &count)), 0);
    assert_int_equal(1000000 - count, 1 + 32);
    assert_true(sley_run() > 0);
    assert_int_equal(count, 0);
}

static void post_defer_dispatch(void *arg)
{
    check_equal(sley_post(this_executor(), note, "posted"), 0);
    check_equal(sley_defer(this_executor(), note, "a"), 0);
    check_equal(sley_defer(this_executor(), note, "b"), 0);
    check_equal(sley_defer(this_executor(), note, "c"), 0);
    check_equal(sley_dispatch(this_executor(), note, "dispatched"), 0);
    note(arg);
}

static void only_dispatch_comes_before_the_end_of_the_turn(void **state)
{
    (void)state;
    assert_int_equal(sley_post(this_executor(), post_defer_dispatch, "end"), 0);
    assert_int_equal(sley_run(), 5);
    assert_trace("dispatched end posted a b c");

    assert_int_equal(sley_start(calls(post_defer_dispatch, "end")), 0);
    assert_int_equal(sley_run(), 4);
    assert_trace("dispatched end posted a b c");
}

struct chain {
    submit_fn *submit;
    int interruptions;
};

static void resubmit_until_interrupted_twice(void *arg)
{
    struct chain *chain = arg;
    if (chain->interruptions < 2)
        check_equal(chain->submit(this_executor(), resubmit_until_interrupted_twice, chain), 0);
}

static void endless_chain_starves_neither_posts_nor_timers(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(submitters); i++) {
        struct chain chain = {.submit = submitters[i]};
        sley_ns start = steady_now();
        sley_op *interrupt = calls(increment, &chain.interruptions);
        assert_int_equal(sley_start(sley_sequence(sley_sleep(SLEY_MS(10)), interrupt)), 0);
        assert_int_equal(sley_post(this_executor(), resubmit_until_interrupted_twice, &chain), 0);
        assert_int_equal(sley_post(this_executor(), increment, &chain.interruptions), 0);
        assert_true(sley_run() > 0);
        assert_int_equal(chain.interruptions, 2);
        assert_elapsed(start, SLEY_MS(10));
    }
}

static void note_if_running_in(void *executor) { note(sley_running_in(executor) ? "in" : "out"); }

static void running_in_holds_in_callbacks_and_tasks_only(void **state)
{
    (void)state;
    note_if_running_in(this_executor());
    assert_int_equal(sley_post(this_executor(), note_if_running_in, this_executor()), 0);
    assert_int_equal(sley_run(), 1);
    assert_int_equal(run_in_task(calls(note_if_running_in, this_executor())), 0);
    note_if_running_in(this_executor());
    assert_trace("out in in out");
}

static void dispatch_there(void *executor)
{
    check(!sley_running_in(executor));
    check_equal(sley_dispatch(executor, note_if_running_in, executor), 0);
}

static void *dispatch_from_a_callback(void *executor)
{
    check_equal(sley_post(this_executor(), dispatch_there, executor), 0);
    check_equal(sley_run(), 1);
    return NULL;
}

static void dispatch_to_another_loop_runs_only_when_that_loop_does(void **state)
{
    (void)state;
    thread_join(thread_start(dispatch_from_a_callback, this_executor()));
    assert_trace("");
    assert_int_equal(sley_run(), 1);
    assert_trace("in");
}

struct handover {
    sley_executor *target;
    bool in_task;
    int written; /* Not atomic: the end of the turn must publish it. */
};

static void read_what_the_turn_wrote(void *arg)
{
    struct handover *handover = arg;
    trace("%d", handover->written);
    sley_work_end(handover->target);
}

static void defer_then_work(void *arg)
{
    struct handover *handover = arg;
    check_equal(sley_defer(handover->target, read_what_the_turn_wrote, handover), 0);
    /* Neither of these ends the turn. */
    check_equal(sley_dispatch(this_executor(), increment, &handover->written), 0);
    check_equal(sley_start(in_task(never())), 0);
    block_for(SLEY_MS(20));
    handover->written++;
}

static void *defer_in_a_turn(void *arg)
{
    const struct handover *handover = arg;
    if (handover->in_task)
        check_equal(sley_start(calls(defer_then_work, arg)), 0);
    else
        check_equal(sley_post(this_executor(), defer_then_work, arg), 0);
    check(sley_poll() >= 0);
    return NULL;
}

static void defer_to_another_loop_waits_for_the_end_of_the_turn(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        struct handover handover = {.target = this_executor(), .in_task = i};
        sley_work_begin(handover.target);
        pthread_t thread = thread_start(defer_in_a_turn, &handover);
        assert_int_equal(sley_run(), 1);
        thread_join(thread);
        assert_trace("2");
    }
}

static void loop_keeps_the_order_of_each_posting_thread(void **state)
{
    (void)state;
    assert_posts_from_many_threads_run_in_turn(this_executor());
}

struct closing {
    sley_executor *target;
    atomic_int accepted;
    int ran;
};

static void *post_until_refused(void *arg)
{
    struct closing *closing = arg;
    int result = 0;
    while ((result = sley_post(closing->target, increment, &closing->ran)) == 0)
        atomic_fetch_add(&closing->accepted, 1);
    check_equal(result, -ESHUTDOWN);
    return NULL;
}

static void post_that_races_with_close_either_runs_or_is_refused(void **state)
{
    (void)state;
    for (int round = 0; round < 30; round++) {
        struct closing closing = {.target = sley_executor_ref(this_executor())};
        pthread_t threads[] = {thread_start(post_until_refused, &closing),
                               thread_start(post_until_refused, &closing)};
        run_until(closing.ran > 0);
        assert_int_equal(sley_loop_close(), 0);
        thread_join(threads[0]);
        thread_join(threads[1]);
        assert_int_equal(closing.ran, atomic_load(&closing.accepted));
        sley_executor_unref(closing.target);
        assert_int_equal(log_take("closed"), COUNT_OF(threads));
    }
}

RUN_TESTS(cmocka_unit_test(from_outside_the_loop_all_three_queue_in_order),
          cmocka_unit_test(post_never_runs_inside_the_call),
          cmocka_unit_test(dispatch_runs_inside_the_call_on_its_own_loop),
          cmocka_unit_test(endless_dispatch_is_queued_before_the_stack_runs_out),
          cmocka_unit_test(only_dispatch_comes_before_the_end_of_the_turn),
          cmocka_unit_test(endless_chain_starves_neither_posts_nor_timers),
          cmocka_unit_test(running_in_holds_in_callbacks_and_tasks_only),
          cmocka_unit_test(dispatch_to_another_loop_runs_only_when_that_loop_does),
          cmocka_unit_test(defer_to_another_loop_waits_for_the_end_of_the_turn),
          cmocka_unit_test(loop_keeps_the_order_of_each_posting_thread),
          cmocka_unit_test(post_that_races_with_close_either_runs_or_is_refused))
