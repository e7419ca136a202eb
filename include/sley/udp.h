/* Datagram sockets: UDP, which sends and receives in batches by itself, and Unix.
 *
 * A new socket belongs to no thread. The first op that runs on it binds it to that thread's loop.
 * From another thread its ops yield -EXDEV. An op that was made before its socket was closed yields
 * -EBADF, as does one made for a NULL socket. */
#ifndef SLEY_UDP_H
#define SLEY_UDP_H

#include <sley/addr.h>
#include <sley/socket.h>

#if SLEY__POSIX
#include <sys/uio.h>
#endif

SLEY_BEGIN_DECLS

/** A datagram socket. */
typedef struct sley_udp sley_udp;

/** Opens a socket at the literal address `local`. Port 0 picks a free port. ":PORT" speaks IPv4 and
 * IPv6, so a client can open ":0", which is also what NULL means.
 *
 * "unix:PATH" and "unix:@NAME" open a Unix datagram socket, and "unix:" one with a free abstract
 * name. A socket file that no socket is bound to is replaced, and closing removes the file.
 *
 * Returns: 0; -EINVAL, logged, for a bad address; otherwise a negative errno, such as
 *          -EADDRINUSE. On failure `*out` is NULL.
 * Thread:  any. */
SLEY_API int sley_udp_open(sley_udp **out, const char *local, const sley_socket_options *options);

/** Takes over `fd`, a UDP or Unix datagram socket, connected or not. Its flags and buffer sizes
 * stay as they are, but it becomes close-on-exec. Descriptors 0 to 2 stay open: sley uses a
 * duplicate.
 *
 * Returns: 0. Otherwise a negative errno, with `*out` NULL and `fd` still the caller's: -ENOTSOCK,
 *          or -EPROTOTYPE, logged, for a socket of another kind.
 * Thread:  any. */
SLEY_API int sley_udp_from_fd(sley_udp **out, int fd);

/** Makes two Unix datagram sockets that are connected to each other.
 *
 * Returns: 0; or a negative errno, with both NULL.
 * Thread:  any. The ends bind to loops separately. */
SLEY_API int sley_udp_pair(sley_udp **first, sley_udp **second);

/** Makes `peer` the destination of sends that name none, and from now on the only sender that is
 * heard. The socket then also learns of ICMP errors, such as -ECONNREFUSED for a closed port. Each
 * fails one sley_udp_recv() or sley_udp_flush(), and the socket stays usable. A router's "too big"
 * fails only a flush, with -EMSGSIZE.
 *
 * Returns: 0; a failure of sley_udp_send() that concerns the address; otherwise a negative errno.
 * Thread:  the socket's; any while it is unbound. */
SLEY_API int sley_udp_connect(sley_udp *u, const sley_addr *peer);

/** Opens a socket for talking to `peer` alone: one of its family, on a free port or name, and
 * connected as by sley_udp_connect().
 *
 * Returns: 0; or a failure of those two steps, with `*out` NULL.
 * Thread:  any. */
SLEY_API int sley_udp_open_to(sley_udp **out, const sley_addr *peer);

/** Stores the socket's own address.
 *
 * Returns: 0 or a negative errno.
 * Thread:  any. */
SLEY_API int sley_udp_addr(const sley_udp *u, sley_addr *out);

/** Gives the descriptor, for setting socket options. Do not read, write or close it.
 *
 * Returns: the descriptor, or -EBADF for NULL.
 * Thread:  any. */
SLEY_API int sley_udp_fd(const sley_udp *u);

/** Describes the sending of one datagram to `to`, or with NULL to the connected peer. It is copied
 * into a queue, and leaves by the end of the tick, in order for each destination. The op waits
 * while the queue holds 512 KiB or 1,024 sends. Awaited by a plain thread, it waits until the
 * kernel has it.
 *
 * If the kernel then refuses the datagram, the next sley_udp_flush() says so. Unless a flush is
 * waiting, so does a log line, at most once a second.
 *
 * A Unix socket has no queue: the op yields the kernel's answer, such as -ECONNREFUSED. While the
 * destination is full it waits, and only later sends to that destination wait behind it.
 *
 * Yields:  `n`; -EMSGSIZE above 65,507 bytes (IPv6: 65,527; Unix: the send buffer);
 *          -EDESTADDRREQ with no destination;
 *          -EINVAL, logged, for port 0; -EAFNOSUPPORT, logged, for an address of a family that the
 *          socket does not speak; otherwise a negative errno.
 * Cancel:  yields -ECANCELED and sends nothing, or `n` if the datagram is queued.
 * Thread:  the socket's.
 * Borrows: `buf` until the op ends. */
