/* Turns the bytes of a WebSocket connection into messages and control frames. It does no I/O. */
#ifndef SLEY_WEB_WS_DECODER_H
#define SLEY_WEB_WS_DECODER_H

#include "ws_frame.h"
#include "ws_inbox.h"
#include "ws_utf8.h"

/* Ready when the first two members are set and the rest is zeroed. */
typedef struct ws_decoder {
    size_t max_message;
    bool masked; /* Frames from a client are, and those from a server are not. */

    /* The data frame that is arriving. */
    bool final;
    uint8_t mask[WS_MASK_SIZE]; /* Turned so that it begins at the next byte. */
    size_t missing;

    /* The message that is arriving. */
    ws_opcode kind; /* WS_CONTINUATION between messages. */
    ws_utf8 utf8;

    ws_inbox inbox;
} ws_decoder;

/* Adds the messages in `data` to the inbox, and stores how many bytes it has used. What is left is
 * to be given again, with what follows it.
 *
 * Returns: 0 if it needs more input; the opcode of a control frame, with its payload in `*control`;
 *          or -EPROTO, -EILSEQ, -EMSGSIZE or -ENOMEM, after which it must not be called again. */
int sley__ws_decode(ws_decoder *d, const uint8_t *data, size_t size, size_t *used,
                    ws_control *control);

/* The code in the payload of a close frame. */
static inline int sley__ws_close_code(const ws_control *close)
{
    return close->size < 2 ? SLEY_WS_NO_CODE : close->bytes[0] << 8 | close->bytes[1];
}

#endif
