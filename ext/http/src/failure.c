/* Turns failures into an errno and words. */
#include "transfer.h"

#include "../../text.h"

int sley__http_fail(sley__http_transfer *t, ssize_t error, const char *format, ...)
{
    if (t->error)
        return t->error;
    t->error = (int)error;
    va_list arguments;
    va_start(arguments, format);
    sley__text_say(t->response->why, sizeof t->response->why, format, arguments);
    va_end(arguments);
    sley_event_set(&t->changed, 0);
    return t->error;
}

int sley__http_fail_unreached(sley__http_transfer *t, int error, const char *why)
{
    if (t->response->sent && !t->only_reads)
        return sley__http_fail(t, -EINPROGRESS, "the request was sent, but then: %s", why);
    return sley__http_fail(t, error, "%s", why);
}

int sley__http_fail_insecure_redirect(sley__http_transfer *t)
{
    return sley__http_fail_unreached(t, -EPROTONOSUPPORT,
                                     "a redirect from https to http is refused");
}

static int system_errno(CURL *easy, int otherwise)
{
    long error = 0;
    (void)curl_easy_getinfo(easy, CURLINFO_OS_ERRNO, &error);
    int cause = sley__http_errno_of(error);
    return cause ? cause : otherwise;
}

static bool is_http(CURL *easy)
{
    char *url = "";
    (void)curl_easy_getinfo(easy, CURLINFO_EFFECTIVE_URL, &url);
    return sley__http_is_plain(url) || sley__text_starts_nocase(url, "https:");
}

static int socks_errno(CURL *easy)
{
    long cause = CURLPX_OK;
    (void)curl_easy_getinfo(easy, CURLINFO_PROXY_ERROR, &cause);
    bool denied = cause == CURLPX_NO_AUTH || cause == CURLPX_USER_REJECTED ||
                  cause == CURLPX_REPLY_NOT_ALLOWED;
    return denied ? EACCES : EHOSTUNREACH;
}

/* The errno of a failure that reads as if no server had been reached; 0 for any other. */
static int unreached_errno(CURL *easy, CURLcode code)
{
    switch (code) {
    case CURLE_URL_MALFORMAT:
    case CURLE_BAD_FUNCTION_ARGUMENT:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CERTPROBLEM:
        return EINVAL;
    case CURLE_UNSUPPORTED_PROTOCOL:
        return is_http(easy) ? 0 : EPROTONOSUPPORT;
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
        return SLEY_ENONAME;
    case CURLE_COULDNT_CONNECT:
        return system_errno(easy, ECONNREFUSED);
    case CURLE_PROXY:
        return socks_errno(easy);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_PINNEDPUBKEYNOTMATCH:
        return EKEYREJECTED;
    case CURLE_SSL_CONNECT_ERROR:
        return EPROTO;
    case CURLE_OPERATION_TIMEDOUT:
        return ETIMEDOUT;
    default:
        return 0;
    }
}

static int other_errno(CURLcode code)
{
    switch (code) {
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
        return ECONNRESET;
    case CURLE_PARTIAL_FILE:
        return ENODATA;
    case CURLE_UNSUPPORTED_PROTOCOL: /* The reply is not HTTP. */
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_BAD_CONTENT_ENCODING:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return EPROTO;
    case CURLE_FILESIZE_EXCEEDED:
#if CURL_AT_LEAST_VERSION(8, 6, 0)
    case CURLE_TOO_LARGE:
#endif
        return EMSGSIZE;
    case CURLE_TOO_MANY_REDIRECTS:
        return ELOOP;
    case CURLE_SEND_FAIL_REWIND:
        return ESPIPE;
    case CURLE_OUT_OF_MEMORY:
        return ENOMEM;
    default:
        return EIO;
    }
}

/* libcurl reports a proxy's refusal of CONNECT as a connection that was lost, or never made. */
static int fail_tunnel(sley__http_transfer *t, long status)
{
    char why[64];
    (void)snprintf(why, sizeof why, "the proxy refused a tunnel, with status %ld", status);
    bool denied = status == 401 || status == 403 || status == 407;
    return sley__http_fail_unreached(t, denied ? -EACCES : -EHOSTUNREACH, why);
}

int sley__http_check(sley__http_transfer *t, CURLcode code)
{
    if (code == CURLE_OK)
        return t->error;
    long tunnel_status = 0;
    (void)curl_easy_getinfo(t->easy, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    if (t->ended && tunnel_status >= 300)
        return fail_tunnel(t, tunnel_status);
    if (code == CURLE_UNSUPPORTED_PROTOCOL && t->redirect && is_http(t->easy))
        return sley__http_fail_insecure_redirect(t);
    const char *why = t->curl_why[0] ? t->curl_why : curl_easy_strerror(code);
    int error = unreached_errno(t->easy, code);
    return error ? sley__http_fail_unreached(t, -error, why)
                 : sley__http_fail(t, -other_errno(code), "%s", why);
}
