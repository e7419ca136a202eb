/* When the descriptor of sley_loop_fd() is readable, and when it is not. */
#include "support/net.h"
#include "support/streams.h"
#include "support/workers.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static int loop_fd(void) { return sley_loop_fd(sley_this_loop()); }
static bool readable(void) { return raw_ready(loop_fd(), POLLIN); }

/* Each poll may leave work for the next, but not for ever. */
static void settle(void)
{
    for (int polls = 0; readable(); polls++) {
        assert_in_range(polls, 0, 8);
        assert_true(sley_poll() >= 0);
    }
}

static void host_until_ended(const ssize_t *result)
{
    while (*result == PENDING) {
        raw_wait(loop_fd(), POLLIN);
        check(sley_poll() >= 0);
    }
}

static void descriptor_is_made_once_on_demand_and_starts_unreadable(void **state)
{
    (void)state;
    int fd = loop_fd();
    size_t descriptors = open_descriptor_count();
    assert_int_equal(loop_fd(), fd);
    assert_int_equal(open_descriptor_count(), descriptors);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_int_equal(sley_poll(), 0);
    assert_false(readable());
}

static void *ask_from_afar(void *loop)
{
    check_equal(sley_loop_fd(loop), -EXDEV);
    return NULL;
}

static void other_threads_and_null_are_refused(void **state)
{
    (void)state;
    thread_join(thread_start(ask_from_afar, sley_this_loop()));
    assert_int_equal(sley_loop_fd(NULL), -EINVAL);
    assert_int_equal(log_take("own loop"), 2);
}

static void lack_of_descriptors_is_reported_and_passes(void **state)
{
    (void)state;
    descriptors_use_up();
    int result = loop_fd();
    descriptors_restore();
    assert_int_equal(result, -EMFILE);
    assert_true(loop_fd() >= 0);
}

static void posts_from_this_thread_show_until_all_have_run(void **state)
{
    (void)state;
    atomic_int runs = 0;
    assert_int_equal(sley_post(this_executor(), count_up, &runs), 0);
    assert_true(readable());
    assert_int_equal(sley_poll(), 1);
    assert_false(readable());
    for (int i = 0; i < 2; i++)
        assert_int_equal(sley_post(this_executor(), count_up, &runs), 0);
    for (int i = 0; i < 2; i++) {
        assert_true(readable());
        assert_int_equal(sley_poll_one(), 1);
    }
    assert_false(readable());
}

static ssize_t ask_then_sleep(void *arg)
{
    (void)arg;
    check(loop_fd() >= 0);
    return sley_await(sley_sleep(SLEY_MS(1)));
}

static void descriptor_can_be_made_inside_a_task(void **state)
{
    (void)state;
    ssize_t result;
    start_into(&result, sley_task(ask_then_sleep, NULL));
    host_until_ended(&result);
    assert_int_equal(result, 0);
}

static void waking_or_cancelling_a_task_from_the_host_shows(void **state)
{
    (void)state;
    settle();
    sley_event event = {0};
    sley_future *woken = sley_spawn(in_task(sley_event_wait(&event)));
    sley_future *cancelled = sley_spawn(in_task(sley_sleep(AGES)));
    assert_false(readable());
    sley_event_set(&event, 5);
    assert_true(readable());
    settle();
    assert_true(sley_future_done(woken, NULL));
    sley_future_cancel(cancelled);
    assert_true(readable());
    settle();
    assert_true(sley_future_done(cancelled, NULL));
    assert_int_equal(join_and_release(woken), 5);
    assert_int_equal(join_and_release(cancelled), -ECANCELED);
}

static void timers_show_when_they_are_due_and_no_sooner(void **state)
{
    (void)state;
    settle();
    assert_int_equal(sley_start(sley_sleep(AGES)), 0);
    const sley_ns lengths[] = {SLEY_MS(20), SLEY_MS(20), SLEY_MS(260)};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        ssize_t result;
        sley_ns start = steady_now();
        start_into(&result, i ? in_task(sley_sleep(lengths[i])) : sley_sleep(lengths[i]));
        raw_wait(loop_fd(), POLLIN);
        assert_elapsed(start, lengths[i]);
        settle();
        assert_int_equal(result, 0);
    }
}

