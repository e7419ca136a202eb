/* Very many ops at once. Work that grew faster than the job would trip the watchdog. */
#include "support/steps.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MIB(n) ((size_t)(n) << 20)

enum {
    MANY = UNDER_SANITIZER ? 50000 : 1000000,
    /* ThreadSanitizer keeps a megabyte for each stack, and allows some 8,000. */
    MANY_TASKS = UNDER_TSAN   ? 300
                 : UNDER_ASAN ? 5000
                              : FEWER_IF_SLOW(100000),
    /* Where every guard costs a mapping, the kernel's default limit allows some 32,000. */
    TASKS_ON_ANY_KERNEL = MANY_TASKS < 20000 ? MANY_TASKS : 20000,
};

typedef sley_op *combinator(sley_op *const ops[], size_t n);

static sley_op *combine_many(combinator *combine, sley_op *(*make)(void), sley_op *last)
{
    sley_op **ops = calloc(MANY, sizeof *ops);
    assert_non_null(ops);
    for (size_t i = 0; i < MANY - 1; i++)
        ops[i] = make();
    ops[MANY - 1] = last;
    sley_op *op = combine(ops, MANY);
    free(ops);
    return op;
}

static sley_op *gives_zero(void) { return gives(0); }

static void combinators_take_a_million_children(void **state)
{
    (void)state;
    assert_int_equal(run_in_task(combine_many(sley_all_of_n, sley_yield, gives(-EIO))), -EIO);
    assert_int_equal(run_in_task(combine_many(sley_any_of_n, never, sley_yield())), MANY - 1);
    assert_int_equal(run_in_task(combine_many(sley_sequence_n, gives_zero, gives(7))), 7);
    assert_int_equal(park_then_cancel(combine_many(sley_all_ok_n, never, never())), -ECANCELED);
}

static void count_success(ssize_t result, void *count) { *(int *)count += result == 0; }

static void count_cancelled(ssize_t result, void *count) { *(int *)count += result == -ECANCELED; }

static void start_many_waits(void *count)
{
    for (size_t i = 0; i < MANY; i++)
        check_equal(sley_start(sley_then(never(), count_cancelled, count)), 0);
    sley_scope_cancel(0);
}

static void scope_cancels_a_million_children(void **state)
{
    (void)state;
    int cancelled = 0;
    assert_int_equal(sley_await(sley_scope(calls(start_many_waits, &cancelled))), 0);
    assert_int_equal(cancelled, MANY);
}

static void million_timers_all_fire(void **state)
{
    (void)state;
    int fired = 0;
    sley_ns base = sley_now();
    for (size_t i = 0; i < MANY; i++) {
        sley_op *wait = sley_sleep_until(base + (sley_ns)random_below(SLEY_MS(500)));
        assert_int_equal(sley_start(sley_then(wait, count_success, &fired)), 0);
    }
    assert_int_equal(sley_run(), MANY);
    assert_int_equal(fired, MANY);
}

static void million_timers_due_within_a_microsecond_all_fire(void **state)
{
    (void)state;
    sley_ns base = sley_now() + SLEY_MS(200);
    for (size_t i = 0; i < MANY; i++)
        assert_int_equal(sley_start(sley_sleep_until(base + (sley_ns)random_below(1000))), 0);
    assert_int_equal(sley_await(sley_scope_wait()), 0);
    assert_true(sley_now() >= base);
}

static void many_wall_timers_all_fire(void **state)
{
    (void)state;
    int fired = 0;
    sley_ns base = sley_wall_now();
    for (size_t i = 0; i < MANY / 5; i++) {
        sley_op *wait = sley_sleep_until_wall(base + (sley_ns)random_below(SLEY_MS(200)));
        assert_int_equal(sley_start(sley_then(wait, count_success, &fired)), 0);
    }
    assert_int_equal(sley_run(), MANY / 5);
    assert_int_equal(fired, MANY / 5);
}

static void million_keys_that_differ_only_in_high_bits_each_find_their_waiter(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < MANY; i++)
        assert_int_equal(sley_start(sley_key_wait(i << 40)), 0);
    for (uint64_t i = 0; i < MANY; i++)
        assert_int_equal(sley_key_notify(i << 40, 0), 1);
}

static void million_waiters_share_one_key_event_or_timer(void **state)
{
    (void)state;
    sley_event event = {0};
    sley_timer timer = {0};
    sley_timer_expires_after(&timer, AGES);
    int woken = 0;
    for (size_t i = 0; i < MANY / 3; i++) {
        sley_op *all =
            sley_all_of(sley_key_wait(1), sley_event_wait(&event), sley_timer_wait(&timer));
        assert_int_equal(sley_start(sley_then(all, count_success, &woken)), 0);
    }
    for (uint64_t other = 2; other < MANY; other++)
        assert_int_equal(sley_key_notify(other, 0), 0);
    assert_int_equal(sley_key_notify(1, 0), MANY / 3);
    sley_event_set(&event, 0);
    sley_timer_move(&timer, 0);
    assert_true(sley_run() > 0);
    assert_int_equal(woken, MANY / 3);
}

