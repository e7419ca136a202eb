/* Checks UTF-8 against the table in RFC 3629, section 4. */
#include "ws_utf8.h"

#include <string.h>

static size_t ascii_prefix(const uint8_t *bytes, size_t size)
{
    size_t at = 0;
    for (uint64_t words[2]; size - at >= sizeof words; at += sizeof words) {
        memcpy(words, bytes + at, sizeof words);
        if ((words[0] | words[1]) & UINT64_C(0x8080808080808080))
            break;
    }
    while (at < size && bytes[at] < 0x80)
        at++;
    return at;
}

/* The narrow ranges rule out overlong forms, surrogates and what lies past U+10FFFF. */
static ws_utf8 after_lead(uint8_t lead)
{
    if (lead < 0xe0)
        return (ws_utf8){1, 0x80, 0xbf};
    if (lead < 0xf0)
        return (ws_utf8){2, lead == 0xe0 ? 0xa0 : 0x80, lead == 0xed ? 0x9f : 0xbf};
    return (ws_utf8){3, lead == 0xf0 ? 0x90 : 0x80, lead == 0xf4 ? 0x8f : 0xbf};
}

bool sley__ws_utf8_add(ws_utf8 *state, const uint8_t *bytes, size_t size)
{
    ws_utf8 now = *state;
    for (size_t at = 0; at < size;) {
        uint8_t byte = bytes[at++];
        if (now.missing != 0) {
            if (byte < now.low || byte > now.high)
                return false;
            now = (ws_utf8){(uint8_t)(now.missing - 1), 0x80, 0xbf};
        } else if (byte < 0x80) {
            at += ascii_prefix(bytes + at, size - at);
        } else if (byte >= 0xc2 && byte <= 0xf4) {
            now = after_lead(byte);
        } else {
            return false;
        }
    }
    *state = now;
    return true;
}
