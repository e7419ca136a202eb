/* Many requests in flight on one socket: replies find their waiter by sequence number.
 *
 * A message goes to the oldest wait for its number, else to the oldest sley_udp_recv(), else to
 * `unmatched`. It counts as having no wait only after every task that was ready when it arrived
 * has had its turn, and meanwhile it holds up no other. So "send, then wait for the reply" misses
 * nothing unless the task parks in between, as a send that waits for room does. This never misses:
 *
 *     sley_all_ok(sley_recv_by_seq(d, seq, buf, cap), sley_udp_send(u, request, size, NULL)) */
#ifndef SLEY_DEMUX_H
#define SLEY_DEMUX_H

#include <sley/stream.h>
#include <sley/udp.h>

SLEY_BEGIN_DECLS

/** Hands each message of a socket or stream to the op that waits for its number. */
typedef struct sley_demux sley_demux;

/** The hooks run on the socket's loop. What they are shown is valid during the call only, and on a
 * stream it may lie at any alignment. */
typedef struct sley_demux_options {
    /** Reads a message's number; false if it has none. It may see a message more than once, and
     * must not call sley. */
    bool (*seq_of)(const void *message, size_t size, uint64_t *seq, void *arg);
    /** For streams: the whole size of the frame that begins at `data`, of which `size` bytes may be
     * only a part; 0 if more are needed to tell; a negative errno, or -1 for -EBADMSG, if the
     * stream is broken. It may see a frame more than once, and must not call sley. */
    ssize_t (*frame_size)(const void *data, size_t size, void *arg);
    /** Optional: a callback for what nobody waits for, which is otherwise dropped. */
    void (*unmatched)(const void *message, size_t size, void *arg);
    /** A larger datagram fails its own wait with -EMSGSIZE; by default any passes. A larger frame
     * fails every wait; by default that is one over 16 MiB. */
    size_t max_size;
    /** For every hook. */
    void *arg;
    /** In place of `unmatched`: it is also shown the sender, as sley_recv_by_seq_from() gives it.
     */
    void (*unmatched_from)(const void *message, size_t size, const sley_addr *from, void *arg);
    uint64_t reserved[3];
} sley_demux_options;

/** Sorts what `u` receives. Sorting begins with the first wait, or at once if there is an
 * `unmatched` hook, and binds `u` to that loop. A demux does not keep sley_run() from returning.
 *
 * Returns: 0; -EINVAL, logged, without `seq_of`; -EBUSY if `u` has a demux; -EXDEV if `u` belongs
 *          to another thread's loop; otherwise a negative errno. On failure `*out` is NULL.
 * Thread:  the socket's; any while it is unbound. */
SLEY_API int sley_demux_udp(sley_demux **out, sley_udp *u, const sley_demux_options *options);

/** The same for the frames of `s`, which may still be written to. Until the demux is destroyed,
 * reading or unbinding `s` yields -EBUSY; what it has not handed out by then stays readable.
 *
 * Returns: as sley_demux_udp(); -EINVAL, logged, without `frame_size`; -EBUSY if a read waits.
 * Thread:  the stream's; any while it is unbound. */
SLEY_API int sley_demux_stream(sley_demux **out, sley_stream *s, const sley_demux_options *options);

/** Where a frame's header holds its length, as an unsigned number. */
typedef struct sley_length_prefix {
    size_t offset;      /**< Of the length, from the frame's start. */
    size_t width;       /**< Of the length: 1 to 8 bytes. */
    size_t header_size; /**< 0: the header ends with the length. */
    bool little_endian; /**< Otherwise it is in network order. */
    bool counts_header; /**< Otherwise the length is that of what follows the header. */
    uint64_t reserved[4];
} sley_length_prefix;

/** A ready-made `frame_size`, which also suits what sley_peek() lends. `prefix`, and so the demux's
 * `arg`, points to a sley_length_prefix, or to a struct that begins with one.
 *
 * Returns: the frame's size with its header; 0 if `size` bytes do not hold the length; -EBADMSG if
 *          it is less than the header's; -EMSGSIZE above SSIZE_MAX; -EINVAL, logged, for a prefix
 *          that makes no sense.
 * Thread:  any. */
SLEY_API ssize_t sley_prefixed_frame_size(const void *data, size_t size, void *prefix);

/** Describes a wait for the next message numbered `seq`, which is copied whole into `buf`.
 *
 * Yields:  its size; -EMSGSIZE if that is above `cap` or `max_size`, with its beginning in `buf`;
 *          -EBADF if the demux is destroyed or its socket closed; -EXDEV on another loop.
 *          An ICMP error has no number, so it fails no such wait. On a stream, present and
 *          later waits yield -ENODATA once it has ended, or else what broke it or a frame.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Thread:  the socket's.
 * Borrows: `buf` until the op ends. */
SLEY_API SLEY_USE sley_op *sley_recv_by_seq(sley_demux *d, uint64_t seq, void *buf, size_t cap);

/** The same wait, which also stores the datagram's sender in `*from`, as sley_udp_recv() does.
 * `*from` is zeroed until a datagram is taken, and stays so for a stream's frame. It may be NULL.
 *
 * Borrows: `buf` and `from` until the op ends. */
SLEY_API SLEY_USE sley_op *sley_recv_by_seq_from(sley_demux *d, uint64_t seq, void *buf, size_t cap,
                                                 sley_addr *from);

/** The same wait with no buffer tied up in it: `*message` gets a copy of just the right size,
 * which the caller gives to free(). It is NULL unless the op succeeded.
 *
 * Yields:  as sley_recv_by_seq(); or -ENOMEM, and the message is dropped.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Thread:  the socket's.
 * Borrows: `message` until the op ends. */
SLEY_API SLEY_USE sley_op *sley_recv_by_seq_alloc(sley_demux *d, uint64_t seq, void **message);

/** Describes a wait until no more messages can come. Those that had arrived are handed out first.
 *
 * Yields:  0 if the stream ended between two frames; -ENODATA if it ended within one; what broke
 *          the stream or a frame; -EBADF if the demux is destroyed or its socket closed.
 * Cancel:  yields -ECANCELED.
 * Thread:  the socket's. */
SLEY_API SLEY_USE sley_op *sley_demux_wait_closed(sley_demux *d);

/** Ends waits with -EBADF. The socket stays open, or may be closed already. NULL is ignored.
 *
 * Thread:  any, and also from `unmatched`. From a thread other than the socket's it takes effect
 *          when that thread's loop next runs, and the hooks may run until then. */
SLEY_API void sley_demux_destroy(sley_demux *d);

SLEY_END_DECLS

#endif
