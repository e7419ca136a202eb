/* Keeps this end's certificates by host, and picks one for each handshake. */
#include "identity.h"

#include <stdlib.h>
#include <string.h>

typedef sley__tls_identity identity;

void sley__tls_identities_free(sley_tls *tls)
{
    sley__tls_identity_free(tls->fallback);
    for (size_t i = 0; i < tls->named_count; i++)
        sley__tls_identity_free(tls->named[i]);
    free((void *)tls->named);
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
        identity **grown = (identity **)realloc((void *)tls->named, (tls->named_count + 1) * size);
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
    sley__tls_lock(tls);
    identity **slot = (*id)->host[0] ? slot_for(tls, (*id)->host) : &tls->fallback;
    if (slot) {
        identity *replaced = *slot;
        *slot = *id;
        *id = replaced;
        sley__tls_forget_sessions(tls);
    }
    sley__tls_unlock(tls);
    return slot ? 0 : -ENOMEM;
}

int sley__tls_identity_set(sley_tls *tls, const char *host, const char *cert_file,
                           const char *key_file, char *why)
{
    identity *id = NULL;
    int result = sley__tls_identity_load(&id, tls, host, cert_file, key_file, why);
    if (result == 0)
        result = install(tls, &id);
    sley__tls_identity_free(id);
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
    sley__tls_lock(tls);
    const identity *id = pick(tls, asked);
    bool done = !id || sley__tls_identity_use(ssl, id);
    sley__tls_unlock(tls);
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
