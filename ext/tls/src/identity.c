/* Loads one of this end's certificates, with its chain and key. */
#include "identity.h"

#include <openssl/pem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef sley__tls_identity identity;

void sley__tls_identity_free(identity *id)
{
    if (!id)
        return;
    X509_free(id->leaf);
    sk_X509_pop_free(id->chain, X509_free);
    EVP_PKEY_free(id->key);
    free(id);
}

/* OpenSSL would otherwise ask at the terminal. */
static int no_password(char *password, int cap, int writing, void *asked)
{
    (void)writing;
    if (cap > 0)
        password[0] = 0;
    *(bool *)asked = true;
    return -1;
}

int sley__tls_read_certificates(STACK_OF(X509) * out, BIO *file, const char *path, char *why)
{
    bool asked = false;
    for (X509 *next; (next = PEM_read_bio_X509_AUX(file, NULL, no_password, &asked));) {
        if (sk_X509_push(out, next) <= 0) {
            X509_free(next);
            return -ENOMEM;
        }
    }
    unsigned long end = ERR_peek_last_error();
    if (ERR_GET_LIB(end) != ERR_LIB_PEM || ERR_GET_REASON(end) != PEM_R_NO_START_LINE)
        return sley__tls_say(why, -EINVAL, "the chain in %s is damaged: %s", path,
                             sley__tls_take_reason());
    ERR_clear_error();
    return 0;
}

static int read_chain(identity *id, BIO *file, const char *path, char *why)
{
    bool asked = false;
    id->leaf = PEM_read_bio_X509_AUX(file, NULL, no_password, &asked);
    if (!id->leaf)
        return sley__tls_say(why, -EINVAL, "%s holds no PEM certificate: %s", path,
                             sley__tls_take_reason());
    return sley__tls_read_certificates(id->chain, file, path, why);
}

static int read_key(identity *id, BIO *file, const char *path, char *why)
{
    bool asked = false;
    id->key = PEM_read_bio_PrivateKey(file, NULL, no_password, &asked);
    if (id->key)
        return 0;
    return sley__tls_say(why, -EINVAL, "%s holds %s", path,
                         asked ? "a key that needs a password" : "no PEM private key");
}

static int read_file(identity *id, const char *path, char *why,
                     int (*read)(identity *, BIO *, const char *, char *))
{
    BIO *file;
    int result = sley__tls_open(&file, path, why);
    if (result < 0)
        return result;
    result = read(id, file, path, why);
    BIO_free(file);
    ERR_clear_error();
    return result;
}

bool sley__tls_identity_use(SSL *ssl, const identity *id)
{
    return SSL_use_cert_and_key(ssl, id->leaf, id->key, id->chain, 1) == 1;
}

/* What would fail every handshake, such as a key that is too weak, is refused now. */
static int try_on(const sley_tls *tls, const identity *id, const char *path, char *why)
{
    if (X509_check_private_key(id->leaf, id->key) != 1)
        return sley__tls_say(why, -EINVAL, "the key does not match the certificate in %s", path);
    SSL *ssl = SSL_new(tls->ctx);
    if (!ssl)
        return -ENOMEM;
    bool fits = sley__tls_identity_use(ssl, id);
    SSL_free(ssl);
    return fits ? 0
                : sley__tls_say(why, -EINVAL, "cannot use %s: %s", path, sley__tls_take_reason());
}

static int set_host(identity *id, const char *host, char *why)
{
    size_t prefix = strncmp(host, "*.", 2) == 0 ? 2 : 0;
    memcpy(id->host, host, prefix);
    return sley__tls_host_parse(id->host + prefix, host + prefix, false, why);
}

int sley__tls_identity_load(identity **out, const sley_tls *tls, const char *host,
                            const char *cert_file, const char *key_file, char *why)
{
    if (!cert_file)
        return sley__tls_say(why, -EINVAL, "a certificate file is needed");
    if (host && !tls->server)
        return sley__tls_say(why, -EINVAL, "a client has one certificate: give NULL as the host");
    ERR_clear_error();
    identity *id = calloc(1, sizeof *id);
    int result = id && (id->chain = sk_X509_new_null()) ? 0 : -ENOMEM;
    if (result == 0 && host)
        result = set_host(id, host, why);
    if (result == 0)
        result = read_file(id, cert_file, why, read_chain);
    if (result == 0)
        result = read_file(id, key_file ? key_file : cert_file, why, read_key);
    if (result == 0)
        result = try_on(tls, id, cert_file, why);
    if (result == 0)
        *out = id;
    else
        sley__tls_identity_free(id);
    ERR_clear_error();
    return result;
}
