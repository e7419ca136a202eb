/* Keeps a link connected: connects, logs in, and backs off. */
#include "client.h"

#include <stdio.h>
#include <string.h>

#define SHORTEST_PAUSE SLEY_MS(10)
#define LONGEST_PAUSE SLEY_S(10)

static void begin_outage(redis_link *link)
{
    link->outage_began = sley_now();
    link->pause = SHORTEST_PAUSE;
}

/* Whether the next attempt would begin too late for commands to wait for it. */
static bool out_of_patience(const redis_link *link)
{
    return sley_now() - link->outage_began + link->pause > link->client->options.patience;
}

/* ---- One attempt ---- */

static void write_greeting(const redis_link *link, redis_script *script)
{
    const sley_redis_options *o = &link->client->options;
    if (o->user)
        sley__redis_script_add(script, &SLEY_REDIS_ARGS("AUTH", o->user, o->password));
    else if (o->password)
        sley__redis_script_add(script, &SLEY_REDIS_ARGS("AUTH", o->password));
    /* A server that is busy with a script refuses SELECT, which killing the script does not need.
     */
    if (o->database && link->route != ROUTE_KILLER) {
        char number[16];
        snprintf(number, sizeof number, "%d", o->database);
        sley__redis_script_add(script, &SLEY_REDIS_ARGS("SELECT", number));
    }
    if (link->route == ROUTE_BLOCKING)
        sley__redis_script_add(script, &SLEY_REDIS_ARGS("CLIENT", "ID"));
    else
        sley__redis_script_add(script, &SLEY_REDIS_ARGS("PING"));
}

/* Whether the error is about a state of the server that ends by itself. */
static bool is_passing(const sley_redis_value *error)
{
    return sley__redis_error_is(error, "LOADING") || sley__redis_error_is(error, "BUSY") ||
           sley__redis_error_is(error, "MASTERDOWN");
}

/* Whether a connection is of use although its probe got this error. A server in trouble still takes
 * some commands, among them those that mend it, and itself refuses the others. */
static bool probe_may_fail(const redis_link *link, const sley_redis_value *error)
{
    if (!is_passing(error))
        return sley__redis_error_is(error, "NOPERM") || sley__redis_error_is(error, "MISCONF") ||
               sley__redis_error_is(error, "ERR unknown");
    /* Without its id, a blocking command could not be cancelled. */
    if (link->route == ROUTE_BLOCKING)
        return false;
    /* A restart is often over in a moment, so commands wait that out while they are patient. */
    return !sley__redis_error_is(error, "LOADING") || out_of_patience(link);
}

/* Judges a reply to the greeting, whose last command, the probe, shows that the server has let the
 * client in. Renewals follow it, and a forbidden one must not harm the other subscriptions. */
static int judge(redis_link *link, const sley_redis_value *value, size_t probe)
{
    bool is_probe = link->answered == probe;
    if (is_probe)
        link->id = value->integer;
    if (value->type != SLEY_REDIS_ERROR || (is_probe && probe_may_fail(link, value)))
        return 0;
    if (link->answered > probe && sley__redis_error_is(value, "NOPERM")) {
        link->client->inbox.forbidden = true;
        return 0;
    }
    /* A server that does not know AUTH would repeat the password. */
    const char *text = value->text, *echo = strstr(text, ", with args");
    snprintf(link->attempt_why, sizeof link->attempt_why, "%.*s",
             (int)(echo ? (size_t)(echo - text) : value->size), text);
    return is_passing(value) || sley__redis_error_is(value, "ERR max number") ? -EBUSY : -EACCES;
}

/* No request is written until this has succeeded, lest it run as the wrong user or database. */
static int log_in(redis_link *link)
{
    redis_script script = {0};
    write_greeting(link, &script);
    size_t probe = script.commands;
    if (link->route == ROUTE_SUBSCRIBER)
        sley__redis_subscriptions_renew(&link->client->subscriptions, &script);
    link->asked = script.commands;
    link->answered = 0;
    link->active_at = sley_now();
    ssize_t result = script.error ? script.error
                                  : sley_await(sley_write(link->stream, script.bytes, script.size));
    sley__redis_script_free(&script);
    while (result >= 0 && link->answered < link->asked) {
        if ((result = sley__redis_link_read(link)) == 0) {
            result = judge(link, &link->reader.reply, probe);
            sley__redis_value_clear(&link->reader.reply);
        }
    }
    return (int)result;
}

static ssize_t attempt(void *arg)
{
    redis_link *link = arg;
    const sley_redis *r = link->client;
    sley_redis_connect_fn *connect = r->options.connect;
    link->attempt_why[0] = '\0';
    ssize_t result =
        sley_await(connect ? connect(&link->stream, r->address, link->attempt_why, r->options.arg)
                           : sley_connect(&link->stream, r->address, NULL));
    if (result < 0)
        return result;
    link->attempt_why[0] = '\0';
    return log_in(link);
}

