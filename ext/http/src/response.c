/* Collects what libcurl receives, within limits. */
#include "engine.h"

#include "../../text.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_MAX_BODY = 16 * 1024 * 1024, MAX_HEAD = 256 * 1024 };
enum { NO_CONTENT = 204, PARTIAL_CONTENT = 206, NOT_MODIFIED = 304 };

static bool resize(sley__http_bytes *bytes, size_t cap)
{
    char *data = realloc(bytes->data, cap);
    if (data) {
        bytes->data = data;
        bytes->cap = cap;
    }
    return data;
}

bool sley__http_bytes_add(sley__http_bytes *bytes, const char *data, size_t size)
{
    if (bytes->cap - bytes->size <= size &&
        !resize(bytes, bytes->size + (size > bytes->size ? size : bytes->size) + 256))
        return false;
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    bytes->data[bytes->size] = '\0';
    return true;
}

static int append(sley__http_transfer *t, sley__http_bytes *bytes, const char *data, size_t size)
{
    if (sley__http_bytes_add(bytes, data, size))
        return 0;
    return sley__http_fail(t, -ENOMEM, "there is no memory for the response");
}

static long info(sley__http_transfer *t, CURLINFO what)
{
    long value = 0;
    (void)curl_easy_getinfo(t->easy, what, &value);
    return value;
}

static long status_of(sley__http_transfer *t)
{
    return t->simulated ? t->simulated->status : info(t, CURLINFO_RESPONSE_CODE);
}

const char *sley__http_url_of(const sley__http_transfer *t)
{
    if (t->simulated)
        return t->simulated->url;
    char *url = "";
    (void)curl_easy_getinfo(t->easy, CURLINFO_EFFECTIVE_URL, &url);
    return url;
}

static int fail_for_size(sley__http_transfer *t)
{
    return sley__http_fail(t, -EMSGSIZE, "the body is over max_body, %zu bytes", t->max_body);
}

/* ---- The head ---- */

static bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n' || !c; }

static int append_trimmed(sley__http_transfer *t, const char *begin, const char *end)
{
    while (begin < end && is_blank(*begin))
        begin++;
    while (begin < end && is_blank(end[-1]))
        end--;
    int status = append(t, &t->head, begin, strnlen(begin, (size_t)(end - begin)));
    t->head.size += status == 0;
    return status;
}

static void keep_field(sley__http_transfer *t, const char *line, size_t size)
{
    const char *colon = memchr(line, ':', size);
    if (line[0] == '\r' || line[0] == '\n') {
        t->in_head = false;
    } else if (is_blank(line[0]) && t->head_fields > 0) {
        t->head.data[t->head.size - 1] = ' '; /* It continues the value above. */
        append_trimmed(t, line, line + size);
    } else if (colon && append_trimmed(t, line, colon) == 0) {
        append_trimmed(t, colon + 1, line + size);
        t->head_fields++;
    }
}

const char *sley__http_head_value(const sley__http_transfer *t, const char *name)
{
    const char *field = t->head.data;
    for (size_t i = 0; i < t->head_fields; i++) {
        const char *value = field + strlen(field) + 1;
        if (sley__text_equal_nocase(field, name))
            return value;
        field = value + strlen(value) + 1;
    }
    return NULL;
}

bool sley__http_has_body(const sley__http_transfer *t, long status)
{
    return !t->is_head && status >= 200 && status != NO_CONTENT && status != NOT_MODIFIED;
}

/* Learns from the head how long the body is, and how it is compressed. */
static void describe_body(sley__http_transfer *t, long status)
{
    const char *length = NULL, *name = t->head.data;
    bool chunked = false;
    t->coding = SLEY__HTTP_IDENTITY;
    t->stated_length = 0;
    if (!sley__http_has_body(t, status))
        return;
    for (size_t i = 0; i < t->head_fields; i++) {
        const char *value = name + strlen(name) + 1;
        if (sley__text_equal_nocase(name, "Content-Length"))
            length = value;
        else if (sley__text_equal_nocase(name, "Content-Encoding"))
            t->coding = sley__http_add_coding(t->coding, value);
        else if (sley__text_equal_nocase(name, "Transfer-Encoding"))
            chunked = true;
        name = value + strlen(value) + 1;
    }
    /* A part of a file that the server keeps compressed is given as it comes. */
    if (t->request->no_compression || (t->asks_for_range && status == PARTIAL_CONTENT))
        t->coding = SLEY__HTTP_IDENTITY;
    if (length && !chunked && t->coding == SLEY__HTTP_IDENTITY)
        t->stated_length = strtoull(length, NULL, 10);
    t->ends_at_close =
        !length && !chunked && info(t, CURLINFO_HTTP_VERSION) < CURL_HTTP_VERSION_2_0;
}

static void end_head(sley__http_transfer *t)
{
    long status = status_of(t);
    describe_body(t, status);
    /* libcurl may drop the body of a redirect or a challenge, so that is judged only as it comes.
     */
    if (status / 100 == 3 && status != NOT_MODIFIED)
        sley__http_note_redirect(t, (int)status);
    else if (status != 401 && status != 407 && t->stated_length > t->max_body)
        fail_for_size(t);
    if (status >= 300 && t->paused & CURLPAUSE_SEND) {
        t->turned_away = true;
        sley_event_set(&t->changed, 0);
    }
}

