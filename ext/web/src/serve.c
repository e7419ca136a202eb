/* The op that serves: its options, its start and its draining. */
#include "request.h"
#include "worker.h"

enum { MOST_HEAD = 1024 * 1024 };

typedef struct serving {
    sley_listener *listener;
    sley__web_site site;
} serving;

/* Gives NULL, or what is wrong. */
static const char *check_site(const sley__web_site *site)
{
    static const sley_web_options zeroed;
    const sley_web_options *o = &site->options;
    if (!site->handler)
        return "it needs a handler";
    if (site->handler == sley_web_dispatch && sley__web_router_failure(site->arg) < 0)
        return "its router is NULL, or lacks a route or a wrapper that could not be added";
    if (memcmp(o->reserved, zeroed.reserved, sizeof o->reserved) != 0)
        return "an option is set that this version does not know";
    if (o->grace < 0 || o->head_timeout < 0 || o->body_timeout < 0 || o->send_timeout < 0 ||
        o->idle_timeout < 0)
        return "a time limit is negative";
    return NULL;
}

static void fill_in_defaults(sley_web_options *o)
{
    o->max_head = o->max_head == 0 ? 16 * 1024 : o->max_head < MOST_HEAD ? o->max_head : MOST_HEAD;
    o->max_body = o->max_body ? o->max_body : 1024 * 1024;
    o->max_streams = o->max_streams ? o->max_streams : 100;
    o->head_timeout = o->head_timeout ? o->head_timeout : SLEY_S(10);
    o->body_timeout = o->body_timeout ? o->body_timeout : SLEY_S(30);
    o->send_timeout = o->send_timeout ? o->send_timeout : SLEY_S(30);
    o->idle_timeout = o->idle_timeout ? o->idle_timeout : SLEY_S(60);
}

static ssize_t accept_until_cancelled(sley_listener *l, sley__web_server *server)
{
    const sley_web_options *o = &server->site.options;
    sley_serve_options options = {
        .executor = o->executor, .max_connections = o->max_connections, .grace = o->grace};
    SLEY_SCOPE;
    sley_future *accepting = sley_spawn(sley_serve_ops(l, sley__web_connection, server, &options));
    ssize_t result = sley_await(sley_join(accepting));
    if (!sley_future_done(accepting, NULL)) {
        sley_future_cancel(accepting);
        sley__web_workers_drain(server);
    }
    sley_future_release(accepting);
    return result;
}

static ssize_t web_serve(void *arg)
{
    const serving *s = arg;
    const char *why = check_site(&s->site);
    if (why) {
        sley_log("sley_web_serve cannot serve: %s", why);
        return -EINVAL;
    }
    sley__web_server server = {.site = s->site};
    fill_in_defaults(&server.site.options);
    ssize_t result = accept_until_cancelled(s->listener, &server);
    sley__web_workers_free(&server);
    return result;
}

sley_op *sley_web_serve(sley_listener *l, sley_web_handler *handler, void *arg,
                        const sley_web_options *options)
{
    serving s = {l, {.handler = handler, .arg = arg}};
    if (options)
        s.site.options = *options;
    return sley_task_copy(web_serve, &s, sizeof s);
}

const char *const *sley_web_alpn(void)
{
    static const char *const protocols[] = {
#ifdef SLEY_WEB_HTTP2
        "h2",
#endif
        "http/1.1", "http/1.0", NULL};
    return protocols;
}
