/* Faults in the web server's routes, requests and responses, on HTTP/1.1. */
#include "sweep.h"

#include <sley/web.h>

#include <string.h>

static ssize_t noted(ssize_t result) { return ok(result) ? 0 : result; }

static ssize_t wrap(sley_web_request *req, void *arg)
{
    (void)arg;
    ssize_t result = noted(sley_web_set_header(req, "Server", "sley"));
    return result < 0 ? result : noted(sley_await(sley_web_next(req)));
}

static ssize_t echo(sley_web_request *req, void *arg)
{
    (void)arg;
    char first;
    const char *rest;
    if (!succeeds(sley_web_read(req, &first, 1)) || !succeeds(sley_web_read_body(req, &rest)))
        return -ECANCELED;
    return noted(sley_await(sley_sequence(
        sley_web_begin(req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE), sley_web_write(req, &first, 1),
        sley_web_printf(req, "%s %s", rest, sley_web_param(req, "id")))));
}

static ssize_t send_large(sley_web_request *req, void *arg)
{
    (void)arg;
    return noted(sley_await(sley_web_respond(req, 200, NULL, traffic_at(0), 70000)));
}

static ssize_t ask(sley_stream *s, sley_op *request, const char *ending)
{
    static char reply[MOST_TRAFFIC];
    ssize_t n = sley_await(sley_sequence(
        request, unless_starved(sley_read_until(s, reply, sizeof reply, ending, strlen(ending)))));
    return n > 0 ? 0 : n == 0 || n == -ENODATA ? -ECONNRESET : n;
}

/* A fault may turn an answer into a 500, after which the wait for the right one is starved. */
static ssize_t visit(void *address)
{
    sley_stream *s = NULL;
    ssize_t result = sley_await(sley_connect(&s, address, NULL));
    if (result == 0)
        result = ask(s,
                     sley_printf(s,
                                 "POST /%%61 HTTP/1.1\r\nHost: a\r\nPad: %05000d\r\n"
                                 "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n",
                                 0),
                     "1\r\na\r\n4\r\nbc a\r\n0\r\n\r\n");
    if (result == 0)
        result = ask(s,
                     sley_printf(s, "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
                                    "PUT / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"),
                     "\r\n\r\nMethod Not Allowed");
    sley_stream_close(s);
    return result;
}

static void conversation(void)
{
    sley_web_router *router = NULL;
    sley_listener *listener = NULL;
    char address[SLEY_ADDR_TEXT];
    ssize_t served = 0, visited = 0;
    if (ok(sley_web_router_create(&router)) && ok(sley_web_wrap(router, "/", wrap, NULL)) &&
        ok(sley_web_route(router, "POST /{id}", echo, NULL)) &&
        ok(sley_web_route(router, "GET /", send_large, NULL)) &&
        listen_anywhere(&listener, address) &&
        succeeds(sley_any_of(
            sley_into(&served, sley_web_serve(listener, sley_web_dispatch, router, NULL)),
            sley_into(&visited, sley_task(visit, address)))) &&
        (served == -ECANCELED || ok(served)))
        ok(visited);
    sley_listener_close(listener);
    sley_web_router_destroy(router);
}

SWEEP(SCENARIO(conversation, .also = {-ETIMEDOUT}))
