/* Parses HTTP/1.1 requests, strictly (RFC 9112). It needs nothing else of sley, and no heap. */
#ifndef SLEY_WEB_HTTP1_PARSER_H
#define SLEY_WEB_HTTP1_PARSER_H

#include "field.h"

#include <stddef.h>

/* The parser reads many bytes at a time, so this many zero bytes must follow a head's text. */
enum { SLEY__HTTP1_PADDING = 32 };

typedef struct sley__http1_head {
    const char *method;
    char *target; /* From the path on, also if the client sent a whole URL. */
    size_t target_size;
    const char *host;
    int version;             /* 10 or 11. */
    uint64_t content_length; /* 0 if there is none. */
    bool chunked, keep_alive, expects_continue, asks_upgrade;
    size_t field_count;
    sley__web_field fields[SLEY__WEB_MOST_FIELDS];
} sley__http1_head;

/* Parses the head that the `size` bytes of `text` begin with. `size` is below 2 GiB. The strings of
 * `head` lie in `text`, which is changed, also if the head is incomplete.
 *
 * Returns the head's size; 0 if it is incomplete; or the status that refuses it, negated. */
ptrdiff_t sley__http1_parse_head(sley__http1_head *head, char *text, size_t size);

/* Where a chunked body has got to. It is at the start when zeroed. */
typedef struct sley__http1_chunks {
    /* The bytes of data that come next. The caller takes them, and counts this down. */
    uint64_t data_left;
    bool ended;
    uint8_t state;
    uint64_t size;     /* Of the chunk whose line is being read. */
    uint32_t overhead; /* The bytes of framing that data has not made up for. */
} sley__http1_chunks;

/* A body may have this many more bytes of extensions and trailers than of data. */
enum { SLEY__HTTP1_MOST_OVERHEAD = 16 * 1024 };

/* Takes framing from `text`, which may be split anywhere, until data comes next or the body has
 * ended. Extensions and trailers are checked and dropped.
 *
 * Returns how many bytes it took, or -1 if the body is malformed. */
ptrdiff_t sley__http1_parse_chunks(sley__http1_chunks *chunks, const char *text, size_t size);

#endif
