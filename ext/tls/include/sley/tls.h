/* TLS, on OpenSSL 3. It is a layer of a stream, so whatever works on a stream works over it.
 *
 * Each `why` is NULL, or has room for SLEY_TLS_WHY bytes. It gets a failure in words, or "". */
#ifndef SLEY_TLS_H
#define SLEY_TLS_H

#include <sley/sley.h>

SLEY_BEGIN_DECLS

enum { SLEY_TLS_WHY = 256 };
enum { SLEY_TLS_1_2 = 0x0303, SLEY_TLS_1_3 = 0x0304 };

/* ---- Settings. These calls read files, so on a busy loop put them in sley_blocking(). ---- */

/** The settings of a client or a server, for any number of connections on any threads. */
typedef struct sley_tls sley_tls;

/** What a client's or server's settings are made from. */
typedef struct sley_tls_options {
    /** PEM files: this end's certificate, followed by its chain, and its unencrypted key, which by
     * default is in the same file. A server needs them. */
    const char *cert_file, *key_file;
    /** A PEM file of the authorities to trust. A client takes them in place of the system's. A
     * server that has them demands a certificate of each client. */
    const char *ca_file;
    /** A server with `ca_file` also admits clients that show no certificate. */
    bool client_cert_optional;
    /** A client verifies nothing, so anyone on the path can read and change everything. */
    bool insecure;
    /** Every handshake is a full one. */
    bool no_resumption;
    /** Protocols such as "h2", best first, and then NULL. A server refuses a client that offers
     * only others. */
    const char *const *alpn;
    /** SLEY_TLS_1_2 or SLEY_TLS_1_3. By default both, as far as the system's settings allow. */
    int min_version, max_version;
    /** 10 s by default for a server, and no limit for a client. */
    sley_ns handshake_timeout;
    /** Gets the SSL_CTX once sley has set it up, and must keep the callbacks that are set, except
     * that for ticket keys. A negative errno fails the creation. */
    int (*prepare)(void *ssl_ctx, void *arg);
    /** For `prepare`. */
    void *arg;
    uint64_t reserved[4];
} sley_tls_options;

/**
 * Make the settings of a client, or of a server. `options` is not kept.
 *
 * Returns: 0. Otherwise, with `*out` NULL: a file's error such as -ENOENT; -EINVAL for bad options
 *          or contents; or -ENOMEM. With no `why`, the cause is logged.
 * Thread:  any.
 */
SLEY_API int sley_tls_client_create(sley_tls **out, const sley_tls_options *options, char *why);
SLEY_API int sley_tls_server_create(sley_tls **out, const sley_tls_options *options, char *why);

/**
 * Sets the certificate that later handshakes show. Open connections go on. With a `host`, such as
 * "example.org" or "*.example.org", it is for a server's clients that ask for that name. With NULL
 * it replaces the one from the options, which serves all others.
 *
 * Returns: as sley_tls_server_create(). A failure changes nothing.
 * Thread:  any, also while others use `tls`.
 */
SLEY_API int sley_tls_set_certificate(sley_tls *tls, const char *host, const char *cert_file,
                                      const char *key_file, char *why);

/**
 * Drops the handle. Connections, and ops that were already made, go on. NULL is ignored.
 *
 * Thread:  any.
 */
SLEY_API void sley_tls_destroy(sley_tls *tls);

/* ---- Connections ---- */

/**
 * Connects to "HOST:PORT" as sley_connect() does, and then runs sley_tls_start() for HOST.
 *
 * Yields:  0, with the stream in `*out`. Otherwise the failure of either, with `*out` NULL.
 * Cancel:  yields -ECANCELED and leaves nothing open.
 * Thread:  any.
 * Borrows: `out` and `why` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_tls_connect(sley_stream **out, const char *address,
                                            sley_tls *client, char *why);

/**
 * Turns `s` into the client's end of a TLS connection, and completes the handshake. The server must
 * prove that it is `host`, a name or an IP address. A NULL `client` has the default options.
 * Earlier writes go out as they are, and unread input counts as TLS.
 *
 * Yields:  0; -EKEYREJECTED if the peer's certificate is bad; -EACCES if the peer refuses this
 * end's; -EPROTO; -ECONNRESET; -ETIMEDOUT; -EINVAL, logged if there is no `why`; or the stream's
 *          error. After any failure, close the stream.
 * Cancel:  yields -ECANCELED. Close the stream.
 * Thread:  the stream's.
 * Borrows: `why` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_tls_start(sley_stream *s, const char *host, sley_tls *client,
                                          char *why);

/** As sley_tls_start(), for the server's end. Await it first in a function for sley_serve(). */
SLEY_API SLEY_USE sley_op *sley_tls_accept(sley_stream *s, sley_tls *server, char *why);

/** What the handshake agreed on. A text that does not apply is "". */
typedef struct sley_tls_info {
    /** SLEY_TLS_1_2 or SLEY_TLS_1_3. */
    int version;
    /** The handshake took up an earlier session. */
    bool resumed;
    /** The peer has shown a certificate, and it was verified. */
    bool verified;
    /** By OpenSSL's name for it. */
    char cipher[64];
    /** The protocol that was agreed on. */
    char alpn[256];
    /** The name that the client asked for. On a server it is the client's word alone. */
    char server_name[256];
    /** The subject of a verified peer, as RFC 2253 writes it, unless it is too long to fit. */
    char peer[512];
    uint64_t reserved[4];
} sley_tls_info;

/**
 * Returns: 0; or -ENOTCONN, with `*out` zeroed, unless `s` has completed a TLS handshake.
 * Thread:  the stream's.
 */
SLEY_API int sley_tls_get_info(const sley_stream *s, sley_tls_info *out);

/**
 * Returns: what TLS has found wrong with the stream, such as the cause of a read's -EACCES or
 *          -EPROTO; or "". It is valid until the stream is closed.
 * Thread:  the stream's.
 */
SLEY_API const char *sley_tls_why(const sley_stream *s);

/**
 * Returns: the stream's SSL object, or NULL. Do not read, write, shut down or free it.
 * Thread:  the stream's.
 */
SLEY_API void *sley_tls_ssl(const sley_stream *s);

SLEY_END_DECLS

#endif
