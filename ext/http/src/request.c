/* Checks a request, and tells libcurl what to send. */
#include "engine.h"

#include "../../text.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { DEFAULT_REDIRECTS = 10, MAX_BODY_SENT_UNASKED = 1024 * 1024 };
enum { MOVED_PERMANENTLY = 301, FOUND = 302, SEE_OTHER = 303 };

static size_t token_length(const char *text)
{
    return strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                        "0123456789!#$%&'*+-.^_`|~");
}

bool sley__http_is_plain(const char *url) { return url && sley__text_starts_nocase(url, "http:"); }

/* ---- Headers ---- */

/* Puts the line before the others. Gives libcurl's copy of it, or NULL after a failure. */
static char *push_header(sley__http_transfer *t, const char *line)
{
    struct curl_slist *added = curl_slist_append(NULL, line);
    if (!added) {
        sley__http_check(t, CURLE_OUT_OF_MEMORY);
        return NULL;
    }
    added->next = t->header_list;
    t->header_list = added;
    return added->data;
}

/* Whether the value of an Accept-Encoding header asks only for what sley can undo. */
static bool asks_for_known_codings(const char *value)
{
    for (;; value += strcspn(value, ",")) {
        value += strspn(value, ", \t");
        if (!*value)
            return true;
        char name[16];
        (void)snprintf(name, sizeof name, "%.*s", (int)token_length(value), value);
        if (sley__http_add_coding(SLEY__HTTP_IDENTITY, name) == SLEY__HTTP_UNKNOWN_CODING)
            return false;
    }
}

static int add_header(sley__http_transfer *t, const char *line, size_t index)
{
    size_t name = token_length(line);
    if (strpbrk(line, "\r\n"))
        return sley__http_fail(t, -EINVAL, "headers[%zu] holds a CR or LF", index);
    if (name == 0 || line[name] != ':')
        return sley__http_fail(t, -EINVAL, "headers[%zu] is not of the form 'Name: value'", index);
    const char *value = line + name + 1;
    if (!t->request->no_compression && sley__text_starts_nocase(line, "Accept-Encoding:") &&
        !asks_for_known_codings(value))
        return 0; /* sley's own header takes its place. */
    char *copy = push_header(t, line);
    /* To libcurl "Name:" removes a header, and "Name;" sends an empty one. An empty Expect
     * has no meaning but "do not wait for 100 Continue". */
    if (copy && !value[strspn(value, " \t")] && !sley__text_starts_nocase(line, "Expect:"))
        memcpy(copy + name, ";", 2);
    return t->error;
}

static bool has_header(const sley_http_request *r, const char *name_and_colon)
{
    for (const char *const *line = r->headers; *line; line++)
        if (sley__text_starts_nocase(*line, name_and_colon))
            return true;
    return false;
}

static int set_headers(sley__http_transfer *t)
{
    const sley_http_request *r = t->request;
    size_t count = 0;
    while (r->headers[count])
        count++;
    while (count-- > 0)
        if (add_header(t, r->headers[count], count) < 0)
            return t->error;
    /* libcurl 7.88 waits for 100 Continue before the smallest PUT, and some servers send none. */
    if (r->body_size > 0 && r->body_size <= MAX_BODY_SENT_UNASKED && !has_header(r, "Expect:"))
        push_header(t, "Expect:");
    /* A range would be one of the compressed body, which cannot be decompressed alone. */
    t->asks_for_range = has_header(r, "Range:");
    if (r->no_compression || t->asks_for_range) {
        t->customised = true;
        sley__http_set(t, CURLOPT_ACCEPT_ENCODING, (char *)NULL);
    }
    return sley__http_set(t, CURLOPT_HTTPHEADER, t->header_list);
}

/* ---- Redirects ---- */

int sley__http_redirect_limit(const sley_http_request *r)
{
    return r->max_redirects > 0 ? r->max_redirects : DEFAULT_REDIRECTS;
}

void sley__http_note_redirect(sley__http_transfer *t, int status)
{
    t->redirect = status;
    /* libcurl turns to GET here, but would go on calling it by the method's name. */
    if (status == SEE_OTHER)
        sley__http_set(t, CURLOPT_CUSTOMREQUEST, (char *)NULL);
    if (!t->request->insecure_redirects && !sley__http_is_plain(sley__http_url_of(t))) {
        t->customised = true;
        sley__http_set(t, CURLOPT_REDIR_PROTOCOLS_STR, "https");
    }
}

/* Whether the redirect that libcurl is following is of a kind that leaves the body behind. */
static bool may_turn_to_get(const sley__http_transfer *t)
{
    return t->redirect == SEE_OTHER ||
           (t->is_post && (t->redirect == MOVED_PERMANENTLY || t->redirect == FOUND));
}

