/* Linux's calls on sockets. Each transfer passes MSG_DONTWAIT, since a socket that is shared with
 * another process may be in blocking mode. */
#include "platform/linux/io/socket.h"

#include "platform/io/counters.h"
#include "platform/linux/backend/ring_listeners.h"
#include "platform/linux/io/descriptor.h"
#include "platform/linux/libc.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

static int checked(int result) { return (int)sley__count_call(result); }

int sley__getsockopt(int fd, int level, int option)
{
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(fd, level, option, &value, &size) < 0 ? -errno : value;
}

int sley__setsockopt(int fd, int level, int option, int value)
{
    return checked(setsockopt(fd, level, option, &value, sizeof value));
}

/* ---- Opening ---- */

static int tune(int fd)
{
    int status = sley__setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return status < 0 ? status : sley__setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static int refuse_ipv4(int fd) { return sley__setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1); }

static int open_socket(int family, int type)
{
    int fd = sley__fd_own(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return fd;
    int status = family == AF_INET6 ? sley__setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) : 0;
    if (status == 0 && type == SOCK_STREAM && family != AF_UNIX)
        status = tune(fd);
    if (status == 0)
        return fd;
    sley__fd_close(fd);
    return status;
}

static int open_pair(int type, int ends[2])
{
    if (socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    (void)sley__fd_own(ends[0]);
    (void)sley__fd_own(ends[1]);
    return 0;
}

/* Ping and netlink sockets carry datagrams too, but are neither UDP nor Unix. */
static int kind_of_datagram_socket(int fd)
{
    int family = sley__getsockopt(fd, SOL_SOCKET, SO_DOMAIN);
    if (family != AF_INET && family != AF_INET6)
        return family < 0 ? family : family == AF_UNIX ? SLEY__SOCKET_DATAGRAM : SLEY__SOCKET_OTHER;
    int protocol = sley__getsockopt(fd, SOL_SOCKET, SO_PROTOCOL);
    if (protocol < 0)
        return protocol;
    return protocol == IPPROTO_UDP ? SLEY__SOCKET_DATAGRAM : SLEY__SOCKET_OTHER;
}

static int kind_of(int fd)
{
    int type = sley__getsockopt(fd, SOL_SOCKET, SO_TYPE);
    if (type == SOCK_DGRAM)
        return kind_of_datagram_socket(fd);
    if (type != SOCK_STREAM)
        return type < 0 ? type : SLEY__SOCKET_OTHER;
    int listens = sley__getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN);
    if (listens < 0)
        return listens;
    return listens ? SLEY__SOCKET_LISTENER : SLEY__SOCKET_STREAM;
}

/* ---- Addresses and connections ---- */

static int bind_socket(int fd, const sley_addr *addr, sley__bind_purpose purpose, bool reuse_port)
{
    /* Otherwise port 0 would use up one of the machine's ports for each connection, whatever the
     * connection's peer. */
    if (purpose == SLEY__BIND_TO_CONNECT)
        (void)sley__setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    if (purpose == SLEY__BIND_TO_LISTEN)
        sley__fd_note_listening(fd);
    int status = 0;
    if (purpose != SLEY__BIND_PLAINLY)
        status = sley__setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (status == 0 && reuse_port)
        status = sley__setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    if (status < 0)
        return status;
    return checked(bind(fd, (const struct sockaddr *)&addr->storage, addr->length));
}

static int listen_on(int fd, int backlog) { return checked(listen(fd, backlog)); }

/* Linux reports a queued connection's own network error as the error of accept(). */
static bool concerns_one_connection(int status)
{
    switch (-status) {
    case ECONNABORTED:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case ENETDOWN:
    case ENETUNREACH:
    case ENONET:
    case ENOPROTOOPT:
    case EPROTO:
        return true;
    default:
        return false;
    }
}

static int accept_next(int fd, sley_addr *peer)
{
    int accepted;
    sley__fd_take_back_from_child(fd);
    do {
        peer->length = sizeof peer->storage;
        accepted = sley__fd_own(accept4(fd, (struct sockaddr *)&peer->storage, &peer->length,
                                        SOCK_NONBLOCK | SOCK_CLOEXEC));
    } while (concerns_one_connection(accepted));
    return accepted;
}

static int connect_to(int fd, const sley_addr *peer)
{
    int status = checked(connect(fd, (const struct sockaddr *)&peer->storage, peer->length));
    if (status == -EALREADY)
        return -EINPROGRESS;
    return status == -EISCONN ? 0 : status;
}

static int local_addr(int fd, sley_addr *out)
{
    out->length = sizeof out->storage;
    return checked(getsockname(fd, (struct sockaddr *)&out->storage, &out->length));
}

static int peer_addr(int fd, sley_addr *out)
{
    out->length = sizeof out->storage;
    return checked(getpeername(fd, (struct sockaddr *)&out->storage, &out->length));
}

/* ---- Bytes ---- */

static ssize_t recv_bytes(int fd, void *buffer, size_t capacity)
{
    return sley__count_received(sley__count_call(recv(fd, buffer, capacity, MSG_DONTWAIT)));
}

static ssize_t send_bytes(int fd, const void *data, size_t size)
{
    return sley__count_sent(sley__count_call(send(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL)));
}

static ssize_t send_parts(int fd, const struct iovec parts[], size_t count)
{
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    return sley__count_sent(sley__count_call(sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL)));
}

static int shut_down(int fd, int how) { return checked(shutdown(fd, how)); }

static void reset(int fd)
{
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    if (connect(fd, &nowhere, sizeof nowhere) == 0)
        return;
    /* Where a security policy refuses that disconnect, the reset waits for the last close. */
    struct linger abortive = {.l_onoff = 1, .l_linger = 0};
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &abortive, sizeof abortive);
}

static ssize_t undelivered(int fd)
{
    int count = 0;
    if (ioctl(fd, SIOCOUTQ, &count) < 0 || count <= 0)
        return 0;
    /* A reset drops the bytes but leaves the count, so check that there still is a peer. */
    sley_addr peer;
    return peer_addr(fd, &peer) == 0 ? count : 0;
}

const sley__sockets sley__linux_sockets = {
    .open = open_socket,
    .open_pair = open_pair,
    .kind = kind_of,
    .tune = tune,
    .refuse_ipv4 = refuse_ipv4,
    .bind = bind_socket,
    .bind_unix = sley__linux_bind_unix,
    .listen = listen_on,
    .accept = accept_next,
    .connect = connect_to,
    .local_addr = local_addr,
    .peer_addr = peer_addr,
    .recv = recv_bytes,
    .send = send_bytes,
    .sendv = send_parts,
    .shutdown = shut_down,
    .reset = reset,
    .undelivered = undelivered,
    .send_fds = sley__linux_send_fds,
    .recv_fds = sley__linux_recv_fds,
    .recv_bytes = sley__linux_recv_bytes,
    .peer_credentials = sley__linux_peer_credentials,
};
