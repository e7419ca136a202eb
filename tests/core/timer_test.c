/* sley_timer, on the steady clock and on the wall clock. */
#include "support/steps.h"

#include <errno.h>
#include <signal.h>

struct clock {
    sley_ns (*now)(void);
    size_t (*expires_at)(sley_timer *timer, sley_ns when);
    sley_op *(*sleep_until)(sley_ns when);
};

static struct clock steady = {sley_now, sley_timer_expires_at, sley_sleep_until};
static struct clock wall = {sley_wall_now, sley_timer_expires_at_wall, sley_sleep_until_wall};

#define on_both_clocks(test) \
    {#test "/steady", test, NULL, NULL, &steady}, { #test "/wall", test, NULL, NULL, &wall }

static size_t expire_in(const struct clock *clock, sley_timer *timer, sley_ns duration)
{
    return clock->expires_at(timer, clock->now() + duration);
}

static void start_wait(sley_timer *timer, char *name)
{
    assert_int_equal(sley_start(sley_then(sley_timer_wait(timer), note_result, name)), 0);
}

static void *wait_twice_without_set_up(void *arg)
{
    const struct clock *clock = arg;
    sley_timer timer = {0};
    sley_ns start = clock->now();
    clock->expires_at(&timer, start + SLEY_MS(20));
    check_equal(sley_await(sley_timer_wait(&timer)), 0);
    check(clock->now() >= start + SLEY_MS(20));

    clock->expires_at(&timer, sley_timer_expiry(&timer) + SLEY_MS(20));
    check_equal(sley_await(sley_timer_wait(&timer)), 0);
    check(clock->now() >= start + SLEY_MS(40));
    return NULL;
}

static void plain_thread_waits_until_the_expiry(void **state)
{
    sley_ns start = steady_now();
    thread_join(thread_start(wait_twice_without_set_up, *state));
    assert_elapsed(start, SLEY_MS(40));
}

static void past_expiry_succeeds_at_once_but_from_the_loop(void **state)
{
    const struct clock *clock = *state;
    const sley_ns expiries[] = {clock->now() - SLEY_S(1), 0, -1, INT64_MIN};
    sley_ns start = steady_now();
    for (size_t i = 0; i < COUNT_OF(expiries); i++) {
        sley_timer timer = {0};
        clock->expires_at(&timer, expiries[i]);
        assert_int_equal(sley_await(sley_timer_wait(&timer)), 0);
        assert_int_equal(sley_await(clock->sleep_until(expiries[i])), 0);
        start_wait(&timer, "a");
        assert_trace("");
        assert_int_equal(sley_run(), 1);
        assert_trace("a=0");
    }
    assert_prompt(start);
}

static void timers_on_different_clocks_each_fire_at_their_time(void **state)
{
    const struct clock *clock = *state;
    sley_timer late = {0};
    sley_timer soon = {0};
    sley_ns start = steady_now();
    expire_in(clock == &wall ? &steady : &wall, &late, SLEY_MS(300));
    expire_in(clock, &soon, SLEY_MS(10));
    start_wait(&late, "late");
    start_wait(&soon, "soon");
    trace("armed");
    assert_int_equal(sley_run_one(), 1);
    assert_elapsed(start, SLEY_MS(10));
    assert_int_equal(sley_run(), 1);
    assert_elapsed(start, SLEY_MS(300));
    assert_trace("armed soon=0 late=0");
}

struct repeater {
    const struct clock *clock;
    sley_timer timer;
    int calls;
};

static void rearm_three_times(ssize_t result, void *arg)
{
    struct repeater *repeater = arg;
    sley_timer *timer = &repeater->timer;
    check_equal(result, 0);
    check(repeater->clock->now() >= sley_timer_expiry(timer));
    int calls = ++repeater->calls;
    if (calls == 4)
        return;
    repeater->clock->expires_at(timer, sley_timer_expiry(timer) + SLEY_MS(10));
    check_equal(sley_start(sley_then(sley_timer_wait(timer), rearm_three_times, repeater)), 0);
    check_equal(repeater->calls, calls);
}

static void handler_rearms_from_the_last_expiry_without_drift(void **state)
{
    struct repeater repeater = {.clock = *state};
    expire_in(repeater.clock, &repeater.timer, SLEY_MS(10));
    sley_ns first = sley_timer_expiry(&repeater.timer);
    sley_op *wait = sley_then(sley_timer_wait(&repeater.timer), rearm_three_times, &repeater);
    assert_int_equal(sley_start(wait), 0);
    assert_int_equal(sley_run(), 4);
    assert_int_equal(sley_timer_expiry(&repeater.timer), first + SLEY_MS(30));
}

static void cancel_one_wait(ssize_t result, void *timer)
{
    check_equal(result, 0);
    check_equal(sley_timer_cancel(timer), 1);
}

static void one_timer_cancels_another(void **state)
{
    sley_timer soon = {0};
    sley_timer late = {0};
    sley_ns start = steady_now();
    expire_in(*state, &soon, SLEY_MS(10));
    expire_in(*state, &late, AGES);
    start_wait(&late, "late");
    assert_int_equal(sley_start(sley_then(sley_timer_wait(&soon), cancel_one_wait, &late)), 0);
    assert_int_equal(sley_run(), 2);
    assert_elapsed(start, SLEY_MS(10));
    assert_trace("late=cancelled");
}

static void start_three_waits(const struct clock *clock, sley_timer *timer)
{
    expire_in(clock, timer, AGES);
    start_wait(timer, "a");
    start_wait(timer, "b");
    start_wait(timer, "c");
}

static void move_to_soon(const struct clock *clock, sley_timer *timer)
{
    sley_timer_move(timer, clock->now() + SLEY_MS(10));
}

static void waits_on_one_timer_succeed_in_order(void **state)
{
    sley_timer timer = {0};
    start_three_waits(*state, &timer);
    move_to_soon(*state, &timer);
    assert_int_equal(sley_run(), 3);
    assert_trace("a=0 b=0 c=0");
}

static void cancel_ends_every_wait_and_keeps_the_expiry(void **state)
{
    sley_timer timer = {0};
    start_three_waits(*state, &timer);
    sley_ns expiry = sley_timer_expiry(&timer);
    assert_int_equal(sley_timer_cancel(&timer), 3);
    assert_trace("");
    assert_int_equal(sley_timer_expiry(&timer), expiry);
    assert_int_equal(sley_run(), 3);
    assert_trace("a=cancelled b=cancelled c=cancelled");
}

static void cancel_one_ends_the_oldest_wait(void **state)
{
    sley_timer timer = {0};
    start_three_waits(*state, &timer);
    assert_int_equal(sley_timer_cancel_one(&timer), 1);
    move_to_soon(*state, &timer);
    assert_int_equal(sley_run(), 3);
    assert_trace("a=cancelled b=0 c=0");
}

static void cancelling_one_op_leaves_the_timer_to_its_other_waits(void **state)
{
    sley_timer timer = {0};
    start_three_waits(*state, &timer);
    assert_int_equal(park_then_cancel(sley_timer_wait(&timer)), -ECANCELED);
    move_to_soon(*state, &timer);
    assert_int_equal(sley_run(), 3);
    assert_trace("a=0 b=0 c=0");
}

static void cancel_without_waits_does_not_affect_a_later_one(void **state)
{
    sley_timer timer = {0};
    sley_ns start = steady_now();
    expire_in(*state, &timer, SLEY_MS(10));
    assert_int_equal(sley_timer_cancel(&timer), 0);
    assert_int_equal(sley_timer_cancel_one(&timer), 0);
    assert_int_equal(sley_await(sley_timer_wait(&timer)), 0);
    assert_elapsed(start, SLEY_MS(10));
}

static void new_expiry_cancels_pending_waits(void **state)
{
    sley_timer timer = {0};
    start_three_waits(*state, &timer);
    sley_ns start = steady_now();
    assert_int_equal(expire_in(*state, &timer, SLEY_MS(10)), 3);
    start_wait(&timer, "new");
    assert_int_equal(sley_run(), 4);
    assert_elapsed(start, SLEY_MS(10));
    assert_trace("a=cancelled b=cancelled c=cancelled new=0");
}

static void expires_after_puts_any_timer_on_the_steady_clock(void **state)
{
    sley_timer timer = {0};
    start_three_waits(*state, &timer);
    sley_ns start = steady_now();
    assert_int_equal(sley_timer_expires_after(&timer, SLEY_MS(10)), 3);
    assert_in_range(sley_timer_expiry(&timer), start + SLEY_MS(10), steady_now() + SLEY_MS(10));
    assert_int_equal(sley_await(sley_timer_wait(&timer)), 0);
    assert_elapsed(start, SLEY_MS(10));
    sley_timer_expires_after(&timer, SLEY_FOREVER - 1);
    assert_int_equal(sley_timer_expiry(&timer), SLEY_FOREVER);
}

struct late_cancel {
    sley_timer timer;
    size_t ended;
};

static void cancel_late(ssize_t result, void *arg)
{
    struct late_cancel *late = arg;
    check_equal(result, 0);
    late->ended = sley_timer_cancel(&late->timer);
}

static void cancel_after_the_expiry_agrees_with_the_handler(void **state)
{
    const struct clock *clock = *state;
    for (int from_a_handler = 0; from_a_handler < 2; from_a_handler++) {
        struct late_cancel late = {0};
        sley_ns when = clock->now() + SLEY_MS(2);
        if (from_a_handler)
            assert_int_equal(sley_start(sley_then(clock->sleep_until(when), cancel_late, &late)),
                             0);
        clock->expires_at(&late.timer, when);
        start_wait(&late.timer, "a");
        block_for(SLEY_MS(3));
        if (!from_a_handler)
            cancel_late(0, &late);
        assert_int_equal(sley_run(), 1 + from_a_handler);
        assert_trace(late.ended == 0 ? "a=0" : "a=cancelled");
    }
}

static void moved_timer_keeps_its_wait_and_fires_at_the_new_time(void **state)
{
    const struct clock *clock = *state;
    const sley_ns first_expiries[] = {AGES, SLEY_MS(50)};
    for (size_t i = 0; i < COUNT_OF(first_expiries); i++) {
        sley_timer timer = {0};
        expire_in(clock, &timer, first_expiries[i]);
        start_wait(&timer, "a");
        sley_ns when = clock->now() + SLEY_MS(70);
        sley_timer_move(&timer, when);
        assert_int_equal(sley_timer_expiry(&timer), when);
        assert_int_equal(sley_run(), 1);
        assert_in_range(clock->now(), when, when + SLACK);
        assert_trace("a=0");
    }
}

static void timer_moved_into_the_past_fires_from_the_loop(void **state)
{
    sley_timer timer = {0};
    start_three_waits(*state, &timer);
    sley_timer_move(&timer, 0);
    assert_trace("");
    assert_int_equal(sley_run(), 3);
    assert_trace("a=0 b=0 c=0");
}

static void timer_without_a_wait_is_not_work(void **state)
{
    sley_timer timer = {0};
    sley_ns start = steady_now();
    expire_in(*state, &timer, AGES);
    assert_int_equal(sley_run(), 0);
    assert_int_equal(park_then_cancel(sley_timer_wait(&timer)), -ECANCELED);
    assert_int_equal(sley_run(), 0);
    assert_prompt(start);
}

static void largest_expiry_never_comes(void **state)
{
    const struct clock *clock = *state;
    sley_timer timer = {0};
    clock->expires_at(&timer, SLEY_FOREVER);
    sley_op *either = sley_any_of(sley_timer_wait(&timer), clock->sleep_until(SLEY_FOREVER - 1));
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(10), either)), -ETIMEDOUT);
}

