/* Running, polling and stopping a thread's loop. */
#include "support/steps.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

static void post_notes(size_t n)
{
    static char *const words[] = {"1", "2", "3", "4", "5"};
    for (size_t i = 0; i < n; i++)
        assert_int_equal(sley_post(this_executor(), note, words[i]), 0);
}

static void start_timer(sley_ns duration, char *name)
{
    assert_int_equal(sley_start(sley_then(sley_sleep(duration), note_result, name)), 0);
}

static void stop_this_loop(void *word)
{
    note(word);
    sley_loop_stop(sley_this_loop());
}

static void loop_without_work_returns_at_once(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    assert_int_equal(sley_run(), 0);
    assert_int_equal(sley_run_one(), 0);
    assert_int_equal(sley_run_for(AGES), 0);
    assert_int_equal(sley_poll(), 0);
    assert_int_equal(sley_poll_one(), 0);
    assert_prompt(start);
    assert_false(sley_loop_stopped(sley_this_loop()));
}

static void run_counts_callbacks_and_needs_no_restart(void **state)
{
    (void)state;
    post_notes(5);
    assert_int_equal(sley_run(), 5);
    post_notes(1);
    assert_int_equal(sley_run(), 1);
    assert_trace("1 2 3 4 5 1");
}

static void run_one_runs_one_callback_at_a_time(void **state)
{
    (void)state;
    post_notes(3);
    const char *const expected[] = {"1", "2", "3"};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(sley_run_one(), 1);
        assert_trace(expected[i]);
    }
    assert_int_equal(sley_run_one(), 0);
}

static void run_one_waits_for_a_timer(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    start_timer(SLEY_MS(20), "timer");
    assert_int_equal(sley_run_one(), 1);
    assert_elapsed(start, SLEY_MS(20));
    assert_trace("timer=0");
}

static void poll_runs_what_is_ready_and_does_not_wait(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    post_notes(2);
    start_timer(AGES, "timer");
    assert_int_equal(sley_poll(), 2);
    assert_prompt(start);
    assert_false(sley_loop_stopped(sley_this_loop()));
    assert_trace("1 2");
}

static void poll_one_runs_only_the_first(void **state)
{
    (void)state;
    post_notes(2);
    start_timer(AGES, "timer");
    assert_int_equal(sley_poll_one(), 1);
    assert_trace("1");
    assert_int_equal(sley_poll_one(), 1);
    assert_int_equal(sley_poll_one(), 0);
    assert_trace("2");
}

static void one_poll_collects_a_due_timer_and_a_readable_socket(void **state)
{
    (void)state;
    sley_udp *udp = NULL;
    sley_addr addr;
    assert_int_equal(sley_udp_open(&udp, "127.0.0.1:0", NULL), 0);
    assert_int_equal(sley_udp_addr(udp, &addr), 0);
    char byte = 0;
    ssize_t received = PENDING;
    start_into(&received, sley_udp_recv(udp, &byte, 1, NULL));
    assert_int_equal(sley_poll(), 0);

    start_timer(SLEY_MS(1), "timer");
    int peer = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_int_equal(sendto(peer, "x", 1, 0, (struct sockaddr *)&addr.storage, addr.length), 1);
    close(peer);
    block_for(SLEY_MS(20));
    assert_int_equal(sley_poll(), 2);
    assert_int_equal(received, 1);
    assert_trace("timer=0");
    sley_udp_close(udp);
}

static void post_again(void *count)
{
    if (++*(int *)count < 3)
        check_equal(sley_post(this_executor(), post_again, count), 0);
}

static void poll_leaves_what_its_callbacks_post_for_the_next_one(void **state)
{
    (void)state;
    int count = 0;
    assert_int_equal(sley_post(this_executor(), post_again, &count), 0);
    for (int i = 1; i <= 3; i++) {
        assert_int_equal(sley_poll(), 1);
        assert_int_equal(count, i);
    }
}

