/* The layers of a stream.
 *
 * They lie between the transport and `input`, and between the writes and `output`. So `input` holds
 * decoded bytes and `output` encoded ones, and the code that sends `output` knows of no layer. */
#ifndef SLEY_IO_LAYER_LAYER_H
#define SLEY_IO_LAYER_LAYER_H

#include "io/stream/stream.h"

#include <sley/layer.h>

struct sley_layer {
    const sley_layer_class *cls;
    void *state;
    sley_stream *stream;
    sley_layer *below;
    sley__buffer input;
    /* A piece that has just arrived, read where it lies. It is used only while `input` is empty. */
    const char *lent;
    size_t lent_size;
    size_t consumed;  /* By the hook that is running. */
    bool open;        /* Its handshake is done. */
    bool stalled;     /* `encode` has kept bytes back, and the handshake has to run again. */
    bool needs_input; /* A hook has given -EAGAIN, and no input has come since. */
    bool below_ended; /* Its input has ended. */
    bool ended;       /* Its `decode` has given the end. */
};

typedef struct sley__layers {
    sley_layer *top, *bottom;
    int failure;
    unsigned stalled; /* How many layers are stalled. */
    bool finished;    /* The closing messages are in the output. */

    sley__buffer gathered; /* Written and not yet encoded: less than a piece. */
    sley__link link;       /* In `loop->gatherers`, while that is not empty. */

    /* What layers emit while they handle input, such as a pong, cannot wait for a slow peer. It is
     * counted, so that a peer that never reads cannot make it grow without limit. */
    bool answering;
    size_t answers;         /* Bytes emitted in answer to input, since `answers_begin`. */
    uint64_t answers_begin; /* Where the first of them lies, as a value of `sent`. */
} sley__layers;

/* Whether no handshake is due. */
static inline bool sley__layers_ready(const sley__layers *all)
{
    return all->top->open && all->stalled == 0;
}

/* Whether a layer keeps back bytes of writes that have ended, and may yet let them go. */
static inline bool sley__layers_hold_output(const sley_stream *s)
{
    return s->layers && s->layers->stalled != 0 && s->layers->failure == 0 && s->error == 0 &&
           sley__binding_is_open(&s->binding);
}

/* A shutdown has written the closing messages, and the transport has yet to follow. */
static inline bool sley__layers_finishing(const sley_stream *s)
{
    return s->layers && s->layers->finished && s->layers->failure == 0 && !s->output_ended &&
           s->error == 0;
}

/* Destroys the layers' states, after writing the closing messages if those are due. */
void sley__layers_close(sley_stream *s);
void sley__layers_free(sley_stream *s);

/* Records what broke the layers, if nothing has yet, and gives that. */
int sley__layers_fail(sley_stream *s, int error);

/* ---- Input. -EAGAIN means that the transport has to receive more. ---- */

/* Between these two, `data` is the end of the lowest layer's input. False if there is no memory. */
bool sley__layers_lend(sley_stream *s, const char *data, size_t size);
bool sley__layers_end_loan(sley_stream *s);

/* Goes on with the handshakes: 0 once all are done. */
int sley__layers_open(sley_stream *s, sley_loop *loop);

/* Decodes into `out`, or with NULL a piece into the stream's input. Gives a count, or 0 at the end.
 */
ssize_t sley__layers_decode(sley_stream *s, sley_loop *loop, void *out, size_t cap);

/* ---- Output. Each gives 0 or the failure, and leaves sending to the caller. ---- */

/* Takes the first `size` bytes of `parts`. In a turn, it may gather the last of them. */
int sley__layers_write(sley_stream *s, sley_loop *loop, const struct iovec *parts, size_t size);

/* Encodes what was gathered. */
int sley__layers_encode_gathered(sley_stream *s);

/* Encodes what was gathered, and writes the closing messages. */
int sley__layers_finish(sley_stream *s);

/* Drops what was gathered, and tells whether there was any. */
bool sley__layers_drop_gathered(sley_stream *s);

/* Makes exit encode what was gathered before the libraries that `cls` uses are torn down. False if
 * there is no memory. */
bool sley__layers_prepare_for_exit(const sley_layer_class *cls);

#endif
