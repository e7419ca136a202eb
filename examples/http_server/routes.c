/* What the server answers: a greeting, two echoes, a stream of events, and files. */
#include "routes.h"

#include <sley/web_browser.h>
#include <sley/web_files.h>
#include <sley/websocket.h>

#include <stdio.h>

static ssize_t hello(sley_web_request *req, void *arg)
{
    (void)arg;
    static const char greeting[] = "Hello, World!";
    return sley_await(sley_web_respond(req, 200, "text/plain", greeting, sizeof greeting - 1));
}

/* The type is not the client's own, or a form on another site could make this serve a page. */
static ssize_t echo_body(sley_web_request *req, void *arg)
{
    (void)arg;
    const char *body;
    ssize_t size = sley_await(sley_web_read_body(req, &body));
    if (size < 0)
        return size;
    return sley_await(sley_web_respond(req, 200, "application/octet-stream", body, (size_t)size));
}

/* Sends a number each second, until the client goes or the server stops. */
static ssize_t count_seconds(sley_web_request *req, void *arg)
{
    (void)arg;
    ssize_t result = sley_await(sley_web_begin_events(req));
    for (unsigned count = 1; result >= 0 && !sley_is_draining(); count++) {
        char text[16];
        snprintf(text, sizeof text, "%u", count);
        result = sley_await(sley_web_send_event(req, &(sley_web_event){.data = text}));
        if (result >= 0)
            result = sley_await(sley_any_of(sley_sleep(SLEY_S(1)), sley_draining()));
    }
    return result;
}

static ssize_t echo_messages(sley_ws *ws, void *arg)
{
    (void)arg;
    sley_ws_message message;
    ssize_t result;
    while ((result = sley_await(sley_ws_receive(ws, &message))) > 0)
        if ((result = sley_await(sley_ws_send(ws, message.kind, message.data, message.size))) < 0)
            break;
    return result;
}

static ssize_t open_websocket(sley_web_request *req, void *arg)
{
    return sley_await(sley_ws_serve(req, echo_messages, arg, NULL));
}

int routes_create(sley_web_router **out, const char *folder)
{
    int result = sley_web_router_create(out);
    if (result < 0)
        return result;
    /* The router remembers a failure, which sley_web_serve() then reports. */
    sley_web_route(*out, "GET /", hello, NULL);
    sley_web_route(*out, "POST /echo", echo_body, NULL);
    sley_web_route(*out, "GET /events", count_seconds, NULL);
    sley_web_route(*out, "GET /ws", open_websocket, NULL);
    if (folder)
        sley_web_route(*out, "GET /{path...}", sley_web_files, (void *)folder);
    return 0;
}
