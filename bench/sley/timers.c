/* Shapes of sleeps, timers and waits that have a time limit. */
#include "shapes.h"

static __thread long ended;

static sley_op *sleep_1ms(actor *a)
{
    count_turn(a);
    return sley_sleep(SLEY_MS(1));
}

static sley_op *sleep_by_wall(actor *a)
{
    count_turn(a);
    return sley_sleep_until_wall(sley_wall_now() + SLEY_MS(1));
}

static sley_ns (*read_clock)(void) = sley_now;
static size_t (*expire_at)(sley_timer *timer, sley_ns time) = sley_timer_expires_at;

static void use_wall_clock(void)
{
    read_clock = sley_wall_now;
    expire_at = sley_timer_expires_at_wall;
}

static void on_cancelled(ssize_t result, void *unused)
{
    (void)unused;
    ended += result == -ECANCELED;
}

static sley_timer *timers_of(actor *a)
{
    return a->in ? a->in : (a->in = zeroed(given.count, sizeof(sley_timer)));
}

static void arm(sley_timer *timer, sley_ns now)
{
    expire_at(timer, now + SLEY_US(far_delay_us()));
    CHECK(sley_start(sley_then(sley_timer_wait(timer), on_cancelled, NULL)) == 0);
}

static sley_op *arm_and_cancel(actor *a)
{
    sley_timer *timers = timers_of(a);
    sley_ns now = read_clock();
    CHECK(ended == a->turn * given.count);
    count_ops(a->turn ? given.count : 0);
    for (long i = 0; i < given.count; i++)
        arm(&timers[i], now);
    for (long i = 0; i < given.count; i++)
        CHECK(sley_timer_cancel(&timers[i]) == 1);
    return sley_yield();
}

static sley_op *rearm(actor *a)
{
    sley_timer *timers = timers_of(a);
    sley_ns now = sley_now();
    for (long i = 0; !a->turn && i < given.count; i++)
        arm(&timers[i], now);
    for (int i = 0; i < BATCH; i++)
        sley_timer_move(&timers[random_timer()], now + SLEY_US(far_delay_us()));
    count_ops(BATCH);
    return sley_yield();
}

static void on_fired(ssize_t result, void *unused)
{
    (void)unused;
    CHECK(result == 0);
    count_ops(1);
}

static void timer_fire(void)
{
    sley_ns now = sley_now();
    for (long i = 0; i < given.count; i++) {
        sley_op *sleep = sley_sleep_until(now + SLEY_US(near_delay_us()));
        CHECK(sley_start(sley_then(sleep, on_fired, NULL)) == 0);
    }
}

static void timer_late(void)
{
    for (;;) {
        int64_t began = now_ns();
        CHECK(sley_await(sley_sleep(SLEY_US(SHORT_SLEEP_US))) == 0);
        count_sleep(began, SHORT_SLEEP_US);
    }
}

static void on_woken(ssize_t result, void *unused)
{
    (void)result, (void)unused;
    ended++;
}

static ssize_t sleep_long(void *unused)
{
    on_woken(sley_await(sley_sleep(SLEY_S(3600))), unused);
    return 0;
}

static void idle(void)
{
    bool handlers = has_style("handler");
    long before = rss_bytes();
    for (long i = 0; i < given.count; i++)
        CHECK(sley_start(handlers ? sley_then(sley_sleep(SLEY_S(3600)), on_woken, NULL)
                                  : sley_task(sleep_long, NULL)) == 0);
    CHECK(sley_await(sley_yield()) == 0 && ended == 0);
    report_growth(before);
}

/* ---- Races: a task asks another for a signal, which comes long before the time is up ---- */

static sley_event request, reply;

static ssize_t signal_on_request(void *unused)
{
    (void)unused;
    for (ssize_t number; (number = sley_await(sley_event_wait(&request))) >= 0;) {
        sley_event_reset(&request);
        sley_event_set(&reply, number);
    }
    return -ECANCELED;
}

static void start_signaller(void) { CHECK(sley_start(sley_task(signal_on_request, NULL)) == 0); }

static sley_op *ask_for_signal(long number)
{
    sley_event_reset(&reply);
    sley_event_set(&request, number);
    return sley_event_wait(&reply);
}

static void race(void)
{
    for (long i = 0;; i++, count_ops(1))
        CHECK(sley_await(sley_timeout(SLEY_S(1), ask_for_signal(i))) == i);
}

static void race_any(void)
{
    for (long i = 0;; i++, count_ops(1))
        CHECK(sley_await(sley_any_of(ask_for_signal(i), sley_sleep(SLEY_S(1)))) == 0);
}

const shape timer_shapes[] = {
    {"sleep", .many = sleep_1ms},
    {"timers", .one = arm_and_cancel},
    {"wall-sleep", .many = sleep_by_wall},
    {"wall-timers", .once = use_wall_clock, .one = arm_and_cancel},
    {"rearm", .one = rearm},
    {"timer-fire", .once = timer_fire},
    {"timer-late", .task = timer_late},
    {"idle", .task = idle},
    {"race", .once = start_signaller, .task = race},
    {"race-any", .once = start_signaller, .task = race_any},
    {0},
};
