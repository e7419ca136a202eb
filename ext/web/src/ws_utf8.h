/* Checks UTF-8 that arrives in pieces. */
#ifndef SLEY_WEB_WS_UTF8_H
#define SLEY_WEB_WS_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Between two characters when zeroed. */
typedef struct ws_utf8 {
    uint8_t missing;   /* Bytes that the last character still lacks. */
    uint8_t low, high; /* The range of the first of them. */
} ws_utf8;

/* Gives false at the first byte that no valid text could have there. */
bool sley__ws_utf8_add(ws_utf8 *state, const uint8_t *bytes, size_t size);

static inline bool sley__ws_is_utf8(const void *bytes, size_t size)
{
    ws_utf8 state = {0};
    return sley__ws_utf8_add(&state, bytes, size) && state.missing == 0;
}

#endif