/* `prepare` may have told libcurl to keep a POST. */
static bool is_get_by_now(const sley__http_transfer *t)
{
    if (t->simulated)
        return !t->is_head;
    char *method = NULL;
    (void)curl_easy_getinfo(t->easy, CURLINFO_EFFECTIVE_METHOD, &method);
    return method && strcmp(method, "GET") == 0;
}

/* libcurl skips an empty line. */
void sley__http_drop_headers(sley__http_transfer *t, const char *const *prefixes)
{
    for (struct curl_slist *line = t->header_list; line; line = line->next)
        for (const char *const *prefix = prefixes; *prefix; prefix++)
            if (sley__text_starts_nocase(line->data, *prefix))
                line->data[0] = '\0';
}

/* ---- The body ---- */

size_t sley__http_give_body(char *buffer, size_t one, size_t cap, void *arg)
{
    (void)one;
    sley__http_transfer *t = arg;
    size_t left = t->outgoing_size - t->outgoing_taken;
    size_t size = left < cap ? left : cap;
    if (size > 0) {
        memcpy(buffer, t->outgoing + t->outgoing_taken, size);
        t->outgoing_taken += size;
    } else if (!t->outgoing_is_last) {
        t->paused |= CURLPAUSE_SEND;
        sley_event_set(&t->hungry, 0);
        return CURL_READFUNC_PAUSE;
    }
    return size;
}

/* For when the body must be sent from its start. Gives 0 or the transfer's error. */
static int restart_body(sley__http_transfer *t)
{
    if (t->request->source && t->outgoing)
        return sley__http_fail(t, -ESPIPE,
                               "a redirect or a lost connection needs the source's body again");
    t->outgoing_taken = 0;
    return 0;
}

/* Newer releases of libcurl also rewind a body that a redirect leaves behind. */
static int rewind_body(void *arg, curl_off_t offset, int origin)
{
    sley__http_transfer *t = arg;
    if (offset != 0 || origin != SEEK_SET)
        return CURL_SEEKFUNC_CANTSEEK;
    bool fails = !t->body_dropped && !may_turn_to_get(t) && restart_body(t) < 0;
    return fails ? CURL_SEEKFUNC_FAIL : CURL_SEEKFUNC_OK;
}

/* libcurl would send the caller's headers about the body without it. It has itself rewound a body
 * that is certain to be sent again, which the simulation has not. */
int sley__http_prepare_redirect(sley__http_transfer *t)
{
    static const char *const body_headers[] = {"Content-", "Transfer-Encoding:", "Expect:", NULL};
    if (may_turn_to_get(t) && is_get_by_now(t)) {
        sley__http_drop_headers(t, body_headers);
        t->body_dropped = t->repeatable = true;
    } else if (may_turn_to_get(t) || (t->simulated && !t->body_dropped)) {
        restart_body(t);
    }
    if (!t->error)
        t->redirect = 0;
    return t->error;
}

static int set_body(sley__http_transfer *t)
{
    const sley_http_request *r = t->request;
    curl_off_t size = r->source && r->body_size == 0 ? -1 : (curl_off_t)r->body_size;
    if (!r->source) {
        t->outgoing = r->body ? r->body : "";
        t->outgoing_size = r->body_size;
        t->outgoing_is_last = true;
    }
    sley__http_set(t, CURLOPT_READFUNCTION, sley__http_give_body);
    sley__http_set(t, CURLOPT_READDATA, t);
    sley__http_set(t, CURLOPT_SEEKFUNCTION, rewind_body);
    sley__http_set(t, CURLOPT_SEEKDATA, t);
    /* Only a POST may lose its body to a 301 or 302, so the other methods go as uploads. */
    if (!t->is_post) {
        sley__http_set(t, CURLOPT_UPLOAD, 1L);
        return sley__http_set(t, CURLOPT_INFILESIZE_LARGE, size);
    }
    sley__http_set(t, CURLOPT_POSTFIELDSIZE_LARGE, size);
    return r->source ? sley__http_set(t, CURLOPT_POST, 1L)
                     : sley__http_set(t, CURLOPT_POSTFIELDS, t->outgoing);
}

/* ---- Sending at most once ---- */

/* libcurl calls this before the request, before each redirect's, and before each repeat. */
static int before_sending(void *arg, char *ip, char *local_ip, int port, int local_port)
{
    (void)local_ip;
    sley__http_transfer *t = arg;
    /* When a reused connection dies without an answer, libcurl repeats any request on another. */
    if (t->unanswered && !t->repeatable)
        sley__http_fail(t, -ECONNRESET, "the connection was lost before an answer came");
    if (sley__http_prepare_redirect(t) < 0)
        return CURL_PREREQFUNC_ABORT;
    if (sley__http_shut_if_stale(t, local_port, ip, port)) {
        /* The server may have closed more connections than the five that libcurl would try. */
        t->customised = true;
        sley__http_set(t, CURLOPT_FRESH_CONNECT, 1L);
    } else {
        t->unanswered = t->response->sent = true;
    }
    return CURL_PREREQFUNC_OK;
}

