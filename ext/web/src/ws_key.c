/* Makes and answers the key of a WebSocket handshake (RFC 6455, section 4). */
#include "ws_key.h"

#include "sha1.h"
#include "ws_random.h"

#include <string.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void sley__ws_base64(char *out, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < size ? bytes[at + i] : 0U);
        for (size_t i = 0; i < 4; i++)
            *out++ = at + i <= size ? digits[group >> (18 - 6 * i) & 63] : '=';
    }
    *out = '\0';
}

int sley__ws_key_make(char out[WS_KEY_LENGTH + 1])
{
    uint8_t bytes[16];
    int error = sley__ws_random(bytes, sizeof bytes);
    if (error == 0)
        sley__ws_base64(out, bytes, sizeof bytes);
    return error;
}

bool sley__ws_key_is_valid(const char *key)
{
    return strspn(key, digits) == WS_KEY_LENGTH - 2 && strcmp(key + WS_KEY_LENGTH - 2, "==") == 0;
}

void sley__ws_key_accept(char out[WS_ACCEPT_LENGTH + 1], const char *key)
{
    static const char suffix[] = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
    char joined[WS_KEY_LENGTH + sizeof suffix - 1];
    uint8_t hash[SHA1_SIZE];
    memcpy(joined, key, WS_KEY_LENGTH);
    memcpy(joined + WS_KEY_LENGTH, suffix, sizeof suffix - 1);
    sley__web_sha1(hash, joined, sizeof joined);
    sley__ws_base64(out, hash, sizeof hash);
}
