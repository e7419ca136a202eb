/* Ops of the user's own, and ops that could not be made. */
#include "support/steps.h"

#include <errno.h>
#include <string.h>

struct probe {
    ssize_t on_start;  /* PENDING: the test completes it. */
    ssize_t on_cancel; /* The same. */
};

static void probe_start(sley_op *op)
{
    const struct probe *probe = sley_op_state(op);
    trace("start");
    if (probe->on_start != PENDING)
        sley_op_complete(op, probe->on_start);
}

static void probe_cancel(sley_op *op)
{
    const struct probe *probe = sley_op_state(op);
    trace("cancel");
    if (probe->on_cancel != PENDING)
        sley_op_complete(op, probe->on_cancel);
}

static void probe_destroy(sley_op *op)
{
    check(sley_op_state(op) != NULL);
    trace("destroy");
}

static const sley_op_class probe_class = {
    .name = "probe", .start = probe_start, .cancel = probe_cancel, .destroy = probe_destroy};
static const sley_op_class uninterruptible_class = {
    .name = "uninterruptible", .start = probe_start, .destroy = probe_destroy};

static sley_op *probe_new(const sley_op_class *cls, ssize_t on_start, ssize_t on_cancel)
{
    sley_op *op = sley_op_new(cls, sizeof(struct probe));
    assert_non_null(op);
    *(struct probe *)sley_op_state(op) = (struct probe){on_start, on_cancel};
    return op;
}

static void complete_with_seven(void *op) { sley_op_complete(op, 7); }

static void op_can_complete_inside_start(void **state)
{
    (void)state;
    sley_op *op = probe_new(&probe_class, 7, PENDING);
    assert_trace("");
    assert_int_equal(sley_await(op), 7);
    assert_trace("start destroy");
}

static void op_can_complete_from_a_callback(void **state)
{
    (void)state;
    sley_op *op = probe_new(&probe_class, PENDING, PENDING);
    assert_int_equal(sley_post(this_executor(), complete_with_seven, op), 0);
    assert_int_equal(run_in_task(op), 7);
    assert_trace("start destroy");
}

static void completing_an_op_does_not_run_its_task_inside_the_call(void **state)
{
    (void)state;
    sley_op *op = probe_new(&probe_class, PENDING, PENDING);
    sley_future *future = sley_spawn(in_task(op));
    sley_op_complete(op, 7);
    assert_false(sley_future_done(future, NULL));
    assert_int_equal(join_and_release(future), 7);
}

static void op_can_complete_inside_cancel(void **state)
{
    (void)state;
    assert_int_equal(park_then_cancel(probe_new(&probe_class, PENDING, -ECANCELED)), -ECANCELED);
    assert_trace("start cancel destroy");
    assert_int_equal(sley_await(sley_timeout(0, probe_new(&probe_class, PENDING, 7))), 7);
    assert_trace("start cancel destroy");
}

static void cancel_is_called_once_however_many_ask(void **state)
{
    (void)state;
    sley_op *op = probe_new(&probe_class, PENDING, PENDING);
    sley_future *future = sley_spawn(sley_timeout(0, sley_any_of(in_task(op), sley_yield())));
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(2))), 0);
    sley_future_cancel(future);
    sley_scope_cancel(0);
    assert_trace("start cancel");
    assert_false(sley_future_done(future, NULL));
    sley_op_complete(op, -ECANCELED);
    assert_true(sley_run() > 0);
    assert_trace("destroy");
    sley_future_release(future);
}

static void op_without_cancel_is_waited_for(void **state)
{
    (void)state;
    sley_op *op = probe_new(&uninterruptible_class, PENDING, PENDING);
    sley_future *future = sley_spawn(sley_timeout(0, op));
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(2))), 0);
    assert_false(sley_future_done(future, NULL));
    sley_op_complete(op, 7);
    assert_int_equal(join_and_release(future), 7);
    assert_trace("start destroy");
}

static void op_that_never_starts_is_only_destroyed(void **state)
{
    (void)state;
    sley_discard(probe_new(&probe_class, 0, 0));
    assert_trace("destroy");
    assert_int_equal(sley_await(sley_any_of(gives(0), probe_new(&probe_class, 0, 0))), 0);
    assert_trace("destroy");
    assert_null(sley_all_of(probe_new(&probe_class, 0, 0), NULL));
    assert_trace("destroy");
}

static void losers_are_cancelled_inside_the_completion_of_the_winner(void **state)
{
    (void)state;
    sley_op *winner = probe_new(&uninterruptible_class, PENDING, PENDING);
    sley_future *future = sley_spawn(sley_any_of(probe_new(&probe_class, PENDING, 0), winner));
    assert_trace("start start");
    sley_op_complete(winner, 0);
    assert_non_null(strstr(trace_take(), "cancel"));
    assert_int_equal(join_and_release(future), 1);
}

static void complete_other(sley_op *op)
{
    sley_op_complete(*(sley_op **)sley_op_state(op), 0);
    sley_op_complete(op, -EIO);
}

static void op_can_complete_its_sibling_from_start(void **state)
{
    (void)state;
    static const sley_op_class in_start = {.name = "in start", .start = complete_other};
    sley_op *first = probe_new(&uninterruptible_class, PENDING, PENDING);
    sley_op *second = sley_op_new(&in_start, sizeof(sley_op *));
    *(sley_op **)sley_op_state(second) = first;
    assert_int_equal(sley_await(sley_any_of(first, second, calls(note, "ran"))), 0);
    assert_trace("start destroy");
}

