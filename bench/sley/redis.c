/* Redis commands from many tasks. */
#include "../redis.h"
#include "cases.h"

#include <sley/redis.h>

static sley_redis *client;

static ssize_t set_and_get(void *arg)
{
    redis_user *user = arg;
    while (user->left > 0) {
        sley_redis_reply reply;
        CHECK(sley_await(redis_user_sets(user)
                             ? sley_redis_command(client, &reply, "SET", user->key, user->value)
                             : sley_redis_command(client, &reply, "GET", user->key)) == 0);
        redis_user_answered(user, reply.value.text);
        sley_redis_reply_clear(&reply);
    }
    return 0;
}

static ssize_t start_users(void *n)
{
    for (int i = 0; i < REDIS_TASKS; i++) {
        redis_user user;
        redis_user_init(&user, i, as_number(n));
        CHECK(sley_start(sley_task_copy(set_and_get, &user, sizeof user)) == 0);
    }
    return 0;
}

static double redis(long n)
{
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", server_port());
    int64_t t = cpu_ns();
    CHECK(sley_redis_create(&client, address, NULL) == 0);
    CHECK(sley_await(sley_scope_ok(sley_task(start_users, as_arg(n)))) == 0);
    return average(cpu_ns() - t, n);
}

const bench_case redis_cases[] = {{"redis", redis, NULL}, {0}};
