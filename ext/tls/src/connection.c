/* One connection's SSL object, as a layer of its stream. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>

/* More than the rest of any write that sley completes. */
enum { MOST_HELD_BYTES = 2 * 1024 * 1024 };

/* ---- OpenSSL's view of the stream below ---- */

/* It never sees the end of the input: sley fails a layer that wants more than there is. */
static int bio_read(BIO *bio, char *out, size_t cap, size_t *count)
{
    const sley__tls_connection *c = BIO_get_data(bio);
    const void *data = NULL;
    size_t size = c->reading ? sley_layer_peek(c->layer, &data) : 0;
    *count = size < cap ? size : cap;
    if (size == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    BIO_clear_retry_flags(bio);
    memcpy(out, data, *count);
    sley_layer_consume(c->layer, *count);
    return 1;
}

/* It takes everything, so no SSL_write() is left to repeat. A failure has broken the stream. */
static int bio_write(BIO *bio, const char *data, size_t size, size_t *count)
{
    sley__tls_connection *c = BIO_get_data(bio);
    if (c->simulated)
        sley__tls_emit_simulated(c, data, size);
    else
        (void)sley_layer_emit(c->layer, data, size);
    *count = size;
    return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *sley__tls_bio_method_new(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "sley stream");
    if (method) {
        (void)BIO_meth_set_read_ex(method, bio_read);
        (void)BIO_meth_set_write_ex(method, bio_write);
        (void)BIO_meth_set_ctrl(method, bio_control);
    }
    return method;
}

/* ---- The hooks ---- */

/* The error queue is the thread's, so anyone may have left something there. Looking is cheaper
 * than clearing. */
static SSL *enter(sley__tls_connection *c, bool reading)
{
    if (ERR_peek_error() != 0)
        ERR_clear_error();
    c->reading = reading;
    return c->ssl;
}

/* For a call that has given `returned` and failed: -EAGAIN, 0 at the peer's clean end, or an error.
 */
static int outcome(sley__tls_connection *c, int returned)
{
    switch (SSL_get_error(c->ssl, returned)) {
    case SSL_ERROR_WANT_READ:
        return -EAGAIN;
    case SSL_ERROR_ZERO_RETURN:
        return 0;
    default:
        return sley__tls_connection_fail(c);
    }
}

static int encrypt(sley__tls_connection *c, const void *data, size_t size)
{
    size_t count;
    if (SSL_write_ex(enter(c, false), data, size, &count) == 1)
        return 0;
    int result = outcome(c, 0);
    return result == 0 ? -EPIPE : result;
}

/* OpenSSL cannot write while it has half of a late handshake message, such as a ticket that spans
 * records. The handshake then takes the other half, and sends what was held. */
static int hold(sley__tls_connection *c, const void *data, size_t size)
{
    if (!c->held && !(c->held = BIO_new(BIO_s_mem())))
        return -ENOMEM;
    if (BIO_ctrl_pending(c->held) + size > MOST_HELD_BYTES)
        return -ENOBUFS;
    size_t count;
    return BIO_write_ex(c->held, data, size, &count) == 1 ? -EAGAIN : -ENOMEM;
}

static int release_held(sley__tls_connection *c)
{
    char *data = NULL;
    long size = BIO_get_mem_data(c->held, &data);
    int result = encrypt(c, data, (size_t)size);
    if (result == 0) {
        BIO_free(c->held);
        c->held = NULL;
    }
    return result;
}

static int handshake(sley_layer *layer, void *state)
{
    sley__tls_connection *c = state;
    c->layer = layer;
    int returned = SSL_do_handshake(enter(c, true));
    if (returned == 1) {
        c->open = true;
        return c->held ? release_held(c) : 0;
    }
    int result = outcome(c, returned);
    return result == 0 ? -ECONNRESET : result;
}

static int encode(sley_layer *layer, void *state, const void *data, size_t size)
{
    (void)layer;
    sley__tls_connection *c = state;
    int result = c->held ? -EAGAIN : encrypt(c, data, size);
    return result == -EAGAIN ? hold(c, data, size) : result;
}

static ssize_t decode(sley_layer *layer, void *state, void *out, size_t cap)
{
    sley__tls_connection *c = state;
    const void *data;
    if (sley_layer_peek(layer, &data) == 0 && !SSL_has_pending(c->ssl))
        return -EAGAIN;
    size_t count;
    return SSL_read_ex(enter(c, true), out, cap, &count) == 1 ? (ssize_t)count : outcome(c, 0);
}

/* It sends close_notify, and does not wait for the peer's: a read does that. */
static int finish(sley_layer *layer, void *state)
{
    (void)layer;
    sley__tls_connection *c = state;
    return SSL_shutdown(enter(c, false)) >= 0 ? 0 : sley__tls_connection_fail(c);
}

static const sley_layer_class tls_layer = {
    .handshake = handshake,
    .decode = decode,
    .encode = encode,
    .finish = finish,
    .destroy = sley__tls_connection_unref,
};

/* ---- Its life ---- */

static void connection_free(sley__tls_connection *c)
{
    SSL_free(c->ssl);
    BIO_free(c->held);
    sley_tls_destroy(c->tls);
    free(c->host);
    free(c->why);
    free(c);
}

static bool make_ssl(sley__tls_connection *c)
{
    c->ssl = SSL_new(c->tls->ctx);
    BIO *bio = c->ssl ? BIO_new(c->tls->bio_method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, c);
    BIO_set_init(bio, 1);
    SSL_set_bio(c->ssl, bio, bio);
    if (c->tls->server)
        SSL_set_accept_state(c->ssl);
    else
        SSL_set_connect_state(c->ssl);
    if (sley_sim_seed())
        sley__tls_simulate(c);
    return SSL_set_app_data(c->ssl, c) == 1;
}

sley__tls_connection *sley__tls_connection_new(sley_tls *tls, const char *host)
{
    sley__tls_connection *c = malloc(sizeof *c);
    if (!c)
        return NULL;
    *c = (sley__tls_connection){.references = 1, .tls = sley__tls_ref(tls)};
    if (make_ssl(c) && (!host || ((c->host = strdup(host)) && sley__tls_host_expect(c->ssl, host))))
        return c;
    ERR_clear_error();
    connection_free(c);
    return NULL;
}

void sley__tls_connection_unref(void *connection)
{
    sley__tls_connection *c = connection;
    if (--c->references == 0)
        connection_free(c);
}

static uint16_t peer_port(const sley_stream *s)
{
    sley_addr peer;
    if (sley_stream_peer_addr(s, &peer) < 0)
        return 0;
    if (peer.storage.ss_family == AF_INET6)
        return ((const struct sockaddr_in6 *)&peer.storage)->sin6_port;
    return peer.storage.ss_family == AF_INET ? ((const struct sockaddr_in *)&peer.storage)->sin_port
                                             : 0;
}

int sley__tls_connection_push(sley__tls_connection *c, sley_stream *s)
{
    int result = sley_stream_push_layer(s, &tls_layer, c);
    if (result < 0)
        return result;
    c->references++;
    if (c->host) {
        c->port = peer_port(s);
        sley__tls_resume(c);
    }
    return 0;
}

const sley__tls_connection *sley__tls_connection_of(const sley_stream *s)
{
    return sley_stream_layer(s, &tls_layer);
}
