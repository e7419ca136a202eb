/* Socket calls that never block, never raise SIGPIPE, and give a negative errno when they fail. */
#include "platform/io/socket.h"

#include "platform/io/counters.h"
#include "platform/linux/libc.h"
#include "platform/sim/sim.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

static int checked(int result) { return (int)sley__count_call(result); }

/* Gives `fd` if `status` is a success, and otherwise closes it and gives the failure. */
static int keep_if_ok(int fd, int status)
{
    if (status == 0)
        return fd;
    sley__fd_close(fd);
    return status;
}

int sley__socket_open(int family, int type)
{
    if (sley__sim_offline())
        return sley__sim_open(family, type);
    int fd = sley__fd_own(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0 || family != AF_INET6)
        return fd;
    return keep_if_ok(fd, sley__socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0));
}

bool sley__fd_is_open(int fd)
{
    if (sley__sim_owns(fd))
        return sley__sim_requests(fd) != NULL;
    return fcntl(fd, F_GETFD) >= 0;
}

bool sley__fd_readable(int fd)
{
    if (sley__sim_owns(fd))
        return sley__sim_events(fd, POLLIN) != 0;
    struct pollfd query = {.fd = fd, .events = POLLIN};
    return poll(&query, 1, 0) != 0;
}

int sley__socket_get(int fd, int level, int option)
{
    if (sley__simulated())
        return sley__sim_get(fd, level, option);
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(fd, level, option, &value, &size) < 0 ? -errno : value;
}

int sley__socket_set(int fd, int level, int option, int value)
{
    if (sley__simulated())
        return sley__sim_set(fd, level, option, value);
    return checked(setsockopt(fd, level, option, &value, sizeof value));
}

int sley__socket_bind(int fd, const struct sockaddr_storage *address, socklen_t length,
                      bool reuse_port)
{
    int status = reuse_port ? sley__socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1) : 0;
    if (sley__simulated())
        return status < 0 ? status : sley__sim_bind(fd, address, length);
    return status < 0 ? status : checked(bind(fd, (const struct sockaddr *)address, length));
}

int sley__socket_local_addr(int fd, struct sockaddr_storage *address, socklen_t *length)
{
    if (sley__simulated())
        return sley__sim_addr(fd, false, address, length);
    *length = sizeof *address;
    return checked(getsockname(fd, (struct sockaddr *)address, length));
}

int sley__socket_peer_addr(int fd, struct sockaddr_storage *address, socklen_t *length)
{
    if (sley__simulated())
        return sley__sim_addr(fd, true, address, length);
    *length = sizeof *address;
    return checked(getpeername(fd, (struct sockaddr *)address, length));
}

int sley__socket_connect(int fd, const struct sockaddr_storage *address, socklen_t length)
{
    if (sley__simulated())
        return sley__sim_connect(fd, address, length);
    int status = checked(connect(fd, (const struct sockaddr *)address, length));
    if (status == -EALREADY)
        return -EINPROGRESS;
    return status == -EISCONN ? 0 : status;
}

int sley__tcp_tune(int fd)
{
    int status = sley__socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return status < 0 ? status : sley__socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

int sley__tcp_open(int family)
{
    int fd = sley__socket_open(family, SOCK_STREAM);
    return fd < 0 ? fd : keep_if_ok(fd, sley__tcp_tune(fd));
}

int sley__unix_open_pair(int type, int ends[2])
{
    if (sley__simulated())
        return sley__sim_open_pair(type, ends);
    if (socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    (void)sley__fd_own(ends[0]);
    (void)sley__fd_own(ends[1]);
    return 0;
}

int sley__tcp_bind_origin(int fd, const struct sockaddr_storage *address, socklen_t length,
                          bool reuse_port)
{
    /* Or port 0 would use up one of the machine's ports for each connection, whatever its peer. */
    (void)sley__socket_set(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    int status = sley__socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    return status < 0 ? status : sley__socket_bind(fd, address, length, reuse_port);
}

int sley__socket_listen(int fd, int backlog)
{
    if (sley__simulated())
        return sley__sim_listen(fd, backlog);
    return checked(listen(fd, backlog));
}

int sley__tcp_listen(int fd, const struct sockaddr_storage *address, socklen_t length,
                     bool reuse_port, int backlog)
{
    int status = sley__socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (status == 0)
        status = sley__socket_bind(fd, address, length, reuse_port);
    sley__fd_note_listening(fd);
    return status < 0 ? status : sley__socket_listen(fd, backlog);
}

/* Linux reports a queued connection's own network error as accept's. */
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

int sley__socket_accept(int fd, struct sockaddr_storage *peer, socklen_t *length)
{
    if (sley__simulated())
        return sley__sim_accept(fd, peer, length);
    int accepted;
    do {
        *length = sizeof *peer;
        accepted = sley__fd_own(
            accept4(fd, (struct sockaddr *)peer, length, SOCK_NONBLOCK | SOCK_CLOEXEC));
    } while (concerns_one_connection(accepted));
    return accepted;
}

ssize_t sley__socket_recv(int fd, void *buffer, size_t capacity)
{
    if (sley__simulated())
        return sley__sim_recv(fd, buffer, capacity);
    return sley__count_received(sley__count_call(recv(fd, buffer, capacity, MSG_DONTWAIT)));
}

ssize_t sley__socket_send(int fd, const void *data, size_t size)
{
    if (sley__simulated())
        return sley__sim_send(fd, &(struct iovec){(void *)data, size}, 1);
    return sley__count_sent(sley__count_call(send(fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL)));
}

ssize_t sley__socket_sendv(int fd, const struct iovec parts[], size_t count)
{
    if (sley__simulated())
        return sley__sim_send(fd, parts, count);
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    return sley__count_sent(sley__count_call(sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL)));
}

int sley__socket_shutdown(int fd, int how)
{
    if (sley__simulated())
        return sley__sim_shutdown(fd, how);
    return checked(shutdown(fd, how));
}

void sley__tcp_reset(int fd)
{
    if (sley__simulated()) {
        sley__sim_abort(fd);
        return;
    }
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    if (connect(fd, &nowhere, sizeof nowhere) == 0)
        return;
    /* Where a security policy refuses that, the reset waits for the last close. */
    struct linger abortive = {.l_onoff = 1, .l_linger = 0};
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &abortive, sizeof abortive);
}

size_t sley__socket_undelivered(int fd)
{
    if (sley__simulated())
        return sley__sim_undelivered(fd);
    int count = 0;
    if (ioctl(fd, SIOCOUTQ, &count) < 0 || count <= 0)
        return 0;
    /* A reset drops the bytes but leaves the count. */
    struct sockaddr_storage peer;
    socklen_t length;
    return sley__socket_peer_addr(fd, &peer, &length) == 0 ? (size_t)count : 0;
}
