/* Turns options into the settings of a client or a server. */
#include "internal.h"
#include "platform.h"

#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SERVER_HANDSHAKE_TIMEOUT SLEY_S(10)

/* The list shares 64 KiB with the other extensions of a client's hello. */
enum { MOST_ALPN_BYTES = 32 * 1024, MOST_PROTOCOL_BYTES = 255 };

static bool is_version(int version)
{
    return version == 0 || version == SLEY_TLS_1_2 || version == SLEY_TLS_1_3;
}

static const char *fault_in(const sley_tls_options *o, bool server)
{
    if (o->reserved[0] | o->reserved[1] | o->reserved[2] | o->reserved[3])
        return "the reserved words of the options must be zero";
    if (!is_version(o->min_version) || !is_version(o->max_version))
        return "a version must be SLEY_TLS_1_2 or SLEY_TLS_1_3";
    if (o->max_version != 0 && o->min_version > o->max_version)
        return "min_version is above max_version";
    if (o->handshake_timeout < 0)
        return "handshake_timeout is negative";
    if (o->insecure && (server || o->ca_file))
        return "insecure is for a client without a ca_file";
    if (o->client_cert_optional && !(server && o->ca_file))
        return "client_cert_optional is for a server with a ca_file";
    return NULL;
}

/* Each step gives 0, or a negative errno. Only -ENOMEM comes without words. */

static int set_versions(SSL_CTX *ctx, const sley_tls_options *o, char *why)
{
    int least = o->min_version;
    if (least == 0) {
        least = (int)SSL_CTX_get_min_proto_version(ctx);
        least = least > SLEY_TLS_1_2 ? least : SLEY_TLS_1_2;
    }
    if (SSL_CTX_set_min_proto_version(ctx, least) == 1 &&
        (o->max_version == 0 || SSL_CTX_set_max_proto_version(ctx, o->max_version) == 1))
        return 0;
    return sley__tls_say(why, -EINVAL, "this OpenSSL lacks the versions asked for");
}

/* A server tells its clients which authorities it trusts, so that they can pick a certificate.
 * SSL_load_client_CA_file() would skip those that are saved as TRUSTED CERTIFICATE. */
static int name_authorities(SSL_CTX *ctx, BIO *file, const char *path, char *why)
{
    STACK_OF(X509) *all = sk_X509_new_null();
    int result = all ? sley__tls_read_certificates(all, file, path, why) : -ENOMEM;
    for (int i = 0; result == 0 && i < sk_X509_num(all); i++)
        if (SSL_CTX_add_client_CA(ctx, sk_X509_value(all, i)) != 1)
            result = -ENOMEM;
    sk_X509_pop_free(all, X509_free);
    return result;
}

/* OpenSSL decodes a certificate's extensions when it first verifies with it, and publishes them by
 * an atomic flag. ThreadSanitizer cannot see that flag, and would report a race in any program
 * whose threads share the authorities. So they are decoded before they are shared. */
static void decode_authorities(SSL_CTX *ctx)
{
    STACK_OF(X509) *all = X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(ctx));
    for (int i = 0; i < sk_X509_num(all); i++)
        (void)X509_get_extension_flags(sk_X509_value(all, i));
    sk_X509_pop_free(all, X509_free);
    ERR_clear_error();
}

static int load_authorities(const sley_tls *tls, const char *path, char *why)
{
    BIO *file;
    int result = sley__tls_open(&file, path, why); /* OpenSSL would not say why it cannot. */
    if (result < 0)
        return result;
    if (tls->server)
        result = name_authorities(tls->ctx, file, path, why);
    BIO_free(file);
    if (result == 0 && SSL_CTX_load_verify_file(tls->ctx, path) != 1)
        result = sley__tls_say(why, -EINVAL, "%s holds no PEM certificates: %s", path,
                               sley__tls_take_reason());
    /* What the file names is trusted, whether or not it is a root. */
    (void)X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(tls->ctx), X509_V_FLAG_PARTIAL_CHAIN);
    return result;
}

static int set_trust(const sley_tls *tls, const sley_tls_options *o, char *why)
{
    if (o->insecure || (tls->server && !o->ca_file))
        return 0;
    int demand = tls->server && !o->client_cert_optional ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;
    SSL_CTX_set_verify(tls->ctx, SSL_VERIFY_PEER | demand, NULL);
    int result = 0;
    if (o->ca_file)
        result = load_authorities(tls, o->ca_file, why);
    else if (!sley__tls_trust_system(tls->ctx))
        result = -ENOMEM;
    decode_authorities(tls->ctx);
    return result;
}

