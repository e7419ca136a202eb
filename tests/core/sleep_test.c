/* Sleeps: never early, not late, and safe at the ends of the clock. */
#include "support/steps.h"

#include <errno.h>
#include <time.h>

static void clocks_are_those_of_the_system(void **state)
{
    (void)state;
    sley_ns before = steady_now();
    sley_ns now = sley_now();
    assert_in_range(now, before, steady_now());
    assert_in_range(sley_wall_now() / SLEY_S(1), time(NULL) - 5, time(NULL) + 5);
}

static void zeroed_timer_has_expired(void **state)
{
    (void)state;
    sley_timer timer = {0};
    assert_int_equal(sley_timer_cancel(&timer), 0);
    assert_int_equal(sley_await(sley_timeout(SLACK, sley_timer_wait(&timer))), 0);
}

static void sleep_of_no_time_still_parks(void **state)
{
    (void)state;
    sley_op *ops[] = {sley_sleep(0), sley_sleep(-1), sley_sleep(INT64_MIN), sley_sleep_until(0)};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        sley_future *future = sley_spawn(in_task(ops[i]));
        assert_false(sley_future_done(future, NULL));
        assert_int_equal(join_and_release(future), 0);
    }
}

static void sleep_counts_from_its_start(void **state)
{
    (void)state;
    sley_op *op = sley_sleep(SLEY_MS(10));
    block_for(SLEY_MS(15));
    sley_ns start = steady_now();
    assert_int_equal(sley_await(op), 0);
    assert_elapsed(start, SLEY_MS(10));
}

static void time_in_which_the_loop_does_not_run_counts_too(void **state)
{
    (void)state;
    const sley_ns longest = SLEY_MS(1100);
    for (sley_ns duration = longest; duration > SLEY_MS(1); duration /= 100)
        assert_int_equal(sley_start(sley_then(sley_sleep(duration), note_result, "sleep")), 0);
    block_for(longest + SLEY_MS(30));
    assert_int_equal(sley_poll(), 2);
    assert_trace("sleep=0 sleep=0");
}

static ssize_t sleep_after_a_yield(void *duration)
{
    check_equal(sley_await(sley_yield()), 0);
    return sley_await(sley_sleep(*(sley_ns *)duration));
}

static ssize_t hold_the_loop_after_a_yield(void *duration)
{
    check_equal(sley_await(sley_yield()), 0);
    block_for(*(sley_ns *)duration);
    return 0;
}

static void long_sleep_counts_the_turn_that_follows_its_start(void **state)
{
    (void)state;
    sley_ns duration = SLEY_MS(300);
    sley_future *sleeper = sley_spawn(sley_task(sleep_after_a_yield, &duration));
    assert_int_equal(sley_start(sley_task(hold_the_loop_after_a_yield, &duration)), 0);
    assert_int_equal(sley_poll(), 2);
    assert_true(sley_poll() > 0);
    assert_true(sley_future_done(sleeper, NULL));
    assert_int_equal(join_and_release(sleeper), 0);
}

static void past_time_beats_the_rivals_that_are_named_after_it(void **state)
{
    (void)state;
    sley_timer timer = {0};
    sley_timer_expires_after(&timer, -SLEY_S(25));
    sley_op *past[] = {sley_sleep_until(sley_now()), sley_sleep_until_wall(sley_wall_now()),
                       sley_timer_wait(&timer), sley_timer_tick(&timer, SLEY_S(10))};
    ssize_t result = PENDING;
    for (size_t i = 0; i < COUNT_OF(past); i++) {
        sley_op *inner = sley_any_of(never(), sley_into(&result, past[i]));
        assert_int_equal(sley_await(sley_any_of(never(), inner, gives(0))), 1);
    }
    assert_int_equal(result, 3);
    assert_int_equal(sley_await(sley_any_of(sley_timer_tick(&timer, SLEY_S(10)), gives(0))), 1);
}

static void notify_key(void *key) { (void)sley_key_notify((uintptr_t)key, 7); }

static void what_was_queued_in_time_beats_its_timeout(void **state)
{
    sley_channel *channel;
    assert_int_equal(sley_channel_create(&channel, 1, 1), 0);
    char item;
    ssize_t received, notified, winner;
    sley_ns deadline = sley_now();
    start_into(&received, sley_deadline(deadline, sley_channel_recv(channel, &item)));
    start_into(&notified, sley_deadline(deadline, sley_key_wait((uintptr_t)state)));
    start_into(&winner, sley_any_of(sley_key_wait((uintptr_t)state), sley_sleep_until(deadline)));
    assert_int_equal(sley_channel_try_send(channel, "x"), 0);
    assert_int_equal(sley_post(this_executor(), notify_key, (void *)state), 0);
    assert_true(sley_run() > 0);
    assert_int_equal(received, 0);
    assert_int_equal(notified, 7);
    assert_int_equal(winner, 0);
    sley_channel_destroy(channel);
}

