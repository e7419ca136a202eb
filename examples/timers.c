/* Timers four ways: a blocking wait, handlers on the two clocks, a cancel and a periodic tick. */
#include <sley/sley.h>

#include <stdio.h>
#include <stdlib.h>

static sley_ns began;

static void say(const char *what, ssize_t result)
{
    printf("%4lld ms  %s: %s\n", (long long)((sley_now() - began) / SLEY_MS(1)), what,
           sley_strerror(result));
}

static void say_when_done(ssize_t result, void *what) { say(what, result); }

/* A plain thread can await. It needs no set-up. */
static ssize_t wait_blocking(void)
{
    sley_timer timer = {0};
    sley_timer_expires_after(&timer, SLEY_MS(100));
    ssize_t result = sley_await(sley_timer_wait(&timer));
    say("blocking wait", result);
    return result;
}

/* The steady clock measures durations. The wall clock follows changes to the system's time. */
static ssize_t wait_on_both_clocks(void)
{
    sley_op *steady = sley_sleep_until(sley_now() + SLEY_MS(400));
    sley_op *wall = sley_sleep_until_wall(sley_wall_now() + SLEY_MS(100));
    return sley_await(sley_all_of(sley_then(steady, say_when_done, "steady handler"),
                                  sley_then(wall, say_when_done, "wall handler")));
}

static void cancel_timer(ssize_t result, void *timer)
{
    (void)result;
    sley_timer_cancel(timer);
}

/* A cancelled wait still calls its handler, with -ECANCELED. */
static ssize_t cancel_a_wait(void)
{
    sley_timer hour = {0};
    sley_timer_expires_after(&hour, SLEY_S(3600));
    sley_start(sley_then(sley_timer_wait(&hour), say_when_done, "one-hour wait"));
    sley_start(sley_then(sley_sleep(SLEY_MS(100)), cancel_timer, &hour));
    return sley_run();
}

/* Each tick is due one period after the last was due, so lateness does not add up. */
static ssize_t tick_three_times(void)
{
    const sley_ns period = SLEY_MS(100);
    sley_timer timer = {0};
    sley_timer_expires_after(&timer, period);
    ssize_t result = 0;
    for (int i = 0; i < 3 && result >= 0; i++) {
        result = sley_await(sley_timer_tick(&timer, period));
        say("tick", result);
    }
    return result;
}

int main(void)
{
    began = sley_now();
    if (wait_blocking() < 0 || wait_on_both_clocks() < 0 || cancel_a_wait() < 0 ||
        tick_three_times() < 0)
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
