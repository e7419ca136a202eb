/* Streams: ordered bytes in both directions, with buffering and back-pressure.
 *
 * A new stream belongs to no thread. The first op that runs on it binds it to that thread's loop.
 * From another thread its ops yield -EXDEV. An op that was made before its stream was closed yields
 * -EBADF, as does one made for a NULL stream. */
#ifndef SLEY_STREAM_H
#define SLEY_STREAM_H

#include <sley/addr.h>
#include <sley/base.h>

#include <stddef.h>
#include <sys/types.h>
#if SLEY__POSIX
#include <sys/uio.h>
#endif

SLEY_BEGIN_DECLS

/** A connection, pipe, terminal or file, or a layer on one of those. */
typedef struct sley_stream sley_stream;

/* ---- Reading. Reads of every kind share one stream, and are served in the order they start.
 * A read that fails takes nothing. After a failure of the stream, reads deliver what had arrived
 * and then that error. ---- */

/**
 * Reads up to `cap` bytes into `buf`.
 *
 * Yields:  the count, which may be less than `cap`; 0 at the end of the stream; -EINVAL if `cap`
 *          is 0; otherwise a negative errno.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Thread:  the stream's.
 * Borrows: `buf` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_read(sley_stream *s, void *buf, size_t cap);

/**
 * Reads exactly `n` bytes into `buf`.
 *
 * Yields:  `n`; 0 if the stream ends before the first of them; -ENODATA if it ends after some,
 *          which stay readable; otherwise a negative errno.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Thread:  the stream's.
 * Borrows: `buf` until the op ends, and may write to it even if it then fails. Only reads that race
 *          in one sley_any_of() or sley_any_ok() may share it.
 */
SLEY_API SLEY_USE sley_op *sley_read_exact(sley_stream *s, void *buf, size_t n);

/**
 * Reads up to and including the first `delim`, which is copied and may hold zero bytes.
 *
 * Yields:  the count; 0 if the stream ends with nothing unread; -ENODATA if it ends with no
 *          delimiter; -EMSGSIZE if none lies within `cap` bytes; -EINVAL if `delim_size` is 0;
 *          otherwise a negative errno.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Thread:  the stream's.
 * Borrows: `buf` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_read_until(sley_stream *s, void *buf, size_t cap, const void *delim,
                                           size_t delim_size);

/**
 * Reads a line of text into `line`, as a string without its "\n" or "\r\n". The last line of a
 * stream that ends cleanly needs no ending: only then does the count equal the string's length.
 *
 * Yields:  the count of bytes taken, the ending included, so an empty line gives 1 or 2; 0 at the
 *          end of the stream; -EMSGSIZE if no line ends within `cap` bytes; -EILSEQ if the line
 *          holds a zero byte; -EINVAL if `cap` is 0; otherwise a negative errno.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Thread:  the stream's.
 * Borrows: `line` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_read_line(sley_stream *s, char *line, size_t cap);

/**
 * Waits until `min` bytes are buffered, and points `*data` at all that are, without taking them.
 * They stay in place until the stream is closed or unbound, or until another read or peek has
 * started on it and the caller has parked.
 *
 * Yields:  their count; -EMSGSIZE if `min` is over 16 MiB; otherwise as sley_read_exact(), with
 *          `*data` NULL. With a `min` of 0 it does not wait.
 * Cancel:  yields -ECANCELED.
 * Thread:  the stream's.
 * Borrows: `data` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_peek(sley_stream *s, const void **data, size_t min);

/**
 * Takes the first `n` buffered bytes. Asking for more than there are takes none, and is logged.
 *
 * Thread:  the stream's.
 */
SLEY_API void sley_consume(sley_stream *s, size_t n);

/* ---- Writing. Writes go out in the order they start, and never interleave. ---- */

/**
 * Writes all of `buf`, or none of it. It is copied, and sent when the tick ends; while 64 KiB or
 * more are unsent, the write waits. A write of 64 KiB or more goes out straight from `buf`.
 * Awaited by a plain thread outside any task, a write also waits until the kernel has it.
 *
 * Yields:  `n`; -EPIPE after sley_stream_shutdown(); or the error that broke the stream, which may
 *          have come from an earlier write.
 * Cancel:  yields -ECANCELED if it has taken nothing. A large write that has begun copies the rest
 *          and succeeds; if over 1 MiB is left, it resets the stream and yields -ECONNABORTED.
 * Thread:  the stream's.
 * Borrows: `buf` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_write(sley_stream *s, const void *buf, size_t n);

/**
 * As sley_write(), for `n` parts that are joined in order. The array is copied.
 *
 * Yields:  their total size; -EINVAL if that exceeds SSIZE_MAX.
 * Borrows: the parts' bytes until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_writev(sley_stream *s, const struct iovec parts[], size_t n);

/**
 * As sley_write(), for the text that printf() would give. It is formatted in this call, so nothing
 * is borrowed.
 *
 * Yields:  its size; -EOVERFLOW or -EILSEQ where printf() fails; -EINVAL if `format` is NULL.
 */
