/* A web server on loopback, and a client that speaks HTTP/1.1 to it byte for byte. */
#include "http1_peer.h"

#include <stdlib.h>

struct http1_reply http1_reply;

void http1_open(struct http1_site *site, sley_web_handler *handler, void *arg,
                const sley_web_options *options)
{
    sley_addr bound;
    check_equal(sley_listen(&site->listener, "127.0.0.1:0", NULL), 0);
    check_equal(sley_listener_addr(site->listener, &bound), 0);
    (void)sley_addr_format(&bound, site->address);
    site->serving = sley_spawn(sley_web_serve(site->listener, handler, arg, options));
}

void http1_close(struct http1_site *site)
{
    check_equal(sley_future_stop(site->serving), -ECANCELED);
    sley_future_release(site->serving);
    sley_listener_close(site->listener);
}

sley_stream *http1_call(const struct http1_site *site, const char *text)
{
    sley_stream *s = NULL;
    check_equal(sley_await(sley_connect(&s, site->address, NULL)), 0);
    http1_put(s, text);
    return s;
}

void http1_put(sley_stream *s, const char *text)
{
    check_equal(sley_await(sley_write(s, text, strlen(text))), strlen(text));
}

int http1_get_head(sley_stream *s)
{
    char *head = http1_reply.head;
    ssize_t n = sley_await(sley_read_until(s, head, sizeof http1_reply.head - 1, "\r\n\r\n", 4));
    head[n > 0 ? n : 0] = http1_reply.body[0] = '\0';
    http1_reply.size = 0;
    if (n <= 0)
        return n < 0 ? (int)n : -ENODATA;
    return strncmp(head, "HTTP/1.1 ", 9) == 0 ? (int)strtol(head + 9, NULL, 10) : -EPROTO;
}

static ssize_t get_bytes(sley_stream *s, size_t size)
{
    while (size > 0) {
        const void *bytes;
        ssize_t n = sley_await(sley_peek(s, &bytes, 1));
        if (n <= 0)
            return n < 0 ? n : -ENODATA;
        size_t taken = (size_t)n < size ? (size_t)n : size;
        if (http1_reply.size + taken < sizeof http1_reply.body) {
            memcpy(http1_reply.body + http1_reply.size, bytes, taken);
            http1_reply.body[http1_reply.size + taken] = '\0';
        }
        sley_consume(s, taken);
        http1_reply.size += taken;
        size -= taken;
    }
    return 0;
}

static ssize_t get_chunks(sley_stream *s)
{
    for (size_t size = 1; size != 0;) {
        char line[32];
        ssize_t n = sley_await(sley_read_line(s, line, sizeof line));
        size = n > 0 ? strtoul(line, NULL, 16) : 0;
        if (n > 0 && (n = get_bytes(s, size)) == 0)
            n = sley_await(sley_read_line(s, line, sizeof line));
        if (n != 2)
            return n < 0 ? n : -EPROTO;
    }
    return 0;
}

int http1_get(sley_stream *s)
{
    static const char name[] = "\r\nContent-Length: ";
    int status = http1_get_head(s);
    const char *length = strstr(http1_reply.head, name);
    ssize_t result = length ? get_bytes(s, strtoul(length + sizeof name - 1, NULL, 10))
                     : http1_has(CHUNKED) ? get_chunks(s)
                                          : 0;
    return result < 0 ? (int)result : status;
}

bool http1_gets(sley_stream *s, int status, const char *body)
{
    bool same = check_equal(http1_get(s), status) && strcmp(http1_reply.body, body) == 0;
    if (!same)
        print_error("expected \"%s\", got %s%s\n", body, http1_reply.head, http1_reply.body);
    return same;
}

bool http1_has(const char *text) { return strstr(http1_reply.head, text) != NULL; }

ssize_t http1_finish(sley_stream *s)
{
    http1_reply.size = 0;
    ssize_t result = get_bytes(s, SIZE_MAX);
    sley_stream_close(s);
    return result == -ENODATA ? (ssize_t)http1_reply.size : result;
}

ssize_t http1_echo(sley_web_request *req, void *arg)
{
    (void)arg;
    const char *body;
    ssize_t size = sley_await(sley_web_read_body(req, &body));
    return size < 0 ? size : sley_await(sley_web_respond(req, 200, NULL, body, (size_t)size));
}
