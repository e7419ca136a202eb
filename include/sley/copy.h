/* Copying from one stream to another, for proxies and file servers. */
#ifndef SLEY_COPY_H
#define SLEY_COPY_H

#include <sley/stream.h>

SLEY_BEGIN_DECLS

/**
 * Writes the input of `from`, beginning with what is buffered, to `to` until it ends, and flushes.
 * It shuts neither down, and they may be the same stream. Meanwhile other reads of `from` yield
 * -EBUSY, and other writes to `to` go out between the pieces of the copy.
 *
 * Yields:  the count; -EBUSY if a read, a demux or another copy has `from`; or the error of either.
 * Cancel:  yields -ECANCELED. Each byte has then been written to `to`, or can be read from `from`;
 *          sley_copy_n() tells how many were written.
 * Thread:  that of both streams.
 */
SLEY_API SLEY_USE sley_op *sley_copy(sley_stream *from, sley_stream *to);

/**
 * As sley_copy(), but stops after `most` bytes, which may be SIZE_MAX. Unless `copied` is NULL, it
 * holds the count so far at all times, and whatever the result.
 *
 * Yields:  the count, which is less than `most` only if the input has ended.
 * Borrows: `copied` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_copy_n(sley_stream *from, sley_stream *to, size_t most,
                                       size_t *copied);

SLEY_END_DECLS

#endif