static bool only_reads(const char *method)
{
    static const char *const methods[] = {"GET", "HEAD", "OPTIONS", "TRACE"};
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
        if (strcmp(method, methods[i]) == 0)
            return true;
    return false;
}

static bool is_idempotent(const char *method)
{
    return only_reads(method) || strcmp(method, "PUT") == 0 || strcmp(method, "DELETE") == 0;
}

/* ---- The rest ---- */

/* On HTTP/2 libcurl buffers 32 MB for a stalled sink, can fail a body that is answered early, and
 * does not tell a request that a retiring connection turned down from one that was lost. */
bool sley__http_wants_http2(const sley_http_request *r)
{
    if (r->version)
        return r->version == 2;
    return !r->body && !r->source && !r->sink && (!r->method || is_idempotent(r->method));
}

/* A burst waits for one handshake, to share its connection. Without TLS it would wait for the first
 * response. */
static int set_sharing(sley__http_transfer *t)
{
    bool shares = t->engine && t->engine->http2 && sley__http_libcurl.multiplexes_safely &&
                  !sley__http_is_plain(t->request->url);
    return sley__http_set(t, CURLOPT_PIPEWAIT, (long)shares);
}

const char *sley__http_method_of(const sley_http_request *r)
{
    return r->method ? r->method : r->body || r->source ? "POST" : "GET";
}

static int set_method(sley__http_transfer *t)
{
    const sley_http_request *r = t->request;
    bool has_body = r->body || r->source;
    const char *method = sley__http_method_of(r);
    t->is_head = strcmp(method, "HEAD") == 0;
    t->is_post = strcmp(method, "POST") == 0;
    if (!method[0] || method[token_length(method)])
        return sley__http_fail(t, -EINVAL, "the method is not one word, such as GET");
    if (r->body && r->source)
        return sley__http_fail(t, -EINVAL, "a request has a body or a source, not both");
    if (r->body_size > (has_body ? (size_t)SSIZE_MAX : 0))
        return sley__http_fail(t, -EINVAL, "body_size is %zu with no such body", r->body_size);
    if (t->is_head && has_body)
        return sley__http_fail(t, -EINVAL, "a HEAD request has no body");

    t->customised |= r->method || has_body;
    t->only_reads = only_reads(method);
    t->repeatable = is_idempotent(method);
    sley__http_set(t, CURLOPT_PREREQDATA, t);
    sley__http_set(t, CURLOPT_PREREQFUNCTION, before_sending);
    if (t->is_head)
        return sley__http_set(t, CURLOPT_NOBODY, 1L);
    if (r->method && !t->is_post)
        sley__http_set(t, CURLOPT_CUSTOMREQUEST, method);
    /* Servers want these to state a length, even one of 0. */
    if (has_body || t->is_post || strcmp(method, "PUT") == 0 || strcmp(method, "PATCH") == 0)
        set_body(t);
    return t->error;
}

static int set_route(sley__http_transfer *t)
{
    const sley_http_request *r = t->request;
    if (!r->url)
        return sley__http_fail(t, -EINVAL, "the request has no URL");
    if (r->reserved[0] | r->reserved[1] | r->reserved[2])
        return sley__http_fail(t, -EINVAL, "the reserved words of the request are not zero");
    if (r->version < 0 || r->version > 2)
        return sley__http_fail(t, -EINVAL, "the version is %d, not 1 or 2", r->version);
    sley__http_set(t, CURLOPT_URL, r->url);
    sley__http_set(t, CURLOPT_FOLLOWLOCATION, (long)(r->max_redirects >= 0));
    sley__http_set(t, CURLOPT_MAXREDIRS, (long)sley__http_redirect_limit(r));
    return set_sharing(t);
}

static int set_client_certificate(sley__http_transfer *t)
{
    const sley_http_request *r = t->request;
    if (r->key_file && !r->cert_file)
        return sley__http_fail(t, -EINVAL, "a key_file needs a cert_file");
    if (r->cert_file) {
        t->customised = true;
        sley__http_set(t, CURLOPT_SSLCERT, r->cert_file);
        sley__http_set(t, CURLOPT_SSLKEY, r->key_file);
    }
    return t->error;
}

int sley__http_set_request(sley__http_transfer *t)
{
    if (set_route(t) < 0 || set_method(t) < 0 || set_headers(t) < 0 ||
        set_client_certificate(t) < 0)
        return t->error;
    int status = t->request->prepare ? t->request->prepare(t->easy, t->request->arg) : 0;
    return status < 0 ? sley__http_fail(t, status, "prepare failed: %s", sley_strerror(status)) : 0;
}
