/* Checks a request, and tells libcurl what to send. */
#include "transfer.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_REDIRECTS = 10 };

static size_t token_length(const char *text)
{
    return strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                        "0123456789!#$%&'*+-.^_`|~");
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* ---- Headers ---- */

static int add_header(sley__http_transfer *t, const char *line, size_t index)
{
    size_t name = token_length(line);
    if (strpbrk(line, "\r\n"))
        return sley__http_fail(t, -EINVAL, "headers[%zu] holds a CR or LF", index);
    if (name == 0 || line[name] != ':')
        return sley__http_fail(t, -EINVAL, "headers[%zu] is not of the form 'Name: value'", index);
    struct curl_slist *added = curl_slist_append(NULL, line);
    if (!added)
        return sley__http_check(t, CURLE_OUT_OF_MEMORY);
    /* To libcurl "Name:" removes a header, and "Name;" sends an empty one. An empty Expect
     * has no meaning but "do not wait for 100 Continue". */
    const char *value = line + name + 1;
    if (!value[strspn(value, " \t")] && !starts_with(line, "Expect:"))
        memcpy(added->data + name, ";", 2);
    added->next = t->header_list;
    t->header_list = added;
    return 0;
}

static int set_headers(sley__http_transfer *t)
{
    const char *const *headers = t->request->headers;
    size_t count = 0;
    while (headers[count])
        count++;
    while (count-- > 0)
        if (add_header(t, headers[count], count) < 0)
            return t->error;
    return sley__http_set(t, CURLOPT_HTTPHEADER, t->header_list);
}

/* ---- The body ---- */

static size_t give_body(char *buffer, size_t one, size_t cap, void *arg)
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

static int rewind_body(void *arg, curl_off_t offset, int origin)
{
    sley__http_transfer *t = arg;
    if (offset != 0 || origin != SEEK_SET)
        return CURL_SEEKFUNC_CANTSEEK;
    if (!t->request->source) {
        t->outgoing_taken = 0;
    } else if (t->outgoing) {
        sley__http_fail(t, -ESPIPE,
                        "a redirect or a lost connection needs the source's body again");
        return CURL_SEEKFUNC_FAIL;
    }
    return CURL_SEEKFUNC_OK;
}

static int set_body(sley__http_transfer *t, const char *method)
{
    const sley_http_request *r = t->request;
    curl_off_t size = r->source && r->body_size == 0 ? -1 : (curl_off_t)r->body_size;
    if (!r->source) {
        t->outgoing = r->body ? r->body : "";
        t->outgoing_size = r->body_size;
        t->outgoing_is_last = true;
    }
    sley__http_set(t, CURLOPT_READFUNCTION, give_body);
    sley__http_set(t, CURLOPT_READDATA, t);
    sley__http_set(t, CURLOPT_SEEKFUNCTION, rewind_body);
    sley__http_set(t, CURLOPT_SEEKDATA, t);
    /* Only a POST may lose its body to a 301 or 302, so the other methods go as uploads. */
    if (strcmp(method, "POST") != 0) {
        sley__http_set(t, CURLOPT_UPLOAD, 1L);
        return sley__http_set(t, CURLOPT_INFILESIZE_LARGE, size);
    }
    sley__http_set(t, CURLOPT_POSTFIELDSIZE_LARGE, size);
    return r->source ? sley__http_set(t, CURLOPT_POST, 1L)
                     : sley__http_set(t, CURLOPT_POSTFIELDS, t->outgoing);
}

/* ---- Sending at most once ---- */

static int before_sending(void *arg, char *ip, char *local_ip, int port, int local_port)
{
    (void)ip, (void)local_ip, (void)port, (void)local_port;
    sley__http_transfer *t = arg;
    if (t->error)
        return CURL_PREREQFUNC_ABORT;
    t->response->sent = true;
    return CURL_PREREQFUNC_OK;
}