static void run_for_returns_at_its_limit_without_stopping(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    start_timer(SLEY_MS(1), "soon");
    start_timer(AGES, "late");
    assert_int_equal(sley_run_for(SLEY_MS(300)), 1);
    assert_elapsed(start, SLEY_MS(300));
    assert_false(sley_loop_stopped(sley_this_loop()));
    assert_trace("soon=0");
}

static void run_for_returns_early_when_the_work_is_done(void **state)
{
    (void)state;
    const sley_ns limits[] = {AGES, SLEY_FOREVER};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        sley_ns start = steady_now();
        start_timer(SLEY_MS(10), "soon");
        assert_int_equal(sley_run_for(limits[i]), 1);
        assert_elapsed(start, SLEY_MS(10));
    }
}

static void run_for_ends_though_the_loop_is_never_idle(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    assert_int_equal(sley_start(keeps_the_loop_awake()), 0);
    assert_true(sley_run_for(0) >= 0);
    assert_true(sley_run_for(INT64_MIN) >= 0);
    assert_true(sley_run_for(SLEY_MS(50)) > 0);
    assert_elapsed(start, SLEY_MS(50));
}

static void stop_holds_until_restart_and_drops_nothing(void **state)
{
    (void)state;
    post_notes(1);
    assert_int_equal(sley_post(this_executor(), stop_this_loop, "stop"), 0);
    post_notes(3);
    assert_int_equal(sley_run(), 2);
    assert_true(sley_loop_stopped(sley_this_loop()));
    assert_int_equal(sley_run(), 0);
    assert_int_equal(sley_run_one(), 0);
    assert_int_equal(sley_run_for(AGES), 0);
    assert_int_equal(sley_poll(), 0);
    assert_int_equal(sley_poll_one(), 0);
    assert_trace("1 stop");

    sley_loop_restart(sley_this_loop());
    assert_false(sley_loop_stopped(sley_this_loop()));
    assert_int_equal(sley_run(), 3);
    assert_trace("1 2 3");
}

static void stopped_loop_accepts_posts(void **state)
{
    (void)state;
    sley_loop_stop(sley_this_loop());
    post_notes(1);
    assert_int_equal(sley_run(), 0);
    sley_loop_restart(sley_this_loop());
    assert_int_equal(sley_run(), 1);
    assert_trace("1");
}

static void await_ignores_stop(void **state)
{
    (void)state;
    assert_int_equal(sley_post(this_executor(), stop_this_loop, "stop"), 0);
    assert_int_equal(run_in_task(gives_after(SLEY_MS(5), 7)), 7);
    assert_int_equal(sley_await(gives_after(SLEY_MS(1), 8)), 8);
    assert_true(sley_loop_stopped(sley_this_loop()));
}

static void await_returns_without_waiting_for_other_work(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    start_timer(AGES, "late");
    assert_int_equal(sley_await(gives_after(0, 7)), 7);
    assert_prompt(start);
}

struct remote {
    sley_loop *loop;
    atomic_bool callback_ran;
};

static void set_flag(void *flag) { atomic_store((atomic_bool *)flag, true); }

static void *post_then_end_work(void *arg)
{
    struct remote *remote = arg;
    sley_executor *executor = sley_loop_executor(remote->loop);
    block_for(SLEY_MS(100));
    check_equal(sley_post(executor, set_flag, &remote->callback_ran), 0);
    while (!atomic_load(&remote->callback_ran))
        block_for(SLEY_MS(1));
    block_for(SLEY_MS(100));
    sley_work_end(executor);
    return NULL;
}

static void work_guard_keeps_run_asleep_until_it_is_released(void **state)
{
    (void)state;
    struct remote remote = {.loop = sley_this_loop()};
    sley_work_begin(this_executor());
    sley_ns start = steady_now();
    pthread_t thread = thread_start(post_then_end_work, &remote);
    sley_ns cpu_before = process_cpu_time();
    assert_int_equal(sley_run(), 1);
    assert_in_range(process_cpu_time() - cpu_before, 0, SLEY_MS(40));
    assert_elapsed(start, SLEY_MS(200));
    thread_join(thread);
}

