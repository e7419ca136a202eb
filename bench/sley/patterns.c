/* Calls that are served on another thread: active objects and the blocking pool. */
#include "cases.h"

static _Alignas(64) long sum;
static _Alignas(64) sley_active *counter;

static ssize_t next_number(void *count, void *unused)
{
    (void)unused;
    return (*(long *)count)++;
}

static ssize_t call_counter(void *calls)
{
    for (long i = 0; i < as_number(calls); i++)
        sum += sley_await(sley_active_call(counter, next_number, NULL, NULL));
    return 0;
}

static ssize_t give_back(void *number) { return as_number(number); }

static ssize_t call_blocking(void *calls)
{
    for (long i = 0; i < as_number(calls); i++)
        CHECK(sley_await(sley_blocking(give_back, as_arg(i))) == i);
    sum += as_number(calls);
    return 0;
}

static double timed_callers(sley_task_fn *caller, int callers, long n)
{
    int64_t t = now_ns();
    for (int i = 0; i < callers; i++)
        CHECK(sley_start(sley_task(caller, as_arg(n / callers))) == 0);
    CHECK(sley_run() >= 0);
    return ns_per_op(t, n);
}

static double active_object(long n)
{
    static _Alignas(64) long count[8];
    CHECK(sley_active_create(&counter, count, NULL) == 0);
    double ns = timed_callers(call_counter, FAN, n);
    CHECK(sum == sum_below(n));
    return ns;
}

static double timed_blocking(int callers, long n)
{
    double ns = timed_callers(call_blocking, callers, n);
    CHECK(sum == n);
    return ns;
}

static double blocking(long n) { return timed_blocking(1, n); }
static double blocking_64(long n) { return timed_blocking(FAN, n); }

const bench_case pattern_cases[] = {
    {"active-object", .measure = active_object},
    {"blocking", .measure = blocking},
    {"blocking-64", .measure = blocking_64},
    {0},
};
