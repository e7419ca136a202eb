/* Channels and mutexes. */
#include "cases.h"

#include <pthread.h>

static sley_channel *channel;
static bool try_first;

static ssize_t produce(void *n)
{
    for (long i = 0; i < as_number(n); i++)
        if (!try_first || sley_channel_try_send(channel, &i) != 0)
            CHECK(sley_await(sley_channel_send(channel, &i)) == 0);
    return 0;
}

static ssize_t consume(void *n)
{
    long sum = 0;
    for (long i = 0, value = 0; i < as_number(n); i++, sum += value)
        if (!try_first || sley_channel_try_recv(channel, &value) != 0)
            CHECK(sley_await(sley_channel_recv(channel, &value)) == 0);
    CHECK(sum == sum_below(as_number(n)));
    return 0;
}

static void *await_op(void *op)
{
    CHECK(sley_await(op) == 0);
    return NULL;
}

/* Times two ops that do n operations in all, the second on a thread of its own. */
static double timed_on_two_threads(sley_op *here, sley_op *there, long n)
{
    pthread_t thread;
    int64_t t = now_ns();
    CHECK(pthread_create(&thread, NULL, await_op, there) == 0);
    await_op(here);
    CHECK(pthread_join(thread, NULL) == 0);
    return ns_per_op(t, n);
}

static double transfer(long n, bool two_threads, bool trying)
{
    try_first = trying;
    CHECK(sley_channel_create(&channel, sizeof(long), two_threads ? 1024 : 64) == 0);
    sley_op *consumer = sley_task(consume, as_arg(n)), *producer = sley_task(produce, as_arg(n));
    if (two_threads)
        return timed_on_two_threads(consumer, producer, n);
    int64_t t = now_ns();
    await_op(sley_all_of(consumer, producer));
    return ns_per_op(t, n);
}

static double one_thread(long n) { return transfer(n, false, true); }
static double two_threads(long n) { return transfer(n, true, true); }
static double one_thread_awaited(long n) { return transfer(n, false, false); }
static double two_threads_awaited(long n) { return transfer(n, true, false); }

static struct {
    _Alignas(64) long count;
    sley_mutex mutex;
} guarded;

static ssize_t count_under_lock(void *n)
{
    for (long i = 0; i < as_number(n); i++) {
        if (!sley_mutex_try_lock(&guarded.mutex))
            CHECK(sley_await(sley_mutex_lock(&guarded.mutex)) == 0);
        guarded.count++;
        sley_mutex_unlock(&guarded.mutex);
    }
    return 0;
}

static double mutex(long n)
{
    double ns = timed_on_two_threads(sley_task(count_under_lock, as_arg(n / 2)),
                                     sley_task(count_under_lock, as_arg(n / 2)), n);
    CHECK(guarded.count == n);
    return ns;
}

const bench_case sync_cases[] = {
    {"channel", .measure = one_thread},
    {"channel-mt", .measure = two_threads},
    {"channel-await", .measure = one_thread_awaited},
    {"channel-mt-await", .measure = two_threads_awaited},
    {"mutex", .measure = mutex},
    {0},
};
