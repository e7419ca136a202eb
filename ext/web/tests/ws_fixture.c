/* Implements the WebSocket tests' server and raw client. */
#include "ws_fixture.h"

#include <stdlib.h>

ssize_t ws_echo(sley_ws *ws, void *arg)
{
    (void)arg;
    sley_ws_message m;
    ssize_t result;
    while ((result = sley_await(sley_ws_receive(ws, &m))) > 0) {
        check_equal(m.data[m.size], '\0');
        if ((result = sley_await(sley_ws_send(ws, m.kind, m.data, m.size))) < 0)
            break;
    }
    return result;
}

ssize_t ws_hold(sley_ws *ws, void *site)
{
    (void)ws;
    return sley_await(sley_event_wait(&((struct ws_site *)site)->release));
}

static ssize_t run_function(sley_ws *ws, void *arg)
{
    struct ws_site *site = arg;
    site->ws = ws;
    sley_event_set(&site->opened, 0);
    return (site->fn ? site->fn : ws_echo)(ws, site->arg ? site->arg : site);
}

static const char *header_or_dash(const sley_web_request *request, const char *name)
{
    const char *value = sley_web_header(request, name);
    return value ? value : "-";
}

ssize_t ws_site_handle(sley_web_request *request, void *arg)
{
    struct ws_site *site = arg;
    (void)snprintf(site->seen, sizeof site->seen, "%s?%s %s %s %s", sley_web_raw_path(request),
                   sley_web_raw_query(request), sley_web_host(request),
                   header_or_dash(request, "Authorization"), header_or_dash(request, "X-Extra"));
    ssize_t result = sley_await(sley_ws_serve(request, run_function, site, &site->options));
    sley_event_set(&site->served, result);
    return result;
}

void ws_site_open(struct ws_site *site)
{
    site->listening = server_open(LOOPBACK4, NULL);
    site->serving =
        sley_spawn(sley_web_serve(site->listening.listener, ws_site_handle, site, &site->web));
}

void ws_site_close(struct ws_site *site)
{
    check_equal(sley_future_stop(site->serving), -ECANCELED);
    sley_future_release(site->serving);
    server_close(&site->listening);
}

ssize_t ws_site_result(struct ws_site *site)
{
    ssize_t result = sley_await(sley_event_wait(&site->served));
    sley_event_reset(&site->served);
    return result;
}

sley_stream *ws_raw_ask(const struct ws_site *site, const char *request, char head[1024])
{
    sley_stream *s;
    check_equal(sley_await(sley_connect(&s, site->listening.address, NULL)), 0);
    send_text(s, request);
    ssize_t size = sley_await(sley_read_until(s, head, 1023, "\r\n\r\n", 4));
    head[check(size > 0) ? size : 0] = '\0';
    return s;
}

sley_stream *ws_raw_open(struct ws_site *site)
{
    char head[1024];
    sley_event_reset(&site->opened);
    sley_stream *s = ws_raw_ask(site, WS_REQUEST "\r\n", head);
    if (check(strstr(head, " 101 ") && strstr(head, ": s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n")))
        check_equal(sley_await(sley_event_wait(&site->opened)), 0);
    return s;
}

static size_t write_header(char *out, int first, size_t size)
{
    size_t digits = size < 126 ? 0 : size < 65536 ? 2 : 8;
    out[0] = (char)first;
    out[1] = (char)(digits == 0 ? size : digits == 2 ? 126 : 127);
    for (size_t i = 0; i < digits; i++)
        out[2 + i] = (char)((uint64_t)size >> 8 * (digits - 1 - i));
    return 2 + digits;
}

size_t ws_frame(char *out, int first, const void *payload, size_t size)
{
    static const char mask[] = {0x37, 0x7a, 0x21, 0x3d};
    size_t at = write_header(out, first, size) + sizeof mask;
    out[1] = (char)(out[1] | 0x80);
    memcpy(out + at - sizeof mask, mask, sizeof mask);
    for (size_t i = 0; i < size; i++)
        out[at + i] = (char)(((const char *)payload)[i] ^ mask[i % 4]);
    return at + size;
}

void ws_put(sley_stream *s, int first, const void *payload, size_t size)
{
    char *frame = malloc(size + 14);
    if (check(frame))
        send_bytes(s, frame, ws_frame(frame, first, payload, size));
    free(frame);
}

void ws_put_text(sley_stream *s, int first, const char *text)
{
    ws_put(s, first, text, strlen(text));
}

bool ws_gets(sley_stream *s, int first, const void *payload, size_t size)
{
    char header[10], *frame = malloc(sizeof header + size);
    size_t at = write_header(header, first, size);
    bool same = frame && sley_await(sley_read_exact(s, frame, at + size)) == (ssize_t)(at + size) &&
                memcmp(frame, header, at) == 0 && memcmp(frame + at, payload, size) == 0;
    free(frame);
    return same;
}

bool ws_gets_text(sley_stream *s, int first, const char *text)
{
    return ws_gets(s, first, text, strlen(text));
}

bool ws_gets_close(sley_stream *s, int code)
{
    return ws_gets(s, CLOSE, (char[]){(char)(code >> 8), (char)code}, 2);
}

bool ws_receives(sley_ws *ws, const char *text)
{
    sley_ws_message m;
    return check_equal(sley_await(sley_ws_receive(ws, &m)), 1) && m.kind == SLEY_WS_TEXT &&
           m.size == strlen(text) && strcmp(m.data, text) == 0;
}
