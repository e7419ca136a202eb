/* Writes a link's requests, and matches replies to them. */
#include "client.h"

#include <stdio.h>
#include <string.h>

enum { LARGE_WRITE = 64 * 1024 };

/* The loop may not have run since then, so the server may have hung up unnoticed. */
#define STALE_AFTER SLEY_MS(10)
/* A connection that is made on demand is closed when it has been spare this long. */
#define SPARE_TIME SLEY_S(10)

void sley__redis_link_init(redis_link *link, sley_redis *r, redis_route route)
{
    link->client = r;
    link->route = route;
    link->reader.limit = r->options.max_reply;
}

/* ---- Ending requests ---- */

void sley__redis_link_finish(redis_request *request, int result, const char *why)
{
    redis_link *link = request->link;
    redis_list *list = request->sent ? &link->sent : &link->unsent;
    redis_list_remove(list, &request->entry);
    if (request->reply)
        request->reply->sent = request->sent;
    if (why)
        sley__redis_explain(request, why);
    if (link->route == ROUTE_BLOCKING)
        sley__redis_blocking_finished(link);
    if (link->draining)
        sley__redis_link_stop_if_drained(link);
    sley_op_complete(request->op, result); /* Last: it can cancel other requests. */
}

void sley__redis_link_fail(redis_list *requests, int error, const char *why)
{
    while (requests->first)
        sley__redis_link_finish(REDIS_ITEM(requests->first, redis_request), error, why);
}

/* ---- Writing ---- */

static void mark_sent(redis_link *link, redis_request *request)
{
    request->sent = true;
    request->first = link->asked;
    link->asked += request->script.commands;
    redis_list_append(&link->sent, &request->entry);
    if (link->route == ROUTE_SUBSCRIBER)
        sley_event_set(&link->client->inbox.room, 0);
}

static ssize_t try_write(const redis_link *link, const redis_script *script)
{
    bool large = script->size >= LARGE_WRITE;
    ssize_t result = sley_try_write(link->stream, script->bytes, large ? 0 : script->size);
    return large && result >= 0 ? -EAGAIN : result;
}

/* Starts the clock on an idle link, and tells whether it is known to be alive. */
static bool wake(redis_link *link)
{
    if (sley__redis_link_owed(link))
        return true;
    sley_ns before = link->active_at;
    link->active_at = sley_now();
    return link->active_at - before < STALE_AFTER;
}

void sley__redis_link_submit(redis_link *link, redis_request *request)
{
    request->link = link;
    if (link->up && !link->unsent.first && wake(link) && try_write(link, &request->script) >= 0) {
        sley__redis_script_free(&request->script);
        mark_sent(link, request);
        return;
    }
    redis_list_append(&link->unsent, &request->entry);
    if (link->refusal)
        sley__redis_link_finish(request, link->refusal, link->why);
    else if (link->running)
        sley_event_set(&link->writable, 0);
    else
        sley__redis_link_start(link);
}

/* The bytes become the writer's, so that cancelling the request cannot tear them. */
static ssize_t write_first(redis_link *link)
{
    redis_request *request = REDIS_ITEM(link->unsent.first, redis_request);
    redis_script script = request->script;
    ssize_t result = try_write(link, &script);
    if (result < 0 && result != -EAGAIN)
        return result;
    wake(link);
    redis_list_remove(&link->unsent, &request->entry);
    char copy[SHORT_SCRIPT];
    if (result < 0 && !script.on_heap)
        script.bytes = memcpy(copy, script.bytes, script.size);
    request->script.on_heap = false;
    mark_sent(link, request);
    if (result < 0)
        result = sley_await(sley_write(link->stream, script.bytes, script.size));
    sley__redis_script_free(&script);
    return result;
}

/* After the first yield the loop has polled, and after the second the reader has had its turn. */
static sley_op *await_requests(redis_link *link)
{
    sley_event_reset(&link->writable);
    return sley_sequence(sley_event_wait(&link->writable), sley_yield(), sley_yield());
}

/* It leaves a failure for the reader to report, after the replies that have arrived. */
static ssize_t write_requests(void *arg)
{
    redis_link *link = arg;
    ssize_t result = 0;
    while (result >= 0 && link->up)
        result = !link->unsent.first ? sley_await(await_requests(link)) : write_first(link);
    link->up = false;
    return result == -ENOMEM ? result : 0;
}

/* ---- Reading ---- */

static int fail(redis_link *link, int error, const char *why)
{
    snprintf(link->attempt_why, sizeof link->attempt_why, "%s", why);
    return error;
}

/* How long the link may stay silent, as things stand. */
static sley_ns silence_allowed(const redis_link *link)
{
    if (!sley__redis_link_owed(link))
        return sley__redis_link_on_demand(link) ? SPARE_TIME : SLEY_FOREVER;
    return link->route == ROUTE_BLOCKING ? SLEY_FOREVER : link->client->options.reply_timeout;
}

/* Awaits input. Gives -ETIME if there has been none for as long as the link allows. A request does
 * not interrupt the wait, so that lasts no longer than the shortest limit that could come to apply.
 */
