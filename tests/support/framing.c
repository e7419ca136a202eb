/* A layer for tests. After an exchange of greetings it sends masked frames, then a closing one. */
#include "framing.h"

#include "pattern.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Atomic bool framing_torn_down;

static struct framing *enter(void *state)
{
    if (framing_torn_down)
        _exit(3);
    return state;
}

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static void copy_masked(char *to, const char *from, size_t size, char mask)
{
    uint64_t wide = UINT64_C(0x0101010101010101) * (unsigned char)mask;
    size_t i = 0;
    for (uint64_t word; i + sizeof word <= size; i += sizeof word) {
        memcpy(&word, from + i, sizeof word);
        word ^= wide;
        memcpy(to + i, &word, sizeof word);
    }
    for (; i < size; i++)
        to[i] = (char)(from[i] ^ mask);
}

static int emit_frame(sley_layer *layer, char type, const void *body, size_t size, char mask)
{
    char frame[FRAME_HEADER + SLEY_LAYER_PIECE];
    frame[0] = type;
    frame[1] = (char)(size >> 8);
    frame[2] = (char)size;
    copy_masked(frame + FRAME_HEADER, body, size, mask);
    return sley_layer_emit(layer, frame, FRAME_HEADER + size);
}

/* Takes a header, and with it the body unless that is data. Gives the type, or -EAGAIN. */
static int take_frame(sley_layer *layer, size_t *size)
{
    const void *input;
    size_t available = sley_layer_peek(layer, &input);
    const unsigned char *header = input;
    if (available < FRAME_HEADER)
        return -EAGAIN;
    *size = (size_t)header[1] << 8 | header[2];
    size_t whole = FRAME_HEADER + (header[0] == FRAME_PONG ? *size : 0);
    if (available < whole)
        return -EAGAIN;
    sley_layer_consume(layer, whole);
    return header[0];
}

static int refuse_frame(sley_layer *layer, int type)
{
    if (type == -EAGAIN || type == FRAME_ALERT)
        return type == -EAGAIN ? type : -EPROTO;
    (void)emit_frame(layer, FRAME_ALERT, NULL, 0, 0);
    return -EBADMSG;
}

static int greet(sley_layer *layer, void *state)
{
    struct framing *f = enter(state);
    if (!f->greeted)
        (void)emit_frame(layer, FRAME_HELLO, NULL, 0, 0);
    f->greeted = true;
    size_t size;
    int type = take_frame(layer, &size);
    return type == FRAME_HELLO ? 0 : refuse_frame(layer, type);
}

static ssize_t decode_body(sley_layer *layer, struct framing *f, void *out, size_t cap)
{
    size_t count = smaller(cap, f->zeros_left);
    memset(out, 0, count);
    f->zeros_left -= count;
    if (count == 0) {
        const void *input;
        count = smaller(smaller(cap, f->data_left), sley_layer_peek(layer, &input));
        sley_layer_consume(layer, count);
        copy_masked(out, input, count, f->mask);
        f->data_left -= count;
    }
    f->bytes_decoded += count;
    return count != 0 ? (ssize_t)count : -EAGAIN;
}

static ssize_t decode_frames(sley_layer *layer, void *state, void *out, size_t cap)
{
    struct framing *f = enter(state);
    while (f->data_left == 0 && f->zeros_left == 0) {
        size_t size = 0;
        int type = take_frame(layer, &size);
        if (type == FRAME_END)
            return 0;
        if (type == FRAME_DATA)
            f->data_left = size;
        else if (type == FRAME_ZEROS)
            f->zeros_left = KIB(size);
        else if (type == FRAME_PING)
            (void)emit_frame(layer, FRAME_PONG, pattern_at(0), KIB(1), 0);
        else if (type != FRAME_PONG)
            return refuse_frame(layer, type);
    }
    return decode_body(layer, f, out, cap);
}

static int encode_frame(sley_layer *layer, void *state, const void *data, size_t size)
{
    struct framing *f = enter(state);
    if (!check(size != 0 && size <= SLEY_LAYER_PIECE) || f->encode_error)
        return f->encode_error;
    f->frames_encoded++;
    return emit_frame(layer, FRAME_DATA, data, size, f->mask);
}

static int emit_end(sley_layer *layer, void *state)
{
    (void)enter(state);
    return emit_frame(layer, FRAME_END, NULL, 0, 0);
}

static void free_framing(void *state) { free(enter(state)); }

const sley_layer_class framing_class = {
    .handshake = greet,
    .decode = decode_frames,
    .encode = encode_frame,
    .finish = emit_end,
    .destroy = free_framing,
};

struct framing *push_framing(sley_stream *s, char mask)
{
    struct framing *f = malloc(sizeof *f);
    if (!f)
        abort();
    *f = (struct framing){.mask = mask};
    check_equal(sley_stream_push_layer(s, &framing_class, f), 0);
    return f;
}

int frame_pair(sley_stream *first, sley_stream *second, int count)
{
    for (int i = 1; i <= count; i++) {
        (void)push_framing(first, (char)(i * 37));
        (void)push_framing(second, (char)(i * 37));
    }
    return (int)sley_await(sley_all_ok(sley_handshake(first), sley_handshake(second)));
}
