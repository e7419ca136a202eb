/* This end's certificates: loading them, and picking one for each handshake. */
#include "internal.h"

#include <openssl/pem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct sley__tls_identity {
    X509 *leaf;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
    char host[2 + SLEY__TLS_HOST]; /* With room for "*.". */
} identity;

static void identity_free(identity *id)
{
    if (!id)
        return;
    X509_free(id->leaf);
    sk_X509_pop_free(id->chain, X509_free);
    EVP_PKEY_free(id->key);
    free(id);
}

void sley__tls_identities_free(sley_tls *tls)
{
    identity_free(tls->fallback);
    for (size_t i = 0; i < tls->named_count; i++)
        identity_free(tls->named[i]);
    free((void *)tls->named);
}

/* ---- Loading ---- */

/* OpenSSL would otherwise ask at the terminal. */
static int no_password(char *password, int cap, int writing, void *asked)
{
    (void)writing;
    if (cap > 0)
        password[0] = 0;
    *(bool *)asked = true;
    return -1;
}

static int read_chain(identity *id, FILE *file, const char *path, char *why)
{
    bool asked = false;
    id->leaf = PEM_read_X509_AUX(file, NULL, no_password, &asked);
    if (!id->leaf)
        return sley__tls_say(why, -EINVAL, "%s holds no PEM certificate: %s", path,
                             sley__tls_take_reason());
    for (X509 *next; (next = PEM_read_X509(file, NULL, no_password, &asked));) {
        if (sk_X509_push(id->chain, next) <= 0) {
            X509_free(next);
            return -ENOMEM;
        }
    }
    unsigned long end = ERR_peek_last_error();
    if (ERR_GET_LIB(end) != ERR_LIB_PEM || ERR_GET_REASON(end) != PEM_R_NO_START_LINE)
        return sley__tls_say(why, -EINVAL, "the chain in %s is damaged: %s", path,
                             sley__tls_take_reason());
    return 0;
}

static int read_key(identity *id, FILE *file, const char *path, char *why)
{
    bool asked = false;
    id->key = PEM_read_PrivateKey(file, NULL, no_password, &asked);
    if (id->key)
        return 0;
    return sley__tls_say(why, -EINVAL, "%s holds %s", path,
                         asked ? "a key that needs a password" : "no PEM private key");
}

static int read_file(identity *id, const char *path, char *why,
                     int (*read)(identity *, FILE *, const char *, char *))
{
    FILE *file;
    int result = sley__tls_open(&file, path, why);
    if (result < 0)
        return result;
    result = read(id, file, path, why);
    (void)fclose(file);
    ERR_clear_error();
    return result;
}

static bool put_on(SSL *ssl, const identity *id)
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
    bool fits = put_on(ssl, id);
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

/* ---- The table. All of this needs the lock. ---- */

/* Gives the place that `host` has, or would have. */
static size_t place_of(const sley_tls *tls, const char *host, bool *found)
{
    size_t low = 0;
    for (size_t high = tls->named_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(tls->named[middle]->host, host) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *found = low < tls->named_count && strcmp(tls->named[low]->host, host) == 0;
    return low;
}

/* Gives NULL if there is no memory. */
static identity **slot_for(sley_tls *tls, const char *host)
{
    bool found;
    size_t place = place_of(tls, host, &found), size = sizeof(identity *);
    if (!found) {
        identity **grown =
            (identity **)reallocarray((void *)tls->named, tls->named_count + 1, size);
        if (!grown)
            return NULL;
        memmove((void *)&grown[place + 1], (void *)&grown[place],
                (tls->named_count - place) * size);
        grown[place] = NULL;
        tls->named = grown;
        tls->named_count++;
    }
    return &tls->named[place];
}

static const identity *pick(const sley_tls *tls, const char *asked)
{
    char host[SLEY__TLS_HOST];
    if (tls->named_count == 0 || sley__tls_host_parse(host, asked, false, NULL) < 0)
        return tls->fallback;
    bool found;
    size_t place = place_of(tls, host, &found);
    char *dot = strchr(host, '.');
    if (!found && dot) {
        dot[-1] = '*';
        place = place_of(tls, dot - 1, &found);
    }
    return found ? tls->named[place] : tls->fallback;
}

/* ---- Setting and using ---- */

/* Swaps `*id` with the one that it replaces. */
static int install(sley_tls *tls, identity **id)
{
    pthread_mutex_lock(&tls->lock);
    identity **slot = (*id)->host[0] ? slot_for(tls, (*id)->host) : &tls->fallback;
    if (slot) {
        identity *replaced = *slot;
        *slot = *id;
        *id = replaced;
        sley__tls_forget_sessions(tls);
    }
    pthread_mutex_unlock(&tls->lock);
    return slot ? 0 : -ENOMEM;
}

int sley__tls_identity_set(sley_tls *tls, const char *host, const char *cert_file,
                           const char *key_file, char *why)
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
        result = install(tls, &id);
    identity_free(id);
    ERR_clear_error();
    return result == -ENOMEM ? sley__tls_say(why, result, "%s", sley_strerror(result)) : result;
}

int sley_tls_set_certificate(sley_tls *tls, const char *host, const char *cert_file,
                             const char *key_file, char *why)
{
    char words[SLEY_TLS_WHY] = "the settings are NULL";
    int result = tls ? sley__tls_identity_set(tls, host, cert_file, key_file, words) : -EINVAL;
    return sley__tls_report(why, result, words);
}

static int on_certificate_needed(SSL *ssl, void *arg)
{
    sley_tls *tls = arg;
    const char *asked = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    pthread_mutex_lock(&tls->lock);
    const identity *id = pick(tls, asked);
    bool done = !id || put_on(ssl, id);
    pthread_mutex_unlock(&tls->lock);
    return done;
}

/* A name that is not acknowledged is not kept in the session. */
/* NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL sets the type. */
static int on_server_name(SSL *ssl, int *alert, void *arg)
{
    (void)ssl, (void)alert, (void)arg;
    return SSL_TLSEXT_ERR_OK;
}

void sley__tls_identities_init(sley_tls *tls)
{
    SSL_CTX_set_cert_cb(tls->ctx, on_certificate_needed, tls);
    if (tls->server)
        (void)SSL_CTX_set_tlsext_servername_callback(tls->ctx, on_server_name);
}
