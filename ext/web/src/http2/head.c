/* Makes a request's head of the header fields that nghttp2 has decoded and checked. */
#include "http2.h"

/* Each field counts as in HTTP/1.1, with ": " and a line's ending. */
enum { FIELD_OVERHEAD = 4 };

#define IS_NAMED(field, literal)                 \
    ((field).name_size == sizeof(literal) - 1 && \
     !memcmp((field).name, literal, sizeof(literal) - 1))

void sley__h2_head_begin(sley__h2_head *head, sley__h2_stream *stream)
{
    head->stream = stream;
    head->size = head->field_count = 0;
    sley__h2_queue_clear(&head->cookies);
}

static void trim(sley__web_field *field)
{
    while (field->value_size > 0 && sley__web_is_space(field->value[field->value_size - 1]))
        field->value_size--;
    for (; field->value_size > 0 && sley__web_is_space(*field->value); field->value_size--)
        field->value++;
}

static bool add_pseudo_header(sley_web_request *req, sley__web_field field)
{
    if (IS_NAMED(field, ":scheme"))
        return true;
    char *value = sley__web_keep(req, field.value, field.value_size);
    if (!value)
        return false;
    if (IS_NAMED(field, ":method")) {
        req->method = value;
    } else if (IS_NAMED(field, ":authority")) {
        req->host = value;
    } else if (IS_NAMED(field, ":path")) {
        req->target = value;
        req->target_size = field.value_size;
    }
    return true;
}

/* A client may send each cookie as a field of its own, and a handler gets them as one. */
static bool add_cookie(sley__h2_head *head, sley__web_field field)
{
    return (head->cookies.size == 0 || sley__h2_queue_put(&head->cookies, "; ", 2)) &&
           sley__h2_queue_put(&head->cookies, field.value, field.value_size);
}

static bool add_field(sley__h2_head *head, sley__web_field field)
{
    sley__h2_stream *stream = head->stream;
    sley_web_request *req = &stream->request;
    if (!(field.value = sley__web_keep(req, field.value, field.value_size)))
        return false;
    if (IS_NAMED(field, "host")) {
        /* Where two names differ, a proxy in front may have gone by the other. */
        if (req->host && !sley__text_equal_nocase(req->host, field.value))
            stream->refusal = 400;
        req->host = field.value;
        return true;
    }
    if (IS_NAMED(field, "content-length"))
        req->body_size = strtoull(field.value, NULL, 10);
    else if (IS_NAMED(field, "expect"))
        stream->expects_continue = sley__web_list_has(field.value, "100-continue");
    field.name = sley__web_keep(req, field.name, field.name_size);
    head->fields[head->field_count++] = field;
    return field.name != NULL;
}

bool sley__h2_head_add(sley__h2_head *head, sley__web_field field)
{
    sley__h2_stream *stream = head->stream;
    head->size += field.name_size + field.value_size + FIELD_OVERHEAD;
    if (!stream || stream->refusal)
        return true;
    if (head->size > stream->request.site->options.max_head) {
        stream->refusal = IS_NAMED(field, ":path") ? 414 : 431;
        return true;
    }
    if (field.name[0] == ':')
        return add_pseudo_header(&stream->request, field);
    trim(&field);
    if (IS_NAMED(field, "cookie"))
        return add_cookie(head, field);
    if (head->field_count == SLEY__WEB_MOST_FIELDS) {
        stream->refusal = 431;
        return true;
    }
    return add_field(head, field);
}

static void append(sley__h2_head *head, const char *name, const char *value, size_t value_size)
{
    head->fields[head->field_count++] =
        (sley__web_field){name, value, (uint32_t)strlen(name), (uint32_t)value_size};
}

bool sley__h2_head_end(sley__h2_head *head)
{
    sley__h2_stream *stream = head->stream;
    sley_web_request *req = &stream->request;
    head->stream = NULL;
    if (stream->input_ended)
        req->body_size = 0;
    if (!stream->refusal && !req->target) /* CONNECT has no path. */
        stream->refusal = 501;
    if (stream->refusal)
        return true;

    append(head, "host", req->host, strlen(req->host));
    if (head->cookies.size > 0) {
        const char *cookies = sley__web_keep(req, head->cookies.data, head->cookies.size);
        if (!cookies)
            return false;
        append(head, "cookie", cookies, head->cookies.size);
    }
    sley__web_field *fields = sley_web_alloc(req, head->field_count * sizeof *fields);
    if (!fields)
        return false;
    req->fields = memcpy(fields, head->fields, head->field_count * sizeof *fields);
    req->field_count = head->field_count;
    return true;
}
