/* Publishing and subscribing on a real server. */
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Gives "PATTERN/CHANNEL/DATA", or an errno's name. */
static const char *receive(sley_redis *r)
{
    static char text[64];
    sley_redis_message *m;
    ssize_t result = sley_await(sley_redis_receive(r, &m));
    if (result < 0) {
        assert_null(m);
        return error_name(result);
    }
    snprintf(text, sizeof text, "%s/%s/%s", m->pattern.text ? m->pattern.text : "", m->channel.text,
             m->data.text);
    sley_redis_message_free(m);
    return text;
}

static void messages_come_in_order_while_commands_go_on(void **state)
{
    sley_redis *r = ((struct fixture *)*state)->client;
    assert_answer("['subscribe' 'b' 2]", r, "SUBSCRIBE", "a", "b");
    assert_answer("['psubscribe' 'c*' 3]", r, "PSUBSCRIBE", "c*");
    assert_answer("1", r, "PUBLISH", "a", "one");
    assert_answer("1", r, "PUBLISH", "cat", "two");
    assert_answer("['unsubscribe' 'a' 2]", r, "UNSUBSCRIBE", "a");
    assert_answer("0", r, "PUBLISH", "a", "unheard");
    assert_answer("1", r, "PUBLISH", "b", "");
    assert_string_equal(receive(r), "/a/one");
    assert_string_equal(receive(r), "c*/cat/two");
    assert_string_equal(receive(r), "/b/");
}

static void only_the_receive_that_wins_takes_a_message(void **state)
{
    sley_redis *r = ((struct fixture *)*state)->client;
    sley_redis_message *first, *second;
    assert_answer("['subscribe' 'a' 1]", r, "SUBSCRIBE", "a");
    assert_int_equal(park_then_cancel(sley_redis_receive(r, &first)), -ECANCELED);
    sley_future *race =
        sley_spawn(sley_any_of(sley_redis_receive(r, &first), sley_redis_receive(r, &second)));
    assert_int_equal(
        sley_await(sley_redis_transaction(r, NULL, SLEY_REDIS_ARGS("PUBLISH", "a", "1"),
                                          SLEY_REDIS_ARGS("PUBLISH", "a", "2"))),
        0);
    assert_int_equal(join_and_release(race), 0);
    assert_string_equal(first->data.text, "1");
    assert_null(second);
    sley_redis_message_free(first);
    assert_string_equal(receive(r), "/a/2");
}

static void a_refused_channel_leaves_the_replies_aligned(void **state)
{
    struct fixture *f = *state;
    assert_answer("+OK", f->other, "ACL", "SETUSER", "default", "resetchannels", "&open*");
    assert_contains(ask(f->client, "SUBSCRIBE", "open1", "shut", "open2"), "EREMOTEIO NOPERM");
    assert_answer("['subscribe' 'open3' 3]", f->client, "SUBSCRIBE", "open3");
}

static void subscriptions_are_renewed_and_the_gap_is_reported(void **state)
{
    struct fixture *f = *state;
    sley_redis *r = f->client;
    assert_contains(ask(r, "SUBSCRIBE", "a", "b", "dropped", "a"), " 3]");
    assert_contains(ask(r, "PSUBSCRIBE", "c*", "d*"), " 5]");
    assert_contains(ask(r, "UNSUBSCRIBE", "dropped", "unknown"), " 4]");
    assert_contains(ask(r, "PUNSUBSCRIBE", "d*"), " 3]");
    daemon_kill(&f->server);
    assert_string_equal(receive(r), "ECONNRESET");
    daemon_start(&f->server);
    assert_string_equal(receive(r), "ERESTART");
    assert_answer("0", r, "PUBLISH", "dropped", "x");
    assert_answer("1", r, "PUBLISH", "b", "1");
    assert_answer("1", r, "PUBLISH", "cat", "2");
    assert_string_equal(receive(r), "/b/1");
    assert_string_equal(receive(r), "c*/cat/2");
}

static void a_subscription_that_is_now_forbidden_does_not_stop_the_others(void **state)
{
    struct fixture *f = *state;
    assert_contains(ask(f->client, "SUBSCRIBE", "open", "shut"), " 2]");
    assert_answer("+OK", f->other, "ACL", "SETUSER", "default", "resetchannels", "&open");
    assert_string_equal(receive(f->client), "ECONNRESET");
    assert_string_equal(receive(f->client), "ERESTART");
    assert_string_equal(receive(f->client), "EACCES");
    assert_answer("1", f->other, "PUBLISH", "open", "still");
    assert_string_equal(receive(f->client), "/open/still");
}

enum { FLOOD = 400 };

/* 20 MB, in messages that begin with their number. */
static void flood(struct fixture *f)
{
    reopen(f, f->address, (sley_redis_options){.max_backlog = 200000});
    assert_answer("+OK", f->other, "CONFIG", "SET", "client-output-buffer-limit", "pubsub 0 0 0");
    assert_answer("['subscribe' 'a' 1]", f->client, "SUBSCRIBE", "a");
    assert_answer("nil", f->other, "EVAL",
                  "for i = 1, 400 do redis.call('PUBLISH', 'a', i .. string.rep(' ', 50000)) end",
                  "0");
}

static void a_slow_subscriber_holds_little_and_misses_nothing(void **state)
{
    struct fixture *f = *state;
    flood(f);
    sley_await(sley_sleep(SLEY_MS(200)));
    const char *held = strstr(ask(f->other, "CLIENT", "LIST", "TYPE", "pubsub"), "omem=");
    assert_true(held && strtol(held + strlen("omem="), NULL, 10) > 4000000);
    for (long i = 1; i <= FLOOD; i++)
        assert_int_equal(strtol(receive(f->client) + strlen("/a/"), NULL, 10), i);
}

static void a_reply_gets_past_a_full_backlog_and_the_loss_is_reported(void **state)
{
    struct fixture *f = *state;
    flood(f);
    assert_answer("['subscribe' 'b' 2]", f->client, "SUBSCRIBE", "b");
    assert_answer("1", f->other, "PUBLISH", "b", "later");
    long kept = 0;
    for (const char *text; strcmp(text = receive(f->client), "ENOBUFS") != 0;)
        assert_int_equal(strtol(text + strlen("/a/"), NULL, 10), ++kept);
    assert_in_range(kept, 4, 5);
    assert_string_equal(receive(f->client), "/b/later");
}

RUN_TESTS(redis_test(messages_come_in_order_while_commands_go_on),
          redis_test(only_the_receive_that_wins_takes_a_message),
          redis_test(a_refused_channel_leaves_the_replies_aligned),
          redis_test(subscriptions_are_renewed_and_the_gap_is_reported),
          redis_test(a_subscription_that_is_now_forbidden_does_not_stop_the_others),
          redis_test(a_slow_subscriber_holds_little_and_misses_nothing),
          redis_test(a_reply_gets_past_a_full_backlog_and_the_loss_is_reported))
