/* The web server's shapes: routes and ordinary handlers, as docs/web.md teaches them. */
#include "shapes.h"

#include <sley/websocket.h>

static ssize_t hello(sley_web_request *request, void *unused)
{
    (void)unused;
    return sley_await(sley_web_respond(request, 200, "text/plain", "Hello, World!", 13));
}

static ssize_t echo(sley_ws *ws, void *unused)
{
    (void)unused;
    sley_ws_message message;
    ssize_t result;
    while ((result = sley_await(sley_ws_receive(ws, &message))) > 0)
        if ((result = sley_await(sley_ws_send(ws, message.kind, message.data, message.size))) < 0)
            break;
    return result;
}

ssize_t echo_messages(sley_web_request *request, void *unused)
{
    return sley_await(sley_ws_serve(request, echo, unused, NULL));
}

static void web_server(void)
{
    sley_web_router *router;
    CHECK(sley_web_router_create(&router) == 0);
    CHECK(sley_web_route(router, "GET /", hello, NULL) == 0);
    CHECK(sley_web_route(router, "GET /ws", echo_messages, NULL) == 0);
    sley_web_options options = {.executor = given.threads > 1 ? new_pool(given.threads) : NULL};
    CHECK(sley_await(sley_web_serve(listen_for_load(), sley_web_dispatch, router, &options)) >= 0);
}

const shape web_shapes[] = {
    {"http-server", .task = web_server},
    {"http2-server", .task = web_server},
    {"ws-echo", .task = web_server},
    {0},
};
