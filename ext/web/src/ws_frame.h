/* The layout of a WebSocket frame (RFC 6455, section 5). */
#ifndef SLEY_WEB_WS_FRAME_H
#define SLEY_WEB_WS_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef enum ws_opcode {
    WS_CONTINUATION = 0,
    WS_TEXT = 1,
    WS_BINARY = 2,
    WS_CLOSE = 8, /* From here on they are control frames, which may come between fragments. */
    WS_PING = 9,
    WS_PONG = 10,
} ws_opcode;

enum {
    /* The bits of a header's first byte. */
    WS_FINAL = 0x80,
    WS_RESERVED = 0x70,
    WS_OPCODE = 0x0f,
    /* Those of its second, and the two lengths which say that 2 or 8 bytes of length follow. */
    WS_MASKED = 0x80,
    WS_LENGTH = 0x7f,
    WS_LENGTH_16 = 126,
    WS_LENGTH_64 = 127,

    WS_MASK_SIZE = 4,
    WS_MAX_HEADER = 14,
    WS_MAX_CONTROL = 125,
    WS_MAX_REASON = WS_MAX_CONTROL - 2,
};

/* The payload of a control frame. */
typedef struct ws_control {
    uint8_t size;
    uint8_t bytes[WS_MAX_CONTROL];
} ws_control;

/* Whether a close frame may carry the code. IANA has added 1012 to 1014 to those of the RFC. */
static inline bool sley__ws_code_is_valid(int code)
{
    return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
           (code >= 3000 && code <= 4999);
}

/* Writes the header of a final frame, without a mask, and gives its size. */
static inline size_t sley__ws_header_write(uint8_t *out, ws_opcode opcode, uint64_t length)
{
    out[0] = (uint8_t)(WS_FINAL | (int)opcode);
    if (length < WS_LENGTH_16) {
        out[1] = (uint8_t)length;
        return 2;
    }
    size_t size = length <= UINT16_MAX ? 4 : 10;
    out[1] = size == 4 ? WS_LENGTH_16 : WS_LENGTH_64;
    for (size_t i = size - 1; i >= 2; i--, length >>= 8)
        out[i] = (uint8_t)length;
    return size;
}

/* The compiler's vectors become the processor's, or plain words. */
typedef uint32_t ws_lanes __attribute__((vector_size(16)));

static inline void sley__ws_mask_lanes(uint8_t *out, const uint8_t *in, uint32_t mask)
{
    ws_lanes lanes;
    memcpy(&lanes, in, sizeof lanes);
    lanes ^= mask;
    memcpy(out, &lanes, sizeof lanes);
}

/* Copies `size` bytes and masks or unmasks them, which is the same. */
static inline void sley__ws_mask(uint8_t *out, const uint8_t *in, size_t size,
                                 const uint8_t mask[WS_MASK_SIZE])
{
    uint32_t whole;
    memcpy(&whole, mask, sizeof whole);
    size_t at = 0;
    for (; at + 64 <= size; at += 64) {
        sley__ws_mask_lanes(out + at, in + at, whole);
        sley__ws_mask_lanes(out + at + 16, in + at + 16, whole);
        sley__ws_mask_lanes(out + at + 32, in + at + 32, whole);
        sley__ws_mask_lanes(out + at + 48, in + at + 48, whole);
    }
    if (at == size)
        return;
    for (; at + 16 <= size; at += 16)
        sley__ws_mask_lanes(out + at, in + at, whole);
    for (uint32_t word; size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, in + at, sizeof word);
        word ^= whole;
        memcpy(out + at, &word, sizeof word);
    }
    for (; at < size; at++)
        out[at] = in[at] ^ mask[at % WS_MASK_SIZE];
}

#endif
