/* A million waiters on one thing take time in proportion, whether served or cancelled. */
#include "support/steps.h"

#include <errno.h>
#include <stdlib.h>

enum {
    MANY = UNDER_SANITIZER ? 32768 : 1 << 20,
    GROWTH = 128,
    /* The large run misses the caches and maps fresh memory. Quadratic work would need GROWTH. */
    ALLOWANCE = 12,
};

static struct {
    sley_event event;
    sley_mutex mutex;
    sley_semaphore semaphore;
    sley_cond cond;
    sley_timer timer;
    sley_channel *channel;
    sley_future *future;
    sley_stream *reader, *writer;
    char byte;
} shared;

struct kind {
    void (*prepare)(void);
    sley_op *(*wait)(void);
    void (*serve)(size_t waiters);
};

static void nothing(void) {}

static sley_op *key_wait(void) { return sley_key_wait(1); }
static void key_serve(size_t n) { assert_int_equal(sley_key_notify(1, 0), n); }

static void event_prepare(void) { sley_event_reset(&shared.event); }
static sley_op *event_wait(void) { return sley_event_wait(&shared.event); }
static void event_serve(size_t n) { (void)n, sley_event_set(&shared.event, 0); }

static void unlock_if_taken(ssize_t result, void *mutex)
{
    if (result == 0)
        sley_mutex_unlock(mutex);
}

static void lock(void) { assert_true(sley_mutex_try_lock(&shared.mutex)); }
static void mutex_serve(size_t n) { (void)n, sley_mutex_unlock(&shared.mutex); }
static sley_op *mutex_wait(void)
{
    return sley_then(sley_mutex_lock(&shared.mutex), unlock_if_taken, &shared.mutex);
}

static sley_op *semaphore_wait(void) { return sley_semaphore_acquire(&shared.semaphore, 1); }
static void semaphore_serve(size_t n)
{
    while (n-- > 0)
        sley_semaphore_release(&shared.semaphore, 1);
}

static void unlock(void *mutex) { sley_mutex_unlock(mutex); }
static sley_op *cond_wait(void)
{
    sley_op *wait = sley_cond_wait(&shared.cond, &shared.mutex);
    return sley_finally(sley_sequence(sley_mutex_lock(&shared.mutex), wait), unlock, &shared.mutex);
}
static void cond_serve(size_t n)
{
    while (n-- > 0)
        sley_cond_notify_one(&shared.cond);
}

static void channel_fill(void) { assert_int_equal(sley_channel_try_send(shared.channel, ""), 0); }
static sley_op *channel_send(void) { return sley_channel_send(shared.channel, ""); }
static sley_op *channel_recv(void) { return sley_channel_recv(shared.channel, &shared.byte); }
static void receivers_serve(size_t n)
{
    while (n-- > 0)
        assert_int_equal(sley_await(channel_send()), 0);
}
static void senders_serve(size_t n)
{
    for (size_t i = 0; i <= n; i++)
        assert_int_equal(sley_await(channel_recv()), 0);
}

static void timer_prepare(void) { sley_timer_expires_after(&shared.timer, AGES); }
static sley_op *timer_wait(void) { return sley_timer_wait(&shared.timer); }
static void timer_serve(size_t n) { (void)n, sley_timer_move(&shared.timer, 0); }

static sley_op *timed_wait(void)
{
    return sley_timeout(AGES + (sley_ns)random_below((size_t)AGES), key_wait());
}

static void join_prepare(void) { shared.future = sley_spawn(key_wait()); }
static sley_op *join_wait(void) { return sley_join(shared.future); }
static void join_serve(size_t n)
{
    (void)n, key_serve(1);
    sley_future_release(shared.future);
}

static sley_op *read_wait(void) { return sley_read(shared.reader, &shared.byte, 1); }
static void read_serve(size_t n)
{
    static const char bytes[MANY];
    assert_int_equal(sley_await(sley_write(shared.writer, bytes, n)), n);
}

/* `n` wait at once. Half are the children of one all_of, and are cancelled with it. A quarter are
 * cancelled one by one from the far end, and the rest are served. */
