/* Loads one of this end's certificates, with its chain and key. */
#ifndef SLEY_TLS_IDENTITY_H
#define SLEY_TLS_IDENTITY_H

#include "internal.h"

typedef struct sley__tls_identity {
    X509 *leaf;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
    char host[2 + SLEY__TLS_HOST]; /* With room for "*.". */
} sley__tls_identity;

/* `host` may be NULL. Gives 0 or a negative errno. Only -ENOMEM comes without words. */
int sley__tls_identity_load(sley__tls_identity **out, const sley_tls *tls, const char *host,
                            const char *cert_file, const char *key_file, char *why);
bool sley__tls_identity_use(SSL *ssl, const sley__tls_identity *id);
/* NULL is ignored. */
void sley__tls_identity_free(sley__tls_identity *id);

#endif