static void state_of_any_size_is_zeroed_aligned_and_separate(void **state)
{
    (void)state;
    static const sley_op_class idle = {.name = "idle", .start = probe_start};
    static const char zeros[100000];
    for (size_t size = 1; size < sizeof zeros; size += size / 8 + 1) {
        sley_op *ops[] = {sley_op_new(&idle, size), sley_op_new(&idle, size)};
        for (size_t i = 0; i < 2; i++) {
            assert_int_equal((uintptr_t)sley_op_state(ops[i]) % _Alignof(max_align_t), 0);
            assert_memory_equal(sley_op_state(ops[i]), zeros, size);
            memset(sley_op_state(ops[i]), (int)i + 1, size);
        }
        for (size_t i = 0; i < 2; i++) {
            const unsigned char *bytes = sley_op_state(ops[i]);
            assert_int_equal(bytes[0], i + 1);
            assert_int_equal(bytes[size - 1], i + 1);
            sley_discard(ops[i]);
        }
    }
}

static void state_of_an_impossible_size_gives_no_op(void **state)
{
    (void)state;
    assert_null(sley_op_new(&probe_class, SIZE_MAX));
    assert_null(sley_op_new(&probe_class, SIZE_MAX - 64));
    assert_trace("");
}

static void running_a_null_op_reports_no_memory(void **state)
{
    (void)state;
    assert_int_equal(sley_await(NULL), -ENOMEM);
    assert_int_equal(run_in_task(NULL), -ENOMEM);
    assert_int_equal(sley_start(NULL), -ENOMEM);
    assert_logged_once("memory");
    assert_int_equal(sley_start_on(this_executor(), NULL), -ENOMEM);
    assert_logged_once("memory");
    assert_int_equal(join_and_release(sley_spawn(NULL)), -ENOMEM);
    assert_int_equal(join_and_release(sley_spawn_on(this_executor(), NULL)), -ENOMEM);
    sley_discard(NULL);
}

static void wrapping_a_null_op_gives_null(void **state)
{
    (void)state;
    ssize_t result = PENDING;
    assert_null(sley_into(&result, NULL));
    assert_int_equal(result, -ECANCELED);
    assert_null(sley_timeout(0, NULL));
    assert_null(sley_deadline(0, NULL));
    assert_null(sley_shield(0, NULL));
    assert_null(sley_scope(NULL));
    assert_null(sley_scope_ok(NULL));
    assert_null(sley_named("a", NULL));
    assert_null(sley_stack_size(1 << 20, NULL));
}

static void *complete_from_afar(void *op)
{
    sley_op_complete(op, 1);
    return NULL;
}

static void complete_twice(sley_op *op)
{
    sley_op_complete(op, 7);
    sley_op_complete(op, 8);
}

static void misplaced_completion_is_explained_and_has_no_effect(void **state)
{
    (void)state;
    sley_op *op = probe_new(&probe_class, PENDING, PENDING), *foreign = sley_yield();
    sley_op_complete(op, 1);
    sley_op_complete(foreign, 1);
    sley_op_complete(NULL, 1);
    assert_int_equal(log_take("that has started"), 3);
    assert_int_equal(sley_await(foreign), 0);

    sley_future *future = sley_spawn(op);
    thread_join(thread_start(complete_from_afar, op));
    assert_logged_once("wrong thread");
    assert_false(sley_future_done(future, NULL));
    sley_op_complete(op, 7);
    assert_int_equal(join_and_release(future), 7);
    assert_trace("start destroy");

    assert_int_equal(sley_await(sley_op_new(&(sley_op_class){.start = complete_twice}, 0)), 7);
    assert_logged_once("twice");
}

static void class_without_a_start_gives_no_op(void **state)
{
    (void)state;
    assert_null(sley_op_new(NULL, 0));
    assert_null(sley_op_new(&(sley_op_class){.name = "idle"}, 0));
    assert_int_equal(log_take("start hook"), 2);
}

RUN_TESTS(cmocka_unit_test(op_can_complete_inside_start),
          cmocka_unit_test(op_can_complete_from_a_callback),
          cmocka_unit_test(completing_an_op_does_not_run_its_task_inside_the_call),
          cmocka_unit_test(op_can_complete_inside_cancel),
          cmocka_unit_test(cancel_is_called_once_however_many_ask),
          cmocka_unit_test(op_without_cancel_is_waited_for),
          cmocka_unit_test(op_that_never_starts_is_only_destroyed),
          cmocka_unit_test(losers_are_cancelled_inside_the_completion_of_the_winner),
          cmocka_unit_test(op_can_complete_its_sibling_from_start),
          cmocka_unit_test(state_of_any_size_is_zeroed_aligned_and_separate),
          cmocka_unit_test(state_of_an_impossible_size_gives_no_op),
          cmocka_unit_test(running_a_null_op_reports_no_memory),
          cmocka_unit_test(wrapping_a_null_op_gives_null),
          cmocka_unit_test(misplaced_completion_is_explained_and_has_no_effect),
          cmocka_unit_test(class_without_a_start_gives_no_op))