SLEY_API SLEY_USE sley_op *sley_udp_send(sley_udp *u, const void *buf, size_t n,
                                         const sley_addr *to);

/** The same for one datagram made of any number `n` of parts. The array is copied.
 *
 * Yields:  the datagram's size, or a failure as from sley_udp_send().
 * Borrows: what the parts point to, until the op ends. */
SLEY_API SLEY_USE sley_op *sley_udp_sendv(sley_udp *u, const struct iovec parts[], size_t n,
                                          const sley_addr *to);

/** Describes the receiving of one datagram. Receives are served in the order they start. `from` may
 * be NULL. An IPv4 sender is given as such, also by a socket of both families. A reply to
 * `*from` leaves from the address that the datagram came to.
 *
 * Yields:  the size, which may be 0; -EMSGSIZE if it is above `cap`, with its beginning in `buf`,
 *          its sender in `*from` and the rest dropped; an ICMP error; otherwise a negative errno.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Thread:  the socket's.
 * Borrows: `buf` and `from` until the op ends. */
SLEY_API SLEY_USE sley_op *sley_udp_recv(sley_udp *u, void *buf, size_t cap, sley_addr *from);

/** Describes a wait until the kernel has every datagram whose send started earlier.
 *
 * Yields:  0; the first send failure since the last flush; an ICMP error that a send has met and
 *          no receive waits for.
 * Cancel:  yields -ECANCELED. The datagrams still leave, and a failure is kept for the next flush.
 * Thread:  the socket's. */
SLEY_API SLEY_USE sley_op *sley_udp_flush(sley_udp *u);

/* ---- Multicast and broadcast. These give -EAFNOSUPPORT, logged, on a socket of the wrong family,
 * and belong to the socket's thread, or to any while it is unbound. A `device` is an interface such
 * as "eth0"; with NULL the routing table chooses, and an unknown one gives -ENODEV, logged. ---- */

/** Starts, or stops, receiving what is sent to `group`, such as "239.1.2.3" or "ff02::fb", at the
 * socket's own port. So open it at ":PORT", with `reuse_port` if others listen there too.
 *
 * Returns: 0; -EINVAL, logged, if `group` is no multicast address; -EADDRINUSE for a second join;
 *          -EADDRNOTAVAIL for leaving without one; otherwise a negative errno. */
SLEY_API int sley_udp_join(sley_udp *u, const char *group, const char *device);
SLEY_API int sley_udp_leave(sley_udp *u, const char *group, const char *device);

#pragma push_macro("interface")
#undef interface

/** For sley_udp_set_multicast(). */
typedef struct sley_multicast_options {
    /** One field with two names, since windows.h makes the first a macro. */
    union {
        /** Such as "eth0". NULL: the routing table chooses. */
        const char *interface;
        /** The same. */
        const char *device;
    };
    /** How far datagrams travel, up to 255. 0 stands for 1: the local network. */
    int hops;
    /** Keeps them from the members on this machine. */
    bool no_loopback;
    uint64_t reserved[4];
} sley_multicast_options;

#pragma pop_macro("interface")

/** Sets how the socket sends to groups, also what is still queued. NULL restores the defaults.
 *
 * Returns: 0; -EINVAL, logged, for `hops` out of range; otherwise a negative errno. */
SLEY_API int sley_udp_set_multicast(sley_udp *u, const sley_multicast_options *options);

/** Allows or forbids sends to IPv4 broadcast addresses, which otherwise fail with -EACCES.
 *
 * Returns: 0 or a negative errno. */
SLEY_API int sley_udp_allow_broadcast(sley_udp *u, bool allow);

/** Ends the socket's waiting ops with -EBADF, and frees it. It never blocks. What is queued is
 * still sent; where the kernel has no room for it, the loop goes on trying for 30 s. The same holds
 * when the loop closes or the process exits. NULL is ignored.
 *
 * Thread:  any. */
SLEY_API void sley_udp_close(sley_udp *u);

SLEY_END_DECLS

#endif