static void work_guards_are_counted(void **state)
{
    (void)state;
    sley_work_begin(this_executor());
    sley_work_begin(this_executor());
    sley_work_end(this_executor());
    sley_ns start = steady_now();
    assert_int_equal(sley_poll(), 0);
    assert_int_equal(sley_run_for(SLEY_MS(10)), 0);
    assert_elapsed(start, SLEY_MS(10));
    sley_work_end(this_executor());
    assert_int_equal(sley_run(), 0);
}

static void *stop_soon(void *loop)
{
    block_for(SLEY_MS(10));
    sley_loop_stop(loop);
    return NULL;
}

static void another_thread_can_stop_a_sleeping_loop(void **state)
{
    (void)state;
    /* The second wait needs the back end, so the loop then sleeps there. */
    sley_op *waits[] = {never(), sley_sleep_until_wall(SLEY_FOREVER)};
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        sley_loop_restart(sley_this_loop());
        assert_int_equal(sley_start(waits[i]), 0);
        sley_ns start = steady_now();
        pthread_t thread = thread_start(stop_soon, sley_this_loop());
        assert_int_equal(sley_run(), 0);
        assert_elapsed(start, SLEY_MS(10));
        assert_true(sley_loop_stopped(sley_this_loop()));
        thread_join(thread);
    }
}

static void try_to_run(void *arg)
{
    (void)arg;
    ssize_t (*const ways[])(void) = {sley_run, sley_run_one, sley_poll, sley_poll_one};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        check_equal(ways[i](), -EDEADLK);
        check_equal(log_take(""), 1);
    }
    check_equal(sley_run_for(0), -EDEADLK);
    check_equal(log_take(""), 1);
    check_equal(sley_loop_close(), -EDEADLK);
    check_equal(log_take(""), 1);
    trace("tried");
}

static void running_or_closing_the_loop_from_inside_it_is_refused(void **state)
{
    (void)state;
    assert_int_equal(sley_post(this_executor(), try_to_run, NULL), 0);
    assert_int_equal(sley_run(), 1);
    assert_int_equal(sley_start(calls(try_to_run, NULL)), 0);
    assert_int_equal(sley_await(calls(try_to_run, NULL)), 0);
    assert_trace("tried tried tried");
}

RUN_TESTS(cmocka_unit_test(loop_without_work_returns_at_once),
          cmocka_unit_test(run_counts_callbacks_and_needs_no_restart),
          cmocka_unit_test(run_one_runs_one_callback_at_a_time),
          cmocka_unit_test(run_one_waits_for_a_timer),
          cmocka_unit_test(poll_runs_what_is_ready_and_does_not_wait),
          cmocka_unit_test(poll_one_runs_only_the_first),
          cmocka_unit_test(one_poll_collects_a_due_timer_and_a_readable_socket),
          cmocka_unit_test(poll_leaves_what_its_callbacks_post_for_the_next_one),
          cmocka_unit_test(run_for_returns_at_its_limit_without_stopping),
          cmocka_unit_test(run_for_returns_early_when_the_work_is_done),
          cmocka_unit_test(run_for_ends_though_the_loop_is_never_idle),
          cmocka_unit_test(stop_holds_until_restart_and_drops_nothing),
          cmocka_unit_test(stopped_loop_accepts_posts), cmocka_unit_test(await_ignores_stop),
          cmocka_unit_test(await_returns_without_waiting_for_other_work),
          cmocka_unit_test(work_guard_keeps_run_asleep_until_it_is_released),
          cmocka_unit_test(work_guards_are_counted),
          cmocka_unit_test(another_thread_can_stop_a_sleeping_loop),
          cmocka_unit_test(running_or_closing_the_loop_from_inside_it_is_refused))
