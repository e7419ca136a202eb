/* Hands a stream's output, and its end, to the transport. */
#include "io/layer/layer.h"
#include "io/stream/writer.h"

enum {
    MAX_PARTS = 64, /* In one call of the transport. */
    MAX_PIECE = 256 * 1024,
};

void sley__writer_skip(sley__writer *w, size_t count)
{
    w->left -= count;
    while (count != 0) {
        size_t step = count < w->next->iov_len ? count : w->next->iov_len;
        w->next->iov_base = (char *)w->next->iov_base + step;
        w->next->iov_len -= step;
        count -= step;
        if (w->next->iov_len == 0)
            w->next++;
    }
}

void sley__output_account(sley_stream *s, sley_loop *loop, sley__writer *w, size_t buffered,
                          size_t offered, ssize_t result)
{
    if (result == -ENOMEM || result == -ENOBUFS) { /* The connection is alive, but has a gap. */
        sley__stream_abort(s, loop, (int)result);
        return;
    }
    if (result < 0 && result != -EAGAIN) {
        sley__stream_fail(s, loop, (int)result);
        return;
    }
    size_t taken = result < 0 ? 0 : (size_t)result;
    size_t own = taken < buffered ? taken : buffered;
    sley__buffer_consume(&s->output, own);
    s->sent += own;
    if (w)
        sley__writer_skip(w, taken - own);
    if (taken == offered)
        return;
    int status = s->transport->await_room(s, loop);
    s->blocked = status == 0;
    sley__output_count_unsent(s, loop, s->blocked);
    if (status < 0)
        sley__stream_abort(s, loop, status);
}

/* For a file: sends the output, with the next piece of `w` added. */
static void send_piece(sley_stream *s, sley_loop *loop, sley__writer *w)
{
    if (!sley__output_can_transmit(s))
        return;
    size_t size = !w ? 0 : w->left < MAX_PIECE ? w->left : MAX_PIECE;
    if (size != 0 && !sley__buffer_reserve(&s->output, size)) {
        sley__stream_abort(s, loop, -ENOMEM);
        return;
    }
    for (size_t step; size != 0; size -= step) {
        step = size < w->next->iov_len ? size : w->next->iov_len;
        sley__buffer_put(&s->output, w->next->iov_base, step);
        sley__writer_skip(w, step);
    }
    if (s->output.size != 0)
        (void)sley__output_send(s, loop);
}

/* Not inlined, to keep its array off the stack of tasks whose writes are only copied. */
__attribute__((noinline)) void sley__output_transmit(sley_stream *s, sley_loop *loop,
                                                     sley__writer *w)
{
    if (s->layers)
        (void)sley__layers_encode_gathered(s);
    if (sley__stream_is_file(s)) {
        send_piece(s, loop, w);
        return;
    }
    while (sley__output_can_transmit(s) && (s->output.size != 0 || (w && w->left != 0))) {
        struct iovec parts[MAX_PARTS];
        size_t count = 0;
        size_t buffered = s->output.size;
        size_t borrowed = 0;
        if (buffered != 0)
            parts[count++] = (struct iovec){sley__buffer_data(&s->output), buffered};
        for (size_t i = 0; w && borrowed < w->left && count < MAX_PARTS; i++) {
            parts[count++] = w->next[i];
            borrowed += w->next[i].iov_len;
        }
        ssize_t result = s->transport->write(s, parts, count);
        sley__output_account(s, loop, w, buffered, buffered + borrowed, result);
    }
}

ssize_t sley__output_await_sent(sley_stream *s, sley_loop *loop)
{
    sley__output_transmit(s, loop, NULL);
    return s->output.size != 0 ? SLEY__PENDING : s->error;
}

ssize_t sley__output_end(sley_stream *s, sley_loop *loop)
{
    ssize_t result = sley__output_await_sent(s, loop);
    if (result != 0 || s->output_ended)
        return result;
    s->output_ended = true;
    int status = s->transport->shutdown(s);
    return status == -ENOTCONN ? -ECONNRESET : status;
}

ssize_t sley__output_begin_flush(sley_stream *s, sley_loop *loop, sley__writer *w)
{
    w->kind = SLEY__WRITE_FLUSHER;
    w->size = s->sent + s->output.size;
    return sley__output_await_sent(s, loop);
}