static ssize_t count_long_turns(void *turns)
{
    do {
        ++*(int *)turns;
        block_for(SLEY_MS(2));
    } while (sley_await(sley_yield()) == 0);
    return -ECANCELED;
}

static void task_that_only_yields_gets_no_turn_past_its_timeout(void **state)
{
    (void)state;
    int turns = 0;
    sley_op *limited = sley_timeout(SLEY_MS(1), sley_task(count_long_turns, &turns));
    assert_int_equal(join_and_release(sley_spawn(limited)), -ETIMEDOUT);
    assert_int_equal(turns, 1);
}

static void post_again_while_pending(void *result)
{
    if (*(ssize_t *)result == PENDING)
        check_equal(sley_post(this_executor(), post_again_while_pending, result), 0);
}

static void sleep_ends_on_a_busy_loop_that_is_run_one_turn_at_a_time(void **state)
{
    (void)state;
    ssize_t slept;
    start_into(&slept, sley_sleep(SLEY_MS(1)));
    post_again_while_pending(&slept);
    while (slept == PENDING)
        assert_int_equal(sley_poll_one(), 1);
    assert_true(sley_run() >= 0);
}

static void spin_for(sley_ns duration)
{
    for (sley_ns until = steady_now() + duration; steady_now() < until;)
        continue;
}

static ssize_t time_short_sleeps(void *arg)
{
    (void)arg;
    for (int i = 0; i < 50; i++) {
        spin_for((sley_ns)random_below(SLEY_US(100)));
        sley_ns start = steady_now();
        check_equal(sley_await(sley_sleep(SLEY_MS(1))), 0);
        check(steady_now() - start >= SLEY_MS(1));
    }
    return 0;
}

static void no_sleep_is_short_on_a_loop_that_stays_awake(void **state)
{
    (void)state;
    sley_op *sleepers[20];
    for (size_t i = 0; i < COUNT_OF(sleepers); i++)
        sleepers[i] = sley_task(time_short_sleeps, NULL);
    sley_op *all = sley_all_of_n(sleepers, COUNT_OF(sleepers));
    assert_int_equal(sley_await(sley_any_of(all, keeps_the_loop_awake())), 0);
}

static ssize_t time_a_long_sleep(void *arg)
{
    (void)arg;
    sley_ns start = steady_now();
    check_equal(sley_await(sley_sleep(SLEY_MS(25))), 0);
    check(steady_now() - start >= SLEY_MS(25));
    return 0;
}

/* The second round finds its stacks ready, so its sleeps begin well within a microsecond. */
static void no_long_sleep_is_short_though_it_shares_a_reading_of_the_clock(void **state)
{
    (void)state;
    for (int round = 0; round < 2; round++) {
        sley_op *sleepers[16];
        for (size_t i = 0; i < COUNT_OF(sleepers); i++)
            sleepers[i] = sley_task(time_a_long_sleep, NULL);
        sley_op *all = sley_all_of_n(sleepers, COUNT_OF(sleepers));
        assert_int_equal(sley_await(sley_any_of(all, keeps_the_loop_awake())), 0);
    }
}

/* Load can only delay a sleep, so the fastest of many shows what sley can do. */
static sley_ns fastest_sleep(sley_ns duration)
{
    sley_ns fastest = SLEY_FOREVER;
    for (int i = 0; i < 200; i++) {
        sley_ns start = steady_now();
        assert_int_equal(sley_await(sley_sleep(duration)), 0);
        sley_ns took = steady_now() - start;
        fastest = took < fastest ? took : fastest;
    }
    return fastest;
}

static void waits_below_a_millisecond_are_honoured(void **state)
{
    (void)state;
    assert_in_range(fastest_sleep(SLEY_US(100)), SLEY_US(100), SLEY_US(900));
    assert_int_equal(sley_loop_close(), 0);
    assert_in_range(fastest_sleep(SLEY_US(100)), SLEY_US(100), SLEY_US(900));
}

static void sleeping_loop_uses_no_cpu(void **state)
{
    (void)state;
    sley_ns before = process_cpu_time();
    assert_int_equal(sley_await(sley_timeout(AGES, sley_sleep(SLEY_MS(200)))), 0);
    assert_in_range(process_cpu_time() - before, 0, SLEY_MS(40));
}

