/* The Range header of a request (RFC 9110, section 14). */
#ifndef SLEY_WEB_RANGE_H
#define SLEY_WEB_RANGE_H

#include <stdint.h>

typedef struct sley__web_range {
    uint64_t offset, size;
} sley__web_range;

/* Finds what `header`, which may be NULL, asks for of `total` bytes, and gives the status: 206 for
 * a part; 416 if that lies past the end; or 200 for the whole. A header that is invalid, or that
 * names several ranges, is ignored, as the RFC allows. */
int sley__web_range_parse(sley__web_range *out, const char *header, uint64_t total);

#endif
