/* Rows for forms, redirects, events and files, and so for reading and writing on HTTP/2. */
#include "driver.h"

#include "../../ext/web/tests/h2_peer.h"
#include "support/scratch.h"

#include <sley/web_browser.h>
#include <sley/web_files.h>

static struct scene {
    struct h2_site site;
    struct h2_peer *peer;
    struct h2_reply *reply;
    sley_web_request *request;
    sley_event arrived, op_gone, over;
    const sley_web_form_field *form;
} s;

/* Keeps the request for the op of the trial. */
static ssize_t hold(sley_web_request *req, void *unused)
{
    (void)unused;
    s.request = req;
    sley_event_set(&s.arrived, 0);
    check_equal(sley_await(sley_shield(SLEY_FOREVER, sley_event_wait(&s.op_gone))), 0);
    return sley_await(sley_event_wait(&s.over));
}

static void note_gone(void *unused)
{
    (void)unused;
    sley_event_set(&s.op_gone, 0);
}

#define HELD_MAKER(name, op) MAKER(name, sley_finally(op, note_gone, NULL))

/* The stream's window is closed, until the release. */
static void open_request(const char *line, const char *headers, bool more)
{
    s = (struct scene){.site = h2_site_open(hold, NULL, NULL)};
    s.peer = h2_connect(&s.site);
    h2_send(s.peer, NGHTTP2_SETTINGS, 0, 0, "\0\4\0\0\0\0", 6);
    s.reply = h2_ask(s.peer, line, headers, more);
    check_equal(sley_await(sley_event_wait(&s.arrived)), 0);
}

static void open_get(void) { open_request("GET /", "", false); }

static void open_window(void) { h2_send_number(s.peer, NGHTTP2_WINDOW_UPDATE, 1, 1000); }

/* Has the handler return, and waits for the end of its response. */
static const struct h2_reply *finish(void)
{
    sley_event_set(&s.over, 0);
    return h2_await(s.peer, s.reply);
}

static void clear_scene(void)
{
    sley_stream_reset(s.peer->stream);
    h2_disconnect(s.peer);
    h2_site_close(&s.site);
}

/* ---- Forms ---- */

static void open_form(void)
{
    open_request("POST /", "content-type: application/x-www-form-urlencoded\n", true);
    h2_upload(s.peer, s.reply, "a=fir", 5, false);
}

static void end_form(void) { h2_send(s.peer, NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, "st", 2); }

HELD_MAKER(make_read_form, sley_web_read_form(s.request, LEND(s.form)))

static void audit_form(ssize_t result)
{
    bool taken = took_effect(result, 1);
    check(taken || !s.form);
    if (!loop_was_closed() &&
        (taken || check_equal(sley_await(sley_web_read_form(s.request, &s.form)), 1)))
        check(strcmp(sley_web_form_text(s.form, "a"), "first") == 0);
    clear_scene();
}

/* ---- Heads ---- */

HELD_MAKER(make_redirect, sley_web_redirect(s.request, 303, lend_bytes("/there", 7)))
HELD_MAKER(make_begin_events, sley_web_begin_events(s.request))

static void audit_head(ssize_t result)
{
    bool sent = took_effect(result, 0);
    if (!loop_was_closed()) {
        check_equal(sley_web_responded(s.request), sent);
        if (!sent)
            check_equal(sley_await(sley_web_respond(s.request, 204, NULL, NULL, 0)), 0);
        int status = !sent ? 204 : this_row->make == make_redirect ? 303 : 200;
        check(finish()->ended && s.reply->status == status);
    }
    clear_scene();
}

/* ---- Bodies ---- */

/* Closing the loop ends the connection, which a write may be the first to find. */
static bool was_lost(ssize_t result) { return loop_was_closed() && result == -ECONNRESET; }

static void open_events(void)
{
    open_get();
    check_equal(sley_await(sley_web_begin_events(s.request)), 0);
    /* So the event is cut in two, until the release. */
    h2_send_number(s.peer, NGHTTP2_WINDOW_UPDATE, 1, 3);
}

HELD_MAKER(make_send_event, sley_web_send_event(s.request, &(sley_web_event){.data = "1"}))

static void audit_event(ssize_t result)
{
    bool sent = !was_lost(result) && took_effect(result, strlen("data: 1\n\n"));
    if (!loop_was_closed()) {
        check(sley_await(sley_web_send_event(s.request, &(sley_web_event){.data = "2"})) > 0);
        check(strcmp(finish()->body, sent ? "data: 1\n\ndata: 2\n\n" : "data: 2\n\n") == 0);
    }
    clear_scene();
}

HELD_MAKER(make_send_file,
           sley_web_send_file(s.request, lend_bytes(".", 2), lend_bytes("file", 5), NULL))

static void audit_file(ssize_t result)
{
    bool sent = !was_lost(result) && took_effect(result, 0);
    if (!loop_was_closed() && check(!sent || sley_web_responded(s.request))) {
        if (!sley_web_responded(s.request))
            check_equal(sley_await(sley_web_send_file(s.request, ".", "file", NULL)), 0);
        check(finish()->ended ? strcmp(s.reply->body, "contents") == 0 : !sent && s.reply->reset);
        (void)log_take("wrote less than");
    }
    clear_scene();
}

static int set_up(void **state)
{
    int result = scratch_enter(state);
    put_text("file", "contents");
    return result;
}

static const struct row rows[] = {
    ROW(sley_web_read_form, "", open_form, make_read_form, end_form, audit_form, WORKS, 3),
    ROW(sley_web_redirect, "", open_get, make_redirect, NULL, audit_head, 0, 3),
    ROW(sley_web_begin_events, "", open_get, make_begin_events, open_window, audit_head, LOOSE, 3),
    ROW(sley_web_send_event, "", open_events, make_send_event, open_window, audit_event,
        WORKS | LOOSE, 3),
    ROW(sley_web_send_file, "", open_get, make_send_file, open_window, audit_file, WORKS | LOOSE,
        3),
};

RUN_ROWS(rows, set_up, scratch_leave)