static int on_protocols_offered(SSL *ssl, const unsigned char **out, unsigned char *out_size,
                                const unsigned char *offered, unsigned offered_size, void *arg)
{
    (void)ssl;
    const sley_tls *tls = arg;
    unsigned char *chosen;
    if (SSL_select_next_proto(&chosen, out_size, tls->alpn, tls->alpn_size, offered,
                              offered_size) != OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_ALERT_FATAL;
    *out = chosen;
    return SSL_TLSEXT_ERR_OK;
}

static int set_protocols(sley_tls *tls, const char *const *names, char *why)
{
    for (; names && *names; names++) {
        size_t size = strlen(*names), total = tls->alpn_size + 1 + size;
        if (size == 0 || size > MOST_PROTOCOL_BYTES || total > MOST_ALPN_BYTES)
            return sley__tls_say(why, -EINVAL, "ALPN names have 1 to %d bytes each, and %d in all",
                                 MOST_PROTOCOL_BYTES, MOST_ALPN_BYTES);
        unsigned char *grown = realloc(tls->alpn, total);
        if (!grown)
            return -ENOMEM;
        grown[tls->alpn_size] = (unsigned char)size;
        memcpy(grown + tls->alpn_size + 1, *names, size);
        tls->alpn = grown;
        tls->alpn_size = (unsigned)total;
    }
    if (tls->alpn && tls->server)
        SSL_CTX_set_alpn_select_cb(tls->ctx, on_protocols_offered, tls);
    else if (tls->alpn && SSL_CTX_set_alpn_protos(tls->ctx, tls->alpn, tls->alpn_size) != 0)
        return -ENOMEM;
    return 0;
}

static int configure(sley_tls *tls, const sley_tls_options *o, char *why)
{
    /* Other threads run on during exit, so OpenSSL must not free itself under them. */
    (void)OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL);
    ERR_clear_error();
    tls->ctx = SSL_CTX_new(tls->server ? TLS_server_method() : TLS_client_method());
    tls->bio_method = sley__tls_bio_method_new();
    tls->lock = CRYPTO_THREAD_lock_new();
    if (!tls->ctx || !tls->bio_method || !tls->lock ||
        (tls->server && !sley__tls_ticket_keys_init(tls)))
        return sley__tls_say(why, -ENOMEM, "cannot set up OpenSSL: %s", sley__tls_take_reason());
    (void)SSL_CTX_set_options(tls->ctx, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    (void)SSL_CTX_set_mode(tls->ctx,
                           SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    tls->handshake_timeout = tls->server ? SERVER_HANDSHAKE_TIMEOUT : SLEY_FOREVER;
    if (o->handshake_timeout != 0)
        tls->handshake_timeout = o->handshake_timeout;
    sley__tls_identities_init(tls);
    sley__tls_resumption_init(tls, !o->no_resumption);

    int result = set_versions(tls->ctx, o, why);
    if (result == 0)
        result = set_protocols(tls, o->alpn, why);
    if (result == 0)
        result = set_trust(tls, o, why);
    /* Before the certificate, which is checked against the security level. */
    if (result == 0 && o->prepare && (result = o->prepare(tls->ctx, o->arg)) < 0)
        (void)sley__tls_say(why, result, "the prepare function failed: %s", sley_strerror(result));
    if (result >= 0 && tls->server && !sley__tls_ticket_keys_settle(tls))
        result = sley__tls_say(why, -ENOMEM, "cannot make a key: %s", sley__tls_take_reason());
    if (result >= 0 && (tls->server || o->cert_file || o->key_file))
        result = sley__tls_identity_set(tls, NULL, o->cert_file, o->key_file, why);
    ERR_clear_error();
    return result < 0 ? result : 0;
}

static void settings_free(sley_tls *tls)
{
    sley__tls_forget_sessions(tls);
    sley__tls_identities_free(tls);
    SSL_CTX_free(tls->ctx);
    BIO_meth_free(tls->bio_method);
    CRYPTO_THREAD_lock_free(tls->lock);
    OPENSSL_cleanse(&tls->ticket_keys, sizeof tls->ticket_keys);
    free(tls->alpn);
    free(tls);
}

static int create(sley_tls **out, const sley_tls_options *options, bool server, char *why)
{
    if (!out)
        return sley__tls_report(why, -EINVAL, "there is nowhere to put the settings");
    *out = NULL;
    const sley_tls_options o = options ? *options : (sley_tls_options){0};
    const char *fault = fault_in(&o, server);
    if (fault)
        return sley__tls_report(why, -EINVAL, fault);

    char words[SLEY_TLS_WHY];
    int result = sley__tls_say(words, -ENOMEM, "%s", sley_strerror(-ENOMEM));
    sley_tls *tls = malloc(sizeof *tls);
    if (!tls)
        return sley__tls_report(why, result, words);
    *tls = (sley_tls){.references = 1, .server = server};
    result = configure(tls, &o, words);
    if (result == 0)
        *out = tls;
    else
        settings_free(tls);
    return sley__tls_report(why, result, words);
}

int sley_tls_client_create(sley_tls **out, const sley_tls_options *options, char *why)
{
    return create(out, options, false, why);
}

int sley_tls_server_create(sley_tls **out, const sley_tls_options *options, char *why)
{
    return create(out, options, true, why);
}

sley_tls *sley__tls_ref(sley_tls *tls)
{
    if (tls)
        tls->references++;
    return tls;
}

void sley_tls_destroy(sley_tls *tls)
{
    if (tls && --tls->references == 0)
        settings_free(tls);
}
