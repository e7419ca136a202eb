/* Rows for the Redis client. A second client, on another thread, acts and counts. */
#include "driver.h"

#include "support/daemon.h"

#include <sley/redis.h>

#include <stdio.h>
#include <stdlib.h>

static struct daemon server;
static sley_redis *client, *other;
static sley_redis_reply reply;
static sley_redis_message *message;
static sley_future *acting;
static char key[32];

static int set_up(void **state)
{
    (void)state;
    daemon_open(&server, "redis");
    daemon_start(&server);
    return sley_redis_create(&other, server.ports[0].address, NULL);
}

static int tear_down(void **state)
{
    (void)state;
    sley_redis_destroy(other);
    daemon_close(&server);
    return 0;
}

static int64_t number_from(sley_op *command)
{
    check_equal(sley_await(command), 0);
    int64_t number = reply.value.integer;
    sley_redis_reply_clear(&reply);
    return number;
}

#define ASK(...) number_from(sley_redis_command(client, &reply, __VA_ARGS__))
#define ACT(...) (acting = sley_spawn_on(elsewhere(), sley_redis_command(other, NULL, __VA_ARGS__)))

static void open_unconnected(void)
{
    static unsigned serial;
    (void)snprintf(key, sizeof key, "key%u", serial++);
    check_equal(sley_redis_create(&client, server.ports[0].address, NULL), 0);
}

static void open_connected(void)
{
    open_unconnected();
    (void)ASK("PING");
}

MAKER(make_command, sley_redis_command(client, LEND(reply), "INCRBY", key, "2"))

static sley_op *make_transaction(void)
{
    const sley_redis_args twice[] = {SLEY_REDIS_ARGS("INCR", key), SLEY_REDIS_ARGS("INCR", key)};
    return sley_redis_transaction_n(client, LEND(reply), twice, 2);
}

static void audit_count(ssize_t result)
{
    bool unknown = result == -EINPROGRESS;
    check_equal(reply.sent, unknown || took_effect(result, 0));
    check_equal(reply.value.type != SLEY_REDIS_NIL, result == 0);
    sley_redis_reply_clear(&reply);
    /* This reply must not be mistaken for the one that was abandoned. */
    int64_t count = ASK("INCRBY", key, "100") - 100;
    check(unknown ? count == 0 || count == 2 : count == (result == 0 ? 2 : 0));
    sley_redis_destroy(client);
}

static void push(void) { ACT("RPUSH", key, "item"); }
MAKER(make_pop,
      sley_redis_command_n(client, LEND(reply), (const char *[]){"BLPOP", key, "0"}, NULL, 3))

static void audit_pop(ssize_t result)
{
    bool took = took_effect(result, 0);
    check_equal(reply.value.count, took ? 2 : 0);
    sley_redis_reply_clear(&reply);
    check_equal(join_and_release(acting), 0);
    check_equal(ASK("LLEN", key), !took);
    sley_redis_destroy(client);
}

static void open_subscribed(void)
{
    open_unconnected();
    (void)ASK("SUBSCRIBE", key);
}

static void publish(void) { ACT("PUBLISH", key, "news"); }
MAKER(make_receive,
      sley_redis_receive(client, (sley_redis_message **)lend((void *)&message, sizeof(void *))))

/* A loop that closes takes the connection with it, and that gap is reported. */
static void audit_receive(ssize_t result)
{
    check_equal(message != NULL, took_effect(result, 0));
    check_equal(join_and_release(acting), 0);
    if (!message)
        result = sley_await(sley_redis_receive(client, &message));
    if (result == -ECONNRESET && check(loop_was_closed())) {
        check_equal(sley_await(sley_redis_receive(client, &message)), -ERESTART);
        check_equal(ASK("PUBLISH", key, "news"), 1);
        result = sley_await(sley_redis_receive(client, &message));
    }
    check(result == 0 && message && strcmp(message->data.text, "news") == 0);
    sley_redis_message_free(message);
    sley_redis_destroy(client);
}

static const struct row rows[] = {
    ROW(sley_redis_command_n, "", open_connected, make_command, NULL, audit_count, WORKS, 2),
    ROW(sley_redis_command_n, "_that_connects", open_unconnected, make_command, NULL, audit_count,
        WORKS, 2),
    ROW(sley_redis_command_n, "_that_blocks", open_connected, make_pop, push, audit_pop, WORKS, 3),
    ROW(sley_redis_transaction_n, "", open_connected, make_transaction, NULL, audit_count, WORKS,
        2),
    ROW(sley_redis_receive, "", open_subscribed, make_receive, publish, audit_receive, EXCLUSIVE,
        3),
};

RUN_ROWS(rows, set_up, tear_down)