/* ---- One connection ---- */

static void report(const redis_link *link, int error, sley_ns retry_after)
{
    const sley_redis *r = link->client;
    sley_redis_status status = {error, error ? link->why : "", retry_after,
                                link->route == ROUTE_SUBSCRIBER};
    if (r->options.status && !r->closed && !sley__redis_link_on_demand(link))
        r->options.status(&status, r->options.arg);
}

static void hang_up(redis_link *link, int error, bool was_up)
{
    snprintf(link->why, sizeof link->why, "%s %.80s: %.150s",
             was_up ? "disconnected from" : "cannot connect to", link->client->address,
             link->attempt_why[0] ? link->attempt_why : sley_strerror(error));
    sley_stream_close(link->stream);
    link->stream = NULL;
    sley__redis_reader_reset(&link->reader);
    link->peeked = 0;
    sley_event_set(&link->lost, 0);
    if (link->killing) /* The answer to the kill tells what has become of the command. */
        return;
    redis_request *first = REDIS_ITEM(link->sent.first, redis_request);
    if (first && first->first <= link->answered &&
        (error == -EPROTO || error == -EMSGSIZE || error == -ENOBUFS))
        sley__redis_link_finish(first, error, link->why);
    sley__redis_link_fail(&link->sent, -ECONNRESET, link->why);
}

static int serve(redis_link *link)
{
    link->refusal = 0;
    link->spent = link->route == ROUTE_SESSION;
    sley_event_reset(&link->lost);
    if (link->route == ROUTE_SUBSCRIBER)
        sley__redis_inbox_connected(link->client, true);
    report(link, 0, 0);
    int error = sley__redis_link_converse(link);
    if (link->route == ROUTE_SUBSCRIBER)
        sley__redis_inbox_connected(link->client, false);
    return error;
}

/* ---- One connection after another ---- */

static void refuse(redis_link *link, int refusal)
{
    link->refusal = refusal;
    sley__redis_link_fail(&link->unsent, refusal, link->why);
}

static ssize_t keep_connected(void *arg)
{
    redis_link *link = arg;
    const sley_redis *r = link->client;
    begin_outage(link);
    link->began = true;
    while (!r->closed && !sley_cancelled()) {
        int error =
            (int)sley_await(sley_timeout(r->options.connect_timeout, sley_task(attempt, link)));
        bool was_up = error == 0;
        if (was_up) {
            error = serve(link);
            begin_outage(link);
        }
        hang_up(link, error, was_up);
        if (link->spent)
            refuse(link, -ENOTCONN);
        if (sley_cancelled())
            break;
        if (error == -EACCES)
            refuse(link, error);
        else if (error == -EINVAL || out_of_patience(link))
            refuse(link, -ENOTCONN);
        report(link, error, link->spent ? SLEY_FOREVER : link->pause);
        if (link->spent || (sley__redis_link_on_demand(link) && !link->unsent.first))
            break;
        sley_await(sley_sleep(link->pause));
        link->pause = link->pause < LONGEST_PAUSE / 2 ? link->pause * 2 : LONGEST_PAUSE;
    }
    return 0;
}

void sley__redis_link_stop(redis_link *link)
{
    link->up = false;
    sley_event_set(&link->stop, 0);
}

void sley__redis_link_stop_if_drained(redis_link *link)
{
    if (!link->unsent.first && !link->sent.first)
        sley__redis_link_stop(link);
}

static void stop(void *link) { sley__redis_link_stop(link); }

static void drain(ssize_t result, void *arg)
{
    redis_link *link = arg;
    link->draining = result < 0;
    if (link->draining)
        sley__redis_link_stop_if_drained(link);
}

static void stopped(ssize_t result, void *arg)
{
    (void)result;
    redis_link *link = arg;
    link->running = link->draining = false;
    if (link == &link->client->shared)
        sley__redis_unkeep(link->client);
    if (!link->spent)
        link->refusal = 0;
    if (!link->began)
        sley__redis_link_fail(&link->unsent, -ENOMEM, "there is no memory for a connection");
    else if (link->unsent.first)
        sley__redis_link_start(link);
    sley__redis_unref(link->client);
}

/* Shielded from the root scope's cancelling, which only makes it drain: a program that is shutting
 * down still has commands to unblock, and last ones to send. */
void sley__redis_link_start(redis_link *link)
{
    link->running = true;
    link->began = false;
    sley_event_reset(&link->stop);
    sley_op *work = sley_any_of(sley_named("redis", sley_task(keep_connected, link)),
                                sley_event_wait(&link->stop));
    sley_op *whole = sley_all_of(sley_finally(sley_shield(SLEY_FOREVER, work), stop, link),
                                 sley_then(sley_event_wait(&link->stop), drain, link));
    sley_executor *home = sley__redis_ref(link->client)->home;
    if (link == &link->client->shared)
        sley__redis_keep(link->client);
    sley_start_on(home, sley_then(whole, stopped, link));
}
