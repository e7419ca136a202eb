/* Shapes of a web server with a client on the same thread. */
#include "shapes.h"

#include <sley/web_files.h>
#include <sley/websocket.h>

static char *request;
static size_t request_size;

static void make_request(const char *head, long body_size)
{
    request_size = strlen(head) + (size_t)body_size;
    request = zeroed((long)request_size + 1, 1);
    char *body = new_message();
    memcpy(stpcpy(request, head), body, (size_t)body_size);
    free(body);
}

static sley_op *ask(actor *a)
{
    static char head[1024];
    if (a->turn % 3 == 1)
        return sley_read_until(a->in, head, sizeof head, "\r\n\r\n", 4);
    if (a->turn % 3 == 2)
        return sley_read_exact(a->in, a->buffer, (size_t)given.size);
    if (a->turn)
        count_message(a->buffer, a->last);
    return sley_write(a->in, request, request_size);
}

/* Gives the server's address. */
static const char *start_server(sley_web_handler *handler, void *arg)
{
    static char address[SLEY_ADDR_TEXT];
    sley_listener *listener;
    sley_addr addr;
    sley_web_options options = {.max_body = (size_t)given.size};
    CHECK(sley_listen(&listener, "127.0.0.1:0", NULL) == 0);
    CHECK(sley_listener_addr(listener, &addr) == 0);
    CHECK(sley_start(sley_web_serve(listener, handler, arg, &options)) == 0);
    return sley_addr_format(&addr, address);
}

static void launch_client(const char *address)
{
    sley_stream *s;
    CHECK(sley_await(sley_connect(&s, address, NULL)) == 0);
    launch((actor){ask, .in = s, .buffer = new_message()});
}

static ssize_t echo_body(sley_web_request *req, void *unused)
{
    (void)unused;
    const char *body;
    CHECK(sley_await(sley_web_read_body(req, &body)) == given.size);
    return sley_await(sley_web_respond(req, 200, "text/plain", body, (size_t)given.size));
}

static void web_post(void)
{
    char head[128];
    snprintf(head, sizeof head, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %ld\r\n\r\n",
             given.size);
    make_request(head, given.size);
    launch_client(start_server(echo_body, NULL));
}

static void web_file(void)
{
    make_request("GET /message.txt HTTP/1.1\r\nHost: a\r\n\r\n", 0);
    launch_client(start_server(sley_web_files, "."));
}

static sley_op *ask_in_message(actor *a)
{
    static sley_ws_message reply;
    if (a->turn % 2)
        return sley_ws_receive(a->in, &reply);
    CHECK(!a->turn || reply.size == (size_t)given.size);
    count_turn(a);
    return sley_ws_send(a->in, SLEY_WS_BINARY, a->buffer, (size_t)given.size);
}

static void websocket(void)
{
    char url[SLEY_ADDR_TEXT + 8];
    sley_ws *ws;
    snprintf(url, sizeof url, "ws://%s/", start_server(echo_messages, NULL));
    CHECK(sley_await(sley_ws_connect(&ws, url, NULL, NULL)) == 0);
    launch((actor){ask_in_message, .in = ws, .buffer = new_message()});
}

const shape web_client_shapes[] = {
    {"web-post", .once = web_post},
    {"web-file", .once = web_file},
    {"websocket", .once = websocket},
    {0},
};
