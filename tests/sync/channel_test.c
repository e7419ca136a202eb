/* Bounded channels. */
#include "support/harness.h"
#include "support/refusal.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sley_channel *create(size_t item_size, size_t capacity)
{
    sley_channel *c;
    assert_int_equal(sley_channel_create(&c, item_size, capacity), 0);
    return c;
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    sley_channel *c;
    assert_int_equal(sley_channel_create(&c, 8, 0), -EINVAL);
    assert_logged_once("capacity");
    assert_int_equal(sley_channel_create(NULL, 8, 1), -EINVAL);
    assert_logged_once("a place");
    assert_int_equal(sley_channel_create(&c, SIZE_MAX / 2 + 1, 2), -ENOMEM);
    assert_null(c);
    sley_channel_destroy(c);

    c = create(1, 1);
    assert_int_equal(sley_await(sley_channel_send(c, NULL)), -EINVAL);
    assert_logged_once("NULL");
    assert_int_equal(sley_channel_try_send(c, "x"), 0);
    assert_int_equal(sley_channel_try_recv(c, NULL), -EINVAL);
    assert_logged_once("NULL");
    sley_channel_destroy(c);
}

static void it_is_a_queue_of_exactly_its_capacity_for_any_item_size(void **state)
{
    (void)state;
    static const size_t sizes[] = {1, 3, 4, 8, 12, 16, 100, 4096};
    static char model[8][4096], got[4097];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t size = sizes[i], capacity = 1 + random_below(7), sent = 0, received = 0;
        sley_channel *c = create(size, capacity);
        for (int step = 0; step < 5000; step++) {
            if (random_below(2)) {
                bool room = sent - received < capacity;
                random_fill(model[sent % 8], size);
                assert_int_equal(sley_channel_try_send(c, model[sent % 8]), room ? 0 : -EAGAIN);
                sent += room;
            } else if (received < sent) {
                got[size] = '!';
                assert_int_equal(sley_channel_try_recv(c, got), 0);
                assert_true(memcmp(got, model[received++ % 8], size) == 0 && got[size] == '!');
            } else {
                assert_int_equal(sley_channel_try_recv(c, got), -EAGAIN);
            }
        }
        sley_channel_destroy(c);
    }
}

static void running_receivers_leave_one_item_for_an_overtaken_waiter(void **state)
{
    (void)state;
    sley_channel *c = create(sizeof(uint64_t), 4);
    uint64_t sent = 0, received = 0, got, kept = 0;
    ssize_t result;
    start_into(&result, sley_channel_recv(c, &kept));
    assert_int_equal(sley_channel_try_send(c, &sent), 0);
    assert_int_equal(sley_channel_try_recv(c, &got), 0);
    let_others_run();

    for (int round = 0; round < 2000; round++) { /* Enough for the locks to favour this thread. */
        while (sley_channel_try_send(c, &sent) == 0)
            sent++;
        while (sley_channel_try_recv(c, &got) == 0)
            assert_int_equal(got, received++);
        assert_int_equal(received, sent - 1);
    }
    run_until(result != PENDING);
    assert_int_equal(result, 0);
    assert_int_equal(kept, received);
    sley_channel_destroy(c);
}

static void closing_fails_sends_and_lets_receivers_drain(void **state)
{
    (void)state;
    sley_channel *c = create(1, 1);
    char got = 0;
    assert_int_equal(sley_channel_try_send(c, "a"), 0);
    sley_future *waiting = sley_spawn(sley_channel_send(c, "b"));
    sley_channel_close(c);
    sley_channel_close(c);
    assert_int_equal(sley_await(sley_channel_recv(c, &got)), 0);
    assert_int_equal(join_and_release(waiting), -EPIPE);
    assert_int_equal(sley_channel_try_send(c, "c"), -EPIPE);
    assert_int_equal(sley_await(sley_channel_recv(c, &got)), -EPIPE);
    assert_int_equal(sley_channel_try_recv(c, &got), -EPIPE);
    assert_int_equal(got, 'a');
    sley_channel_destroy(c);
}

static void destroying_ends_the_waits_as_closing_does(void **state)
{
    (void)state;
    sley_channel *c = create(1, 4);
    char got[4] = {0};
    sley_future *waits[4];
    for (size_t i = 0; i < 4; i++)
        waits[i] = sley_spawn(sley_channel_recv(c, &got[i]));
    assert_int_equal(sley_channel_try_send(c, "a"), 0);
    sley_channel_destroy(c);
    sley_future_cancel(waits[0]);
    sley_future_cancel(waits[3]);
    assert_int_equal(join_and_release(waits[0]), -ECANCELED);
    assert_int_equal(join_and_release(waits[1]), 0);
    assert_int_equal(join_and_release(waits[2]), -EPIPE);
    assert_int_equal(join_and_release(waits[3]), -ECANCELED);
    assert_memory_equal(got, "\0a\0", 4);
}