/* When a reused connection dies without an answer, libcurl repeats any request on another. */
static int before_sending_once(void *arg, char *ip, char *local_ip, int port, int local_port)
{
    sley__http_transfer *t = arg;
    if (t->unanswered)
        sley__http_fail(t, -ECONNRESET, "the connection was lost before an answer came");
    t->unanswered = true;
    return before_sending(arg, ip, local_ip, port, local_port);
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

static int set_version(sley__http_transfer *t)
{
    long version = t->http2 ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1;
    sley__http_set(t, CURLOPT_HTTP_VERSION, version);
    /* A burst waits for one handshake, to share its connection. Without TLS it would wait for the
     * first response. */
    return sley__http_set(t, CURLOPT_PIPEWAIT,
                          (long)(t->http2 && !starts_with(t->request->url, "http:")));
}

static int set_method(sley__http_transfer *t)
{
    const sley_http_request *r = t->request;
    bool has_body = r->body || r->source;
    const char *method = r->method ? r->method : has_body ? "POST" : "GET";
    bool is_head = strcmp(method, "HEAD") == 0, is_post = strcmp(method, "POST") == 0;
    if (!method[0] || method[token_length(method)])
        return sley__http_fail(t, -EINVAL, "the method is not one word, such as GET");
    if (r->body && r->source)
        return sley__http_fail(t, -EINVAL, "a request has a body or a source, not both");
    if (r->body_size > (has_body ? (size_t)SSIZE_MAX : 0))
        return sley__http_fail(t, -EINVAL, "body_size is %zu with no such body", r->body_size);
    if (is_head && has_body)
        return sley__http_fail(t, -EINVAL, "a HEAD request has no body");

    t->customised |= r->method || has_body;
    t->only_reads = only_reads(method);
    bool repeatable = is_idempotent(method);
    sley__http_set(t, CURLOPT_PREREQDATA, t);
    sley__http_set(t, CURLOPT_PREREQFUNCTION, repeatable ? before_sending : before_sending_once);
    set_version(t);
    if (is_head) {
        sley__http_set(t, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)0);
        return sley__http_set(t, CURLOPT_NOBODY, 1L);
    }
    if (r->method && !is_post)
        sley__http_set(t, CURLOPT_CUSTOMREQUEST, method);
    /* Servers want these to state a length, even one of 0. */
    if (has_body || is_post || strcmp(method, "PUT") == 0 || strcmp(method, "PATCH") == 0)
        set_body(t, method);
    return t->error;
}

static int set_route(sley__http_transfer *t)
{
    const sley_http_request *r = t->request;
    if (!r->url)
        return sley__http_fail(t, -EINVAL, "the request has no URL");
    if (r->reserved[0] | r->reserved[1] | r->reserved[2] | r->reserved[3])
        return sley__http_fail(t, -EINVAL, "the reserved words of the request are not zero");
    if (r->version < 0 || r->version > 2)
        return sley__http_fail(t, -EINVAL, "the version is %d, not 1 or 2", r->version);
    sley__http_set(t, CURLOPT_URL, r->url);
    sley__http_set(t, CURLOPT_FOLLOWLOCATION, (long)(r->max_redirects >= 0));
    sley__http_set(t, CURLOPT_MAXREDIRS,
                   (long)(r->max_redirects > 0 ? r->max_redirects : DEFAULT_REDIRECTS));
    return t->error;
}

static int set_tls(sley__http_transfer *t)
{
    const sley_http_request *r = t->request;
    if (r->ca_file) {
        sley__http_set(t, CURLOPT_CAINFO, r->ca_file);
        sley__http_set(t, CURLOPT_CAPATH, (char *)NULL);
    }
    if (r->key_file && !r->cert_file)
        return sley__http_fail(t, -EINVAL, "a key_file needs a cert_file");
    if (r->cert_file) {
        sley__http_set(t, CURLOPT_SSLCERT, r->cert_file);
        sley__http_set(t, CURLOPT_SSLKEY, r->key_file);
    }
    t->customised |= r->ca_file || r->cert_file;
    return t->error;
}

int sley__http_set_request(sley__http_transfer *t)
{
    if (set_route(t) < 0 || set_method(t) < 0 || set_headers(t) < 0 || set_tls(t) < 0)
        return t->error;
    int status = t->request->prepare ? t->request->prepare(t->easy, t->request->arg) : 0;
    return status < 0 ? sley__http_fail(t, status, "prepare failed: %s", sley_strerror(status)) : 0;
}
