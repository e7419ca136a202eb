/* Opening and closing a thread's loop, and the log hook. */
#include "support/steps.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void loop_uses_the_back_end_that_was_asked_for(void **state)
{
    (void)state;
    assert_int_equal(sley_loop_close(), 0);
    const char *name = HAS_POSIX ? "epoll" : "iocp";
    assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = name}), 0);
    assert_string_equal(sley_loop_backend(sley_this_loop()), name);

    assert_int_equal(sley_loop_close(), 0);
    const char *from_environment = getenv("SLEY_BACKEND");
    if (from_environment)
        assert_string_equal(sley_loop_backend(sley_this_loop()), from_environment);
}

static void thread_has_only_one_loop(void **state)
{
    (void)state;
    sley_loop *loop = sley_this_loop();
    assert_int_equal(sley_loop_open(NULL), -EBUSY);
    assert_ptr_equal(sley_this_loop(), loop);
}

static void unknown_back_end_is_refused_by_name(void **state)
{
    (void)state;
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = "kqueue"}), -EINVAL);
    assert_logged_once("kqueue");
    assert_int_equal(sley_loop_open(NULL), 0);
}

static void constructors_open_no_loop(void **state)
{
    (void)state;
    assert_int_equal(sley_loop_close(), 0);
    sley_discard(sley_scope(sley_any_of(sley_timeout(0, sley_key_wait(1)), calls(note, "ran"))));
    sley_op *op = gives_after(0, 7);
    assert_int_equal(sley_loop_open(NULL), 0);
    assert_int_equal(sley_await(op), 7);
}

static void loop_without_io_holds_no_descriptor(void **state)
{
    (void)state;
    assert_int_equal(sley_loop_close(), 0);
    size_t before = open_descriptor_count();
    assert_int_equal(sley_post(this_executor(), note, "a"), 0);
    assert_int_equal(run_in_task(sley_sleep(SLEY_MS(2))), 0);
    assert_int_equal(open_descriptor_count(), before);
}

static void post_another(void *word) { check_equal(sley_post(this_executor(), note, word), 0); }

/* One of each kind of thing that a loop can hold. Each adds one to *ended. */
enum { KINDS_OF_WORK = 9 };

struct leftovers {
    int ended;
    sley_timer timer;
    sley_event event;
};

static void count_cancelled(ssize_t result, void *ended)
{
    check_equal(result, -ECANCELED);
    increment(ended);
}

static void leave_work(struct leftovers *left)
{
    sley_timer_expires_after(&left->timer, AGES);
    sley_op *waits[] = {never(),
                        sley_sleep_until_wall(sley_wall_now() + AGES),
                        sley_timer_wait(&left->timer),
                        sley_event_wait(&left->event),
                        sley_scope(in_task(sley_key_wait(1))),
                        sley_shield(SLEY_MS(2), never())};
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        check_equal(sley_start(sley_then(waits[i], count_cancelled, &left->ended)), 0);
    check_equal(sley_post(this_executor(), increment, &left->ended), 0);
    check_equal(sley_defer(this_executor(), increment, &left->ended), 0);
    check_equal(sley_start_on(this_executor(), calls(increment, &left->ended)), 0);
}

static void close_cancels_what_waits_and_runs_what_was_accepted(void **state)
{
    (void)state;
    struct leftovers left = {0};
    leave_work(&left);
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(left.ended, KINDS_OF_WORK);
}

static void close_ignores_stop_and_work_guards(void **state)
{
    (void)state;
    struct leftovers left = {0};
    leave_work(&left);
    sley_executor *executor = this_executor();
    sley_work_begin(executor);
    sley_loop_stop(sley_this_loop());
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(left.ended, KINDS_OF_WORK);
    sley_work_end(executor);
    assert_false(sley_loop_stopped(sley_this_loop()));
    assert_int_equal(sley_run(), 0);
}

static void close_runs_what_its_callbacks_post(void **state)
{
    (void)state;
    assert_int_equal(sley_post(this_executor(), post_another, "second"), 0);
    assert_int_equal(sley_loop_close(), 0);
    assert_trace("second");
}

static void close_waits_for_shielded_work(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    assert_int_equal(sley_start(step("a", shielded(sley_sleep(SLEY_MS(20))))), 0);
    assert_int_equal(sley_loop_close(), 0);
    assert_elapsed(start, SLEY_MS(20));
    assert_trace("+a -a");
}

