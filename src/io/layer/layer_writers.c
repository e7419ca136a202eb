/* Serves the writes, flushes and shutdowns of a stream with layers. */
#include "io/layer/layer.h"
#include "io/stream/reader.h"
#include "io/stream/writer.h"

/* Gives 0 once the handshakes are done; else a failure or SLEY__PENDING. */
static ssize_t await_handshakes(sley_stream *s, sley_loop *loop)
{
    int status = s->error != 0 ? s->error : sley__layers_open(s, loop);
    if (status == -EAGAIN && s->input_state == SLEY__INPUT_READY) {
        ssize_t shortage = sley__reader_pull(s, loop, NULL);
        if (shortage != SLEY__PENDING)
            return shortage;
        status = s->error != 0 ? s->error : sley__layers_open(s, loop);
        sley__stream_serve_later(s, loop); /* For the reads, which that input may complete. */
        sley__loop_poll_again(loop);
    }
    if (status != -EAGAIN)
        return status;
    status = sley__stream_receive(s, loop);
    return status < 0 ? status : SLEY__PENDING;
}

static int encode_refusal(const sley_stream *s)
{
    if (s->error != 0 || s->layers->failure != 0)
        return s->error != 0 ? s->error : s->layers->failure;
    if (s->layers->finished || s->output_ended)
        return -EPIPE;
    return s->layers->top->cls->encode ? 0 : -ENOTSUP;
}

ssize_t sley__layers_write_copy(sley_stream *s, sley_loop *loop, const struct iovec *parts,
                                size_t size)
{
    ssize_t status = await_handshakes(s, loop);
    if (status != 0)
        return status;
    bool room = sley__output_has_room(s, loop);
    status = encode_refusal(s);
    if (status != 0 || !room)
        return status != 0 ? status : SLEY__PENDING;
    sley__stream_serve_later(s, loop);
    status = sley__layers_write(s, loop, parts, size);
    return status != 0 ? status : (ssize_t)size;
}

/* Encodes no faster than the transport takes. */
static ssize_t encode_direct(sley_stream *s, sley_loop *loop, sley__writer *w)
{
    for (;;) {
        sley__output_transmit(s, loop, NULL);
        ssize_t status = await_handshakes(s, loop);
        if (status == 0)
            status = encode_refusal(s);
        if (status != 0)
            return status;
        if (s->output.size >= (w->left != 0 ? SLEY__HIGH_WATER_MARK : 1))
            return SLEY__PENDING;
        if (w->left == 0)
            return (ssize_t)w->size;
        size_t size = w->left < SLEY__HIGH_WATER_MARK ? w->left : SLEY__HIGH_WATER_MARK;
        (void)sley__layers_write(s, loop, w->next, size);
        sley__writer_skip(w, size);
    }
}

/* The closing messages cannot be taken back, so they wait until nothing else is unsent. */
static ssize_t finish_layers(sley_stream *s, sley_loop *loop)
{
    ssize_t result = sley__output_await_sent(s, loop);
    if (result == 0)
        result = sley__layers_finish(s);
    return result != 0 ? result : sley__output_end(s, loop);
}

ssize_t sley__layers_advance(sley_stream *s, sley_loop *loop, sley__writer *w)
{
    if (w->kind == SLEY__WRITE_COPIED)
        return sley__layers_write_copy(s, loop, w->next, w->left);
    if (w->kind == SLEY__WRITE_PUSH)
        return -ENOTSUP;
    if (w->kind == SLEY__WRITE_DIRECT)
        return encode_direct(s, loop, w);
    (void)sley__layers_encode_gathered(s); /* First, because it can make a handshake due. */
    ssize_t status = await_handshakes(s, loop);
    if (status != 0)
        return status;
    return w->kind == SLEY__WRITE_SHUTDOWN ? finish_layers(s, loop)
                                           : sley__output_begin_flush(s, loop, w);
}

/* A stalled layer may hold bytes of writes that have ended. No op is left to fetch the input that
 * it needs then, so the tick hook does. */
void sley__layers_at_tick_end(sley_stream *s, sley_loop *loop)
{
    if (s->layers->gathered.size != 0 && sley__layers_encode_gathered(s) < 0)
        sley__stream_serve_later(s, loop); /* For the reads, which fail too. */
    ssize_t status = sley__layers_hold_output(s) ? await_handshakes(s, loop) : 0;
    if (status != SLEY__PENDING && sley__layers_hold_output(s))
        sley__stream_abort(s, loop, (int)status);
}