static sley_ns time_of(const struct kind *kind, size_t n)
{
    size_t half = n / 2;
    sley_future **futures = calloc(half, sizeof *futures);
    sley_op **children = calloc(half, sizeof *children);
    assert_true(futures && children);
    sley_ns start = process_cpu_time();
    kind->prepare();
    for (size_t i = 0; i < half; i++) {
        futures[i] = sley_spawn(kind->wait());
        children[i] = kind->wait();
    }
    sley_future *all = sley_spawn(sley_all_of_n(children, half));
    for (size_t i = half; i > 0; i -= 2)
        sley_future_cancel(futures[i - 1]);
    assert_int_equal(sley_future_stop(all), -ECANCELED);
    sley_future_release(all);
    kind->serve(half / 2);
    for (size_t i = 0; i < half; i++) {
        ssize_t result = join_and_release(futures[i]);
        assert_true(i % 2 ? result == -ECANCELED : result >= 0);
    }
    sley_ns spent = process_cpu_time() - start;
    free((void *)futures);
    free((void *)children);
    return spent;
}

/* Windows counts processor time in ticks of 10 ms or more, which is longer than the small run. */
static sley_ns mean_time_of(const struct kind *kind, size_t n)
{
    const sley_ns enough = HAS_POSIX ? 0 : SLEY_MS(200);
    sley_ns total = 0, runs = 0;
    for (; runs == 0 || total < enough; runs++)
        total += time_of(kind, n);
    return total / runs;
}

static void assert_in_proportion(struct kind kind)
{
    watchdog_set(100);
    assert_int_equal(sley_channel_create(&shared.channel, 1, 1), 0);
    assert_int_equal(sley_stream_pair(&shared.reader, &shared.writer), 0);
    sley_ns few = mean_time_of(&kind, MANY / GROWTH), many = time_of(&kind, MANY);
    assert_in_range(many, 0, few * GROWTH * ALLOWANCE);
    sley_stream_close(shared.reader);
    sley_stream_close(shared.writer);
    sley_channel_destroy(shared.channel);
}

#define GROWTH_TEST(name, ...)                            \
    static void name(void **state)                        \
    {                                                     \
        (void)state;                                      \
        assert_in_proportion((struct kind){__VA_ARGS__}); \
    }

GROWTH_TEST(waiters_on_a_key, nothing, key_wait, key_serve)
GROWTH_TEST(waiters_on_an_event, event_prepare, event_wait, event_serve)
GROWTH_TEST(waiters_on_a_mutex, lock, mutex_wait, mutex_serve)
GROWTH_TEST(waiters_on_a_semaphore, nothing, semaphore_wait, semaphore_serve)
GROWTH_TEST(waiters_on_a_condition, nothing, cond_wait, cond_serve)
GROWTH_TEST(receivers_on_a_channel, nothing, channel_recv, receivers_serve)
GROWTH_TEST(senders_on_a_channel, channel_fill, channel_send, senders_serve)
GROWTH_TEST(waiters_on_a_timer, timer_prepare, timer_wait, timer_serve)
GROWTH_TEST(waiters_with_a_timer_each, nothing, timed_wait, key_serve)
GROWTH_TEST(waiters_on_a_future, join_prepare, join_wait, join_serve)
GROWTH_TEST(readers_of_a_stream, nothing, read_wait, read_serve)

RUN_TESTS(cmocka_unit_test(waiters_on_a_key), cmocka_unit_test(waiters_on_an_event),
          cmocka_unit_test(waiters_on_a_mutex), cmocka_unit_test(waiters_on_a_semaphore),
          cmocka_unit_test(waiters_on_a_condition), cmocka_unit_test(receivers_on_a_channel),
          cmocka_unit_test(senders_on_a_channel), cmocka_unit_test(waiters_on_a_timer),
          cmocka_unit_test(waiters_with_a_timer_each), cmocka_unit_test(waiters_on_a_future),
          cmocka_unit_test(readers_of_a_stream))