/* libcurl gives lines: those of interim responses and redirects too, and trailers. Newer releases
 * also give one that the end of the input has cut off. */
size_t sley__http_take_line(char *line, size_t one, size_t size, void *arg)
{
    (void)one;
    sley__http_transfer *t = arg;
    t->unanswered = false;
    t->head_total += size;
    if (t->head_total > MAX_HEAD) {
        sley__http_fail(t, -EMSGSIZE, "the response's headers are over %d bytes", MAX_HEAD);
    } else if (t->in_head && size > 0 && line[size - 1] == '\n') {
        keep_field(t, line, size);
        if (!t->in_head)
            end_head(t);
    } else if (!t->in_head && !t->response->status && size > 5 && memcmp(line, "HTTP/", 5) == 0) {
        t->in_head = true;
        t->head.size = t->head_fields = 0;
        sley__http_note_version(t, line[5] == '1' ? 1 : 2);
    }
    return t->error ? CURL_WRITEFUNC_ERROR : size;
}

/* One block holds the fields, their text and the URL. */
int sley__http_publish_head(sley__http_transfer *t)
{
    sley_http_response *response = t->response;
    if (response->status)
        return 0;
    long status = status_of(t);
    if (t->in_head || status < 200)
        return sley__http_fail(t, -ENODATA, "the response ended inside its headers");
    const char *url = sley__http_url_of(t);
    if (append(t, &t->head, url, strlen(url) + 1) < 0)
        return t->error;
    sley_http_field *fields = malloc(t->head_fields * sizeof *fields + t->head.size);
    if (!fields)
        return sley__http_check(t, CURLE_OUT_OF_MEMORY);
    char *text = memcpy(fields + t->head_fields, t->head.data, t->head.size);
    for (size_t i = 0; i < t->head_fields; i++) {
        char *value = text + strlen(text) + 1;
        fields[i] = (sley_http_field){text, value};
        text = value + strlen(value) + 1;
    }
    response->status = (int)status;
    response->version = info(t, CURLINFO_HTTP_VERSION) == CURL_HTTP_VERSION_2_0 ? 2 : 1;
    response->url = text;
    response->headers = fields;
    response->header_count = t->head_fields;
    return 0;
}

/* ---- The body ---- */

int sley__http_count_body(sley__http_transfer *t, size_t size)
{
    if (size > t->max_body - t->received || t->stated_length > t->max_body)
        return fail_for_size(t);
    t->received += size;
    return 0;
}

static int keep_part(sley__http_transfer *t, const char *data, size_t size)
{
    /* One allocation spares the copies of growing. The length is only the server's word, so it gets
     * no more than the default limit, and the body may still outgrow it. */
    size_t expected = t->stated_length < DEFAULT_MAX_BODY ? t->stated_length : DEFAULT_MAX_BODY;
    if (sley__http_count_body(t, size) < 0)
        return t->error;
    if (t->incoming.cap == 0 && expected > 0)
        (void)resize(&t->incoming, expected + 1);
    return append(t, &t->incoming, data, size);
}

size_t sley__http_take_body(char *data, size_t one, size_t size, void *arg)
{
    (void)one;
    sley__http_transfer *t = arg;
    if (t->error || sley__http_publish_head(t) < 0)
        return CURL_WRITEFUNC_ERROR;
    if (size == 0)
        return 0;
    if (!t->request->sink)
        return sley__http_decode(t, data, size, keep_part) < 0 ? CURL_WRITEFUNC_ERROR : size;
    /* A sink's bytes wait compressed. What libcurl held during a pause is taken whole: it would
     * copy the rest at each new pause. */
    if (t->incoming.size >= SLEY__HTTP_WINDOW && !t->resuming) {
        t->paused |= CURLPAUSE_RECV;
        sley__http_hold_input(t, true);
        return CURL_WRITEFUNC_PAUSE;
    }
    sley_event_set(&t->changed, 0);
    return append(t, &t->incoming, data, size) < 0 ? CURL_WRITEFUNC_ERROR : size;
}

int sley__http_publish_body(sley__http_transfer *t)
{
    if (append(t, &t->incoming, "", 0) < 0)
        return t->error;
    t->response->body = t->incoming.data;
    t->response->body_size = t->incoming.size;
    t->incoming = (sley__http_bytes){0};
    return 0;
}

int sley__http_set_receivers(sley__http_transfer *t)
{
    const sley_http_request *r = t->request;
    t->max_body = r->max_body ? r->max_body : r->sink ? SIZE_MAX : DEFAULT_MAX_BODY;
    sley__http_set(t, CURLOPT_HEADERFUNCTION, sley__http_take_line);
    sley__http_set(t, CURLOPT_HEADERDATA, t);
    sley__http_set(t, CURLOPT_WRITEFUNCTION, sley__http_take_body);
    return sley__http_set(t, CURLOPT_WRITEDATA, t);
}

const char *sley_http_header(const sley_http_response *response, const char *name)
{
    for (size_t i = 0; response && name && i < response->header_count; i++)
        if (sley__text_equal_nocase(response->headers[i].name, name))
            return response->headers[i].value;
    return NULL;
}

void sley_http_response_free(sley_http_response *response)
{
    if (response) {
        free(response->headers);
        free(response->body);
        *response = (sley_http_response){0};
    }
}
