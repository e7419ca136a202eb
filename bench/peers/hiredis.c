/* hiredis's async API on libuv, through the adapter that comes with it. */
#include "peer.h"

#include <hiredis/adapters/libuv.h>

static void get(redisAsyncContext *context, void *reply, void *first)
{
    const char *args[] = {"GET", "key"};
    CHECK(first || (reply && (long)((redisReply *)reply)->len == given.size));
    count_ops(!first);
    CHECK(redisAsyncCommandArgv(context, get, NULL, 2, args, NULL) == REDIS_OK);
}

static void redis(void)
{
    redisAsyncContext *context = redisAsyncConnect("127.0.0.1", server_port());
    CHECK(context && !context->err && redisLibuvAttach(context, uv_default_loop()) == REDIS_OK);
    CHECK(redisAsyncCommand(context, NULL, NULL, "SET key %b", new_message(), (size_t)given.size) ==
          REDIS_OK);
    for (long i = 0; i < given.count; i++)
        get(context, NULL, context);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

void run_given_case(void) { run_from((peer_shape[]){{"redis", redis}, {0}}); }