static void closing_twice_is_harmless(void **state)
{
    (void)state;
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_loop_close(), 0);
}

static void *leave_work_and_end(void *left)
{
    leave_work(left);
    return NULL;
}

static void end_of_a_thread_closes_its_loop(void **state)
{
    (void)state;
    struct leftovers left = {0};
    thread_join(thread_start(leave_work_and_end, &left));
    assert_int_equal(left.ended, KINDS_OF_WORK);
}

static void threads_that_come_and_go_leave_no_memory(void **state)
{
    (void)state;
    skip_if_emulated("keeps memory of its own for each thread");
    if (UNDER_SANITIZER)
        skip();
    size_t before = 0;
    for (int i = 0; i < 220; i++) {
        if (i == 20)
            before = address_space_bytes();
        thread_join(thread_start(leave_work_and_end, &(struct leftovers){0}));
    }
    assert_in_range(address_space_bytes(), 0, before + ((size_t)4 << 20));
}

static void *keep_executor(void *arg)
{
    (void)arg;
    return sley_executor_ref(this_executor());
}

static void closed_loop_answers_with_shutdown(void **state)
{
    (void)state;
    sley_executor *closed = thread_join(thread_start(keep_executor, NULL));
    assert_int_equal(sley_post(closed, note, "ran"), -ESHUTDOWN);
    assert_int_equal(sley_dispatch(closed, note, "ran"), -ESHUTDOWN);
    assert_int_equal(sley_defer(closed, note, "ran"), -ESHUTDOWN);
    assert_int_equal(sley_start_on(closed, sley_then(never(), note_result, "a")), -ESHUTDOWN);
    assert_trace("a=cancelled");
    assert_int_equal(join_and_release(sley_spawn_on(closed, never())), -ESHUTDOWN);
    assert_false(sley_running_in(closed));
    sley_work_begin(closed);
    sley_work_end(closed);
    sley_executor_unref(closed);
    assert_int_equal(log_take("closed"), 5);
}

static void keep_line(const char *line, void *count)
{
    check(line[0] != '\0' && !strchr(line, '\n'));
    increment(count);
}

static int log_through_a_hook_then_without(const char *arg)
{
    (void)arg;
    int lines = 0;
    sley_log_set_hook(keep_line, &lines);
    check_equal(sley_loop_open(&(sley_loop_options){.backend = "first"}), -EINVAL);
    sley_log_set_hook(NULL, NULL);
    check_equal(sley_loop_open(&(sley_loop_options){.backend = "%s%n\nsecond"}), -EINVAL);
    check_equal(lines, 1);
    return 0;
}

static void log_goes_to_the_hook_or_else_to_standard_error_as_one_line(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, log_through_a_hook_then_without, NULL);
    assert_int_equal(child.exit_code, 0);
    assert_null(strstr(child.output, "first"));
    assert_non_null(strstr(child.output, "%s%n"));
    assert_ptr_equal(strchr(child.output, '\n'), child.output + strlen(child.output) - 1);
}

static void strerror_describes_every_result(void **state)
{
    (void)state;
    assert_string_equal(sley_strerror(-ENOENT), strerror(ENOENT));
    const ssize_t odd[] = {0, 1, -100000, INTPTR_MIN, INTPTR_MAX};
    for (size_t i = 0; i < COUNT_OF(odd); i++)
        assert_true(strlen(sley_strerror(odd[i])) > 0);
}

RUN_TESTS(cmocka_unit_test(loop_uses_the_back_end_that_was_asked_for),
          cmocka_unit_test(thread_has_only_one_loop),
          cmocka_unit_test(unknown_back_end_is_refused_by_name),
          cmocka_unit_test(constructors_open_no_loop),
          cmocka_unit_test(loop_without_io_holds_no_descriptor),
          cmocka_unit_test(close_cancels_what_waits_and_runs_what_was_accepted),
          cmocka_unit_test(close_ignores_stop_and_work_guards),
          cmocka_unit_test(close_runs_what_its_callbacks_post),
          cmocka_unit_test(close_waits_for_shielded_work),
          cmocka_unit_test(closing_twice_is_harmless),
          cmocka_unit_test(end_of_a_thread_closes_its_loop),
          cmocka_unit_test(threads_that_come_and_go_leave_no_memory),
          cmocka_unit_test(closed_loop_answers_with_shutdown),
          cmocka_unit_test(log_goes_to_the_hook_or_else_to_standard_error_as_one_line),
          cmocka_unit_test(strerror_describes_every_result))
