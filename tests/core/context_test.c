/* sley_with and sley_context, and what a blocking call knows of its op. */
#include "support/workers.h"

static const char key, other_key;
static int first, second;

static ssize_t expect(void *value)
{
    check(sley_context(&key) == value);
    sley_await(sley_yield());
    return check(sley_context(&key) == value);
}

static ssize_t expect_at_once(void *value) { return check(sley_context(&key) == value); }

static void expect_in_a_handler(ssize_t result, void *value)
{
    (void)result;
    expect_at_once(value);
    trace("handler");
}

static ssize_t expect_in_a_block(void *value)
{
    SLEY_SCOPE;
    return sley_start(sley_task(expect, value));
}

static ssize_t pass_on_in_every_way(void *pool)
{
    sley_start(sley_task(expect, &first));
    sley_start(sley_then(sley_sleep(SLEY_MS(1)), expect_in_a_handler, &first));
    sley_future_release(sley_spawn(sley_task(expect, &first)));
    return sley_await(sley_all_ok(
        sley_task(expect_in_a_block, &first), sley_scope(sley_task(expect, &first)),
        sley_sequence(sley_yield(), sley_task(expect, &first)),
        sley_on(pool, starts(sley_task(expect, &first))), sley_blocking(expect_at_once, &first),
        sley_on(pool, sley_blocking(expect_at_once, &first))));
}

static void all_that_runs_inside_inherits_and_has_ended_with_the_op(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(2);
    sley_op *op = sley_task(pass_on_in_every_way, sley_pool_executor(pool));
    assert_int_equal(sley_await(sley_with(&key, &first, op)), 0);
    assert_trace("handler");
    assert_null(sley_context(&key));
    assert_true(sley_await(sley_blocking(expect_at_once, NULL)));
    assert_true(sley_await(sley_on(sley_pool_executor(pool), sley_task(expect, NULL))));
    pool_finish(pool);
}

static void expect_none(void *count)
{
    expect_at_once(NULL);
    increment(count);
}

static ssize_t hand_to_the_executor(void *count)
{
    sley_post(this_executor(), expect_none, count);
    sley_dispatch(this_executor(), expect_none, count);
    sley_start_on(this_executor(), calls(expect_none, count));
    return join_and_release(sley_spawn_on(this_executor(), sley_task(expect, NULL)));
}

static void work_that_is_handed_to_an_executor_inherits_nothing(void **state)
{
    (void)state;
    int count = 0;
    assert_true(sley_await(sley_with(&key, &first, sley_task(hand_to_the_executor, &count))));
    assert_int_equal(count, 3);
}

static ssize_t expect_both(void *arg)
{
    (void)arg;
    check(sley_context(&other_key) == &first);
    return expect(&second);
}

static void innermost_value_counts_and_neighbours_keep_their_own(void **state)
{
    (void)state;
    sley_op *nested = sley_with(&key, &second, sley_task(expect_both, NULL));
    sley_op *hidden = sley_with(&key, NULL, sley_task(expect, NULL));
    sley_op *all =
        sley_all_ok(sley_with(&other_key, &first, nested), sley_task(expect, &first), hidden);
    assert_int_equal(sley_await(sley_with(&key, &first, all)), 0);
}

static void failure_inside_is_not_hidden_from_a_scope_ok(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_with(&key, &first, starts(gives(-EIO)))), 0);
    assert_int_equal(sley_await(sley_scope_ok(sley_with(&key, &first, starts(gives(-EIO))))), -EIO);
}

struct query {
    sley_event began, interrupted;
    int interrupts;
};

static ssize_t run_until_interrupted(void *arg)
{
    struct query *q = arg;
    check(!sley_cancelled());
    sley_event_set(&q->began, 0);
    check_equal(sley_await(sley_event_wait(&q->interrupted)), 0);
    return sley_cancelled() ? -EINTR : 0;
}

static void interrupt(void *arg)
{
    struct query *q = arg;
    q->interrupts++;
    sley_event_set(&q->interrupted, 0);
}

static ssize_t is_cancelled(void *arg)
{
    (void)arg;
    return sley_cancelled();
}

static void blocking_call_hears_of_its_own_cancel_and_is_interrupted_once(void **state)
{
    (void)state;
    struct query q = {0};
    sley_future *call =
        sley_spawn(sley_blocking_interruptible(run_until_interrupted, interrupt, &q));
    assert_int_equal(sley_await(sley_event_wait(&q.began)), 0);
    sley_future_cancel(call);
    sley_future_cancel(call);
    assert_int_equal(join_and_release(call), -EINTR);
    assert_false(sley_await(sley_blocking_interruptible(is_cancelled, interrupt, &q)));
    assert_int_equal(q.interrupts, 1);
}

RUN_TESTS(cmocka_unit_test(all_that_runs_inside_inherits_and_has_ended_with_the_op),
          cmocka_unit_test(work_that_is_handed_to_an_executor_inherits_nothing),
          cmocka_unit_test(innermost_value_counts_and_neighbours_keep_their_own),
          cmocka_unit_test(failure_inside_is_not_hidden_from_a_scope_ok),
          cmocka_unit_test(blocking_call_hears_of_its_own_cancel_and_is_interrupted_once))
