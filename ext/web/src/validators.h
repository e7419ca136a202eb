/* A file's validators, and the conditions that a request sets on them (RFC 9110, section 13). */
#ifndef SLEY_WEB_VALIDATORS_H
#define SLEY_WEB_VALIDATORS_H

#include <sley/web.h>

typedef struct sley__web_validators {
    char etag[40];    /* With its quotes. */
    int64_t modified; /* In seconds. */
} sley__web_validators;

sley__web_validators sley__web_validators_of(uint64_t size, sley_ns modified);

/* For a GET or a HEAD. Gives 304 or 412 if a condition says so, and otherwise 200. */
int sley__web_check_conditions(const sley_web_request *req, const sley__web_validators *v);

/* The Range header, unless If-Range says that the client's part is of another version. Or NULL. */
const char *sley__web_current_range(const sley_web_request *req, const sley__web_validators *v);

#endif