struct chain {
    int depth;
    int unwound;
    bool innermost_waits;
};

/* Where stacks run out, the chain ends there. */
static ssize_t nest_tasks(void *arg)
{
    struct chain *chain = arg;
    int level = ++chain->depth;
    ssize_t result = -ENOMEM;
    if (level < MANY_TASKS) {
        sley_op *inner = sley_stack_size(0, sley_task(nest_tasks, chain));
        result = sley_await(level % 2 ? sley_scope(inner) : sley_all_of(inner));
    }
    if (result == -ENOMEM) {
        chain->innermost_waits = true;
        result = sley_await(never());
    }
    check_equal(level, chain->depth - chain->unwound++);
    return result;
}

static void deep_chain_of_tasks_is_cancelled_from_the_inside_out(void **state)
{
    (void)state;
    struct chain chain = {0};
    sley_future *future = sley_spawn(sley_stack_size(0, sley_task(nest_tasks, &chain)));
    run_until(chain.innermost_waits);
    assert_int_equal(sley_future_stop(future), -ECANCELED);
    sley_future_release(future);
    assert_int_equal(chain.unwound, chain.depth);
    if (log_take("max_map_count") == 0)
        assert_int_equal(chain.depth, MANY_TASKS);
    assert_true(chain.depth >= TASKS_ON_ANY_KERNEL);
}

static void open_next_scope(ssize_t result, void *left)
{
    check_equal(result, 0);
    sley_op *next =
        --*(int *)left > 0 ? sley_scope(sley_then(gives(0), open_next_scope, left)) : never();
    check_equal(sley_start(next), 0);
}

static void deep_chain_of_scopes_is_cancelled_without_a_deep_stack(void **state)
{
    (void)state;
    int left = MANY / 5;
    sley_future *future = sley_spawn(sley_scope(sley_then(gives(0), open_next_scope, &left)));
    while (left > 0)
        assert_true(sley_poll() > 0);
    assert_int_equal(sley_future_stop(future), 0);
    sley_future_release(future);
}

static void long_chain_of_joins_ends_without_a_deep_stack(void **state)
{
    (void)state;
    sley_future *future = sley_spawn(sley_key_wait(1));
    for (size_t i = 0; i < MANY / 5; i++) {
        sley_future *next = sley_spawn(sley_join(future));
        sley_future_release(future);
        future = next;
    }
    assert_int_equal(sley_key_notify(1, 7), 1);
    assert_int_equal(join_and_release(future), 7);
}

static void check_memory_falls_to(size_t goal)
{
    for (int i = 0; i < 50 && resident_bytes() > goal; i++)
        check_equal(sley_await(sley_sleep(SLEY_MS(100))), 0);
    check(resident_bytes() <= goal);
}

static int burst_then_idle(const char *kind)
{
    check_equal(run_in_task(sley_sleep(1)), 0);
    size_t before = resident_bytes();
    bool tasks = kind[0] == 't';
    for (int i = 0; i < (tasks ? TASKS_ON_ANY_KERNEL : MANY); i++)
        check_equal(sley_start(tasks ? in_task(sley_key_wait(1)) : sley_key_wait(1)), 0);
    size_t peak = resident_bytes();
    check(peak > before + MIB(32));
    sley_key_notify(1, 0);
    check(sley_run() >= 0);

    check_memory_falls_to(before + (peak - before) / 8);
    return 0;
}

/* The loop never runs again, so no trim comes. */
static int burst_then_leave(const char *unused)
{
    (void)unused;
    for (int i = 0; i < TASKS_ON_ANY_KERNEL; i++)
        check_equal(sley_start(in_task(sley_key_wait(1))), 0);
    size_t peak = resident_bytes();
    sley_key_notify(1, 0);
    check(sley_run() >= 0);
    check(resident_bytes() < peak - (size_t)(TASKS_ON_ANY_KERNEL - 16384) * 2048);
    return 0;
}

static char large_message[MIB(12)];

/* Buffers the message in `count` streams at once, and keeps it for a `pause`. Gives what was
 * resident before, with the 4 MiB of a ring's own buffers and some slack. */
static size_t buffer_in_streams(size_t count, sley_ns pause)
{
    sley_stream *in[16], *out;
    memset(large_message, 1, sizeof large_message);
    size_t before = resident_bytes();
    for (size_t i = 0; i < count; i++) {
        check_equal(sley_stream_pair(&in[i], &out), 0);
        const void *data;
        sley_op *write = sley_write(out, large_message, sizeof large_message);
        sley_op *peek = sley_peek(in[i], &data, sizeof large_message);
        check_equal(sley_await(sley_all_ok(peek, write)), 0);
        sley_stream_close(out);
    }
    check_equal(sley_await(sley_sleep(pause)), 0);
    for (size_t i = 0; i < count; i++)
        sley_stream_close(in[i]);
    return before + MIB(6);
}

