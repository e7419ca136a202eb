/* Makes a seed of the simulation give one run, with TLS too.
 *
 * Keys and random numbers stay real, so the bytes differ from run to run. A run depends only on how
 * many there are, and that varies where a random number is written in DER, which drops leading
 * zeros: in ECDSA signatures and in tickets. So a simulated connection pads those, with what any
 * peer on OpenSSL skips. A real connection is not touched. */
#include "internal.h"

/* What is padded is rounded up to this, which also hides how long a new certificate happens to be.
 */
enum { BLOCK = 1024 };

static size_t padding_for(size_t size) { return (BLOCK - size % BLOCK) % BLOCK; }

/* ---- State that would outlast a run ---- */

uint64_t sley__tls_present_run(void)
{
    static _Atomic uint64_t runs;
    uint64_t *run = sley_sim_local(&runs, sizeof *run);
    if (run && *run == 0)
        *run = ++runs;
    return run ? *run : 0;
}

/* ---- Tickets ---- */

/* DER takes as many bytes to state any length from 256 on. */
int sley__tls_pad_ticket(SSL *ssl, void *unused)
{
    enum { LEAST = 256 };
    static const char zeros[LEAST + BLOCK];
    (void)unused;
    if (!sley_sim_seed())
        return 1;
    SSL_SESSION *session = SSL_get_session(ssl);
    if (SSL_SESSION_set1_ticket_appdata(session, zeros, LEAST) != 1)
        return 0;
    int size = i2d_SSL_SESSION(session, NULL);
    return size > 0 &&
           SSL_SESSION_set1_ticket_appdata(session, zeros, LEAST + padding_for((size_t)size));
}

/* ---- Signatures in TLS 1.3, whose records can be padded ---- */

static size_t pad_record(SSL *ssl, int type, size_t size, void *unused)
{
    (void)ssl, (void)unused;
    return type == SSL3_RT_HANDSHAKE ? padding_for(size) : 0;
}

/* ---- Signatures in TLS 1.2, which are followed by records that say nothing ---- */

static const unsigned char empty_record[] = {SSL3_RT_HANDSHAKE, 3, 3, 0, 0};
static const unsigned char warning_record[] = {SSL3_RT_ALERT,        3, 3, 0, 2, SSL3_AL_WARNING,
                                               SSL_AD_USER_CANCELLED};

/* From this size on, any can be made of empty records and at most four warnings, which is as many
 * as OpenSSL takes in a row. */
enum { LEAST_FILLER = 4 * sizeof warning_record };

static void emit_filler(sley_layer *layer, size_t size)
{
    for (; size % sizeof empty_record != 0; size -= sizeof warning_record)
        (void)sley_layer_emit(layer, warning_record, sizeof warning_record);
    for (; size > 0; size -= sizeof empty_record)
        (void)sley_layer_emit(layer, empty_record, sizeof empty_record);
}

/* The size of the signature that ends a message from an EC key's owner, or 0 if it has none. */
static size_t signature_size(const unsigned char *message, size_t size)
{
    enum { HEADER = 4, CURVE = 3, ALGORITHM_AND_LENGTH = 4 };
    if (message[0] == SSL3_MT_CERTIFICATE_VERIFY)
        return size - HEADER - ALGORITHM_AND_LENGTH;
    if (message[0] != SSL3_MT_SERVER_KEY_EXCHANGE)
        return 0;
    size_t point = 1 + (size_t)message[HEADER + CURVE];
    return size - HEADER - CURVE - point - ALGORITHM_AND_LENGTH;
}

/* OpenSSL buffers a flight's records, so the filler's place is kept as an offset in the output. */
static void on_message(int writing, int version, int type, const void *data, size_t size, SSL *ssl,
                       void *unused)
{
    (void)version, (void)unused;
    sley__tls_connection *c = SSL_get_app_data(ssl);
    const unsigned char *bytes = data;
    if (writing && type == SSL3_RT_HEADER)
        c->filler.buffered += size + (size_t)(bytes[3] << 8 | bytes[4]);
    if (!writing || type != SSL3_RT_HANDSHAKE || SSL_version(ssl) != TLS1_2_VERSION)
        return;
    const EVP_PKEY *key = SSL_get_privatekey(ssl);
    size_t signature = key && EVP_PKEY_is_a(key, "EC") ? signature_size(bytes, size) : 0;
    if (signature > 0 && signature <= (size_t)EVP_PKEY_get_size(key)) {
        c->filler.size = LEAST_FILLER + (size_t)EVP_PKEY_get_size(key) - signature;
        c->filler.at = c->filler.buffered;
    }
}

void sley__tls_emit_simulated(sley__tls_connection *c, const char *data, size_t size)
{
    uint64_t before = c->filler.at - c->filler.emitted;
    c->filler.emitted += size;
    if (c->filler.size > 0 && before < size) {
        (void)sley_layer_emit(c->layer, data, (size_t)before);
        emit_filler(c->layer, c->filler.size);
        c->filler.size = 0;
        data += before;
        size -= (size_t)before;
    }
    (void)sley_layer_emit(c->layer, data, size);
}

void sley__tls_simulate(sley__tls_connection *c)
{
    c->simulated = true;
    (void)SSL_set_record_padding_callback(c->ssl, pad_record);
    SSL_set_msg_callback(c->ssl, on_message);
}