static void longest_sleeps_can_be_cancelled_and_delay_no_other(void **state)
{
    (void)state;
    const sley_ns durations[] = {SLEY_FOREVER, SLEY_FOREVER - 1, SLEY_FOREVER / 10};
    sley_future *futures[COUNT_OF(durations)];
    for (size_t i = 0; i < COUNT_OF(durations); i++)
        futures[i] = sley_spawn(sley_timeout(durations[i], sley_sleep(durations[i])));
    sley_ns start = steady_now();
    for (int i = 0; i < 5; i++)
        assert_int_equal(sley_await(sley_sleep(SLEY_MS(10))), 0);
    assert_elapsed(start, SLEY_MS(50));
    for (size_t i = 0; i < COUNT_OF(durations); i++) {
        assert_int_equal(sley_future_stop(futures[i]), -ECANCELED);
        sley_future_release(futures[i]);
    }
}

static void equal_sleeps_end_in_the_order_begun(void **state)
{
    (void)state;
    char *const names[] = {"a", "b", "c", "d"};
    for (sley_ns duration = 1; duration < SLEY_S(1); duration *= 100) {
        for (size_t i = 0; i < COUNT_OF(names); i++)
            assert_int_equal(sley_start(sley_then(sley_sleep(duration), note_result, names[i])), 0);
        assert_int_equal(sley_run(), COUNT_OF(names));
        assert_trace("a=0 b=0 c=0 d=0");
    }
}

static void equal_deadlines_set_far_apart_fire_in_the_order_set(void **state)
{
    (void)state;
    sley_ns deadline = sley_now() + SLEY_MS(300);
    char *const names[] = {"a", "b", "c", "d", "e"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        sley_op *wait = sley_then(sley_sleep_until(deadline), note_result, names[i]);
        assert_int_equal(sley_start(wait), 0);
        assert_int_equal(sley_await(sley_sleep((deadline - sley_now()) / 8 * 7)), 0);
    }
    assert_true(sley_run() >= 0);
    assert_trace("a=0 b=0 c=0 d=0 e=0");
}

/* Timers are set and cancelled while others fire, so they meet the wheel at every position. */
static ssize_t race_random_waits(void *arg)
{
    (void)arg;
    for (int i = 0; i < 20; i++) {
        sley_ns limits[2];
        for (size_t j = 0; j < 2; j++)
            limits[j] = (sley_ns)random_below((size_t)2 << random_below(j == 0 ? 25 : 62));
        sley_ns start = steady_now();
        sley_op *first =
            random_below(2) ? sley_sleep(limits[0]) : sley_sleep_until(start + limits[0]);
        ssize_t winner = sley_await(sley_any_of(first, sley_timeout(limits[1], never())));
        sley_ns took = steady_now() - start;
        if (check(winner == 0 || winner == 1))
            check(took >= limits[winner] && took <= limits[winner] + SLACK);
    }
    return 0;
}

static void random_waits_of_every_scale_are_never_early(void **state)
{
    (void)state;
    for (int i = 0; i < 200; i++)
        assert_int_equal(sley_start(sley_task(race_random_waits, NULL)), 0);
    assert_true(sley_run() > 0);
}

RUN_TESTS(cmocka_unit_test(clocks_are_those_of_the_system),
          cmocka_unit_test(zeroed_timer_has_expired),
          cmocka_unit_test(sleep_of_no_time_still_parks),
          cmocka_unit_test(sleep_counts_from_its_start),
          cmocka_unit_test(time_in_which_the_loop_does_not_run_counts_too),
          cmocka_unit_test(long_sleep_counts_the_turn_that_follows_its_start),
          cmocka_unit_test(past_time_beats_the_rivals_that_are_named_after_it),
          cmocka_unit_test(what_was_queued_in_time_beats_its_timeout),
          cmocka_unit_test(task_that_only_yields_gets_no_turn_past_its_timeout),
          cmocka_unit_test(sleep_ends_on_a_busy_loop_that_is_run_one_turn_at_a_time),
          cmocka_unit_test(no_sleep_is_short_on_a_loop_that_stays_awake),
          cmocka_unit_test(no_long_sleep_is_short_though_it_shares_a_reading_of_the_clock),
          cmocka_unit_test(waits_below_a_millisecond_are_honoured),
          cmocka_unit_test(sleeping_loop_uses_no_cpu),
          cmocka_unit_test(longest_sleeps_can_be_cancelled_and_delay_no_other),
          cmocka_unit_test(equal_sleeps_end_in_the_order_begun),
          cmocka_unit_test(equal_deadlines_set_far_apart_fire_in_the_order_set),
          cmocka_unit_test(random_waits_of_every_scale_are_never_early))
