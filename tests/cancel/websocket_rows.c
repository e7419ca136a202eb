/* Rows for WebSocket: its handshakes, its messages and its closing. */
#include "driver.h"

#include "../../ext/web/tests/ws_fixture.h"

static struct scene {
    struct ws_site site;
    sley_stream *raw;
    sley_ws *client;
    sley_ws_message message;
    sley_web_request *request;
    char why[SLEY_WS_WHY];
} s;

static void open_site(void)
{
    s = (struct scene){0};
    ws_site_open(&s.site);
}

static void open_connection(void)
{
    open_site();
    s.site.fn = ws_hold;
    s.raw = ws_raw_open(&s.site);
}

static void clear_scene(void)
{
    sley_stream_reset(s.raw);
    sley_stream_close(s.raw);
    ws_site_close(&s.site);
}

static void put_without_waiting(int first, const char *text)
{
    char frame[64];
    size_t size = ws_frame(frame, first, text, strlen(text));
    check(sley_try_write(s.raw, frame, size) == (ssize_t)size || loop_was_closed() || s.request);
}

/* ---- Receiving, in the middle of a message ---- */

static void open_message(void)
{
    open_connection();
    ws_put_text(s.raw, TEXT_BEGINS, "first ");
}

static void end_message(void) { put_without_waiting(LAST, "second"); }

MAKER(make_receive, sley_ws_receive(s.site.ws, LEND(s.message)))

static void audit_receive(ssize_t result)
{
    bool taken = took_effect(result, 1);
    if (!loop_was_closed()) {
        check(taken ? strcmp(s.message.data, "first second") == 0
                    : ws_receives(s.site.ws, "first second"));
        ws_put_text(s.raw, WHOLE_TEXT, "next");
        check(ws_receives(s.site.ws, "next"));
    }
    clear_scene();
}

/* ---- Sending, behind a message that has filled the output ---- */

static void open_full(void)
{
    open_connection();
    check_equal(sley_ws_try_send(s.site.ws, SLEY_WS_BINARY, pattern_at(0), KIB(64)), 0);
}

MAKER(make_send, sley_ws_send(s.site.ws, SLEY_WS_TEXT, lend_bytes("sent", 4), 4))
MAKER(make_send_text, sley_ws_send_text(s.site.ws, lend_bytes("sent", 5)))

static void audit_send(ssize_t result)
{
    bool sent = took_effect(result, 0);
    if (!loop_was_closed()) {
        sley_start(sley_ws_send_text(s.site.ws, "next"));
        check(ws_gets(s.raw, WHOLE_BINARY, pattern_at(0), KIB(64)));
        check(!sent || ws_gets_text(s.raw, WHOLE_TEXT, "sent"));
        check(ws_gets_text(s.raw, WHOLE_TEXT, "next"));
    }
    clear_scene();
}

/* ---- Closing ---- */

static void close_raw(void) { put_without_waiting(CLOSE, "\x03\xe8"); }

MAKER(make_shutdown, sley_ws_shutdown(s.site.ws, SLEY_WS_NORMAL, lend_bytes("", 1)))
MAKER(make_ended, sley_ws_ended(s.site.ws))

static void audit_closing(ssize_t result)
{
    (void)took_effect(result, 0);
    if (!loop_was_closed()) {
        check(ws_gets_close(s.raw, SLEY_WS_NORMAL) && read_end(s.raw) == 0);
        check_equal(sley_await(sley_ws_ended(s.site.ws)), 0);
    }
    clear_scene();
}

/* ---- Handshakes ---- */

MAKER(make_connect, sley_ws_connect((sley_ws **)lend((void *)&s.client, sizeof(void *)),
                                    s.site.listening.address, NULL, LEND(s.why)))

static void audit_connect(ssize_t result)
{
    if (!took_effect(result, 0))
        check(!s.client);
    else if (!loop_was_closed())
        check(sley_ws_try_send(s.client, SLEY_WS_TEXT, "a", 1) == 0 && ws_receives(s.client, "a"));
    sley_ws_close(s.client);
    clear_scene();
}

/* Keeps its request alive for the driver's op, until that is gone. */
static ssize_t lend_request(sley_web_request *request, void *arg)
{
    (void)arg;
    s.request = request;
    sley_event_set(&s.site.opened, 0);
    check_equal(sley_await(sley_shield(SLEY_FOREVER, sley_event_wait(&s.site.release))), 0);
    return sley_web_responded(request) ? 0 : sley_await(sley_web_text(request, 500, NULL));
}

static void return_request(void *arg)
{
    (void)arg;
    sley_event_set(&s.site.release, 0);
}

static void open_request(void)
{
    s = (struct scene){.site.listening = server_open(LOOPBACK4, NULL)};
    s.site.serving =
        sley_spawn(sley_web_serve(s.site.listening.listener, lend_request, NULL, NULL));
    check_equal(sley_await(sley_connect(&s.raw, s.site.listening.address, NULL)), 0);
    send_text(s.raw, WS_REQUEST "\r\n");
    check_equal(sley_await(sley_event_wait(&s.site.opened)), 0);
}

MAKER(make_serve, sley_finally(sley_ws_serve(s.request, ws_echo, NULL, NULL), return_request, NULL))

/* The client gets an error, or else a close of the server's own or an answer to its own. */
static void audit_serve(ssize_t result)
{
    char head[1024] = "", frame[4];
    bool served = took_effect(result, 0);
    if (!loop_was_closed()) {
        check(sley_await(sley_read_until(s.raw, head, sizeof head - 1, "\r\n\r\n", 4)) > 0);
        if (strstr(head, " 101 "))
            check(sley_await(sley_read_exact(s.raw, frame, 4)) == 4 &&
                  (memcmp(frame, "\x88\x02\x03\xe8", 4) == 0 ||
                   memcmp(frame, "\x88\x02\x03\xe9", 4) == 0));
        else
            check(!served && strstr(head, " 500 "));
    }
    clear_scene();
}

static const struct row rows[] = {
    ROW(sley_ws_receive, "", open_message, make_receive, end_message, audit_receive, EXCLUSIVE),
    ROW(sley_ws_send, "", open_full, make_send, NULL, audit_send, EXCLUSIVE),
    ROW(sley_ws_send_text, "", open_full, make_send_text, NULL, audit_send, EXCLUSIVE, 4),
    ROW(sley_ws_shutdown, "", open_connection, make_shutdown, close_raw, audit_closing, 0, 2),
    ROW(sley_ws_ended, "", open_connection, make_ended, close_raw, audit_closing, 0, 2),
    ROW(sley_ws_connect, "", open_site, make_connect, NULL, audit_connect, EXCLUSIVE | WORKS),
    ROW(sley_ws_serve, "", open_request, make_serve, close_raw, audit_serve, WORKS, 2),
};

RUN_ROWS(rows, NULL, NULL)
