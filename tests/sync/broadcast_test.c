/* Broadcasts. */
#include "support/harness.h"

static sley_broadcast *b;

static sley_subscription *subscribe(void)
{
    sley_subscription *s;
    check_equal(sley_broadcast_subscribe(&s, b), 0);
    return s;
}

static int try_send(long number) { return sley_broadcast_try_send(b, &number, sizeof number); }

/* Gives the number, or the failure. */
static long next(sley_subscription *s)
{
    long number;
    ssize_t result = sley_await(sley_subscription_recv(s, &number, sizeof number));
    return result == sizeof number ? number : (long)result;
}

static void subscribers_get_whole_messages_from_their_start_to_the_close(void **state)
{
    (void)state;
    char text[6] = {0};
    assert_int_equal(sley_broadcast_create(&b, 5, 2, SLEY_BROADCAST_WAIT), 0);
    assert_int_equal(sley_broadcast_try_send(b, "early", 5), 0);
    sley_subscription *s = subscribe();
    assert_int_equal(sley_subscription_try_recv(s, text, 5), -EAGAIN);
    assert_int_equal(sley_await(sley_broadcast_send(b, "longer", 6)), -EMSGSIZE);
    assert_int_equal(sley_await(sley_broadcast_send(b, "hello", 5)), 0);
    assert_int_equal(sley_broadcast_try_send(b, NULL, 0), 0);
    sley_future *late = sley_spawn(sley_broadcast_send(b, "late", 4));
    sley_broadcast_close(b);
    assert_int_equal(join_and_release(late), -EPIPE);
    sley_broadcast_destroy(b);
    assert_int_equal(sley_subscription_try_recv(s, text, 4), -EMSGSIZE);
    assert_int_equal(sley_subscription_try_recv(s, text, 5), 5);
    assert_string_equal(text, "hello");
    assert_int_equal(sley_subscription_try_recv(s, NULL, 0), 0);
    assert_int_equal(next(s), -EPIPE);
    sley_subscription_destroy(s);
}

static void a_slow_subscriber_is_told_what_it_missed(void **state)
{
    (void)state;
    assert_int_equal(sley_broadcast_create(&b, sizeof(long), 3, SLEY_BROADCAST_OVERWRITE), 0);
    sley_subscription *slow = subscribe(), *fast = subscribe();
    for (long i = 0; i < 10; i++) {
        assert_int_equal(try_send(i), 0);
        assert_int_equal(next(fast), i);
    }
    assert_int_equal(next(slow), -ENOBUFS);
    assert_int_equal(sley_subscription_missed(slow), 7);
    for (long i = 7; i < 10; i++)
        assert_int_equal(next(slow), i);
    sley_subscription_destroy(slow);
    sley_subscription_destroy(fast);
    sley_broadcast_destroy(b);
}

static void a_slow_subscriber_holds_senders_back_until_it_receives_or_leaves(void **state)
{
    (void)state;
    assert_int_equal(sley_broadcast_create(&b, sizeof(long), 1, SLEY_BROADCAST_WAIT), 0);
    sley_subscription *slow = subscribe(), *fast = subscribe();
    assert_int_equal(try_send(0), 0);
    for (long i = 1; i <= 2; i++) {
        assert_int_equal(next(fast), i - 1);
        assert_int_equal(try_send(i), -EAGAIN);
        sley_future *sender = sley_spawn(sley_broadcast_send(b, &i, sizeof i));
        if (i == 1)
            assert_int_equal(next(slow), 0);
        else
            sley_subscription_destroy(slow);
        assert_int_equal(join_and_release(sender), 0);
    }
    assert_int_equal(next(fast), 2);
    sley_subscription_destroy(fast);
    sley_broadcast_destroy(b);
}

