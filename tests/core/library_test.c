/* What libraries on top of sley get: the log, the version, state for each loop, and alarms. */
#include "support/harness.h"

#include <stdio.h>

static void note(void *word) { trace("%s", (const char *)word); }

static void set_event(void *event) { sley_event_set(event, 7); }

static void a_logged_line_is_formatted_and_escaped(void **state)
{
    (void)state;
    sley_log("%d apples\n", 3);
    assert_logged_once("3 apples\\x0a");
}

static void the_version_is_the_same_in_every_form(void **state)
{
    (void)state;
    char text[32];
    snprintf(text, sizeof text, "%d.%d.%d", SLEY_VERSION_MAJOR, SLEY_VERSION_MINOR,
             SLEY_VERSION_PATCH);
    assert_string_equal(SLEY_VERSION, text);
    assert_string_equal(sley_version(), text);
}

static void close_counter(void *counter)
{
    trace("closed-%d", *(int *)counter);
    check_equal(sley_post(sley_loop_executor(sley_this_loop()), note, "posted"), 0);
}

static const sley_local_class counter_class = {sizeof(int), close_counter};

static void *count_on_this_thread(void *unused)
{
    *(int *)sley_loop_local(&counter_class) += 1;
    return unused;
}

static ssize_t count_after_cancel(void *unused)
{
    check_equal(sley_await(sley_sleep(AGES)), -ECANCELED);
    count_on_this_thread(unused);
    return 0;
}

static void each_loop_has_its_own_state_and_closes_it_after_its_ops(void **state)
{
    (void)state;
    count_on_this_thread(NULL);
    thread_join(thread_start(count_on_this_thread, NULL));
    assert_trace("closed-1 posted");
    sley_start(sley_task(count_after_cancel, NULL));
    assert_int_equal(sley_loop_close(), 0);
    assert_trace("closed-2 posted");
}

static void an_alarm_rings_once_at_its_last_setting(void **state)
{
    (void)state;
    sley_alarm alarm = {0};
    sley_event rung = {0};
    sley_ns start = steady_now();
    assert_int_equal(sley_alarm_set(&alarm, 0, note, "replaced"), 0);
    assert_int_equal(sley_alarm_set(&alarm, start + SLEY_MS(20), set_event, &rung), 0);
    assert_int_equal(sley_await(sley_event_wait(&rung)), 7);
    assert_elapsed(start, SLEY_MS(20));
    assert_trace("");
}

static void clear_alarm(void *alarm) { sley_alarm_clear(alarm); }

static void an_alarm_that_is_due_can_still_be_cleared(void **state)
{
    (void)state;
    sley_alarm alarms[3] = {0};
    sley_alarm_set(&alarms[0], 0, clear_alarm, &alarms[1]);
    sley_alarm_set(&alarms[1], 0, note, "cleared");
    sley_alarm_set(&alarms[2], 0, note, "kept");
    assert_trace("");
    assert_int_equal(sley_run(), 2);
    assert_trace("kept");
}

static void *set_from_afar(void *alarm)
{
    check_equal(sley_alarm_set(alarm, 0, note, "afar"), -EXDEV);
    return NULL;
}

static void an_alarm_is_no_work_and_ends_with_its_loop(void **state)
{
    (void)state;
    sley_alarm alarm = {0};
    sley_alarm_set(&alarm, sley_now() + AGES, note, "late");
    assert_int_equal(sley_run(), 0);
    thread_join(thread_start(set_from_afar, &alarm));
    assert_logged_once("other than the alarm's");
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_alarm_set(&alarm, 0, note, "again"), 0);
    assert_int_equal(sley_run(), 1);
    assert_trace("again");
}

static void set_again(void *alarm) { check_equal(sley_alarm_set(alarm, 0, set_again, alarm), 0); }

static void an_alarm_for_every_tick_does_not_keep_its_loop_from_closing(void **state)
{
    (void)state;
    sley_alarm alarm = {0};
    set_again(&alarm);
    assert_int_equal(sley_await(sley_sleep(SLEY_MS(1))), 0);
    assert_int_equal(sley_loop_close(), 0);
}

RUN_TESTS(cmocka_unit_test(a_logged_line_is_formatted_and_escaped),
          cmocka_unit_test(the_version_is_the_same_in_every_form),
          cmocka_unit_test(each_loop_has_its_own_state_and_closes_it_after_its_ops),
          cmocka_unit_test(an_alarm_rings_once_at_its_last_setting),
          cmocka_unit_test(an_alarm_that_is_due_can_still_be_cleared),
          cmocka_unit_test(an_alarm_is_no_work_and_ends_with_its_loop),
          cmocka_unit_test(an_alarm_for_every_tick_does_not_keep_its_loop_from_closing))
