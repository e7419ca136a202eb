/* Pipes, socket pairs, and streams made of descriptors that are already open. */
#ifndef SLEY_PIPE_H
#define SLEY_PIPE_H

#include <sley/stream.h>

SLEY_BEGIN_DECLS

/**
 * Takes over `fd`: a pipe, a terminal, a connected stream socket, a file or a device.
 *
 * Other processes may share it, so the stream reads only while a read waits, and closing neither
 * drains it nor shuts it down. Descriptors 0 to 2 keep their flags and stay open: the stream uses a
 * duplicate. Any other becomes close-on-exec, and is closed with the stream.
 *
 * Returns: 0. Otherwise a negative errno, with `*out` NULL and `fd` still the caller's: -EISDIR,
 *          -ENOTCONN, -EPROTOTYPE for a socket of another type, or -EINVAL for one that listens.
 * Thread:  any.
 */
SLEY_API int sley_stream_from_fd(sley_stream **out, int fd);

/**
 * Makes a pipe. Shutting `*writer` down, or closing it, ends the input of `*reader`.
 *
 * Returns: 0; or a negative errno, with both NULL.
 * Thread:  any. The ends bind to loops separately.
 */
SLEY_API int sley_pipe(sley_stream **reader, sley_stream **writer);

/**
 * Makes two connected Unix sockets. Either may be given to another process: see
 * sley_stream_share(), which they do not need.
 *
 * Returns: 0; or a negative errno, with both NULL.
 * Thread:  any. The ends bind to loops separately.
 */
SLEY_API int sley_stream_pair(sley_stream **first, sley_stream **second);

/**
 * Says that another process has, or will have, the descriptor of an accepted or connected socket.
 * The stream then behaves like one from sley_stream_from_fd(), and closing it leaves the
 * connection alive. Call it before the first read, or input that was read ahead stays here.
 *
 * Thread:  any.
 */
SLEY_API void sley_stream_share(sley_stream *s);

SLEY_END_DECLS

#endif
