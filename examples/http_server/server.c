/* Answers the requests of one HTTP connection. */
#include "server.h"

#include "folder.h"
#include "request.h"

#include <http_parser.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { MOST_RESPONSE_HEAD_BYTES = 384, PIECE_BYTES = 64 * 1024 };

struct exchange {
    sley_stream *s;
    const struct site *site;
    struct request request;
};

/* A task stays on its thread, so it can use thread-local state. */
static const char *date_now(void)
{
    /* strftime() would name these in the locale's language. */
    static const char days[][4] = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
    static const char months[][4] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    static _Thread_local char text[80];
    static _Thread_local time_t written;
    time_t now = time(NULL);
    struct tm parts;
    if (now != written && gmtime_r(&now, &parts)) {
        (void)snprintf(text, sizeof text, "%s, %02d %s %d %02d:%02d:%02d GMT", days[parts.tm_wday],
                       parts.tm_mday, months[parts.tm_mon], parts.tm_year + 1900, parts.tm_hour,
                       parts.tm_min, parts.tm_sec);
        written = now;
    }
    return text;
}

static char *put_number(char *at, uint64_t number)
{
    size_t digits = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        digits++;
    for (size_t i = digits; i-- > 0; number /= 10)
        at[i] = (char)('0' + number % 10);
    return at + digits;
}

static char *put_head(char *at, const struct request *request, int status, const char *type,
                      uint64_t size)
{
    at = put_number(stpcpy(at, "HTTP/1.1 "), (uint64_t)status);
    at = stpcpy(stpcpy(at, " "), http_status_str((enum http_status)status));
    at = stpcpy(stpcpy(at, "\r\nDate: "), date_now());
    at = stpcpy(stpcpy(at, "\r\nContent-Type: "), type);
    at = put_number(stpcpy(at, "\r\nContent-Length: "), size);
    if (status == 405)
        at = stpcpy(at, "\r\nAllow: GET, HEAD");
    if (!request->keep_alive)
        at = stpcpy(at, "\r\nConnection: close");
    else if (request->version_1_0)
        at = stpcpy(at, "\r\nConnection: keep-alive");
    return stpcpy(at, "\r\n\r\n");
}

/* sley sends when the tick ends, so the answers to pipelined requests leave together. */
static ssize_t send_bytes(const struct exchange *x, const void *bytes, size_t size)
{
    ssize_t result = sley_await(sley_timeout(x->site->idle, sley_write(x->s, bytes, size)));
    if (result == -ETIMEDOUT)
        sley_stream_reset(x->s); /* A close would go on trying to deliver the rest. */
    return result;
}

/* `text` is a few words. */
static ssize_t send_text(const struct exchange *x, int status, const char *text)
{
    char response[MOST_RESPONSE_HEAD_BYTES + 64];
    char *end = put_head(response, &x->request, status, "text/plain", strlen(text));
    if (!x->request.head_only)
        end = stpcpy(end, text);
    return send_bytes(x, response, (size_t)(end - response));
}

static ssize_t send_status(const struct exchange *x, int status)
{
    return send_text(x, status, http_status_str((enum http_status)status));
}

/* A file that shrinks meanwhile fails the connection, so that the response does not look whole. */
static ssize_t send_file(const struct exchange *x, const struct file *file)
{
    char head[MOST_RESPONSE_HEAD_BYTES];
    const char *end = put_head(head, &x->request, 200, file->type, file->size);
    ssize_t n = send_bytes(x, head, (size_t)(end - head));
    for (uint64_t left = x->request.head_only ? 0 : file->size; n > 0 && left > 0;) {
        const void *bytes;
        n = sley_await(sley_peek(file->contents, &bytes, 1));
        if (n <= 0)
            return n < 0 ? n : -ENODATA;
        size_t size = n < PIECE_BYTES ? (size_t)n : PIECE_BYTES;
        size = size < left ? size : (size_t)left;
        n = send_bytes(x, bytes, size);
        sley_consume(file->contents, size);
        left -= size;
    }
    return n;
}

static ssize_t respond(const struct exchange *x)
{
    const struct request *request = &x->request;
    if (request->refusal)
        return send_status(x, request->refusal);
    if (request->path_size == 1)
        return send_text(x, 200, "Hello, World!");
    if (x->site->folder < 0)
        return send_status(x, 404);

    struct file file;
    int status = folder_open(&file, x->site->folder, request->path, request->path_size);
    if (status != 200)
        return send_status(x, status);
    ssize_t result = send_file(x, &file);
    sley_stream_close(file.contents);
    return result;
}

ssize_t answer_requests(sley_stream *s, const struct site *site)
{
    struct exchange x = {.s = s, .site = site};
    ssize_t result;
    do {
        result = request_read(&x.request, s, sley_now() + x.site->idle);
        x.request.keep_alive &= !sley_is_draining();
        if (result > 0)
            result = respond(&x);
    } while (result > 0 && x.request.keep_alive);
    return result;
}
