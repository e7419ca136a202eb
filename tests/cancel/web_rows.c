/* Rows for the web server. A wrapper holds a request, on which the op under test then acts. */
#include "driver.h"

#include "../../ext/web/tests/http1_peer.h"

static struct scene {
    struct http1_site site;
    sley_web_router *router;
    sley_stream *client, *source, *feeder, *upgraded;
    sley_web_request *req;
    sley_event held, done, op_gone;
    const char *body;
    char piece[8];
} s;

static ssize_t hold(sley_web_request *req, void *arg)
{
    (void)arg;
    s.req = req;
    sley_event_set(&s.held, 0);
    (void)sley_await(sley_event_wait(&s.done));
    /* The op is in another scope, so a loop that closes could otherwise end the request first. */
    (void)sley_await(sley_shield(SLEY_FOREVER, sley_event_wait(&s.op_gone)));
    return sley_web_responded(req) ? 0 : sley_await(sley_web_text(req, 200, "default"));
}

static void open_request(const char *request)
{
    s = (struct scene){0};
    check_equal(sley_web_router_create(&s.router), 0);
    check_equal(sley_web_wrap(s.router, "/", hold, NULL), 0);
    check_equal(sley_web_route(s.router, "/", http1_echo, NULL), 0);
    http1_open(&s.site, sley_web_dispatch, s.router, NULL);
    s.client = http1_call(&s.site, request);
    check_equal(sley_await(sley_event_wait(&s.held)), 0);
}

static void note_gone(void *arg) { sley_event_set(arg, 0); }
#define ON_REQUEST(name, op) MAKER(name, sley_finally(op, note_gone, &s.op_gone))

/* Lets the handler return, and checks what the client gets. */
static void expect_reply(int status, const char *body)
{
    sley_event_set(&s.op_gone, 0);
    sley_event_set(&s.done, 0);
    if (!loop_was_closed())
        check(http1_gets(s.client, status, body));
    sley_stream *streams[] = {s.client, s.source, s.feeder};
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        sley_stream_reset(streams[i]);
        sley_stream_close(streams[i]);
    }
    http1_close(&s.site);
    sley_web_router_destroy(s.router);
}

/* ---- Reading ---- */

static void open_chunks(void) { open_request(REQUEST("POST /", CHUNKED) "2\r\n"); }
static void open_half(void) { open_request(REQUEST("POST /", CHUNKED) "2\r\na"); }
static void put(sley_stream *to, const char *text) { (void)sley_try_write(to, text, strlen(text)); }
static void send_all(void) { put(s.client, "ab\r\n0\r\n\r\n"); }
static void send_rest(void) { put(s.client, "b\r\n0\r\n\r\n"); }

ON_REQUEST(make_read, sley_web_read(s.req, LEND(s.piece), 1))
ON_REQUEST(make_read_body, sley_web_read_body(s.req, (const char **)lend(&s.body, sizeof s.body)))
ON_REQUEST(make_next, sley_web_next(s.req))

static void expect_body(const char *rest)
{
    if (!loop_was_closed())
        check(sley_await(sley_web_read_body(s.req, &s.body)) > 0 && strcmp(s.body, rest) == 0);
    expect_reply(200, "default");
}

static void audit_read(ssize_t result)
{
    expect_body(took_effect(result, 1) && check(s.piece[0] == 'a') ? "b" : "ab");
}

static void audit_read_body(ssize_t result)
{
    check_equal(s.body != NULL, took_effect(result, 2));
    expect_body("ab");
}

static void audit_next(ssize_t result)
{
    expect_reply(200, took_effect(result, 0) ? "ab" : "default");
}

/* ---- Responding ---- */

static void open_get(void)
{
    open_request(REQUEST("GET /", "Connection: upgrade\r\nUpgrade: other\r\n"));
}

