/* Makes the ops that write to a stream, flush it and shut it down. */
#include "io/stream/writer.h"

#include <sley/layer.h>

#include <limits.h>

#define WRITE_CLASS(text)                                                         \
    {                                                                             \
        .name = (text), .start = sley__write_start, .cancel = sley__write_cancel, \
        .destroy = sley__bound_op_destroy, .describe = sley__stream_op_describe   \
    }

static const sley__op_class write_class = WRITE_CLASS("write");
static const sley__op_class flush_class = WRITE_CLASS("flush");
static const sley__op_class handshake_class = WRITE_CLASS("handshake");
static const sley__op_class shutdown_class = WRITE_CLASS("shutdown");

/* The op keeps a copy of the array, without the parts that are empty. */
SLEY__INLINE sley_op *new_writer(const sley__op_class *cls, sley__write_kind kind, sley_stream *s,
                                 const struct iovec parts[], size_t count)
{
    if (!s)
        return sley__op_ready(-EBADF);
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        if (parts[i].iov_len > SSIZE_MAX - size || (parts[i].iov_len != 0 && !parts[i].iov_base))
            return sley__op_ready(-EINVAL);
        size += parts[i].iov_len;
    }
    sley__writer *w = sley__bound_op_new(cls, sizeof *w + count * sizeof *parts, &s->binding);
    if (!w)
        return NULL;
    w->kind = size < SLEY__HIGH_WATER_MARK ? kind : SLEY__WRITE_DIRECT;
    w->size = size;
    w->left = size;
    w->next = w->parts;
    for (size_t i = 0, kept = 0; i < count; i++)
        if (parts[i].iov_len != 0)
            w->parts[kept++] = parts[i];
    return &w->base.op;
}

sley_op *sley_write(sley_stream *s, const void *buf, size_t n)
{
    return new_writer(&write_class, SLEY__WRITE_COPIED, s, &(struct iovec){(void *)buf, n}, 1);
}

sley_op *sley_writev(sley_stream *s, const struct iovec parts[], size_t n)
{
    if ((!parts && n != 0) || n > SSIZE_MAX / sizeof *parts)
        return sley__op_ready(-EINVAL);
    return new_writer(&write_class, SLEY__WRITE_COPIED, s, parts, n);
}

sley_op *sley__stream_push(sley_stream *s, sley__push_fn *push, struct iovec bytes, const void *arg,
                           size_t size)
{
    if (bytes.iov_len > SSIZE_MAX)
        return sley__op_ready(-EINVAL);
    sley__writer *w = sley__bound_op_new(
        &write_class, sizeof *w + sizeof bytes + sizeof(sley__pusher) + size, &s->binding);
    if (!w)
        return NULL;
    w->kind = SLEY__WRITE_PUSH;
    w->size = w->left = bytes.iov_len;
    w->next = w->parts;
    w->parts[0] = bytes;
    *sley__pusher_of(w) = (sley__pusher){push, size};
    memcpy(sley__pusher_of(w)->arg, arg, size);
    return &w->base.op;
}

sley_op *sley_flush(sley_stream *s)
{
    return new_writer(&flush_class, SLEY__WRITE_FLUSH, s, NULL, 0);
}

sley_op *sley_handshake(sley_stream *s)
{
    return new_writer(&handshake_class, SLEY__WRITE_FLUSH, s, NULL, 0);
}

sley_op *sley_stream_shutdown(sley_stream *s)
{
    return new_writer(&shutdown_class, SLEY__WRITE_SHUTDOWN, s, NULL, 0);
}
