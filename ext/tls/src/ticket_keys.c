/* Rotates the keys with which a server seals its session tickets.
 *
 * Whoever steals a key can read every TLS 1.2 session whose ticket it has sealed. So a key seals
 * for as long as a session lasts, opens tickets for as long again, and is then erased. */
#include "internal.h"

#include <openssl/core_names.h>
#include <openssl/rand.h>
#include <string.h>

typedef sley__tls_ticket_key ticket_key;

/* What the callback tells OpenSSL. */
enum { FAILED = -1, UNKNOWN_KEY, ACCEPTED, ACCEPTED_FOR_RENEWAL };

static bool generate(ticket_key *key) { return RAND_priv_bytes((void *)key, sizeof *key) == 1; }

/* `prepare` may have changed how long sessions last. TLS 1.3 allows a week at most. */
static sley_ns period_of(const sley_tls *tls)
{
    enum { WEEK_S = 7 * 24 * 3600 };
    long seconds = SSL_CTX_get_timeout(tls->ctx);
    return SLEY_S(seconds > 0 && seconds < WEEK_S ? seconds : WEEK_S);
}

/* Each simulation has a clock of its own, on which the age of a key from elsewhere is unknown. */
static bool renew_if_run_is_new(sley_tls *tls)
{
    sley__tls_ticket_keys *keys = &tls->ticket_keys;
    uint64_t run = sley__tls_present_run();
    if (run != tls->run && keys->in_use && !keys->fixed) {
        if (!generate(&keys->current))
            return false;
        keys->previous = keys->current;
        keys->in_use = false;
    }
    tls->run = run;
    return true;
}

/* With the lock held. */
static bool rotate_if_due(sley_tls *tls)
{
    sley__tls_ticket_keys *keys = &tls->ticket_keys;
    if (!renew_if_run_is_new(tls))
        return false;
    sley_ns now = sley_now(), period = period_of(tls);
    if (!keys->in_use) {
        keys->in_use = true;
        keys->current_since = now;
    }
    sley_ns age = now - keys->current_since;
    if (age < period || keys->fixed)
        return true;
    ticket_key fresh;
    if (!generate(&fresh))
        return false;
    bool both_expired = age >= 2 * period;
    keys->previous = both_expired ? fresh : keys->current;
    keys->current = fresh;
    keys->current_since = both_expired ? now : keys->current_since + period;
    OPENSSL_cleanse(&fresh, sizeof fresh);
    return true;
}

/* Copies the key of that name, or with NULL the one that seals. */
static int find(sley_tls *tls, const unsigned char *name, ticket_key *out)
{
    const sley__tls_ticket_keys *keys = &tls->ticket_keys;
    int result = ACCEPTED;
    sley__tls_lock(tls);
    if (!rotate_if_due(tls))
        result = FAILED;
    else if (!name || memcmp(name, keys->current.name, sizeof out->name) == 0)
        *out = keys->current;
    else if (memcmp(name, keys->previous.name, sizeof out->name) == 0)
        *out = keys->previous;
    else
        result = UNKNOWN_KEY;
    sley__tls_unlock(tls);
    return result;
}

/* AES-256-CBC and HMAC-SHA-256, as OpenSSL uses with keys of its own. */
static bool set_up_algorithms(const ticket_key *key, unsigned char *iv, EVP_CIPHER_CTX *cipher,
                              EVP_MAC_CTX *mac, int sealing)
{
    char digest[] = "SHA256";
    OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
                               OSSL_PARAM_construct_end()};
    const EVP_CIPHER *aes = EVP_aes_256_cbc();
    return (!sealing || RAND_bytes(iv, EVP_CIPHER_get_iv_length(aes)) == 1) &&
           EVP_CipherInit_ex(cipher, aes, NULL, key->cipher, iv, sealing) == 1 &&
           EVP_MAC_init(mac, key->mac, sizeof key->mac, parameters) == 1;
}

static int on_key_needed(SSL *ssl, unsigned char *name, unsigned char *iv, EVP_CIPHER_CTX *cipher,
                         EVP_MAC_CTX *mac, int sealing)
{
    const sley__tls_connection *c = SSL_get_app_data(ssl);
    ticket_key key;
    int result = find(c->tls, sealing ? NULL : name, &key);
    if (result != ACCEPTED)
        return result;
    if (sealing)
        memcpy(name, key.name, sizeof key.name);
    if (!set_up_algorithms(&key, iv, cipher, mac, sealing))
        result = FAILED;
    else if (!sealing && SSL_version(ssl) >= TLS1_3_VERSION) /* A client uses each ticket once. */
        result = ACCEPTED_FOR_RENEWAL;
    OPENSSL_cleanse(&key, sizeof key);
    return result;
}

/* The first key is OpenSSL's own, which is as old as the settings. So processes that are forked
 * from this one open each other's tickets, and a key that `prepare` sets can be told from it. */
static bool get_openssl_key(const sley_tls *tls, ticket_key *out)
{
    return SSL_CTX_get_tlsext_ticket_keys(tls->ctx, out, sizeof *out) == 1;
}

bool sley__tls_ticket_keys_init(sley_tls *tls)
{
    sley__tls_ticket_keys *keys = &tls->ticket_keys;
    if (!get_openssl_key(tls, &keys->current))
        return false;
    keys->previous = keys->current;
    return SSL_CTX_set_tlsext_ticket_key_evp_cb(tls->ctx, on_key_needed) == 1;
}

bool sley__tls_ticket_keys_settle(sley_tls *tls)
{
    ticket_key key;
    bool done = get_openssl_key(tls, &key);
    if (done && memcmp(&key, &tls->ticket_keys.current, sizeof key) != 0)
        tls->ticket_keys = (sley__tls_ticket_keys){key, key, .fixed = true};
    else /* OpenSSL's copy of the first key would never be erased. */
        done = done && generate(&key) &&
               SSL_CTX_set_tlsext_ticket_keys(tls->ctx, &key, sizeof key) == 1;
    OPENSSL_cleanse(&key, sizeof key);
    return done;
}