static void of_two_receives_in_a_race_only_the_winner_takes(void **state)
{
    (void)state;
    assert_int_equal(sley_broadcast_create(&b, sizeof(long), 1, SLEY_BROADCAST_WAIT), 0);
    sley_subscription *winner = subscribe(), *loser = subscribe();
    long got[2] = {0};
    sley_future *race =
        sley_spawn(sley_any_of(sley_subscription_recv(winner, &got[0], sizeof(long)),
                               sley_subscription_recv(loser, &got[1], sizeof(long))));
    assert_int_equal(try_send(7), 0);
    assert_int_equal(join_and_release(race), 0);
    assert_true(got[0] == 7 && got[1] == 0);
    assert_int_equal(next(loser), 7);
    sley_subscription_destroy(winner);
    sley_subscription_destroy(loser);
    sley_broadcast_destroy(b);
}

enum { MESSAGES = 300 };

static ssize_t account_for_every_message(void *s)
{
    long expected = 0;
    for (long got; (got = next(s)) != -EPIPE;) {
        if (got == -ENOBUFS)
            expected += (long)sley_subscription_missed(s);
        else
            check_equal(got, expected++);
    }
    check_equal(expected, MESSAGES);
    ssize_t missed = (ssize_t)sley_subscription_missed(s);
    sley_subscription_destroy(s);
    return missed;
}

static ssize_t subscribe_here(void *out) { return sley_broadcast_subscribe(out, b); }

/* Gives how many subscribers missed something. Each receives on whichever thread it is given. */
static int broadcast_to_threads(sley_broadcast_policy policy)
{
    sley_pool *pool;
    sley_future *subscribers[12];
    assert_int_equal(sley_pool_create(&pool, 3), 0);
    assert_int_equal(sley_broadcast_create(&b, sizeof(long), 8, policy), 0);
    sley_executor *there = sley_pool_executor(pool);
    for (size_t i = 0; i < COUNT_OF(subscribers); i++) {
        sley_subscription *s;
        sley_op *join = sley_task(subscribe_here, (void *)&s);
        assert_int_equal(sley_await(i % 2 ? join : sley_on(there, join)), 0);
        subscribers[i] = sley_spawn(sley_on(there, sley_task(account_for_every_message, s)));
    }
    for (long i = 0; i < MESSAGES; i++)
        assert_int_equal(sley_await(sley_broadcast_send(b, &i, sizeof i)), 0);
    sley_broadcast_destroy(b);
    int behind = 0;
    for (size_t i = 0; i < COUNT_OF(subscribers); i++)
        behind += join_and_release(subscribers[i]) != 0;
    sley_pool_destroy(pool);
    return behind;
}

static void subscribers_on_other_threads_account_for_every_message(void **state)
{
    (void)state;
    assert_int_equal(broadcast_to_threads(SLEY_BROADCAST_WAIT), 0);
    (void)broadcast_to_threads(SLEY_BROADCAST_OVERWRITE);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    sley_subscription *s;
    assert_int_equal(sley_broadcast_create(&b, SIZE_MAX, 1, SLEY_BROADCAST_WAIT), -ENOMEM);
    assert_int_equal(sley_broadcast_create(&b, 1, SIZE_MAX, SLEY_BROADCAST_WAIT), -ENOMEM);
    assert_int_equal(sley_broadcast_create(&b, 1, 0, SLEY_BROADCAST_WAIT), -EINVAL);
    assert_int_equal(sley_broadcast_subscribe(&s, b), -EINVAL);
    assert_int_equal(sley_broadcast_create(&b, 1, 1, SLEY_BROADCAST_WAIT), 0);
    s = subscribe();
    assert_int_equal(sley_broadcast_try_send(b, NULL, 1), -EINVAL);
    assert_int_equal(sley_await(sley_subscription_recv(s, NULL, 1)), -EINVAL);
    assert_int_equal(log_take("broadcast"), 4);
    sley_subscription_destroy(s);
    sley_broadcast_destroy(b);
}

RUN_TESTS(cmocka_unit_test(subscribers_get_whole_messages_from_their_start_to_the_close),
          cmocka_unit_test(a_slow_subscriber_is_told_what_it_missed),
          cmocka_unit_test(a_slow_subscriber_holds_senders_back_until_it_receives_or_leaves),
          cmocka_unit_test(of_two_receives_in_a_race_only_the_winner_takes),
          cmocka_unit_test(subscribers_on_other_threads_account_for_every_message),
          cmocka_unit_test(bad_arguments_are_refused))
