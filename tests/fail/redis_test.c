/* Faults in the Redis client. */
#include "sweep.h"

#include <sley/redis.h>

#include <stdio.h>
#include <string.h>

static const char *start_redis(void)
{
    daemon_open(&peer, "redis");
    daemon_configure(&peer, "requirepass secret");
    daemon_start(&peer);
    return peer.ports[0].address;
}

static void with_client(void (*use)(sley_redis *r, sley_redis_reply *reply))
{
    sley_redis *r;
    sley_redis_reply reply = {0};
    sley_redis_options options = {.password = "secret", .database = 1, .patience = in_trial()};
    if (ok(sley_redis_create(&r, scenario_peer(), &options)))
        use(r, &reply);
    sley_redis_reply_clear(&reply);
    sley_redis_destroy(r);
}

static bool says(const sley_redis_value *value, const char *text)
{
    return check(value->text && strcmp(value->text, text) == 0);
}

static void set_and_get(sley_redis *r, sley_redis_reply *reply)
{
    if (succeeds(unless_starved(
            sley_all_ok(sley_redis_command(r, NULL, "SET", "key", "value"),
                        sley_redis_transaction(r, reply, SLEY_REDIS_ARGS("GET", "key"),
                                               SLEY_REDIS_ARGS("PING"))))) &&
        check_equal(reply->value.count, 2))
        says(&reply->value.elements[0], "value");
}

/* An earlier trial's connection may still be blocked, so each has a list of its own. */
static void pop(sley_redis *r, sley_redis_reply *reply)
{
    char list[32];
    (void)snprintf(list, sizeof list, "%lld", (long long)steady_now());
    if (succeeds(unless_starved(sley_all_ok(sley_redis_command(r, reply, "BLPOP", list, "0"),
                                            sley_redis_command(r, NULL, "RPUSH", list, "job")))) &&
        check_equal(reply->value.count, 2))
        says(&reply->value.elements[1], "job");
}

static void subscribe(sley_redis *r, sley_redis_reply *reply)
{
    sley_redis_message *message = NULL;
    if (succeeds(
            unless_starved(sley_sequence(sley_redis_command(r, reply, "PSUBSCRIBE", "n*"),
                                         sley_redis_command(r, NULL, "PUBLISH", "news", "hello"),
                                         sley_redis_receive(r, &message)))))
        says(&message->data, "hello");
    sley_redis_message_free(message);
}

static void commands(void) { with_client(set_and_get); }

static void blocking_command(void) { with_client(pop); }

static void messages(void) { with_client(subscribe); }

#define WITH_REDIS .set_up = start_redis, .also = {ENOBUFS, EINPROGRESS}
SWEEP(SCENARIO(commands, WITH_REDIS), SCENARIO(blocking_command, WITH_REDIS),
      SCENARIO(messages, WITH_REDIS))
