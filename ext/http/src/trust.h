/* Finds the certificate authorities that a request trusts, and notices when they change. */
#ifndef SLEY_HTTP_TRUST_H
#define SLEY_HTTP_TRUST_H

#include "transfer.h"

/* Where the authorities are. Either name may be NULL. */
typedef struct sley__http_authorities {
    const char *file;
    const char *folders; /* Separated by colons, as in SSL_CERT_DIR. */
    bool exclusive;      /* The file is a request's `ca_file`, so nothing else is trusted. */
} sley__http_authorities;

/* The authorities as they were at one moment, and the options that make libcurl use them. */
typedef struct sley__http_trust {
    sley__http_authorities authorities;
    const char *ca_info, *ca_path;
    uint64_t stamp; /* A digest of the files' identities, sizes and times. */
    sley_ns checked;
    char text[];
} sley__http_trust;

/* Those of `ca_file`; if that is NULL, those of the environment and the system. */
sley__http_authorities sley__http_find_authorities(const char *ca_file);

/* The result is freed with free(). NULL if there is no memory. */
sley__http_trust *sley__http_trust_create(const sley__http_authorities *authorities);
bool sley__http_trust_is_for(const sley__http_trust *trust,
                             const sley__http_authorities *authorities);
/* False if the files have changed. They are not looked at if they were within `max_age`. */
bool sley__http_trust_is_current(sley__http_trust *trust, sley_ns max_age);
void sley__http_trust_apply(const sley__http_trust *trust, sley__http_transfer *t);

#endif
