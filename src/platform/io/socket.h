/* Socket calls that never block, never raise SIGPIPE, and give a negative errno when they fail. */
#ifndef SLEY_PLATFORM_IO_SOCKET_H
#define SLEY_PLATFORM_IO_SOCKET_H

#include "platform/io/descriptor.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

/* Gives a non-blocking, close-on-exec descriptor. IPv6 sockets also take IPv4. */
int sley__socket_open(int family, int type);

bool sley__fd_is_open(int fd);

/* Whether a read or an accept would find something now. */
bool sley__fd_readable(int fd);

/* Gives the value of an option that is never negative. */
int sley__socket_get(int fd, int level, int option);
int sley__socket_set(int fd, int level, int option, int value);
int sley__socket_bind(int fd, const struct sockaddr_storage *address, socklen_t length,
                      bool reuse_port);
int sley__socket_local_addr(int fd, struct sockaddr_storage *address, socklen_t *length);
int sley__socket_peer_addr(int fd, struct sockaddr_storage *address, socklen_t *length);

/* 0, -EINPROGRESS or a failure. Asked again, it tells how an attempt in progress stands. */
int sley__socket_connect(int fd, const struct sockaddr_storage *address, socklen_t length);

/* Gives a TCP socket with TCP_NODELAY and keepalive on. Accepted sockets inherit both. */
int sley__tcp_open(int family);

/* Turns both on for a socket that was opened elsewhere. */
int sley__tcp_tune(int fd);

/* Gives two connected sockets of `type`, as sley__socket_open would. */
int sley__unix_open_pair(int type, int ends[2]);

/* Binds a socket that is about to connect. Others may leave from the same port for other peers. */
int sley__tcp_bind_origin(int fd, const struct sockaddr_storage *address, socklen_t length,
                          bool reuse_port);

int sley__socket_listen(int fd, int backlog);

/* Binds and listens, also where earlier connections to the port are still winding down. */
int sley__tcp_listen(int fd, const struct sockaddr_storage *address, socklen_t length,
                     bool reuse_port, int backlog);

/* Gives the next connection as sley__socket_open would, or -EAGAIN. Connections that failed while
 * they were queued are passed over. */
int sley__socket_accept(int fd, struct sockaddr_storage *peer, socklen_t *length);

ssize_t sley__socket_recv(int fd, void *buffer, size_t capacity);
ssize_t sley__socket_send(int fd, const void *data, size_t size);
ssize_t sley__socket_sendv(int fd, const struct iovec parts[], size_t count);

/* Ends the sending side (SHUT_WR), or stops a listener (SHUT_RD). */
int sley__socket_shutdown(int fd, int how);

/* Resets the connection now, even if another process holds the socket too. */
void sley__tcp_reset(int fd);

/* How many bytes a TCP peer has yet to acknowledge, the end of the stream counting as one, or a
 * measure of what a Unix peer has yet to read. 0 once the connection is gone. */
size_t sley__socket_undelivered(int fd);

#endif
