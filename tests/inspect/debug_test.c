/* What SLEY_DEBUG reports. */
#include "support/reports.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct child child;

static const char *debugged(child_fn *fn)
{
    run_child_with(&child, fn, "SLEY_DEBUG", "1", "SLEY_DEBUG_TURN", "0.2 s");
    return child.output;
}

/* ---- Long turns ---- */

static void dawdle(void *unused)
{
    (void)unused;
    block_for(SLEY_MS(210));
}

static ssize_t slow_task(void *yields)
{
    if (yields)
        sley_await(sley_yield());
    dawdle(NULL);
    return 0;
}

static ssize_t innocent_parent(void *unused)
{
    sley_await(sley_yield());
    return sley_start(sley_named("first turn", sley_task(slow_task, unused)));
}

static void slow_handler(ssize_t result, void *unused)
{
    check_equal(result, 0);
    dawdle(unused);
}

static int hold_loops(const char *arg)
{
    sley_pool *pool;
    check_equal(sley_pool_create(&pool, 1), 0);
    sley_post(sley_pool_executor(pool), dawdle, NULL);
    sley_start(sley_task(innocent_parent, NULL));
    sley_start(sley_named("later turn", sley_task(slow_task, (void *)arg)));
    sley_start(sley_then(sley_yield(), slow_handler, NULL));
    sley_run();
    sley_await(sley_named("called", sley_task(slow_task, (void *)arg)));
    sley_await(sley_sleep(SLEY_MS(210)));
    sley_pool_destroy(pool);
    return sley_loop_close();
}

static void each_long_turn_is_named(void **state)
{
    (void)state;
    const char *text = debugged(hold_loops);
    assert_count(text, "task slow_task \"first turn\" held its loop for ", 1);
    assert_count(text, "task slow_task \"later turn\" held its loop for ", 1);
    assert_count(text, "task slow_task \"called\" held its loop for ", 1);
    assert_count(text, "callback dawdle held its loop for ", 1);
    assert_count(text, "callback slow_handler held its loop for ", 1);
    assert_count(text, "held its loop", 5);
    assert_int_equal(child.exit_code, 0);
}

/* ---- Common mistakes ---- */

static ssize_t refuse(void *unused)
{
    (void)unused;
    return -EPERM;
}

static int make_mistakes(const char *unused)
{
    (void)unused;
    sley_stream *a, *b;
    check_equal(sley_stream_pair(&a, &b), 0);
    sley_timer timer = {0};
    for (volatile int i = 0; i < 3; i++) {
        check_equal(sley_await(sley_sleep(100)), 0);
        check_equal(sley_await(sley_timeout(30000, sley_sleep(AGES))), -ETIMEDOUT);
        sley_timer_expires_after(&timer, 5);
        check_equal(sley_await(sley_any_of(sley_task(refuse, NULL), sley_sleep(AGES))), 0);
        check_equal(sley_await(sley_read_exact(a, NULL, 0)), 0);
        sley_log_mistake("a library's own advice");
    }
    sley_stream_close(a);
    sley_stream_close(b);
    return sley_loop_close();
}

static int make_no_mistakes(const char *unused)
{
    (void)unused;
    ssize_t result;
    check_equal(sley_await(sley_sleep(0)), 0);
    check_equal(sley_await(sley_sleep(SLEY_US(100))), 0);
    sley_op *kept = sley_timeout(AGES, sley_into(&result, sley_task(refuse, NULL)));
    check_equal(sley_await(sley_any_of(kept, sley_sleep(AGES))), 0);
    check_equal(sley_await(sley_any_of(sley_sleep(AGES), sley_task(refuse, NULL))), 1);
    return sley_loop_close();
}

static void common_mistakes_are_named_once_for_each_place(void **state)
{
    (void)state;
    const char *text = debugged(make_mistakes);
    assert_int_equal(child.exit_code, 0);
    assert_count(text, "and not a bare number", 3);
    assert_count(text, "the first op of a sley_any_of failed", 1);
    assert_count(text, "sley_read_exact of no bytes", 1);
    assert_count(text, "a library's own advice", 1);
    assert_count(text, "made in make_mistakes", 6);

    assert_count(debugged(make_no_mistakes), "made in", 0);
    assert_int_equal(child.exit_code, 0);
    run_child_with(&child, make_mistakes, "SLEY_DEBUG", "0");
    assert_string_equal(child.output, "");
}

/* ---- Ops ---- */

static int forget_ops(const char *unused)
{
    (void)unused;
    static sley_op *forgotten[3];
    for (volatile int i = 0; i < 3; i++)
        check((forgotten[i] = sley_sleep(AGES)) != NULL);
    sley_discard(sley_key_wait(1));
    sley_start(sley_key_wait(2));
    return (int)sley_await(sley_yield());
}