static void wall_clock_timers_and_signals_show(void **state)
{
    (void)state;
    settle();
    ssize_t result;
    start_into(&result, sley_sleep_until_wall(sley_wall_now() + SLEY_MS(5)));
    host_until_ended(&result);
    assert_int_equal(result, 0);
    start_into(&result, sley_signal(SIGUSR1));
    settle();
    assert_int_equal(raise(SIGUSR1), 0);
    host_until_ended(&result);
    assert_int_equal(result, SIGUSR1);
}

static void unsent_output_and_input_show(void **state)
{
    struct connection *c = *state;
    settle();
    assert_int_equal(sley_try_write(c->stream, "out", 3), 3);
    settle();
    assert_true(raw_receives(c->peer, "out"));
    for (int round = 0; round < 3; round++) {
        char buf[8];
        ssize_t result;
        start_into(&result, sley_read(c->stream, buf, sizeof buf));
        settle();
        assert_int_equal(result, PENDING);
        raw_send(c->peer, "in");
        host_until_ended(&result);
        assert_int_equal(result, 2);
    }
}

static void input_that_nobody_reads_does_not_keep_it_readable(void **state)
{
    struct connection *c = *state;
    settle();
    raw_send(c->peer, "first");
    assert_true(receives(c->stream, "first"));
    assert_int_equal(sley_await(sley_fd_wait(c->peer, POLLOUT)), POLLOUT);
    raw_send(c->peer, "unread");
    assert_int_equal(shutdown(c->peer, SHUT_WR), 0);
    block_for(SLEY_MS(5));
    settle();
}

static void output_goes_on_as_the_peer_makes_room(void **state)
{
    struct connection *c = *state;
    size_t size = write_until_stalled(c->stream);
    settle();
    struct drain drain;
    drain_start(&drain, c->peer);
    ssize_t result;
    start_into(&result, sley_stream_shutdown(c->stream));
    host_until_ended(&result);
    assert_drained(&drain, size, 0);
}

static void *restart(void *loop)
{
    sley_loop_restart(loop);
    return NULL;
}

static void stopped_loop_shows_nothing_until_it_is_restarted(void **state)
{
    struct connection *c = *state;
    char buf[8];
    ssize_t result;
    atomic_int runs = 0;
    start_into(&result, sley_all_of(sley_read(c->stream, buf, sizeof buf), sley_sleep(SLEY_MS(2))));
    settle();
    sley_loop_stop(sley_this_loop());
    raw_send(c->peer, "in");
    assert_int_equal(sley_post(this_executor(), count_up, &runs), 0);
    block_for(SLEY_MS(5));
    settle();
    assert_int_equal(runs, 0);
    thread_join(thread_start(restart, sley_this_loop()));
    host_until_ended(&result);
    assert_int_equal(runs, 1);
}

enum { POSTS = 3000 };
static atomic_int posts_run;

/* Each post races with the host's going to sleep. */
static void *post_in_step(void *executor)
{
    for (int i = 0; i < POSTS; i++) {
        check_equal(sley_post(executor, count_up, &posts_run), 0);
        while (posts_run <= i - i % 2)
            sched_yield();
    }
    return NULL;
}

static void no_post_from_another_thread_is_missed(void **state)
{
    (void)state;
    settle();
    pthread_t poster = thread_start(post_in_step, this_executor());
    while (posts_run < POSTS) {
        raw_wait(loop_fd(), POLLIN);
        check(sley_poll() >= 0);
        if (random_below(8) == 0)
            check_equal(sley_await(sley_yield()), 0);
    }
    thread_join(poster);
    settle();
}

RUN_TESTS(cmocka_unit_test(descriptor_is_made_once_on_demand_and_starts_unreadable),
          cmocka_unit_test(other_threads_and_null_are_refused),
          cmocka_unit_test(lack_of_descriptors_is_reported_and_passes),
          cmocka_unit_test(posts_from_this_thread_show_until_all_have_run),
          cmocka_unit_test(descriptor_can_be_made_inside_a_task),
          cmocka_unit_test(waking_or_cancelling_a_task_from_the_host_shows),
          cmocka_unit_test(timers_show_when_they_are_due_and_no_sooner),
          cmocka_unit_test(wall_clock_timers_and_signals_show),
          connection_test(unsent_output_and_input_show),
          connection_test(input_that_nobody_reads_does_not_keep_it_readable),
          connection_test(output_goes_on_as_the_peer_makes_room),
          connection_test(stopped_loop_shows_nothing_until_it_is_restarted),
          cmocka_unit_test(no_post_from_another_thread_is_missed))
