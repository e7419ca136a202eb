/* Turns failures into an errno and words. */
#include "internal.h"
#include "platform.h"

#include "../../text.h"

#include <stdlib.h>

int sley__tls_say(char *why, int error, const char *format, ...)
{
    if (!why)
        return error;
    va_list arguments;
    va_start(arguments, format);
    sley__text_say(why, SLEY_TLS_WHY, format, arguments);
    va_end(arguments);
    return error;
}

int sley__tls_report(char *why, int result, const char *words)
{
    if (!why && result < 0)
        sley_log("TLS: %s", words);
    return sley__tls_say(why, result, "%s", result < 0 ? words : "");
}

int sley__tls_open(BIO **out, const char *path, char *why)
{
    int error = sley__tls_open_file(out, path);
    return error ? sley__tls_say(why, error, "cannot open %s: %s", path, sley_strerror(error)) : 0;
}

static const char *reason_text(unsigned long code)
{
    const char *text = ERR_reason_error_string(code);
    return text ? text : "OpenSSL gives no reason";
}

const char *sley__tls_take_reason(void)
{
    const char *text = reason_text(ERR_peek_error());
    ERR_clear_error();
    return text;
}

static int explain_certificate(const sley__tls_connection *c, char *why)
{
    long verdict = SSL_get_verify_result(c->ssl);
    const char *whose = c->tls->server ? "client" : "server";
    const char *detail = X509_verify_cert_error_string(verdict);
    switch (verdict) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return sley__tls_say(why, -EKEYREJECTED,
                             "the %s's certificate has the wrong name: it is not for %s", whose,
                             c->host ? c->host : "this host");
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
        return sley__tls_say(why, -EKEYREJECTED, "the %s's certificate has an unknown issuer: %s",
                             whose, detail);
    default:
        return sley__tls_say(why, -EKEYREJECTED, "the %s's certificate is refused: %s", whose,
                             detail);
    }
}

static int explain(const sley__tls_connection *c, unsigned long code, char *why)
{
    const char *detail = reason_text(code);
    switch (ERR_GET_LIB(code) == ERR_LIB_SSL ? ERR_GET_REASON(code) : 0) {
    case SSL_R_CERTIFICATE_VERIFY_FAILED:
        return explain_certificate(c, why);
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
        return sley__tls_say(why, -EKEYREJECTED, "the client showed no certificate");
    case SSL_AD_REASON_OFFSET + SSL_AD_ACCESS_DENIED:
    case SSL_AD_REASON_OFFSET + SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_REASON_OFFSET + SSL_AD_CERTIFICATE_EXPIRED:
    case SSL_AD_REASON_OFFSET + SSL_AD_CERTIFICATE_REQUIRED:
    case SSL_AD_REASON_OFFSET + SSL_AD_CERTIFICATE_REVOKED:
    case SSL_AD_REASON_OFFSET + SSL_AD_CERTIFICATE_UNKNOWN:
    case SSL_AD_REASON_OFFSET + SSL_AD_UNKNOWN_CA:
    case SSL_AD_REASON_OFFSET + SSL_AD_UNSUPPORTED_CERTIFICATE:
        return sley__tls_say(why, -EACCES, "the peer refused this end's certificate: %s", detail);
    case SSL_R_HTTP_REQUEST:
    case SSL_R_HTTPS_PROXY_REQUEST:
    case SSL_R_WRONG_VERSION_NUMBER:
        return sley__tls_say(why, -EPROTO, "the peer sent something that is not TLS: %s", detail);
    case ERR_R_MALLOC_FAILURE:
        return sley__tls_say(why, -ENOMEM, "%s", sley_strerror(-ENOMEM));
    default:
        return sley__tls_say(why, -EPROTO, "TLS failed: %s", detail);
    }
}

int sley__tls_connection_fail(sley__tls_connection *c)
{
    /* What libcrypto queued before libssl's own verdict is detail, such as that of a signature. */
    unsigned long code = 0;
    for (unsigned long next; (next = ERR_get_error()) != 0;)
        if (ERR_GET_LIB(code) != ERR_LIB_SSL)
            code = next;
    if (!c->why)
        c->why = malloc(SLEY_TLS_WHY);
    return explain(c, code, c->why);
}