static void ticks_keep_to_whole_periods_and_count_the_missed_ones(void **state)
{
    const struct clock *clock = *state;
    const sley_ns period = SLEY_MS(5);
    sley_timer timer = {0};
    expire_in(clock, &timer, period);
    for (int i = 0; i < 6; i++) {
        sley_ns due = sley_timer_expiry(&timer);
        if (i == 3)
            block_for(4 * period);
        sley_ns before = clock->now();
        ssize_t periods = sley_await(sley_timer_tick(&timer, period));
        assert_true(periods >= (i == 3 ? 4 : 1));
        assert_int_equal(sley_timer_expiry(&timer), due + periods * period);
        assert_true(sley_timer_expiry(&timer) > before);
        assert_true(sley_timer_expiry(&timer) - period <= clock->now());
    }
}

static void tick_that_fails_leaves_the_expiry(void **state)
{
    sley_timer timer = {0};
    expire_in(*state, &timer, AGES);
    sley_ns expiry = sley_timer_expiry(&timer);
    assert_int_equal(park_then_cancel(sley_timer_tick(&timer, SLEY_MS(1))), -ECANCELED);
    assert_int_equal(sley_await(sley_timer_tick(&timer, 0)), -EINVAL);
    assert_int_equal(sley_await(sley_timer_tick(&timer, -1)), -EINVAL);
    assert_int_equal(sley_timer_expiry(&timer), expiry);
}