enum { MESSAGES = 100000 };

static sley_event timer_won;

static void *send_numbers(void *c)
{
    for (size_t i = 0; i < MESSAGES; i++) {
        if (i == MESSAGES / 2) /* However slow the receiver is, it has to run dry. */
            sley_await(sley_event_wait(&timer_won));
        check_equal(sley_await(sley_channel_send(c, &i)), 0);
        if (i % 256 == 0)
            block_for(SLEY_US(1));
    }
    return NULL;
}

static void receives_that_race_a_short_timer_lose_nothing(void **state)
{
    (void)state;
    sley_channel *c = create(sizeof(size_t), 64);
    sley_event_reset(&timer_won);
    pthread_t sender = thread_start(send_numbers, c);
    size_t next = 0, timeouts = 0;
    while (next < MESSAGES) {
        size_t got = SIZE_MAX;
        ssize_t winner = sley_await(
            sley_any_of(sley_channel_recv(c, &got), sley_sleep((sley_ns)random_below(3000))));
        assert_int_equal(got, winner == 0 ? next++ : SIZE_MAX);
        if (winner == 1 && timeouts++ == 0)
            sley_event_set(&timer_won, 0);
    }
    thread_join(sender);
    assert_true(timeouts > 0);
    sley_channel_destroy(c);
}

enum { SIDE = 4, EACH = 6000 };

typedef struct message {
    size_t sender, number;
} message;

typedef struct party {
    sley_channel **channels; /* Two. */
    size_t id;
    uint64_t seed;
} party;

static atomic_uchar arrivals[SIDE][EACH];

static sley_op *impatiently(sley_op *op, uint64_t *seed)
{
    sley_ns moment = (sley_ns)random_below_from(seed, 20000);
    return moment % 2 ? op : sley_timeout(moment, op);
}

static void *send_to_either(void *arg)
{
    party *self = arg;
    for (message m = {self->id, 0}; m.number < EACH;) {
        sley_op *either = sley_any_ok(sley_channel_send(self->channels[0], &m),
                                      sley_channel_send(self->channels[1], &m));
        m.number += sley_await(impatiently(either, &self->seed)) >= 0;
    }
    return NULL;
}

static void *receive_from_either(void *arg)
{
    party *self = arg;
    size_t least[2][SIDE] = {0};
    for (ssize_t ends[2] = {0}; ends[0] != -EPIPE || ends[1] != -EPIPE;) {
        message m[2];
        sley_future *either = sley_spawn(impatiently(
            sley_any_ok(sley_into(&ends[0], sley_channel_recv(self->channels[0], m)),
                        sley_into(&ends[1], sley_channel_recv(self->channels[1], m + 1))),
            &self->seed));
        if (random_below_from(&self->seed, 4) == 0 && check_equal(sley_await(sley_yield()), 0))
            sley_future_cancel(either);
        ssize_t from = join_and_release(either);
        if (from < 0)
            continue;
        check(m[from].number >= least[from][m[from].sender]);
        least[from][m[from].sender] = m[from].number;
        arrivals[m[from].sender][m[from].number]++;
    }
    return NULL;
}

static void threads_that_give_up_at_random_deliver_each_item_once(void **state)
{
    (void)state;
    sley_channel *channels[] = {create(sizeof(message), 1), create(sizeof(message), 5)};
    party senders[SIDE], receivers[SIDE];
    pthread_t sending[SIDE], receiving[SIDE];
    for (size_t i = 0; i < SIDE; i++) {
        senders[i] = (party){channels, i, random_next()};
        receivers[i] = (party){channels, i, random_next()};
        sending[i] = thread_start(send_to_either, &senders[i]);
        receiving[i] = thread_start(receive_from_either, &receivers[i]);
    }
    for (size_t i = 0; i < SIDE; i++)
        thread_join(sending[i]);
    sley_channel_close(channels[0]);
    sley_channel_close(channels[1]);
    for (size_t i = 0; i < SIDE; i++)
        thread_join(receiving[i]);
    for (size_t i = 0; i < SIDE; i++)
        for (size_t j = 0; j < EACH; j++)
            assert_int_equal(arrivals[i][j], 1);
    sley_channel_destroy(channels[0]);
    sley_channel_destroy(channels[1]);
}

#define STREAM (sley_sim_seed() ? 30000U : UNDER_SANITIZER ? 300000U : 5000000U)

static void *send_stream(void *c)
{
    for (size_t i = 0; i < STREAM; i++)
        if (sley_channel_try_send(c, &i) != 0)
            check_equal(sley_await(sley_channel_send(c, &i)), 0);
    sley_channel_close(c);
    return NULL;
}