SLEY_API SLEY_USE sley_op *sley_printf(sley_stream *s, const char *format, ...) SLEY__PRINTF(2, 3);

/**
 * Copies all of `buf` to the stream's output, unless a write would have to wait.
 *
 * Returns: `n`; -EAGAIN, having taken nothing; or what sley_write() would yield.
 * Thread:  the stream's.
 */
SLEY_API ssize_t sley_try_write(sley_stream *s, const void *buf, size_t n);

/**
 * Returns: how many bytes of finished writes the kernel has yet to take.
 * Thread:  the stream's.
 */
SLEY_API size_t sley_stream_unsent(const sley_stream *s);

/**
 * Waits until the kernel has every write that started before it.
 *
 * Yields:  0, or the error that broke the stream.
 * Cancel:  yields -ECANCELED; the bytes are still sent.
 * Thread:  the stream's.
 */
SLEY_API SLEY_USE sley_op *sley_flush(sley_stream *s);

/**
 * Flushes, and then ends the sending side. Reading goes on.
 *
 * Yields:  0, also the second time; or the error that broke the stream.
 * Cancel:  yields -ECANCELED and leaves the sending side open.
 * Thread:  the stream's.
 */
SLEY_API SLEY_USE sley_op *sley_stream_shutdown(sley_stream *s);

/* ---- The stream itself ---- */

/**
 * Drops unsent output and resets the peer. Waiting and later ops yield -ECONNABORTED, except that
 * buffered input stays readable. You must still call sley_stream_close().
 *
 * Thread:  the stream's.
 */
SLEY_API void sley_stream_reset(sley_stream *s);

/**
 * Closes and frees the stream, without blocking. NULL is ignored. No op may be made for it
 * afterwards, so stop the tasks that use it first, or let them see -EBADF.
 *
 * Waiting ops yield -EBADF. What was written is still sent, and that counts as the loop's work
 * until the peer has closed or acknowledged it all. sley gives up after 30 s without progress or
 * after 5 minutes, unless sley_stream_set_linger() says otherwise; and after 2 s without progress
 * if descriptors run out. If it still held bytes, it resets the peer and logs it. A large write
 * that has begun is completed, or the peer reset, as when it is cancelled.
 *
 * Thread:  any.
 */
SLEY_API void sley_stream_close(sley_stream *s);

/**
 * Sets how long a socket's close may wait for the peer, whether or not that makes progress. 0
 * restores the default. A loop's close and exit() still wait for 30 s at most.
 *
 * Returns: 0; -EINVAL if `limit` is negative; -ENOTSOCK for a pipe, a terminal or a file.
 * Thread:  the stream's, or any while it is unbound.
 */
SLEY_API int sley_stream_set_linger(sley_stream *s, sley_ns limit);

/**
 * Waits until the peer has closed its side or reset the connection, so that work for it can stop.
 * It takes no input, and unread input does not hold it up. Reads may go on meanwhile.
 *
 * It watches the connection below any layers. A TCP peer's close travels behind its bytes, so it is
 * seen only once the kernel has room for them all. A file has no peer, so there the op waits on.
 *
 * Yields:  0 at the end of input, which may be only a half-close: the peer may still be reading.
 *          -ECONNRESET after a reset, or if the connection is lost; -EPIPE if a pipe has no reader
 *          left; the error that has broken the stream, if one has; -EBADF if it is closed.
 * Cancel:  yields -ECANCELED.
 * Thread:  the stream's.
 */
SLEY_API SLEY_USE sley_op *sley_peer_gone(sley_stream *s);

/**
 * Flushes, and then unbinds the stream from its loop, so that another thread can use it. Unread
 * input stays in it. Closing a loop does the same to the streams that are still open.
 *
 * Yields:  0; -EBUSY if other ops wait on the stream.
 * Cancel:  yields -ECANCELED and leaves it bound.
 * Thread:  the stream's.
 */
SLEY_API SLEY_USE sley_op *sley_stream_unbind(sley_stream *s);

/**
 * Returns: the descriptor, for setting socket options. Do not read, write or close it.
 * Thread:  any.
 */
SLEY_API int sley_stream_fd(const sley_stream *s);

/**
 * Stores the peer's address, which is known even after a reset, or this end's.
 *
 * Returns: 0, or a negative errno.
 * Thread:  any.
 */
SLEY_API int sley_stream_peer_addr(const sley_stream *s, sley_addr *out);
SLEY_API int sley_stream_local_addr(const sley_stream *s, sley_addr *out);

SLEY_END_DECLS

#endif
