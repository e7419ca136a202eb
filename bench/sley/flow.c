/* Callbacks and tasks on one thread. */
#include "cases.h"

enum { REQUEST_KEY, EVENT_KEY, FAN_OUT = 10 };

static long count, sum;

static void post_next(void *executor)
{
    if (--count > 0)
        sley_post(executor, post_next, executor);
}

static double post(long n)
{
    sley_executor *here = sley_loop_executor(sley_this_loop());
    count = n;
    CHECK(sley_post(here, post_next, here) == 0);
    double ns = timed_run(n);
    CHECK(count == 0);
    return ns;
}

static ssize_t yielder(void *times)
{
    for (long i = 0; i < as_number(times); i++)
        count += sley_await(sley_yield()) == 0;
    return 0;
}

static ssize_t two_yielders(void *n)
{
    void *half = as_arg(as_number(n) / 2);
    return sley_await(sley_all_of(sley_task(yielder, half), sley_task(yielder, half)));
}

static double yield(long n)
{
    double ns = timed_task(two_yielders, n);
    CHECK(count == n);
    return ns;
}

static ssize_t identity(void *number) { return as_number(number); }

/* Awaiting the task itself would be a plain call, with no task to start. */
static ssize_t spawner(void *n)
{
    for (long i = 0; i < as_number(n); i++) {
        sley_future *child = sley_spawn(sley_task(identity, as_arg(i)));
        sum += sley_await(sley_join(child));
        sley_future_release(child);
    }
    return 0;
}

static double spawn(long n)
{
    double ns = timed_task(spawner, n);
    CHECK(sum == sum_below(n));
    return ns;
}

static ssize_t park_once(void *number)
{
    CHECK(sley_await(sley_key_wait(EVENT_KEY)) == 0);
    sum += as_number(number);
    return 0;
}

static ssize_t batch_spawner(void *n)
{
    for (long base = 0; base < as_number(n); base += BATCH) {
        for (long i = base; i < base + BATCH; i++)
            CHECK(sley_start(sley_task(park_once, as_arg(i))) == 0);
        CHECK(sley_key_notify(EVENT_KEY, 0) == BATCH);
        CHECK(sley_await(sley_scope_wait()) == 0 && sum == sum_below(base + BATCH));
    }
    return 0;
}

static double spawn_park(long n)
{
    double ns = timed_task(batch_spawner, n);
    CHECK(sum == sum_below(n));
    return ns;
}

typedef struct {
    long first, size, sum;
} subtree;

static ssize_t skynet_node(void *arg)
{
    subtree *tree = arg;
    if (tree->size == 1) {
        tree->sum = tree->first;
        return 0;
    }
    subtree parts[FAN_OUT];
    sley_op *children[FAN_OUT];
    long size = tree->size / FAN_OUT;
    for (int i = 0; i < FAN_OUT; i++) {
        parts[i] = (subtree){tree->first + i * size, size, 0};
        children[i] = sley_task(skynet_node, &parts[i]);
    }
    ssize_t result = sley_await(sley_all_of_n(children, FAN_OUT));
    for (int i = 0; i < FAN_OUT; i++)
        tree->sum += parts[i].sum;
    return result;
}

static double skynet(long n)
{
    subtree root = {0, n, 0};
    int64_t t = now_ns();
    CHECK(sley_await(sley_task(skynet_node, &root)) == 0 && root.sum == sum_below(n));
    return ns_per_op(t, 1) / 1e6;
}

static ssize_t signaller(void *n)
{
    for (; count < as_number(n); count++)
        sley_key_notify(EVENT_KEY, sley_await(sley_key_wait(REQUEST_KEY)));
    return 0;
}

static ssize_t wait_with_timeout(void *n)
{
    for (long i = 0; i < as_number(n); i++) {
        sley_key_notify(REQUEST_KEY, i);
        CHECK(sley_await(sley_timeout(SLEY_S(1), sley_key_wait(EVENT_KEY))) == i);
    }
    return 0;
}

static ssize_t wait_beside_sleep(void *n)
{
    for (long i = 0; i < as_number(n); i++) {
        sley_key_notify(REQUEST_KEY, i);
        CHECK(sley_await(sley_any_of(sley_key_wait(EVENT_KEY), sley_sleep(SLEY_S(1)))) == 0);
    }
    return 0;
}

static double timed_race(sley_task_fn *waiter, long n)
{
    CHECK(sley_start(sley_task(signaller, as_arg(n))) == 0);
    double ns = timed_task(waiter, n);
    CHECK(count == n);
    return ns;
}

static double race(long n) { return timed_race(wait_with_timeout, n); }
static double race_any(long n) { return timed_race(wait_beside_sleep, n); }

const bench_case flow_cases[] = {
    {"post", .measure = post},         {"yield", .measure = yield},
    {"spawn", .measure = spawn},       {"spawn-park", .measure = spawn_park},
    {"skynet", .measure = skynet},     {"race", .measure = race},
    {"race-any", .measure = race_any}, {0},
};
