/* Decodes a stream's input through its layers, no further than a waiting op needs. */
#include "io/layer/layer.h"

#include <sley/library.h>

size_t sley_layer_peek(const sley_layer *layer, const void **data)
{
    size_t size = layer->input.size + layer->lent_size - layer->consumed;
    if (size == 0)
        *data = "";
    else if (layer->lent_size != 0)
        *data = layer->lent + layer->consumed;
    else
        *data = sley__buffer_data(&layer->input) + layer->consumed;
    return size;
}

void sley_layer_consume(sley_layer *layer, size_t n)
{
    size_t size = layer->input.size + layer->lent_size - layer->consumed;
    layer->consumed += n < size ? n : size;
}

bool sley_layer_ended(const sley_layer *layer) { return layer->below_ended; }

/* ---- From the transport ---- */

bool sley__layers_lend(sley_stream *s, const char *data, size_t size)
{
    sley_layer *layer = s->layers->bottom;
    layer->needs_input = false;
    if (layer->input.size != 0)
        return sley__buffer_append(&layer->input, data, size);
    layer->lent = data;
    layer->lent_size = size;
    return true;
}

bool sley__layers_end_loan(sley_stream *s)
{
    sley_layer *layer = s->layers->bottom;
    size_t size = layer->lent_size;
    layer->lent_size = 0;
    return size == 0 || sley__buffer_append(&layer->input, layer->lent, size);
}

/* ---- Through the layers ---- */

/* Drops the input that a hook has consumed. Gives the hook's `result`, or the layers' failure. */
static ssize_t after_hook(sley_layer *layer, ssize_t result)
{
    size_t consumed = layer->consumed;
    layer->consumed = 0;
    if (layer->lent_size != 0) {
        layer->lent += consumed;
        layer->lent_size -= consumed;
    } else {
        sley__buffer_consume(&layer->input, consumed);
    }
    layer->needs_input =
        result == -EAGAIN && (consumed == 0 || layer->input.size + layer->lent_size == 0);
    int failure = layer->stream->layers->failure; /* The hook may have ignored a failed emit. */
    return failure != 0 && result <= 0 ? failure : result;
}

static ssize_t decode_piece(sley_layer *layer, sley__buffer *into);
static int run_handshakes(sley_layer *layer);

/* Decodes more input for a layer that needs it, or notes that its input has ended. */
static int feed(sley_layer *layer)
{
    const sley_stream *s = layer->stream;
    if (layer->below_ended)
        return -ECONNRESET;
    if (layer->input.size > SLEY__PEEK_LIMIT)
        return -EMSGSIZE;
    ssize_t result = sley__stream_input_ended(s) ? s->error : -EAGAIN;
    if (layer->below)
        result = decode_piece(layer->below, &layer->input);
    if (result < 0) {
        sley__buffer_pack(&layer->input);
        return (int)result;
    }
    layer->below_ended = result == 0;
    layer->needs_input = false;
    return 0;
}

static ssize_t decode(sley_layer *layer, void *out, size_t cap)
{
    if (!layer->cls->decode)
        return -ENOTSUP;
    while (!layer->ended) {
        int status = layer->stalled ? run_handshakes(layer) : 0;
        if (status == 0 && layer->needs_input)
            status = feed(layer);
        if (status < 0)
            return status;
        ssize_t result = after_hook(layer, layer->cls->decode(layer, layer->state, out, cap));
        if (result > (ssize_t)cap) {
            sley_log("a layer's decode gave %zd bytes where there was room for %zu", result, cap);
            return -EOVERFLOW;
        }
        layer->ended = result == 0;
        if (result != -EAGAIN)
            return result;
    }
    return 0;
}

static ssize_t decode_piece(sley_layer *layer, sley__buffer *into)
{
    if (layer->ended)
        return 0;
    if (!sley__buffer_reserve(into, SLEY_LAYER_PIECE))
        return -ENOMEM;
    ssize_t result = decode(layer, sley__buffer_data(into) + into->size, SLEY_LAYER_PIECE);
    if (result > 0)
        into->size += (size_t)result;
    else if (into->size == 0)
        sley__buffer_clear(into);
    return result;
}

static int run_handshakes(sley_layer *layer)
{
    int status = layer->below ? run_handshakes(layer->below) : 0;
    while (status == 0 && (!layer->open || layer->stalled)) {
        if (layer->needs_input) {
            status = feed(layer);
            continue;
        }
        int given = layer->cls->handshake ? layer->cls->handshake(layer, layer->state) : 0;
        given = (int)after_hook(layer, given < 0 ? given : 0);
        if (given == 0) {
            layer->open = true;
            layer->stream->layers->stalled -= layer->stalled;
            layer->stalled = false;
        }
        status = given == -EAGAIN ? 0 : given;
    }
    return status;
}

/* ---- For the ops ---- */

/* Gives the size of the output, for end_answering() to see whether the layers have added to it. */
static size_t begin_answering(sley_stream *s)
{
    s->layers->answering = true;
    return s->output.size;
}

static ssize_t end_answering(sley_stream *s, sley_loop *loop, size_t output_size, ssize_t result)
{
    s->layers->answering = false;
    if (result < 0 && result != -EAGAIN)
        result = sley__layers_fail(s, (int)result);
    if (s->output.size != output_size || s->layers->failure != 0)
        sley__stream_serve_later(s, loop);
    return result;
}

int sley__layers_open(sley_stream *s, sley_loop *loop)
{
    sley__layers *all = s->layers;
    if (all->failure != 0 || sley__layers_ready(all))
        return all->failure;
    size_t output_size = begin_answering(s);
    int status = 0;
    while (status == 0 && !sley__layers_ready(all)) /* What one emits can stall another. */
        status = run_handshakes(all->top);
    if (status == 0) /* Ops of the other direction may be waiting. */
        sley__stream_serve_later(s, loop);
    return (int)end_answering(s, loop, output_size, status);
}

ssize_t sley__layers_decode(sley_stream *s, sley_loop *loop, void *out, size_t cap)
{
    sley_layer *top = s->layers->top;
    int status = sley__layers_open(s, loop);
    if (status < 0 || !top->cls->decode)
        return status < 0 ? status : -ENOTSUP;
    size_t output_size = begin_answering(s);
    if (!out)
        return end_answering(s, loop, output_size, decode_piece(top, &s->input));
    size_t size = 0;
    ssize_t result;
    do {
        result = decode(top, (char *)out + size, cap - size);
        size += result > 0 ? (size_t)result : 0;
    } while (result > 0 && size < cap && s->layers->failure == 0);
    result = end_answering(s, loop, output_size, result);
    return size != 0 ? (ssize_t)size : result;
}
