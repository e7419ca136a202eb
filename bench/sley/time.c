/* Timers, and what a parked task or handler costs. */
#include "cases.h"

static long count;

static void count_firing(ssize_t result, void *unused)
{
    (void)unused;
    CHECK(result == 0);
    count++;
}

static void start_handler(sley_op *wait)
{
    CHECK(sley_start(sley_then(wait, count_firing, NULL)) == 0);
}

static double timer_rearm(long n)
{
    static sley_timer timers[MILLION];
    sley_ns now = sley_now();
    for (long i = 0; i < MILLION; i++) {
        sley_timer_expires_at(&timers[i], now + SLEY_US(far_delay_us()));
        start_handler(sley_timer_wait(&timers[i]));
    }
    int64_t t = now_ns();
    for (long i = 0; i < n; i += BATCH) {
        now = sley_now();
        for (int j = 0; j < BATCH; j++) {
            sley_timer *timer = &timers[random_below(MILLION)];
            sley_timer_move(timer, now + SLEY_US(far_delay_us()));
        }
        CHECK(sley_poll() >= 0);
    }
    double ns = ns_per_op(t, n);
    CHECK(count == 0);
    for (long i = 0; i < MILLION; i++)
        CHECK(sley_timer_cancel(&timers[i]) == 1);
    return ns;
}

static double timer_fire(long n)
{
    int64_t t = cpu_ns();
    sley_ns now = sley_now();
    for (long i = 0; i < n; i++)
        start_handler(sley_sleep_until(now + SLEY_US(near_delay_us())));
    CHECK(sley_run() >= 0 && count == n);
    return average(cpu_ns() - t, n);
}

static double timer_late(long n)
{
    double *late = calloc((size_t)n, sizeof *late);
    CHECK(late);
    for (long i = 0; i < n; i++) {
        int64_t t = now_ns();
        CHECK(sley_await(sley_sleep(SLEY_US(200))) == 0);
        late[i] = ns_per_op(t, 1) / 1e3 - 200;
        CHECK(late[i] >= 0);
    }
    double us = median(late, n);
    free(late);
    return us;
}

static ssize_t sleeper(void *unused)
{
    count_firing(sley_await(sley_sleep(SLEY_S(3600))), unused);
    return 0;
}

static void park_task(void) { CHECK(sley_start(sley_task(sleeper, NULL)) == 0); }
static void park_handler(void) { start_handler(sley_sleep(SLEY_S(3600))); }

static double bytes_for_each(void (*park)(void), long n)
{
    long before = rss_bytes();
    for (long i = 0; i < n; i++)
        park();
    CHECK(sley_poll() >= 0 && count == 0);
    return average(rss_bytes() - before, n);
}

static double idle_task(long n) { return bytes_for_each(park_task, n); }
static double idle_handler(long n) { return bytes_for_each(park_handler, n); }

const bench_case time_cases[] = {
    {"timer-rearm", .measure = timer_rearm},   {"timer-fire", .measure = timer_fire},
    {"timer-late", .measure = timer_late},     {"idle-task", .measure = idle_task},
    {"idle-handler", .measure = idle_handler}, {0},
};
