/* What only Unix stream sockets can do: tell who the peer is, and pass descriptors.
 * On any other stream these calls give -ENOTSUP. */
#ifndef SLEY_UNIX_H
#define SLEY_UNIX_H

#include <sley/stream.h>

SLEY_BEGIN_DECLS

/** Who is at the other end of a Unix socket. */
typedef struct sley_credentials {
    pid_t pid; /**< The process. */
    uid_t uid; /**< Effective, as is the group. */
    gid_t gid; /**< The group. */
} sley_credentials;

/**
 * Stores who the peer was when it connected, began to listen, or made the pair.
 *
 * Returns: 0, or a negative errno.
 * Thread:  any.
 */
SLEY_API int sley_stream_peer_credentials(const sley_stream *s, sley_credentials *out);

/** The most descriptors that one write can carry. */
enum { SLEY_MAX_FDS = 253 };

/**
 * As sley_write(), and sends duplicates of `count` descriptors with the first byte. The array is
 * copied. It goes out straight from `buf`, once all earlier writes have.
 *
 * Yields:  `n`; -EINVAL if `n` is 0 or `count` is over SLEY_MAX_FDS; -EBADF if one is not open,
 *          with nothing sent; -ENOTSUP if the stream has a layer; otherwise as sley_write().
 * Cancel:  as sley_write(). The descriptors were sent if and only if any byte was.
 * Thread:  the stream's.
 * Borrows: `buf` and the descriptors until the op ends. They stay the caller's to close.
 */
SLEY_API SLEY_USE sley_op *sley_write_fds(sley_stream *s, const void *buf, size_t n,
                                          const int fds[], size_t count);

/**
 * Lets the stream hold up to `most` descriptors that have arrived and are not yet taken. Call it
 * before reading: until then they are dropped, with a log line, so that a stranger cannot fill the
 * process's table. A read that would exceed `most` yields -ETOOMANYREFS, and one that finds the
 * table full -EMFILE. Neither loses anything, and reading can go on.
 *
 * Returns: 0, or a negative errno.
 * Thread:  the stream's, or any while it is unbound.
 */
SLEY_API int sley_stream_expect_fds(sley_stream *s, size_t most);

/**
 * Takes the oldest descriptor that has arrived. Those of a write are here once any kind of read has
 * delivered its first byte. Closing the stream closes the ones that were not taken.
 *
 * Returns: a close-on-exec descriptor that the caller owns; or -EAGAIN if there is none.
 * Thread:  the stream's, or any while it is unbound.
 */
SLEY_API int sley_stream_take_fd(sley_stream *s);

SLEY_END_DECLS

#endif
