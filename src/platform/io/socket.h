/* The calls on sockets. None blocks or raises SIGPIPE, and a failure is a negative errno. */
#ifndef SLEY_PLATFORM_IO_SOCKET_H
#define SLEY_PLATFORM_IO_SOCKET_H

#include "platform/io.h"
#include "platform/io/descriptor.h"

#include <sley/addr.h>
#include <sley/unix.h>

typedef enum sley__socket_kind {
    SLEY__SOCKET_STREAM,
    SLEY__SOCKET_LISTENER,
    SLEY__SOCKET_DATAGRAM, /* UDP, or Unix datagrams. */
    SLEY__SOCKET_OTHER,
} sley__socket_kind;

typedef enum sley__bind_purpose {
    SLEY__BIND_PLAINLY,
    SLEY__BIND_TO_LISTEN,  /* Also while earlier connections to the port are still closing. */
    SLEY__BIND_TO_CONNECT, /* Connections to other peers may leave from the same port. */
} sley__bind_purpose;

/* The file that binding a Unix socket has made. There is none when it is zeroed. */
typedef struct sley__socket_file {
    char *path; /* Absolute, so that it outlasts a change of the working folder. */
    uint64_t device, inode;
} sley__socket_file;

/* The descriptors that came with some bytes. */
typedef struct sley__received_fds {
    size_t count;
    bool truncated; /* The kernel had more than it could hand over. */
    int fds[SLEY_MAX_FDS];
} sley__received_fds;

/* A call that stores an address sets its `storage` and `length`, and leaves the rest. */
typedef struct sley__sockets {
    /* Gives a non-blocking socket that no child inherits. `type` is SOCK_STREAM or SOCK_DGRAM. An
     * IPv6 socket also takes IPv4, and a TCP socket is tuned, as are those that it accepts. */
    int (*open)(int family, int type);
    /* Gives two Unix sockets that are connected to each other. */
    int (*open_pair)(int type, int ends[2]);
    /* Gives the sley__socket_kind of a socket that was opened elsewhere. */
    int (*kind)(int fd);
    /* Makes a TCP socket send without delay, and probe a silent peer. */
    int (*tune)(int fd);
    /* Keeps an IPv6 socket that is not yet bound to IPv6 alone. */
    int (*refuse_ipv4)(int fd);

    int (*bind)(int fd, const sley_addr *addr, sley__bind_purpose purpose, bool reuse_port);
    /* Binds a Unix socket, and replaces a socket file that no socket is bound to. A live one, or a
     * file that is no socket, stays and gives -EADDRINUSE; the latter is logged. */
    int (*bind_unix)(sley__socket_file *made, int fd, const sley_addr *addr);
    int (*listen)(int fd, int backlog);
    /* Gives the next connection, or -EAGAIN. Skips those that failed while they were queued. */
    int (*accept)(int fd, sley_addr *peer);
    /* 0, -EINPROGRESS or a failure. Called again, it tells how the attempt stands. */
    int (*connect)(int fd, const sley_addr *peer);
    int (*local_addr)(int fd, sley_addr *out);
    int (*peer_addr)(int fd, sley_addr *out);

    ssize_t (*recv)(int fd, void *buffer, size_t capacity);
    ssize_t (*send)(int fd, const void *data, size_t size);
    ssize_t (*sendv)(int fd, const struct iovec parts[], size_t count);
    /* Ends the sending side (SHUT_WR) or both sides (SHUT_RDWR), or stops a listener (SHUT_RD). */
    int (*shutdown)(int fd, int how);
    /* Resets a TCP connection at once, even if another process holds the socket too. */
    void (*reset)(int fd);
    /* Resets are as Windows has them: `reset` takes effect only once the socket is closed, the end
     * of the process resets an open socket, and a reset drops the input that has not been read. */
    bool resets_at_close;
    /* How many bytes a TCP peer has yet to acknowledge, the end of the stream counting as one; or a
     * measure of what the peer has yet to take, which falls as it takes that. 0 once the connection
     * is gone, and -ENOTSUP where the system does not tell. */
    ssize_t (*undelivered)(int fd);
    /* Whether no other descriptor, in any process, holds the socket. NULL if that is not known. */
    bool (*is_last_holder)(int fd);

    /* The rest is for Unix streams. */
    ssize_t (*send_fds)(int fd, struct iovec bytes, const int fds[], size_t count);
    /* Receives, or with `peek` only looks. Either way the descriptors in `*out` are new ones. */
    ssize_t (*recv_fds)(int fd, struct iovec room, sley__received_fds *out, bool peek);
    /* Receives bytes alone, and tells whether descriptors that came with them were dropped. */
    ssize_t (*recv_bytes)(int fd, struct iovec room, bool *dropped);
    int (*peer_credentials)(int fd, sley_credentials *out);
} sley__sockets;

