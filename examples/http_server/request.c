/* Reads the heads of HTTP requests, with the http-parser library. */
#include "request.h"

#include <http_parser.h>
#include <limits.h>
#include <string.h>

struct span {
    size_t start, end;
};

/* The head stays in the stream's buffer until it is whole. That may move, hence the offsets. */
struct head {
    const char *bytes;
    struct span target, field;
    int hosts;
    bool whole, has_body;
};

/* The parser reports a token in as many pieces as it arrived in. */
static void extend(struct span *span, const struct head *head, const char *piece, size_t size)
{
    size_t start = (size_t)(piece - head->bytes);
    if (start != span->end)
        span->start = start;
    span->end = start + size;
}

static int on_target(http_parser *parser, const char *piece, size_t size)
{
    struct head *head = parser->data;
    extend(&head->target, head, piece, size);
    return 0;
}

static int on_field(http_parser *parser, const char *piece, size_t size)
{
    struct head *head = parser->data;
    extend(&head->field, head, piece, size);
    return memchr(piece, ' ', size) ? -1 : 0; /* A proxy in front may read such a name otherwise. */
}

static int on_value(http_parser *parser, const char *piece, size_t size)
{
    (void)piece, (void)size;
    struct head *head = parser->data;
    if (is_word(head->bytes + head->field.start, head->field.end - head->field.start, "host"))
        head->hosts++;
    head->field.start = head->field.end;
    return 0;
}

static int on_whole(http_parser *parser)
{
    ((struct head *)parser->data)->whole = true;
    http_parser_pause(parser, 1);
    return 0;
}

/* Nothing here takes a body, so one is never read, and can never pass for the next request. */
static int on_fields_end(http_parser *parser)
{
    struct head *head = parser->data;
    head->has_body = parser->uses_transfer_encoding ||
                     (parser->content_length != 0 && parser->content_length != ULLONG_MAX);
    return head->has_body ? on_whole(parser) : 0;
}

static int judge(struct request *request, const http_parser *parser, const struct head *head)
{
    if (parser->http_major != 1)
        return 505;
    request->version_1_0 = parser->http_minor == 0;
    if (head->hosts > 1 || (head->hosts == 0 && !request->version_1_0))
        return 400;
    request->keep_alive = !head->has_body && http_should_keep_alive(parser);
    if (parser->method != HTTP_GET && parser->method != HTTP_HEAD)
        return 405;
    if (head->has_body)
        return 413;

    const char *target = head->bytes + head->target.start;
    struct http_parser_url url = {0};
    if (http_parser_parse_url(target, head->target.end - head->target.start, 0, &url) != 0)
        return 400;
    bool has_path = url.field_set & 1 << UF_PATH;
    request->path = has_path ? target + url.field_data[UF_PATH].off : "/";
    request->path_size = has_path ? url.field_data[UF_PATH].len : 1;
    return request->path[0] == '/' ? 0 : 400;
}

/* In places the parser takes any byte after a CR for the LF, where a proxy would see no line end.
 */
static bool has_bare_cr(const char *at, const char *end)
{
    while ((at = memchr(at, '\r', (size_t)(end - at))) && ++at < end)
        if (*at != '\n')
            return true;
    return false;
}

static ssize_t refuse(struct request *request, int status)
{
    request->refusal = status;
    return 1;
}

ssize_t request_read(struct request *request, sley_stream *s, sley_ns deadline)
{
    static const http_parser_settings hooks = {
        .on_url = on_target,
        .on_header_field = on_field,
        .on_header_value = on_value,
        .on_headers_complete = on_fields_end,
        .on_message_complete = on_whole,
    };
    struct head head = {0};
    http_parser parser = {.data = &head};
    http_parser_init(&parser, HTTP_REQUEST);
    *request = (struct request){0};

    size_t parsed = 0;
    while (!head.whole) {
        if (parsed == MOST_HEAD_BYTES)
            return refuse(request, 431);
        const void *bytes;
        ssize_t n;
        sley_op *peek = sley_into(&n, sley_deadline(deadline, sley_peek(s, &bytes, parsed + 1)));
        if (parsed > 0)
            (void)sley_await(peek);
        else if (sley_await(sley_any_of(peek, sley_draining())) == 1)
            return 0; /* An idle client does not hold up a shutdown. */
        if (n == -ETIMEDOUT)
            return parsed ? refuse(request, 408) : 0;
        if (n <= 0)
            return n == -ENODATA ? refuse(request, 400) : n;
        head.bytes = bytes;
        size_t end = n < MOST_HEAD_BYTES ? (size_t)n : MOST_HEAD_BYTES;
        parsed += http_parser_execute(&parser, &hooks, head.bytes + parsed, end - parsed);
        if (!head.whole && parser.http_errno != HPE_OK)
            return refuse(request, 400);
    }
    if (has_bare_cr(head.bytes, head.bytes + parsed))
        return refuse(request, 400);
    request->head_only = parser.method == HTTP_HEAD;
    request->refusal = judge(request, &parser, &head);
    sley_consume(s, parsed);
    return 1;
}