static void tick_saturates_at_the_ends_of_the_clock(void **state)
{
    const struct clock *clock = *state;
    sley_timer timer = {0};
    expire_in(clock, &timer, 0);
    assert_int_equal(sley_await(sley_timer_tick(&timer, SLEY_FOREVER)), 1);
    assert_int_equal(sley_timer_expiry(&timer), SLEY_FOREVER);

    const sley_ns periods[] = {1, SLEY_S(1)};
    for (size_t i = 0; i < COUNT_OF(periods); i++) {
        clock->expires_at(&timer, INT64_MIN);
        sley_ns before = clock->now();
        assert_true(sley_await(sley_timer_tick(&timer, periods[i])) > 0);
        assert_in_range(sley_timer_expiry(&timer), before, clock->now() + periods[i]);
    }
}

static volatile sig_atomic_t signals_seen;

static void count_signal(int signo)
{
    (void)signo;
    signals_seen = 1;
}

static void handled_signals_do_not_cut_a_wait_short(void **state)
{
    struct sigaction earlier;
    assert_int_equal(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, &earlier),
                     0);
    struct itimerval often = {.it_value.tv_usec = 2000, .it_interval.tv_usec = 2000};
    signals_seen = 0;
    assert_int_equal(setitimer(ITIMER_REAL, &often, NULL), 0);

    sley_timer timer = {0};
    sley_ns start = steady_now();
    expire_in(*state, &timer, SLEY_MS(50));
    ssize_t result = sley_await(sley_timer_wait(&timer));
    assert_int_equal(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL), 0);
    assert_int_equal(sigaction(SIGALRM, &earlier, NULL), 0);
    assert_int_equal(result, 0);
    assert_elapsed(start, SLEY_MS(50));
    assert_true(signals_seen);
}

