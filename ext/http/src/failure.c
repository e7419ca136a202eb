/* Turns failures into an errno and words. */
#include "transfer.h"

#include "../../text.h"

#include <strings.h>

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

static int system_errno(CURL *easy, int otherwise)
{
    long error = 0;
    (void)curl_easy_getinfo(easy, CURLINFO_OS_ERRNO, &error);
    return error > 0 && error != EAGAIN && error != EINPROGRESS ? (int)error : otherwise;
}

static bool is_http(CURL *easy)
{
    char *url = "";
    (void)curl_easy_getinfo(easy, CURLINFO_EFFECTIVE_URL, &url);
    return strncasecmp(url, "http:", 5) == 0 || strncasecmp(url, "https:", 6) == 0;
}

static int errno_for(CURL *easy, CURLcode code)
{
    switch (code) {
    case CURLE_URL_MALFORMAT:
    case CURLE_BAD_FUNCTION_ARGUMENT:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_CERTPROBLEM:
        return EINVAL;
    case CURLE_UNSUPPORTED_PROTOCOL:
        return is_http(easy) ? EPROTO : EPROTONOSUPPORT; /* The former: a reply that is not HTTP. */
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
        return SLEY_ENONAME;
    case CURLE_COULDNT_CONNECT:
        return system_errno(easy, ECONNREFUSED);
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
        return ECONNRESET;
    case CURLE_PARTIAL_FILE:
        return ENODATA;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_PINNEDPUBKEYNOTMATCH:
        return EKEYREJECTED;
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_BAD_CONTENT_ENCODING:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return EPROTO;
#if CURL_AT_LEAST_VERSION(8, 6, 0)
    case CURLE_TOO_LARGE:
        return EMSGSIZE;
#endif
    case CURLE_TOO_MANY_REDIRECTS:
        return ELOOP;
    case CURLE_SEND_FAIL_REWIND:
        return ESPIPE;
    case CURLE_OPERATION_TIMEDOUT:
        return ETIMEDOUT;
    case CURLE_OUT_OF_MEMORY:
        return ENOMEM;
    default:
        return EIO;
    }
}

int sley__http_check(sley__http_transfer *t, CURLcode code)
{
    if (code == CURLE_OK)
        return t->error;
    if (code == CURLE_FILESIZE_EXCEEDED)
        return sley__http_fail(t, -EMSGSIZE, "the body is over max_body, %zu bytes", t->max_body);
    return sley__http_fail(t, -errno_for(t->easy, code), "%s",
                           t->curl_why[0] ? t->curl_why : curl_easy_strerror(code));
}