static void ops_that_never_ran_are_named_at_exit(void **state)
{
    (void)state;
    const char *text = debugged(forget_ops);
    assert_has(text, "3 ops (sleep) made and never run");
    assert_has(text, "made in forget_ops (");
    assert_count(text, "never run", 1);
}

static int reuse_ops(const char *unused)
{
    (void)unused;
    sley_op *op = sley_sleep(SLEY_MS(1));
    check_equal(sley_await(op), 0);
    check_equal(sley_await(op), -EINVAL);
    op = sley_yield();
    check_equal(sley_await(op), 0);
    sley_discard(op);
    return sley_loop_close();
}

static void an_op_that_is_used_after_its_end_is_named_and_refused(void **state)
{
    (void)state;
    const char *text = debugged(reuse_ops);
    assert_count(text, "an op (sleep) was run twice", 1);
    assert_count(text, "an op (yield) was discarded after it had been run", 1);
    assert_count(text, "made in reuse_ops (", 2);
    assert_int_equal(child.exit_code, 0);
}

static int run_twice_at_once(const char *unused)
{
    (void)unused;
    sley_op *op = sley_key_wait(1);
    return (int)sley_await(sley_all_of(op, op));
}

static void an_op_that_is_started_while_it_runs_ends_the_program(void **state)
{
    (void)state;
    assert_has(debugged(run_twice_at_once), "an op (key_wait) was run twice at once");
    assert_has(child.output, "made in run_twice_at_once (");
    assert_int_equal(child.signal, SIGABRT);
}

/* ---- Stacks ---- */

static ssize_t deep(void *unused)
{
    (void)unused;
    volatile char room[128 * 1024];
    for (size_t i = 0; i < sizeof room; i++)
        room[i] = 0;
    return room[0];
}

static ssize_t caller_of_deep(void *unused) { return sley_await(sley_task(deep, unused)); }

static ssize_t shallow(void *unused)
{
    (void)unused;
    return sley_await(sley_yield());
}

static int use_stacks(const char *unused)
{
    (void)unused;
    sley_start(sley_named("big", sley_task(caller_of_deep, NULL)));
    sley_start(sley_task(shallow, NULL)); /* On the same stack. */
    return sley_run() < 0;
}

static long kib_after(const char *text, const char *words)
{
    assert_count(text, words, 1);
    return strtol(strstr(text, words) + strlen(words), NULL, 10);
}

static void each_tasks_deepest_stack_use_is_reported(void **state)
{
    (void)state;
    const char *text = debugged(use_stacks);
    assert_in_range(kib_after(text, "task caller_of_deep \"big\" used at most "), 128, 200);
    assert_in_range(kib_after(text, "task shallow used at most "), 4, 64);
    assert_count(text, "KiB of its 256 KiB stack", 2);
}

static int run_under_a_long_name(const char *unused)
{
    (void)unused;
    sley_start(sley_named(long_name(), sley_task(shallow, NULL)));
    return sley_run() < 0;
}

static void a_long_name_is_cut_between_characters(void **state)
{
    (void)state;
    assert_has(debugged(run_under_a_long_name), END_OF_LONG_NAME " used at most");
}

static void settings_work_as_typed_or_are_explained(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"SLEY_DEBUG", " Yes ", "used at most"},
        {"SLEY_DEBUG", "verbose", "SLEY_DEBUG=verbose is ignored: use 1 or 0"},
        {"SLEY_DEBUG_TURN", "soon", "SLEY_DEBUG_TURN=soon is ignored: use a time"},
        {"SLEY_DEBUG_TURN", "1.00000000000000000000000000000000000000000000000000000000000000 hour",
         "hour is ignored"},
        {"SLEY_DEBUG_TURN", "-5", "SLEY_DEBUG_TURN=-5 is ignored"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        run_child_with(&child, use_stacks, cases[i][0], cases[i][1]);
        assert_has(child.output, cases[i][2]);
    }
    run_child_with(&child, use_stacks, "SLEY_DEBUG", "off");
    assert_count(child.output, "sley:", 0);
}

RUN_TESTS(cmocka_unit_test(each_long_turn_is_named),
          cmocka_unit_test(common_mistakes_are_named_once_for_each_place),
          cmocka_unit_test(ops_that_never_ran_are_named_at_exit),
          cmocka_unit_test(an_op_that_is_used_after_its_end_is_named_and_refused),
          cmocka_unit_test(an_op_that_is_started_while_it_runs_ends_the_program),
          cmocka_unit_test(each_tasks_deepest_stack_use_is_reported),
          cmocka_unit_test(a_long_name_is_cut_between_characters),
          cmocka_unit_test(settings_work_as_typed_or_are_explained))