/* Removes the file, unless another has taken its place, and zeroes `*file`. Call it before closing
 * the socket, since from then on another server may replace the file. Any thread may, whatever its
 * table. */
void sley__socket_file_remove(sley__socket_file *file);

static inline int sley__socket_open(int family, int type)
{
    return sley__tls.io->sockets->open(family, type);
}

static inline int sley__unix_open_pair(int type, int ends[2])
{
    return sley__tls.io->sockets->open_pair(type, ends);
}

static inline int sley__socket_kind_of(int fd) { return sley__tls.io->sockets->kind(fd); }

static inline int sley__tcp_tune(int fd) { return sley__tls.io->sockets->tune(fd); }

static inline int sley__socket_refuse_ipv4(int fd)
{
    return sley__tls.io->sockets->refuse_ipv4(fd);
}

static inline int sley__socket_bind(int fd, const sley_addr *addr, sley__bind_purpose purpose,
                                    bool reuse_port)
{
    return sley__tls.io->sockets->bind(fd, addr, purpose, reuse_port);
}

static inline int sley__unix_bind(sley__socket_file *made, int fd, const sley_addr *addr)
{
    return sley__tls.io->sockets->bind_unix(made, fd, addr);
}

static inline int sley__socket_listen(int fd, int backlog)
{
    return sley__tls.io->sockets->listen(fd, backlog);
}

static inline int sley__socket_accept(int fd, sley_addr *peer)
{
    return sley__tls.io->sockets->accept(fd, peer);
}

static inline int sley__socket_connect(int fd, const sley_addr *peer)
{
    return sley__tls.io->sockets->connect(fd, peer);
}

static inline int sley__socket_local_addr(int fd, sley_addr *out)
{
    return sley__tls.io->sockets->local_addr(fd, out);
}

static inline int sley__socket_peer_addr(int fd, sley_addr *out)
{
    return sley__tls.io->sockets->peer_addr(fd, out);
}

static inline ssize_t sley__socket_recv(int fd, void *buffer, size_t capacity)
{
    return sley__tls.io->sockets->recv(fd, buffer, capacity);
}

static inline ssize_t sley__socket_send(int fd, const void *data, size_t size)
{
    return sley__tls.io->sockets->send(fd, data, size);
}

static inline ssize_t sley__socket_sendv(int fd, const struct iovec parts[], size_t count)
{
    return sley__tls.io->sockets->sendv(fd, parts, count);
}

static inline int sley__socket_shutdown(int fd, int how)
{
    return sley__tls.io->sockets->shutdown(fd, how);
}

static inline void sley__tcp_reset(int fd) { sley__tls.io->sockets->reset(fd); }

static inline bool sley__tcp_resets_at_close(void)
{
    return sley__tls.io->sockets->resets_at_close;
}

static inline ssize_t sley__socket_undelivered(int fd)
{
    return sley__tls.io->sockets->undelivered(fd);
}

static inline bool sley__socket_is_last_holder(int fd)
{
    const sley__sockets *sockets = sley__tls.io->sockets;
    return sockets->is_last_holder && sockets->is_last_holder(fd);
}

static inline ssize_t sley__unix_send_fds(int fd, struct iovec bytes, const int fds[], size_t count)
{
    return sley__tls.io->sockets->send_fds(fd, bytes, fds, count);
}

static inline ssize_t sley__unix_recv(int fd, struct iovec room, sley__received_fds *out, bool peek)
{
    return sley__tls.io->sockets->recv_fds(fd, room, out, peek);
}

static inline ssize_t sley__unix_recv_bytes(int fd, struct iovec room, bool *dropped)
{
    return sley__tls.io->sockets->recv_bytes(fd, room, dropped);
}

static inline int sley__unix_credentials(int fd, sley_credentials *out)
{
    return sley__tls.io->sockets->peer_credentials(fd, out);
}

#endif