static int buffer_then_idle(const char *unused)
{
    (void)unused;
    size_t goal = buffer_in_streams(1, 0);
    for (int round = 0; round < 2; round++)
        (void)buffer_in_streams(1, 0);
    check_memory_falls_to(goal);
    return 0;
}

static int buffer_then_only_poll(const char *unused)
{
    (void)unused;
    size_t goal = buffer_in_streams(1, SLEY_MS(400)); /* By then no trim is due. */
    for (sley_ns end = sley_now() + SLEY_S(5); resident_bytes() > goal && sley_now() < end;)
        check(sley_poll() >= 0);
    check(resident_bytes() <= goal);
    return 0;
}

static int buffer_then_leave(const char *unused)
{
    (void)unused;
    size_t goal = buffer_in_streams(12, 0) + MIB(64);
    check(resident_bytes() <= goal);
    return 0;
}

enum { WORKERS = 4 };

static void discard_some(void *ops)
{
    for (sley_op **op = ops; *op; op++)
        sley_discard(*op);
}

/* Each thread is left with a cache of records that lie all over the burst's memory. */
static int scatter_then_idle(const char *unused)
{
    (void)unused;
    enum { SHARE = MANY / WORKERS };
    static sley_op *ops[WORKERS][SHARE + 1];
    memset((void *)ops, 0, sizeof ops);
    sley_pool *pools[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        check_equal(sley_pool_create(&pools[i], 1), 0);
    size_t before = resident_bytes();
    for (size_t i = 0; i < MANY; i++) {
        sley_op **place = ops[i % WORKERS];
        size_t other = random_below(i / WORKERS + 1);
        place[i / WORKERS] = place[other];
        place[other] = sley_key_wait(1);
    }
    size_t peak = resident_bytes();
    for (size_t i = 0; i < WORKERS; i++)
        check_equal(sley_post(sley_pool_executor(pools[i]), discard_some, (void *)ops[i]), 0);
    check_memory_falls_to(before + (peak - before) / 8);
    for (size_t i = 0; i < WORKERS; i++)
        sley_pool_destroy(pools[i]);
    return 0;
}

/* The burst's last records, one from each part of its memory, are freed well after the rest. */
static int straggle_then_idle(const char *unused)
{
    (void)unused;
    enum { EARLY = 1, LATE, ONE_IN = 1000 };
    check_equal(sley_await(sley_sleep(1)), 0);
    size_t before = resident_bytes();
    for (int i = 0; i < MANY; i++)
        check_equal(sley_start(sley_key_wait(i % ONE_IN ? EARLY : LATE)), 0);
    size_t peak = resident_bytes();
    sley_key_notify(EARLY, 0);
    check_equal(sley_await(sley_sleep(SLEY_MS(600))), 0);
    sley_key_notify(LATE, 0);
    check_memory_falls_to(before + (peak - before) / 8);
    return 0;
}

static void memory_goes_back_after_a_burst(void **state)
{
    (void)state;
    skip_if_emulated("keeps memory of its own for each mapping");
    if (UNDER_SANITIZER)
        skip(); /* They hold freed memory back. */
    const char *const kinds[] = {"tasks", "waits"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        assert_child_succeeds(burst_then_idle, kinds[i]);
    assert_child_succeeds(burst_then_leave, "");
    assert_child_succeeds(buffer_then_idle, "");
    assert_child_succeeds(buffer_then_only_poll, "");
    assert_child_succeeds(buffer_then_leave, "");
    assert_child_succeeds(scatter_then_idle, "");
    assert_child_succeeds(straggle_then_idle, "");
}

RUN_TESTS(cmocka_unit_test(combinators_take_a_million_children),
          cmocka_unit_test(scope_cancels_a_million_children),
          cmocka_unit_test(million_timers_all_fire),
          cmocka_unit_test(million_timers_due_within_a_microsecond_all_fire),
          cmocka_unit_test(many_wall_timers_all_fire),
          cmocka_unit_test(million_keys_that_differ_only_in_high_bits_each_find_their_waiter),
          cmocka_unit_test(million_waiters_share_one_key_event_or_timer),
          cmocka_unit_test(deep_chain_of_tasks_is_cancelled_from_the_inside_out),
          cmocka_unit_test(deep_chain_of_scopes_is_cancelled_without_a_deep_stack),
          cmocka_unit_test(long_chain_of_joins_ends_without_a_deep_stack),
          cmocka_unit_test(memory_goes_back_after_a_burst))
