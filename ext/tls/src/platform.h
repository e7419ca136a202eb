/* What the TLS library asks of the system. */
#ifndef SLEY_TLS_PLATFORM_H
#define SLEY_TLS_PLATFORM_H

#include <openssl/ssl.h>
#include <stdbool.h>

bool sley__tls_is_ip_address(const char *text);

/* Opens a file to read, so that no child inherits it. Gives 0 or a negative errno. */
int sley__tls_open_file(BIO **out, const char *path);

/* Trusts the system's authorities, and those that SSL_CERT_FILE and SSL_CERT_DIR name. False if
 * there is no memory. */
bool sley__tls_trust_system(SSL_CTX *ctx);

#endif
