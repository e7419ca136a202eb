/* Commands and transactions as ops. */
#include "client.h"

#include <stdio.h>

void sley__redis_explain(const redis_request *request, const char *why)
{
    if (request->reply)
        snprintf(request->reply->why, sizeof request->reply->why, "%s", why);
}

static redis_link *link_for(const redis_request *request)
{
    sley_redis *r = request->client;
    if (request->route == ROUTE_BLOCKING)
        return sley__redis_blocking_take(r);
    if (request->route == ROUTE_KILLER)
        return &r->killer;
    return request->route == ROUTE_SUBSCRIBER ? &r->subscriber : &r->shared;
}

static void start(sley_op *op)
{
    redis_request *request = sley_op_state(op);
    int error = request->error ? request->error : sley__redis_bind(&request->client);
    redis_link *link = error ? NULL : link_for(request);
    if (link) {
        sley__redis_link_submit(link, request);
        return;
    }
    error = error ? error : -ENOMEM;
    if (!request->error)
        sley__redis_explain(request, sley_strerror(error));
    sley_op_complete(op, error);
}

static void cancel(sley_op *op)
{
    redis_request *request = sley_op_state(op);
    if (!request->sent)
        sley__redis_link_finish(request, -ECANCELED, "it was cancelled, and never sent");
    else if (request->route == ROUTE_BLOCKING)
        sley__redis_unblock(request->link);
    else
        sley__redis_link_finish(request, -EINPROGRESS, "it was cancelled after it was sent");
}

static void destroy(sley_op *op)
{
    redis_request *request = sley_op_state(op);
    sley__redis_script_free(&request->script);
    sley__redis_unref(request->client);
}

static redis_request *request_new(sley_redis *r, sley_redis_reply *reply)
{
    static const sley_op_class cls = {"redis", start, cancel, destroy};
    if (reply) {
        reply->value = (sley_redis_value){0};
        reply->sent = false;
        reply->why[0] = '\0';
    }
    sley_op *op = sley_op_new(&cls, sizeof(redis_request));
    redis_request *request = sley_op_state(op);
    if (request) {
        request->op = op;
        request->client = sley__redis_ref(r);
        request->reply = reply;
        request->script = (redis_script){.bytes = request->room, .capacity = sizeof request->room};
    }
    return request;
}

__attribute__((cold, noinline)) static sley_op *
refuse(redis_request *request, int error, const sley_redis_args *command, const char *problem)
{
    enum { LONGEST_NAME = 32 };
    char why[SLEY_REDIS_WHY];
    bool named = command && command->args && command->count > 0 && command->args[0];
    size_t size = named ? sley__redis_arg_size(command, 0) : LONGEST_NAME;
    snprintf(why, sizeof why, "%.*s was not sent to Redis: %s",
             size < LONGEST_NAME ? (int)size : LONGEST_NAME, named ? command->args[0] : "a command",
             problem);
    sley_log("%s", why);
    sley__redis_explain(request, why);
    request->error = error;
    return request->op;
}

static sley_op *op_of(redis_request *request)
{
    if (request->script.error == -E2BIG)
        return refuse(request, -E2BIG, NULL, "it is larger than 1 GiB");
    if (!request->script.error)
        return request->op;
    sley_discard(request->op);
    return NULL;
}

/* One command for each name: the server confirms each name, but refuses a command as a whole. */
static void add_for_each_name(redis_script *script, const sley_redis_args *command)
{
    for (size_t i = 1; i < command->count; i++) {
        const char *args[] = {command->args[0], command->args[i]};
        size_t sizes[] = {sley__redis_arg_size(command, 0), sley__redis_arg_size(command, i)};
        sley__redis_script_add(script, &(sley_redis_args){args, sizes, 2});
    }
}

sley_op *sley_redis_command_n(sley_redis *r, sley_redis_reply *reply, const char *const args[],
                              const size_t sizes[], size_t n)
{
    sley_redis_args command = {args, sizes, n};
    redis_request *request = request_new(r, reply);
    if (!request)
        return NULL;
    const char *problem = NULL;
    redis_route route = request->route = sley__redis_route(&command, &problem);
    if (route == ROUTE_REFUSED || (route == ROUTE_SESSION && r && !r->options.session))
        return refuse(request, -EINVAL, &command, problem);
    if (route != ROUTE_SUBSCRIBER)
        sley__redis_script_add(&request->script, &command);
    else if (command.count > 1)
        add_for_each_name(&request->script, &command);
    else
        return refuse(request, -EINVAL, &command, "it needs the names of channels or patterns");
    return op_of(request);
}

sley_op *sley_redis_transaction_n(sley_redis *r, sley_redis_reply *reply,
                                  const sley_redis_args commands[], size_t n)
{
    redis_request *request = request_new(r, reply);
    if (!request)
        return NULL;
    if (!commands && n > 0)
        return refuse(request, -EINVAL, NULL, "the transaction's commands are NULL");
    request->transaction = true;
    sley__redis_script_add(&request->script, &SLEY_REDIS_ARGS("MULTI"));
    for (size_t i = 0; i < n; i++) {
        const char *problem = NULL;
        redis_route route = sley__redis_route(&commands[i], &problem);
        /* Inside a transaction, nothing blocks. */
        if (route != ROUTE_SHARED && route != ROUTE_BLOCKING && route != ROUTE_KILLER)
            return refuse(request, -EINVAL, &commands[i],
                          route == ROUTE_REFUSED ? problem : "it cannot be part of a transaction");
        sley__redis_script_add(&request->script, &commands[i]);
    }
    sley__redis_script_add(&request->script, &SLEY_REDIS_ARGS("EXEC"));
    return op_of(request);
}