ON_REQUEST(make_respond, sley_web_respond(s.req, 200, NULL, lend_bytes("sent", 4), 4))
ON_REQUEST(make_text, sley_web_text(s.req, 200, lend_bytes("sent", 5)))
ON_REQUEST(make_respondf, sley_web_respondf(s.req, 200, NULL, "se%s", "nt"))
ON_REQUEST(make_begin, sley_web_begin(s.req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE))
ON_REQUEST(make_upgrade,
           sley_web_upgrade(s.req, "other", (sley_stream **)lend(&s.upgraded, sizeof(void *))))

static void audit_respond(ssize_t result)
{
    expect_reply(200, took_effect(result, 0) ? "sent" : "default");
}

static void audit_begin(ssize_t result)
{
    expect_reply(200, took_effect(result, 0) ? "" : "default");
}

static void audit_upgrade(ssize_t result)
{
    bool upgraded = took_effect(result, 0);
    check_equal(s.upgraded != NULL, upgraded);
    expect_reply(upgraded ? 101 : 200, upgraded ? "" : "default");
}

static void open_stream(void)
{
    open_get();
    check_equal(sley_stream_pair(&s.source, &s.feeder), 0);
    check_equal(sley_await(sley_web_begin(s.req, 200, NULL, SLEY_WEB_UNKNOWN_SIZE)), 0);
}

static void feed(void) { put(s.feeder, "x"); }

ON_REQUEST(make_write, sley_web_write(s.req, lend_bytes("x", 1), 1))
ON_REQUEST(make_printf, sley_web_printf(s.req, "%c", 'x'))
ON_REQUEST(make_copy, sley_web_copy(s.req, s.source, 1))

static void audit_write(ssize_t result) { expect_reply(200, took_effect(result, 1) ? "x" : ""); }

static void audit_copy(ssize_t result)
{
    if (result == -ECANCELED && !loop_was_closed())
        check_equal(sley_await(sley_read(s.source, s.piece, 1)), 1);
    audit_write(result);
}

/* ---- Serving ---- */

static void open_listener(void)
{
    sley_addr bound;
    check_equal(sley_listen(&s.site.listener, "127.0.0.1:0", NULL), 0);
    check_equal(sley_listener_addr(s.site.listener, &bound), 0);
    (void)sley_addr_format(&bound, s.site.address);
    s.client = http1_call(&s.site, REQUEST("POST /", CHUNKED));
}

MAKER(make_serve, sley_web_serve(s.site.listener, http1_echo, NULL, NULL))

static void audit_serve(ssize_t result)
{
    check_equal(result, -ECANCELED);
    sley_listener_close(s.site.listener);
    check(http1_finish(s.client) <= 0); /* An unfinished request gets no answer. */
}

static const struct row rows[] = {
    ROW(sley_web_read, "", open_chunks, make_read, send_all, audit_read, WORKS, 2),
    ROW(sley_web_read_body, "", open_half, make_read_body, send_rest, audit_read_body, WORKS, 2),
    ROW(sley_web_next, "", open_half, make_next, send_rest, audit_next, WORKS, 2),
    ROW(sley_web_respond, "", open_get, make_respond, NULL, audit_respond, 0, 2),
    ROW(sley_web_text, "", open_get, make_text, NULL, audit_respond, 0, 4),
    ROW(sley_web_respondf, "", open_get, make_respondf, NULL, audit_respond, 0, 4),
    ROW(sley_web_begin, "", open_get, make_begin, NULL, audit_begin, 0, 2),
    ROW(sley_web_upgrade, "", open_get, make_upgrade, NULL, audit_upgrade, 0, 2),
    ROW(sley_web_write, "", open_stream, make_write, NULL, audit_write, 0, 2),
    ROW(sley_web_printf, "", open_stream, make_printf, NULL, audit_write, 0, 4),
    ROW(sley_web_copy, "", open_stream, make_copy, feed, audit_copy, WORKS, 2),
    ROW(sley_web_serve, "", open_listener, make_serve, NULL, audit_serve, ENDLESS, 2),
};

RUN_ROWS(rows, NULL, NULL)