static ssize_t peek(redis_link *link, const void **data)
{
    sley_ns longest = link->client->options.reply_timeout;
    if (link->route == ROUTE_BLOCKING || (link->route == ROUTE_KILLER && longest > SPARE_TIME))
        longest = SPARE_TIME;
    for (sley_ns left = longest; left > 0;) {
        ssize_t result;
        ssize_t winner =
            sley_await(sley_any_of(sley_into(&result, sley_peek(link->stream, data, 1)),
                                   sley_sleep(left < longest ? left : longest)));
        if (winner != 1)
            return winner < 0 ? winner : result;
        left = silence_allowed(link) - (sley_now() - link->active_at);
    }
    return -ETIME;
}

/* The reader parses the stream's buffer in place. */
static int fill(redis_link *link)
{
    sley_consume(link->stream, link->peeked);
    link->peeked = 0;
    const void *data;
    ssize_t size = peek(link, &data);
    if (size == 0)
        return fail(link, -ECONNRESET, "the server closed the connection");
    if (size == -ETIME)
        return fail(link, -ETIMEDOUT, "the server was silent for longer than reply_timeout");
    if (size < 0)
        return (int)size;
    link->peeked = (size_t)size;
    link->reader.at = data;
    link->reader.end = link->reader.at + size;
    link->active_at = sley_now();
    return 0;
}

/* Awaits the next value, be it a reply or a message. */
static inline int read_value(redis_link *link)
{
    int result;
    while ((result = sley__redis_reader_next(&link->reader)) == 0)
        if ((result = fill(link)) < 0)
            return result;
    return result < 0 ? fail(link, result, link->reader.problem) : 0;
}

/* While the inbox is full, the server holds further messages back. A reply that is due must get
 * past them. */
static int await_room(redis_link *link)
{
    sley_redis *r = link->client;
    ssize_t result = 0;
    while (result >= 0 && sley__redis_inbox_full(r) && !sley__redis_link_owed(link)) {
        sley_event_reset(&r->inbox.room);
        result = sley_await(sley_event_wait(&r->inbox.room));
    }
    return result < 0 ? (int)result : 0;
}

/* Awaits the next value that is no message, and puts the messages before it into the inbox. */
static int read_past_messages(redis_link *link)
{
    sley_redis_value *value = &link->reader.reply;
    int result;
    while ((result = await_room(link)) == 0 && (result = read_value(link)) == 0 &&
           (result = sley__redis_inbox_offer(link->client, value)) > 0)
        sley__redis_value_clear(value);
    return result;
}

/* Awaits the next value that is no RESP3 push, such as news of a key that has changed. */
static inline int read_past_pushes(redis_link *link)
{
    int result;
    while ((result = read_value(link)) == 0 && link->reader.is_push)
        sley__redis_value_clear(&link->reader.reply);
    return result;
}

int sley__redis_link_read(redis_link *link)
{
    const sley_redis_value *value = &link->reader.reply;
    int error = link->route == ROUTE_SUBSCRIBER ? read_past_messages(link) : read_past_pushes(link);
    if (error)
        return error;
    if (!sley__redis_link_owed(link))
        return value->type == SLEY_REDIS_ERROR
                   ? fail(link, -ECONNRESET, value->text)
                   : fail(link, -EPROTO, "the server sent a reply that nobody asked for");
    link->answered++;
    return 0;
}

/* Of a request's replies the first error counts, or else the last. */
static void deliver(redis_link *link, redis_request *request, sley_redis_value *value)
{
    if (value->type == SLEY_REDIS_ERROR && !request->error) {
        /* Without its MULTI, the server runs a transaction's commands one by one. */
        bool is_multi = request->transaction && link->answered == request->first + 1;
        request->error = is_multi ? -EPROTO : -EREMOTEIO;
        sley__redis_explain(request, value->text);
    }
    if (link->answered != request->first + request->script.commands)
        return;
    if (value->type == SLEY_REDIS_NIL && request->transaction && !request->error) {
        sley__redis_link_finish(request, -EAGAIN, "a watched key had changed");
    } else {
        if (request->reply && !request->error)
            sley__redis_value_move(&request->reply->value, value);
        sley__redis_link_finish(request, request->error, NULL);
    }
}

static ssize_t read_replies(void *arg)
{
    redis_link *link = arg;
    sley_redis_value *value = &link->reader.reply;
    int error;
    while (!(error = sley__redis_link_read(link))) {
        redis_request *request = REDIS_ITEM(link->sent.first, redis_request);
        if (request && request->first < link->answered &&
            !(link->route == ROUTE_BLOCKING && sley__redis_blocking_intercept(link, value)))
            deliver(link, request, value);
        if (value->text || value->elements)
            sley__redis_value_clear(value);
    }
    link->up = false;
    return error;
}

int sley__redis_link_converse(redis_link *link)
{
    link->up = true;
    ssize_t error =
        sley_await(sley_all_ok(sley_task(read_replies, link), sley_task(write_requests, link)));
    link->up = false;
    return (int)error;
}
