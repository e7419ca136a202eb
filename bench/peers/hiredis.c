/* hiredis's async API on libuv, through the adapter that comes with it. */
#include "redis.h"

#include <hiredis/adapters/libuv.h>

static int busy_users = REDIS_TASKS;

static void send_next(redisAsyncContext *context, redis_user *user);

static void on_reply(redisAsyncContext *context, void *reply, void *user)
{
    CHECK(reply);
    redis_user_answered(user, ((redisReply *)reply)->str);
    if (((redis_user *)user)->left > 0)
        send_next(context, user);
    else if (--busy_users == 0)
        uv_stop(uv_default_loop());
}

static void send_next(redisAsyncContext *context, redis_user *user)
{
    int sets = redis_user_sets(user);
    const char *args[] = {sets ? "SET" : "GET", user->key, user->value};
    CHECK(redisAsyncCommandArgv(context, on_reply, user, sets ? 3 : 2, args, NULL) == REDIS_OK);
}

static double redis(long n)
{
    static redis_user users[REDIS_TASKS];
    int64_t t = cpu_ns();
    redisAsyncContext *context = redisAsyncConnect("127.0.0.1", server_port());
    CHECK(context && !context->err && redisLibuvAttach(context, uv_default_loop()) == REDIS_OK);
    for (int i = 0; i < REDIS_TASKS; i++) {
        redis_user_init(&users[i], i, n);
        send_next(context, &users[i]);
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    CHECK(busy_users == 0);
    return average(cpu_ns() - t, n);
}

int main(int argc, char **argv)
{
    return bench_main(argc, argv, (const bench_case[]){{"redis", redis, NULL}, {0}});
}
