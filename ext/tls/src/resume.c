/* Resumption. A resumed handshake verifies nothing, so a session is good only under the settings
 * that made it, for the same host, and until the peer's certificate expires. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A newcomer evicts whatever has the same hash. */
enum { TICKETS = 1024 };

typedef struct sley__tls_ticket {
    SSL_SESSION *session;
    char *host;
    uint16_t port;
} ticket;

static bool peer_has_expired(SSL_SESSION *session)
{
    const X509 *peer = SSL_SESSION_get0_peer(session);
    return peer && ASN1_TIME_cmp_time_t(X509_get0_notAfter(peer), time(NULL)) <= 0;
}

/* ---- Clients ---- */

static ticket *slot_for(const sley__tls_connection *c)
{
    size_t hash = c->port;
    for (const char *at = c->host; *at; at++)
        hash = hash * 31 + (unsigned char)*at;
    return &c->tls->tickets[hash % TICKETS];
}

static void ticket_clear(ticket *t)
{
    SSL_SESSION_free(t->session);
    free(t->host);
    *t = (ticket){0};
}

void sley__tls_forget_sessions(sley_tls *tls)
{
    for (size_t i = 0; tls->tickets && i < TICKETS; i++)
        ticket_clear(&tls->tickets[i]);
    free(tls->tickets);
    tls->tickets = NULL;
    tls->generation++;
}

/* Sessions are copied in and out, because OpenSSL changes the one that a connection has. */
static int on_new_session(SSL *ssl, SSL_SESSION *session)
{
    const sley__tls_connection *c = SSL_get_app_data(ssl);
    sley_tls *tls = c->tls;
    ticket spare = {SSL_SESSION_dup(session), strdup(c->host), c->port};
    sley__tls_lock(tls);
    if (!tls->tickets)
        tls->tickets = calloc(TICKETS, sizeof *tls->tickets);
    if (tls->tickets && spare.session && spare.host && c->generation == tls->generation) {
        ticket *slot = slot_for(c), evicted = *slot;
        *slot = spare;
        spare = evicted;
    }
    sley__tls_unlock(tls);
    ticket_clear(&spare);
    return 0;
}

void sley__tls_resume(sley__tls_connection *c)
{
    sley_tls *tls = c->tls;
    SSL_SESSION *session = NULL;
    uint64_t run = sley__tls_present_run();
    sley__tls_lock(tls);
    if (tls->run != run) /* What one run of a simulation has left must not change the next. */
        sley__tls_forget_sessions(tls);
    tls->run = run;
    c->generation = tls->generation;
    ticket *slot = tls->tickets ? slot_for(c) : NULL;
    if (slot && slot->host && slot->port == c->port && strcmp(slot->host, c->host) == 0) {
        session = SSL_SESSION_dup(slot->session);
        /* RFC 8446, C.4: a ticket that is used twice lets onlookers link the connections. */
        if (SSL_SESSION_get_protocol_version(slot->session) >= TLS1_3_VERSION)
            ticket_clear(slot);
    }
    sley__tls_unlock(tls);
    if (session && !peer_has_expired(session))
        (void)SSL_set_session(c->ssl, session);
    SSL_SESSION_free(session);
}

/* ---- Servers. They keep no sessions, but seal each into a ticket for the client. ---- */

/* OpenSSL resumes only within one "session id context", so the name asked for becomes that. */
static int on_client_hello(SSL *ssl, int *alert, void *arg)
{
    (void)arg;
    const unsigned char *name = NULL;
    size_t size = 0;
    unsigned char digest[SSL_MAX_SID_CTX_LENGTH];
    (void)SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &name, &size);
    if (EVP_Digest(name, size, digest, NULL, EVP_sha256(), NULL) == 1 &&
        SSL_set_session_id_context(ssl, digest, sizeof digest) == 1)
        return SSL_CLIENT_HELLO_SUCCESS;
    *alert = SSL_AD_INTERNAL_ERROR;
    return SSL_CLIENT_HELLO_ERROR;
}

static SSL_TICKET_RETURN on_ticket(SSL *ssl, SSL_SESSION *session, const unsigned char *key_name,
                                   size_t key_name_size, SSL_TICKET_STATUS status, void *arg)
{
    (void)ssl, (void)key_name, (void)key_name_size, (void)arg;
    bool decrypted = status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW;
    if (!decrypted || peer_has_expired(session))
        return SSL_TICKET_RETURN_IGNORE_RENEW;
    return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

void sley__tls_resumption_init(sley_tls *tls, bool enabled)
{
    SSL_CTX *ctx = tls->ctx;
    (void)SSL_CTX_set_session_cache_mode(ctx, SSL_SESS_CACHE_OFF);
    if (tls->server)
        SSL_CTX_set_client_hello_cb(ctx, on_client_hello, NULL);
    if (!enabled) {
        (void)SSL_CTX_set_options(ctx, SSL_OP_NO_TICKET);
        (void)SSL_CTX_set_num_tickets(ctx, 0);
    } else if (tls->server) {
        (void)SSL_CTX_set_session_ticket_cb(ctx, sley__tls_pad_ticket, on_ticket, NULL);
    } else {
        (void)SSL_CTX_set_session_cache_mode(ctx,
                                             SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
        SSL_CTX_sess_set_new_cb(ctx, on_new_session);
    }
}
