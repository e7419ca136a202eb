/* sley's HTTP/1.1 parser frames requests the same however they arrive, and as llhttp does.
 *
 * Either parser may refuse what the other accepts. But if both accept a request and disagree on
 * where its head, its body or the request ends, a proxy in front could be made to smuggle one. */
#include "fuzz.h"

#include "../../ext/web/src/http1_parser.h"

#include <llhttp.h>

enum { MOST_REQUESTS = 16 };

/* One request whose head was accepted. Offsets count from the start of the input. */
typedef struct framing {
    size_t head_end, field_count;
    size_t end; /* 0 unless the body was whole and accepted. */
    bool refused_body;
    size_t body_size;
    uint64_t body_hash;
} framing;

typedef struct verdict {
    framing requests[MOST_REQUESTS];
    size_t count;
} verdict;

static void add_body(framing *f, const char *data, size_t size)
{
    f->body_size += size;
    for (size_t i = 0; i < size; i++)
        f->body_hash = f->body_hash * 1099511628211U + (unsigned char)data[i] + 1;
}

/* ---- sley ---- */

typedef struct connection {
    input coming, arrived;
    bool in_chunks;
} connection;

static bool receive(connection *c)
{
    input chunk = c->in_chunks ? take_chunk(&c->coming) : take_bytes(&c->coming, SIZE_MAX);
    c->arrived.size += chunk.size;
    return chunk.size != 0;
}

static void note_head(FILE *out, const sley__http1_head *head)
{
    require(head->method[0] && head->method[sley__web_token_size(head->method)] == '\0');
    require(strlen(head->target) == head->target_size && !strpbrk(head->target, " \t\r\n"));
    require(!head->chunked || head->content_length == 0);
    fprintf(out, "%s %s %d %s %d%d%d\n", head->method, head->target, head->version, head->host,
            head->keep_alive, head->expects_continue, head->asks_upgrade);
    for (const sley__web_field *f = head->fields; f < head->fields + head->field_count; f++) {
        require(f->name_size > 0 && sley__web_token_size(f->name) == f->name_size);
        require(strlen(f->value) == f->value_size && sley__web_is_value(f->value));
        fprintf(out, "%s: %s\n", f->name, f->value);
    }
}

/* Of `head`, only the numbers stay valid. */
static bool read_head(connection *c, sley__http1_head *head, FILE *out)
{
    ptrdiff_t size;
    do {
        char *text = copy_of(c->arrived, SLEY__HTTP1_PADDING);
        size = sley__http1_parse_head(head, text, c->arrived.size);
        require(size <= (ptrdiff_t)c->arrived.size);
        if (size > 0)
            note_head(out, head);
        free(text);
    } while (size == 0 && receive(c));
    if (size > 0)
        take_bytes(&c->arrived, (size_t)size);
    else
        fprintf(out, "%s\n", size == 0 ? "incomplete" : "refused");
    require(size >= 0 || (size <= -400 && size > -600));
    return size > 0;
}

static bool read_data(connection *c, uint64_t *left, framing *f)
{
    do {
        input data = take_bytes(&c->arrived, *left);
        add_body(f, data.at, data.size);
        *left -= data.size;
    } while (*left != 0 && receive(c));
    return *left == 0;
}

static bool read_chunks(connection *c, framing *f)
{
    sley__http1_chunks chunks = {0};
    while (!chunks.ended && read_data(c, &chunks.data_left, f) &&
           (c->arrived.size != 0 || receive(c))) {
        char *text = copy_of(c->arrived, 0);
        ptrdiff_t used = sley__http1_parse_chunks(&chunks, text, c->arrived.size);
        free(text);
        if ((f->refused_body = used < 0))
            break;
        require(used > 0 && (size_t)used <= c->arrived.size);
        take_bytes(&c->arrived, (size_t)used);
    }
    return chunks.ended && !f->refused_body;
}

static void frame_with_sley(input in, bool in_chunks, verdict *v, FILE *out)
{
    connection c = {in, {in.at, 0}, in_chunks};
    sley__http1_head head;
    while (v->count < MOST_REQUESTS && read_head(&c, &head, out)) {
        framing *f = &v->requests[v->count++];
        f->head_end = (size_t)(c.arrived.at - in.at);
        f->field_count = head.field_count;
        if (head.chunked ? read_chunks(&c, f) : read_data(&c, &head.content_length, f))
            f->end = (size_t)(c.arrived.at - in.at);
        fprintf(out, "%zu %zu %d %zu %ju\n", f->head_end, f->end, f->refused_body, f->body_size,
                (uintmax_t)f->body_hash);
        if (f->end == 0 || !head.keep_alive)
            break;
    }
}

/* ---- llhttp. It tells where it is only when it pauses. ---- */

typedef struct listener {
    framing *current;
    bool in_body, ended;
} listener;

static int on_field(llhttp_t *parser)
{
    listener *l = parser->data;
    l->current->field_count += !l->in_body;
    return 0;
}

static int on_head(llhttp_t *parser)
{
    ((listener *)parser->data)->in_body = true;
    parser->upgrade = 0; /* A server that declines an upgrade goes on with HTTP. */
    return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    add_body(((listener *)parser->data)->current, data, size);
    return 0;
}

static int on_end(llhttp_t *parser)
{
    ((listener *)parser->data)->ended = true;
    return HPE_PAUSED;
}

static llhttp_errno_t run_to_pause(llhttp_t *parser, input *rest)
{
    llhttp_errno_t status = llhttp_execute(parser, rest->at, rest->size);
    if (status == HPE_PAUSED) {
        take_bytes(rest, (size_t)(llhttp_get_error_pos(parser) - rest->at));
        llhttp_resume(parser);
    }
    return status;
}

static void frame_with_llhttp(input in, verdict *v)
{
    static const llhttp_settings_t settings = {.on_header_field_complete = on_field,
                                               .on_headers_complete = on_head,
                                               .on_body = on_body,
                                               .on_message_complete = on_end};
    llhttp_t parser;
    llhttp_init(&parser, HTTP_REQUEST, &settings);
    for (input rest = in; v->count < MOST_REQUESTS;) {
        framing *f = &v->requests[v->count];
        listener l = {.current = f};
        parser.data = &l;
        if (run_to_pause(&parser, &rest) != HPE_PAUSED)
            break;
        v->count++;
        f->head_end = (size_t)(rest.at - in.at);
        llhttp_errno_t status = run_to_pause(&parser, &rest);
        f->refused_body = status != HPE_OK && status != HPE_PAUSED;
        if (!l.ended)
            break;
        f->end = (size_t)(rest.at - in.at);
    }
}

void fuzz_http(input in)
{
    verdict ours = {0}, in_chunks = {0}, theirs = {0};
    transcript whole, chunked;
    transcript_open(&whole);
    transcript_open(&chunked);
    frame_with_sley(in, false, &ours, whole.file);
    frame_with_sley(in, true, &in_chunks, chunked.file);
    transcripts_agree(&whole, &chunked);

    frame_with_llhttp(in, &theirs);
    for (size_t i = 0; i < ours.count && i < theirs.count; i++) {
        const framing *a = &ours.requests[i], *b = &theirs.requests[i];
        require(a->head_end == b->head_end && a->field_count == b->field_count);
        if (!a->refused_body && !b->refused_body)
            require(a->end == b->end && a->body_size == b->body_size &&
                    a->body_hash == b->body_hash);
    }
}
