/* What the files that fill Linux's tables for sockets and datagrams share. */
#ifndef SLEY_PLATFORM_LINUX_IO_SOCKET_H
#define SLEY_PLATFORM_LINUX_IO_SOCKET_H

#include "platform/io/datagram.h"
#include "platform/io/names.h"
#include "platform/io/socket.h"

extern const sley__sockets sley__linux_sockets;
extern const sley__datagrams sley__linux_datagrams;
extern const sley__names sley__linux_names;

/* Gives the value of an option that is never negative, or a negative errno. */
int sley__getsockopt(int fd, int level, int option);
int sley__setsockopt(int fd, int level, int option, int value);

/* ---- socket_file.c ---- */

int sley__linux_bind_unix(sley__socket_file *made, int fd, const sley_addr *addr);

/* ---- ancillary.c ---- */

ssize_t sley__linux_send_fds(int fd, struct iovec bytes, const int fds[], size_t count);
ssize_t sley__linux_recv_fds(int fd, struct iovec room, sley__received_fds *out, bool peek);
ssize_t sley__linux_recv_bytes(int fd, struct iovec room, bool *dropped);
int sley__linux_peer_credentials(int fd, sley_credentials *out);

/* ---- multicast.c ---- */

int sley__linux_allow_broadcast(int fd, bool allow);
int sley__linux_set_membership(int fd, const sley_addr *group, int interface_index, bool joins);
int sley__linux_route_multicast(int fd, int family, const sley__multicast_route *route);

#endif