struct errand {
    sley_executor *executor;
    sley_op *op;
};

static void *run_errand_soon(void *arg)
{
    const struct errand *errand = arg;
    block_for(SLEY_MS(10));
    check_equal(sley_start_on(errand->executor, errand->op), 0);
    return NULL;
}

static void another_thread_can_arm_an_earlier_timer_on_a_sleeping_loop(void **state)
{
    const struct clock *clock = *state;
    sley_timer late = {0};
    expire_in(clock, &late, AGES);
    start_wait(&late, "late");
    sley_ns start = steady_now();
    sley_op *soon = clock->sleep_until(clock->now() + SLEY_MS(30));
    struct errand errand = {this_executor(), sley_then(soon, cancel_one_wait, &late)};
    pthread_t thread = thread_start(run_errand_soon, &errand);
    assert_true(sley_run() >= 2);
    assert_elapsed(start, SLEY_MS(30));
    thread_join(thread);
}

static void *meddle_with(void *timer)
{
    check_equal(sley_await(sley_timer_wait(timer)), -EXDEV);
    check_equal(sley_timer_cancel(timer), 0);
    check_equal(sley_timer_cancel_one(timer), 0);
    check_equal(sley_timer_expires_at(timer, 0), 0);
    sley_timer_move(timer, 0);
    return NULL;
}

static void *wait_on(void *timer)
{
    check_equal(sley_await(sley_timer_wait(timer)), 0);
    return NULL;
}

static void timer_belongs_to_a_thread_only_while_that_thread_waits(void **state)
{
    sley_timer timer = {0};
    start_three_waits(*state, &timer);
    sley_ns expiry = sley_timer_expiry(&timer);
    thread_join(thread_start(meddle_with, &timer));
    assert_int_equal(log_take("thread"), 5);
    assert_int_equal(sley_timer_expiry(&timer), expiry);
    assert_int_equal(sley_timer_cancel(&timer), 3);
    assert_int_equal(sley_run(), 3);

    move_to_soon(*state, &timer);
    thread_join(thread_start(wait_on, &timer));
}

