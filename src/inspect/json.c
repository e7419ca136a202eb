/* Turns any bytes into a JSON string. */
#include "inspect/json.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The length of the well-formed UTF-8 character at `c`, or 0. */
static size_t character_length(const unsigned char *c)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*c < 0x80)
        return 1;
    if (*c < 0xc0 || *c > 0xf4)
        return 0;
    size_t length = 2U + (*c >= 0xe0) + (*c >= 0xf0);
    uint32_t point = *c & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((c[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (c[i] & 0x3fU);
    }
    return point < least[length] || point > 0x10ffff || point >> 11 == 0x1b ? 0 : length;
}

const char *sley__json_string(const char *text, char out[SLEY__JSON_STRING_SIZE])
{
    char *at = out;
    *at++ = '"';
    for (const unsigned char *c = (const unsigned char *)(text ? text : "");
         *c && at + sizeof "\\u0000\"" <= out + SLEY__JSON_STRING_SIZE;) {
        size_t length = character_length(c);
        if (length == 0 || *c < ' ' || *c == '"' || *c == '\\') {
            at += sprintf(at, "\\u%04x", length ? *c : 0xfffdU);
            c++;
        } else {
            memcpy(at, c, length);
            at += length;
            c += length;
        }
    }
    memcpy(at, "\"", 2);
    return out;
}
