/* Faults in HTTP/2, nghttp2's memory included, and in forms, cookies, events and files. */
#include "sweep.h"

#include <sley/web_browser.h>
#include <sley/web_files.h>

#include <string.h>
#include <sys/stat.h>

enum { DATA, HEADERS, RST_STREAM = 3, SETTINGS, GOAWAY = 7, END_STREAM = 1, END_HEADERS = 4 };
enum { FILE_BYTES = 40000, EVENTS = 1, FILES = 3, REDIRECT = 5 };

static ssize_t answer(sley_web_request *req, void *unused)
{
    (void)unused;
    const sley_web_form_field *form;
    if (strcmp(sley_web_method(req), "GET") == 0)
        return sley_web_files(req, ".");
    ssize_t result = sley_await(sley_web_read_form(req, &form));
    if (result < 0)
        return result;
    const char *user = sley_web_cookie(req, "user");
    if ((result = user ? sley_web_set_cookie(req, "user", user, NULL) : -ENOMEM) < 0 ||
        (result = sley_await(sley_web_begin_events(req))) < 0)
        return result;
    sley_web_event event = {.data = sley_web_form_text(form, "a")};
    return sley_await(sley_web_send_event(req, &event));
}

static bool send_frame(sley_stream *s, char type, char flags, char id, const char *payload)
{
    char header[9] = {0, 0, (char)strlen(payload), type, flags, [8] = id};
    return succeeds(sley_write(s, header, sizeof header)) &&
           succeeds(sley_printf(s, "%s", payload));
}

/* The headers are in HPACK, with names from its static table. */
static bool send_requests(sley_stream *s)
{
    return succeeds(sley_printf(s, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")) &&
           send_frame(s, SETTINGS, 0, 0, "") &&
           send_frame(s, HEADERS, END_HEADERS, EVENTS,
                      "\x83\x86\x84\1\1h\x60\6user=u\x5f\x21"
                      "application/x-www-form-urlencoded") &&
           send_frame(s, HEADERS, END_HEADERS | END_STREAM, FILES, "\x82\x86\4\5/file\1\1h") &&
           send_frame(s, HEADERS, END_HEADERS | END_STREAM, REDIRECT, "\x82\x86\4\4/dir\1\1h") &&
           send_frame(s, DATA, END_STREAM, EVENTS, "a=1");
}

/* A fault at the server's end reaches the client as a 500, a reset or a close. */
static void read_responses(sley_stream *s)
{
    static char payload[16384];
    const char *bodies[] = {[EVENTS] = "data: 1\n\n", [FILES] = traffic_at(0), [REDIRECT] = ""};
    size_t sizes[] = {[EVENTS] = 9, [FILES] = FILE_BYTES, [REDIRECT] = 0}, got[REDIRECT + 1] = {0};
    for (int ended = 0; ended < 3;) {
        uint8_t header[9];
        ssize_t result = sley_await(unless_starved(sley_read_exact(s, header, sizeof header)));
        if (!ok(result == 0 ? -EPIPE : result))
            return;
        size_t size = (size_t)header[1] << 8 | header[2];
        uint8_t type = header[3], id = header[8];
        if (size > 0 && !gives(sley_read_exact(s, payload, size), size))
            return;
        if (type == RST_STREAM || type == GOAWAY || (type == HEADERS && payload[0] == '\x8e')) {
            ok(-EPROTO);
            return;
        }
        if (type == DATA &&
            !check(got[id] + size <= sizes[id] && !memcmp(payload, bodies[id] + got[id], size)))
            return;
        got[id] += type == DATA ? size : 0;
        if (type <= HEADERS && (header[4] & END_STREAM))
            ended += check_equal(got[id], sizes[id]);
    }
}

static ssize_t visit(void *address)
{
    sley_stream *s = NULL;
    if (succeeds(sley_connect(&s, address, NULL)) && send_requests(s))
        read_responses(s);
    sley_stream_close(s);
    return 0;
}

static bool make_site(void)
{
    sley_file *f = NULL;
    check(mkdir("dir", 0700) == 0 || errno == EEXIST);
    bool made = succeeds(sley_file_open(&f, "file", O_WRONLY | O_CREAT, 0600)) &&
                succeeds(sley_file_write(f, traffic_at(0), FILE_BYTES, 0));
    return succeeds(sley_file_close(f)) && made;
}

static void three_streams(void)
{
    sley_listener *listener = NULL;
    char address[SLEY_ADDR_TEXT];
    ssize_t served = 0, visited = 0;
    if (make_site() && listen_anywhere(&listener, address) &&
        succeeds(sley_any_of(sley_into(&served, sley_web_serve(listener, answer, NULL, NULL)),
                             sley_into(&visited, sley_task(visit, address)))))
        ok(served == -ECANCELED ? visited : served);
    sley_listener_close(listener);
}

SWEEP(SCENARIO(three_streams, .also = {EPROTO, ECONNABORTED}, .sample = 5))