enum { TIMERS = 1000 };

struct armed {
    struct order *order;
    sley_timer timer;
    int arming; /* Counts up each time that a timer is set or moved. */
    bool cancelled;
    bool ended;
};

struct order {
    const struct clock *clock;
    const struct armed *last_fired;
    int armings;
    struct armed timers[TIMERS];
};

static void check_order(ssize_t result, void *arg)
{
    struct armed *armed = arg;
    check(!armed->ended);
    armed->ended = true;
    check_equal(result, armed->cancelled ? -ECANCELED : 0);
    if (result < 0)
        return;
    sley_ns expiry = sley_timer_expiry(&armed->timer);
    check(armed->order->clock->now() >= expiry);
    const struct armed *last = armed->order->last_fired;
    if (last && sley_timer_expiry(&last->timer) == expiry)
        check(last->arming < armed->arming);
    else if (last)
        check(sley_timer_expiry(&last->timer) < expiry);
    armed->order->last_fired = armed;
}

/* Spreads over every scale from a nanosecond to 134 ms, with many ties. */
static sley_ns random_offset(void) { return (sley_ns)(random_below(8) << random_below(25)); }

static void random_timers_fire_by_expiry_and_then_in_the_order_set(void **state)
{
    struct order *order = test_calloc(1, sizeof *order);
    order->clock = *state;
    sley_ns base = order->clock->now() + SLEY_MS(10);
    for (size_t i = 0; i < TIMERS; i++) {
        struct armed *armed = &order->timers[i];
        *armed = (struct armed){.order = order, .arming = order->armings++};
        order->clock->expires_at(&armed->timer, base + random_offset());
        assert_int_equal(sley_start(sley_then(sley_timer_wait(&armed->timer), check_order, armed)),
                         0);
    }
    for (size_t i = 0; i < TIMERS; i += 3)
        order->timers[i].cancelled = sley_timer_cancel(&order->timers[i].timer) == 1;
    for (size_t i = 0; i < TIMERS / 3; i++) {
        struct armed *armed = &order->timers[random_below(TIMERS)];
        sley_ns when = base + random_offset();
        if (when == sley_timer_expiry(&armed->timer))
            continue;
        sley_timer_move(&armed->timer, when);
        armed->arming = order->armings++;
    }
    assert_int_equal(sley_run(), TIMERS);
    test_free(order);
}

RUN_TESTS(on_both_clocks(plain_thread_waits_until_the_expiry),
          on_both_clocks(past_expiry_succeeds_at_once_but_from_the_loop),
          on_both_clocks(timers_on_different_clocks_each_fire_at_their_time),
          on_both_clocks(handler_rearms_from_the_last_expiry_without_drift),
          on_both_clocks(one_timer_cancels_another),
          on_both_clocks(waits_on_one_timer_succeed_in_order),
          on_both_clocks(cancel_ends_every_wait_and_keeps_the_expiry),
          on_both_clocks(cancel_one_ends_the_oldest_wait),
          on_both_clocks(cancelling_one_op_leaves_the_timer_to_its_other_waits),
          on_both_clocks(cancel_without_waits_does_not_affect_a_later_one),
          on_both_clocks(new_expiry_cancels_pending_waits),
          on_both_clocks(expires_after_puts_any_timer_on_the_steady_clock),
          on_both_clocks(cancel_after_the_expiry_agrees_with_the_handler),
          on_both_clocks(moved_timer_keeps_its_wait_and_fires_at_the_new_time),
          on_both_clocks(timer_moved_into_the_past_fires_from_the_loop),
          on_both_clocks(timer_without_a_wait_is_not_work),
          on_both_clocks(largest_expiry_never_comes),
          on_both_clocks(ticks_keep_to_whole_periods_and_count_the_missed_ones),
          on_both_clocks(tick_that_fails_leaves_the_expiry),
          on_both_clocks(tick_saturates_at_the_ends_of_the_clock),
          on_both_clocks(handled_signals_do_not_cut_a_wait_short),
          on_both_clocks(another_thread_can_arm_an_earlier_timer_on_a_sleeping_loop),
          on_both_clocks(timer_belongs_to_a_thread_only_while_that_thread_waits),
          on_both_clocks(random_timers_fire_by_expiry_and_then_in_the_order_set))