static void a_stream_between_two_threads_arrives_in_order(void **state)
{
    (void)state;
    sley_channel *c = create(sizeof(size_t), 3000);
    pthread_t sender = thread_start(send_stream, c);
    size_t next = 0;
    for (size_t got; sley_await(sley_channel_recv(c, &got)) == 0; next++)
        assert_int_equal(got, next);
    assert_int_equal(next, STREAM);
    sley_channel_destroy(c);
    thread_join(sender);
}

static void intrude(void *c)
{
    size_t mark = SIZE_MAX;
    check_equal(sley_channel_try_send(c, &mark), 0);
}

/* Thousands of calls in a row make this thread the favourite of both locks. */
static void be_joined_by_another_thread(int rounds)
{
    sley_pool *pool;
    check_equal(sley_pool_create(&pool, 1), 0);
    while (rounds-- > 0) {
        sley_channel *c;
        check_equal(sley_channel_create(&c, sizeof(size_t), 4), 0);
        bool intruded = false;
        for (size_t i = 0, got = 0; !intruded; i++) {
            if (i == 3000)
                check_equal(sley_post(sley_pool_executor(pool), intrude, c), 0);
            check_equal(sley_channel_try_send(c, &i), 0);
            check_equal(sley_channel_try_recv(c, &got), 0);
            intruded = got == SIZE_MAX;
            if (intruded)
                check_equal(sley_channel_try_recv(c, &got), 0);
            check_equal(got, i);
        }
        sley_channel_destroy(c);
    }
    sley_pool_destroy(pool);
}

static void a_thread_may_join_in_while_another_has_the_channel_to_itself(void **state)
{
    (void)state;
    be_joined_by_another_thread(100);
}

static int be_joined_without_membarrier(const char *arg)
{
    (void)arg;
    check(refuse_call(SYS_membarrier, EPERM));
    be_joined_by_another_thread(10);
    return 0;
}

static void it_works_in_a_sandbox_that_refuses_membarrier(void **state)
{
    (void)state;
    skip_if_emulated("has no seccomp");
    assert_child_succeeds(be_joined_without_membarrier, "");
}

static void trace_item(void *item, void *label) { trace("%s%d", (char *)label, *(int *)item); }

static void the_destructor_gets_the_items_that_are_left(void **state)
{
    (void)state;
    sley_channel *c;
    int item;
    assert_int_equal(sley_channel_create(&c, sizeof item, 3), 0);
    sley_channel_set_destructor(c, trace_item, (char[]){"left"});
    for (int i = 0; i < 5; i++) {
        assert_int_equal(sley_channel_try_send(c, &i), 0);
        if (i < 2)
            assert_int_equal(sley_channel_try_recv(c, &item), 0);
    }
    sley_channel_destroy(c);
    assert_trace("left2 left3 left4");
}

static ssize_t send_when_cancelled(void *c)
{
    int item = 1;
    check_equal(sley_await(sley_sleep(AGES)), -ECANCELED);
    check_equal(sley_await(sley_shield(AGES, sley_channel_send(c, &item))), 0);
    fputs("shielded\n", stderr);
    for (int i = 0; i < 2; i++)
        check_equal(sley_await(sley_timeout(AGES, sley_channel_send(c, &item))), -ECANCELED);
    return 0;
}

static int skip_sends(const char *unused)
{
    (void)unused;
    sley_channel *c;
    check_equal(sley_channel_create(&c, sizeof(int), 3), 0);
    check_equal(park_then_cancel(sley_task(send_when_cancelled, c)), 0);
    sley_channel_destroy(c);
    return 0;
}

static void debugging_points_out_a_skipped_send_once(void **state)
{
    (void)state;
    struct child child;
    setenv("SLEY_DEBUG", "1", 1);
    run_in_child(&child, skip_sends, "");
    unsetenv("SLEY_DEBUG");
    assert_int_equal(child.exit_code, 0);
    const char *report = strstr(child.output, "was skipped");
    assert_true(report && strstr(report + 1, "was skipped") == NULL);
    assert_true(report && strstr(report, "shielded\n") == NULL);
}

RUN_TESTS(cmocka_unit_test(the_destructor_gets_the_items_that_are_left),
          cmocka_unit_test(debugging_points_out_a_skipped_send_once),
          cmocka_unit_test(bad_arguments_are_refused),
          cmocka_unit_test(it_is_a_queue_of_exactly_its_capacity_for_any_item_size),
          cmocka_unit_test(running_receivers_leave_one_item_for_an_overtaken_waiter),
          cmocka_unit_test(closing_fails_sends_and_lets_receivers_drain),
          cmocka_unit_test(destroying_ends_the_waits_as_closing_does),
          cmocka_unit_test(receives_that_race_a_short_timer_lose_nothing),
          cmocka_unit_test(threads_that_give_up_at_random_deliver_each_item_once),
          cmocka_unit_test(a_stream_between_two_threads_arrives_in_order),
          cmocka_unit_test(a_thread_may_join_in_while_another_has_the_channel_to_itself),
          cmocka_unit_test(it_works_in_a_sandbox_that_refuses_membarrier))
