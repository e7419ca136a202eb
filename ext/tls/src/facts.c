/* Tells the user about a stream's TLS connection. */
#include "internal.h"

#include <stdio.h>
#include <string.h>

/* One that is cut short could pass for another's, so that is left out. */
static void copy_subject(char *out, size_t cap, const X509 *certificate)
{
    BIO *text = BIO_new(BIO_s_mem());
    size_t count;
    if (text &&
        X509_NAME_print_ex(text, X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253) > 0 &&
        BIO_ctrl_pending(text) < cap)
        (void)BIO_read_ex(text, out, cap - 1, &count);
    BIO_free(text);
}

int sley_tls_get_info(const sley_stream *s, sley_tls_info *out)
{
    if (!out)
        return -EINVAL;
    *out = (sley_tls_info){0};
    const sley__tls_connection *c = sley__tls_connection_of(s);
    if (!c || !c->open)
        return -ENOTCONN;
    const X509 *peer = SSL_get0_peer_certificate(c->ssl);
    out->version = SSL_version(c->ssl);
    out->resumed = SSL_session_reused(c->ssl);
    out->verified = peer && SSL_get_verify_mode(c->ssl) != SSL_VERIFY_NONE &&
                    SSL_get_verify_result(c->ssl) == X509_V_OK;
    if (out->verified)
        copy_subject(out->peer, sizeof out->peer, peer);
    (void)snprintf(out->cipher, sizeof out->cipher, "%s", SSL_get_cipher_name(c->ssl));
    const char *name = SSL_get_servername(c->ssl, TLSEXT_NAMETYPE_host_name);
    (void)snprintf(out->server_name, sizeof out->server_name, "%s", name ? name : "");
    const unsigned char *protocol;
    unsigned size;
    SSL_get0_alpn_selected(c->ssl, &protocol, &size);
    if (size != 0)
        memcpy(out->alpn, protocol, size);
    return 0;
}

const char *sley_tls_why(const sley_stream *s)
{
    const sley__tls_connection *c = sley__tls_connection_of(s);
    return c && c->why ? c->why : "";
}

void *sley_tls_ssl(const sley_stream *s)
{
    const sley__tls_connection *c = sley__tls_connection_of(s);
    return c ? c->ssl : NULL;
}
