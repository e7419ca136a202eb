/* Decodes WebSocket frames, and refuses each fault as soon as its bytes have arrived. */
#include "ws_decoder.h"

typedef struct ws_header {
    ws_opcode opcode;
    uint64_t length;
    uint8_t mask[WS_MASK_SIZE];
} ws_header;

/* Judges the first two bytes of a frame. No extension is agreed on, so no reserved bit may be set.
 */
static bool may_begin(const ws_decoder *d, const uint8_t *frame)
{
    if (frame[0] & WS_RESERVED || (bool)(frame[1] & WS_MASKED) != d->masked)
        return false;
    int opcode = frame[0] & WS_OPCODE;
    if (opcode <= WS_BINARY)
        return (opcode == WS_CONTINUATION) != (d->kind == WS_CONTINUATION);
    return opcode >= WS_CLOSE && opcode <= WS_PONG && frame[0] & WS_FINAL &&
           (frame[1] & WS_LENGTH) <= WS_MAX_CONTROL;
}

/* Gives the header's size, 0 if some of it is missing, or -EPROTO. */
static int read_header(const ws_decoder *d, const uint8_t *frame, size_t size, ws_header *out)
{
    if (size < 2)
        return 0;
    if (!may_begin(d, frame))
        return -EPROTO;
    uint64_t length = frame[1] & WS_LENGTH;
    size_t length_end = length < WS_LENGTH_16 ? 2 : length == WS_LENGTH_16 ? 4 : 10;
    size_t end = length_end + (d->masked ? WS_MASK_SIZE : 0);
    if (size < end)
        return 0;
    if (length_end > 2) {
        length = 0;
        for (size_t i = 2; i < length_end; i++)
            length = length << 8 | frame[i];
        /* A length must be in its shortest form. */
        if (length < (length_end == 4 ? WS_LENGTH_16 : UINT16_MAX + 1) || length > INT64_MAX)
            return -EPROTO;
    }
    *out = (ws_header){(ws_opcode)(frame[0] & WS_OPCODE), length, {0}};
    if (d->masked)
        memcpy(out->mask, frame + length_end, WS_MASK_SIZE);
    return (int)end;
}

static int read_control(const ws_header *header, const uint8_t *payload, ws_control *out)
{
    out->size = (uint8_t)header->length;
    sley__ws_mask(out->bytes, payload, out->size, header->mask);
    if (header->opcode != WS_CLOSE || out->size == 0)
        return (int)header->opcode;
    if (!sley__ws_code_is_valid(sley__ws_close_code(out)))
        return -EPROTO;
    return sley__ws_is_utf8(out->bytes + 2, out->size - 2U) ? WS_CLOSE : -EILSEQ;
}

static void turn_mask(ws_decoder *d, size_t by)
{
    uint8_t before[WS_MASK_SIZE];
    memcpy(before, d->mask, sizeof before);
    for (size_t i = 0; i < WS_MASK_SIZE; i++)
        d->mask[i] = before[(i + by) % WS_MASK_SIZE];
}

/* Takes `size` bytes of the data frame's payload, out of the `at_hand` that lie at `payload`. */
static int read_payload(ws_decoder *d, const uint8_t *payload, size_t size, size_t at_hand)
{
    uint8_t *place = sley__ws_inbox_extend(&d->inbox, size, at_hand);
    if (!place)
        return -ENOMEM;
    sley__ws_mask(place, payload, size, d->mask);
    if (d->kind == WS_TEXT && !sley__ws_utf8_add(&d->utf8, place, size))
        return -EILSEQ;
    d->missing -= size;
    if (d->missing != 0) {
        turn_mask(d, size);
    } else if (d->final) {
        if (d->utf8.missing != 0)
            return -EILSEQ;
        sley__ws_inbox_commit(&d->inbox, (sley_ws_kind)d->kind);
        d->kind = WS_CONTINUATION;
    }
    return 0;
}

int sley__ws_decode(ws_decoder *d, const uint8_t *data, size_t size, size_t *used,
                    ws_control *control)
{
    size_t at = 0;
    int result = 0;
    while (result == 0 && at < size) {
        if (d->missing == 0) {
            ws_header header;
            int header_size = read_header(d, data + at, size - at, &header);
            if (header_size <= 0) {
                result = header_size;
                break;
            }
            size_t payload = at + (size_t)header_size;
            if (header.opcode >= WS_CLOSE) {
                if (size - payload >= header.length) {
                    result = read_control(&header, data + payload, control);
                    at = payload + control->size;
                }
                break;
            }
            if (header.length > d->max_message - d->inbox.draft_size) {
                result = -EMSGSIZE;
                break;
            }
            if (header.opcode != WS_CONTINUATION)
                d->kind = header.opcode;
            d->final = data[at] & WS_FINAL;
            d->missing = (size_t)header.length;
            memcpy(d->mask, header.mask, WS_MASK_SIZE);
            at = payload;
        }
        size_t piece = size - at < d->missing ? size - at : d->missing;
        result = read_payload(d, data + at, piece, size - at);
        at += piece;
    }
    *used = at;
    return result;
}
