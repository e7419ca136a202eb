/* What the parts of the TLS library share. */
#ifndef SLEY_TLS_INTERNAL_H
#define SLEY_TLS_INTERNAL_H

#include <sley/layer.h>
#include <sley/sley.h>
#include <sley/tls.h>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Room for any host name. */
enum { SLEY__TLS_HOST = 254 };

/* As SSL_CTX_get_tlsext_ticket_keys() lays it out. */
typedef struct sley__tls_ticket_key {
    unsigned char name[16], mac[32], cipher[32];
} sley__tls_ticket_key;

typedef struct sley__tls_ticket_keys {
    sley__tls_ticket_key current, previous; /* They are the same if there is only one. */
    sley_ns current_since;
    bool in_use; /* The first key's time counts from the first ticket. */
    bool fixed;  /* `prepare` has set the key, which other servers may share. */
} sley__tls_ticket_keys;

struct sley_tls {
    atomic_size_t references;
    SSL_CTX *ctx;
    BIO_METHOD *bio_method;
    bool server;
    sley_ns handshake_timeout;
    unsigned char *alpn; /* As on the wire. */
    unsigned alpn_size;

    CRYPTO_RWLOCK *lock; /* For the rest. */
    struct sley__tls_identity *fallback;
    struct sley__tls_identity **named; /* Sorted by host. */
    size_t named_count;
    struct sley__tls_ticket *tickets;  /* A client's, made at first use. */
    uint64_t generation;               /* Of a client's identity, which its sessions carry. */
    sley__tls_ticket_keys ticket_keys; /* A server's. */
    uint64_t run; /* That in which the sessions or ticket keys were used; 0 for the real world. */
};

/* Shared by the layer and by the op that pushes it, since either may end first. */
typedef struct sley__tls_connection {
    atomic_size_t references;
    sley_tls *tls;
    SSL *ssl;
    sley_layer *layer; /* Known from the first hook on. */
    bool reading;      /* The hook that runs may take input. */
    bool open;
    BIO *held; /* Written, but not yet encrypted. */
    char *why;

    bool simulated;
    struct {
        size_t size;                    /* 0 unless it is to be emitted. */
        uint64_t at, buffered, emitted; /* Counts of OpenSSL's output. */
    } filler;                           /* See replay.c. */

    char *host; /* This and the rest are a client's. */
    uint16_t port;
    uint64_t generation;
} sley__tls_connection;

static inline void sley__tls_lock(sley_tls *tls)
{
    if (CRYPTO_THREAD_write_lock(tls->lock) != 1)
        abort(); /* It fails only in a thread that has the lock already. */
}

static inline void sley__tls_unlock(sley_tls *tls) { (void)CRYPTO_THREAD_unlock(tls->lock); }

/* ---- settings.c ---- */

sley_tls *sley__tls_ref(sley_tls *tls);

/* ---- default_client.c ---- */

/* The client with the default options, which lasts as long as the process. It may await. */
int sley__tls_default_client(sley_tls **out, char *why);

/* ---- identity.c ---- */

/* Appends the certificates in the rest of a PEM file, those saved with trust settings included.
 * Gives 0 or a negative errno. Only -ENOMEM comes without words. */
int sley__tls_read_certificates(STACK_OF(X509) * out, BIO *file, const char *path, char *why);

/* ---- identities.c ---- */

/* As sley_tls_set_certificate(), with a `why` and no log line. */
int sley__tls_identity_set(sley_tls *tls, const char *host, const char *cert_file,
                           const char *key_file, char *why);
/* Has handshakes pick their certificate. */
void sley__tls_identities_init(sley_tls *tls);
void sley__tls_identities_free(sley_tls *tls);

/* ---- resume.c ---- */

void sley__tls_resumption_init(sley_tls *tls, bool enabled);
/* Before a client's handshake: offers a session that it had with the same host and port. */
void sley__tls_resume(sley__tls_connection *c);
/* With the lock held, or the last reference. */
void sley__tls_forget_sessions(sley_tls *tls);

/* ---- ticket_keys.c. These fail only if OpenSSL does. ---- */

/* For a server, before `prepare`, and after it. */
bool sley__tls_ticket_keys_init(sley_tls *tls);
bool sley__tls_ticket_keys_settle(sley_tls *tls);

/* ---- replay.c ---- */

/* A number that is new for each simulation, or 0 outside one. */
uint64_t sley__tls_present_run(void);
/* OpenSSL's callback before a server seals a ticket. */
int sley__tls_pad_ticket(SSL *ssl, void *unused);
/* Has a connection pad its handshake. It then emits through the second. */
void sley__tls_simulate(sley__tls_connection *c);
void sley__tls_emit_simulated(sley__tls_connection *c, const char *data, size_t size);

/* ---- connection.c ---- */

BIO_METHOD *sley__tls_bio_method_new(void);
/* `host` is NULL for a server. Gives NULL if there is no memory. */
sley__tls_connection *sley__tls_connection_new(sley_tls *tls, const char *host);
void sley__tls_connection_unref(void *connection);
int sley__tls_connection_push(sley__tls_connection *c, sley_stream *s);
/* NULL if the stream has no TLS. */
const sley__tls_connection *sley__tls_connection_of(const sley_stream *s);

/* ---- host.c ---- */

/* Copies a host as people type it, or that of "HOST:PORT", in the form that certificates have. */
int sley__tls_host_parse(char out[SLEY__TLS_HOST], const char *text, bool with_port, char *why);
/* Asks for that host, and has the certificate checked against it. */
bool sley__tls_host_expect(SSL *ssl, const char *host);

/* ---- failure.c ---- */

/* Writes `why` unless it is NULL, and gives `error`. */
__attribute__((format(printf, 3, 4))) int sley__tls_say(char *why, int error, const char *format,
                                                        ...);
/* Hands `words` to the caller's `why`, or if there is none logs a failure. Gives `result`. */
int sley__tls_report(char *why, int result, const char *words);
/* Opens a file to read. Gives 0, or a negative errno with words. */
int sley__tls_open(BIO **out, const char *path, char *why);
/* Takes the first cause from OpenSSL's error queue, and empties that. */
const char *sley__tls_take_reason(void);
/* The same for a connection on which a call has failed: gives an errno, and sets `c->why`. */
int sley__tls_connection_fail(sley__tls_connection *c);

#endif
