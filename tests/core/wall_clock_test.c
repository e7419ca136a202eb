/* How sley reads the clocks, and follows steps of the wall clock. The machine's clock stays as it
 * is: this program stands in for the calls through which a process sees it. */
#include "support/steps.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

static sley_ns offset;
static int steady_reads;
/* The descriptor that follows the wall clock, and the faked time that it was last set for. */
static int wall_fd = -1;
static sley_ns wall_fd_expiry;

static sley_ns to_ns(struct timespec time) { return SLEY_S(time.tv_sec) + time.tv_nsec; }

static struct timespec to_timespec(sley_ns time)
{
    return (struct timespec){.tv_sec = time / SLEY_S(1), .tv_nsec = time % SLEY_S(1)};
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    steady_reads += clock == CLOCK_MONOTONIC;
    if (result == 0 && clock == CLOCK_REALTIME)
        *now = to_timespec(to_ns(*now) + offset);
    return result;
}

int timerfd_create(int clock, int flags)
{
    int fd = (int)syscall(SYS_timerfd_create, clock, flags);
    if (clock == CLOCK_REALTIME)
        wall_fd = fd;
    return fd;
}

int timerfd_settime(int fd, int flags, const struct itimerspec *when, struct itimerspec *earlier)
{
    struct itimerspec real = *when;
    if (fd == wall_fd) {
        check(flags & TFD_TIMER_ABSTIME);
        wall_fd_expiry = to_ns(when->it_value);
        if (wall_fd_expiry > SLEY_S(1) && wall_fd_expiry < SLEY_FOREVER)
            real.it_value = to_timespec(wall_fd_expiry - offset);
    }
    return (int)syscall(SYS_timerfd_settime, fd, flags, &real, earlier);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* As in the kernel, a descriptor that is set for a time on the wall clock follows the step. */
static void step_clock(sley_ns by)
{
    sley_ns before = sley_wall_now();
    if (sley_sim_seed())
        assert_int_equal(sley_sim_step_wall(by), 0);
    offset += by;
    assert_in_range(sley_wall_now(), before + by, before + by + SLACK);
    struct itimerspec when = {.it_value = to_timespec(wall_fd_expiry)};
    if (wall_fd >= 0)
        assert_int_equal(timerfd_settime(wall_fd, TFD_TIMER_ABSTIME, &when, NULL), 0);
}

static int forget_steps(void **state)
{
    (void)state;
    offset = 0;
    wall_fd = -1;
    return 0;
}

#define on_a_faked_clock(test) cmocka_unit_test_setup(test, forget_steps)

static bool ends_within(sley_ns limit, sley_future *future)
{
    return sley_await(sley_timeout(limit, sley_join(future))) != -ETIMEDOUT;
}

static void timeout_on_a_ready_op_reads_no_clock(void **state)
{
    (void)state;
    int before = steady_reads;
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), gives(7))), 7);
    assert_int_equal(steady_reads, before);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), never())), -ETIMEDOUT);
    assert_true(steady_reads > before);
}

static void steady_sleep_ignores_steps(void **state)
{
    (void)state;
    const sley_ns steps[] = {-SLEY_S(1000), SLEY_S(2000)};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        sley_ns start = steady_now();
        sley_future *future = sley_spawn(sley_sleep(SLEY_MS(100)));
        let_others_run();
        step_clock(steps[i]);
        assert_int_equal(join_and_release(future), 0);
        assert_elapsed(start, SLEY_MS(100));
    }
}

static void step_forward_ends_the_waits_that_it_passes_at_once_and_in_order(void **state)
{
    (void)state;
    sley_ns now = sley_wall_now();
    sley_timer timer = {0};
    sley_timer_expires_at_wall(&timer, now + SLEY_S(500));
    sley_future *later = sley_spawn(sley_sleep_until_wall(now + SLEY_S(1500)));
    sley_future *passed = sley_spawn(
        sley_all_of(sley_then(sley_sleep_until_wall(now + SLEY_S(900)), note_result, "b"),
                    sley_then(sley_timer_wait(&timer), note_result, "a")));
    let_others_run();
    step_clock(SLEY_S(1000));
    assert_true(ends_within(SLACK, passed));
    assert_trace("a=0 b=0");
    assert_false(ends_within(SLEY_MS(10), later));
    step_clock(SLEY_S(1000));
    assert_true(ends_within(SLACK, later));
    sley_future_release(passed);
    sley_future_release(later);
}

static void step_back_postpones_a_wait_without_spinning(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(sley_sleep_until_wall(sley_wall_now() + SLEY_MS(20)));
    step_clock(-SLEY_S(1000));
    sley_ns cpu_before = process_cpu_time();
    assert_false(ends_within(SLEY_MS(200), future));
    assert_in_range(process_cpu_time() - cpu_before, 0, SLEY_MS(40));
    step_clock(SLEY_S(1000));
    assert_true(ends_within(SLACK, future));
    sley_future_release(future);
}

static void wait_set_after_a_step_back_is_on_time(void **state)
{
    (void)state;
    sley_future *pending = sley_spawn(sley_sleep_until_wall(sley_wall_now() + AGES));
    assert_int_equal(sley_await(sley_sleep_until_wall(sley_wall_now() + SLEY_MS(1))), 0);
    step_clock(-SLEY_S(1000));
    sley_ns start = steady_now();
    assert_int_equal(sley_await(sley_sleep_until_wall(sley_wall_now() + SLEY_MS(20))), 0);
    assert_elapsed(start, SLEY_MS(20));
    assert_int_equal(sley_future_stop(pending), -ECANCELED);
    sley_future_release(pending);
}

static void tick_counts_the_periods_that_a_step_skips(void **state)
{
    (void)state;
    sley_timer timer = {0};
    sley_timer_expires_at_wall(&timer, sley_wall_now() + SLEY_S(60));
    sley_future *future = sley_spawn(sley_timer_tick(&timer, SLEY_S(60)));
    step_clock(SLEY_S(630));
    assert_int_equal(join_and_release(future), 10);
}

static ssize_t wait_for_event(void *event) { return sley_await(sley_event_wait(event)); }

/* The loop does not run between the event and the deadline, as after a long turn. */
static void what_came_in_time_beats_a_deadline_on_the_wall_clock(void **state)
{
    (void)state;
    sley_event event = {0};
    sley_future *race = sley_spawn(sley_any_of(
        sley_task(wait_for_event, &event), sley_sleep_until_wall(sley_wall_now() + SLEY_S(60))));
    let_others_run();
    sley_event_set(&event, 0);
    step_clock(SLEY_S(120));
    if (wall_fd >= 0)
        assert_int_equal(poll(&(struct pollfd){.fd = wall_fd, .events = POLLIN}, 1, -1), 1);
    assert_int_equal(join_and_release(race), 0);
}

RUN_TESTS(on_a_faked_clock(timeout_on_a_ready_op_reads_no_clock),
          on_a_faked_clock(steady_sleep_ignores_steps),
          on_a_faked_clock(step_forward_ends_the_waits_that_it_passes_at_once_and_in_order),
          on_a_faked_clock(step_back_postpones_a_wait_without_spinning),
          on_a_faked_clock(wait_set_after_a_step_back_is_on_time),
          on_a_faked_clock(what_came_in_time_beats_a_deadline_on_the_wall_clock),
          on_a_faked_clock(tick_counts_the_periods_that_a_step_skips))
