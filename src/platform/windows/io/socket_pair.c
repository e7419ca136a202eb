/* Makes a pair of connected sockets from a TCP connection on loopback. */
#include "platform/windows/io/socket.h"
#include "platform/windows/io/table.h"

enum { PATIENCE_MS = 10000 };

static const sley__sockets *const sockets = &sley__windows_sockets;

/* The kernel makes the connection by itself, so these waits last microseconds. */
static int await(int fd, short events)
{
    WSAPOLLFD query = {.fd = sley__socket_of(fd), .events = events};
    int count = sley__winsock_call(WSAPoll(&query, 1, PATIENCE_MS));
    if (count <= 0)
        return count < 0 ? count : -ETIMEDOUT;
    return 0;
}

static int listen_on_loopback(int listener, sley_addr *addr)
{
    *addr = (sley_addr){.length = sizeof(struct sockaddr_in)};
    *(struct sockaddr_in *)&addr->storage =
        (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int status = sley__setsockopt(listener, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, 1);
    if (status == 0)
        status = sockets->bind(listener, addr, SLEY__BIND_TO_LISTEN, false);
    if (status == 0)
        status = sockets->listen(listener, SOMAXCONN);
    return status < 0 ? status : sockets->local_addr(listener, addr);
}

/* Any process could connect to the listener, so the client's address is checked. */
static int accept_from(int listener, int client)
{
    sley_addr expected = {0}, peer = {0};
    int status = sockets->local_addr(client, &expected);
    while (status == 0 && (status = await(listener, POLLRDNORM)) == 0) {
        int fd = sockets->accept(listener, &peer);
        if (fd < 0 ? fd != -EAGAIN : sley_addr_equal(&peer, &expected))
            return fd;
        if (fd >= 0)
            sley__fd_close(fd);
    }
    return status;
}

/* Gives the other end. */
static int connect_through(int listener, int client)
{
    sley_addr addr;
    int status = listen_on_loopback(listener, &addr);
    if (status == 0)
        status = sockets->connect(client, &addr);
    if (status == -EINPROGRESS && (status = await(client, POLLWRNORM)) == 0)
        status = sockets->connect(client, &addr);
    return status < 0 ? status : accept_from(listener, client);
}

int sley__windows_open_pair(int type, int ends[2])
{
    if (type != SOCK_STREAM)
        return sley__lacks("a pair of datagram sockets");
    int listener = sockets->open(AF_INET, SOCK_STREAM);
    if (listener < 0)
        return listener;
    ends[0] = sockets->open(AF_INET, SOCK_STREAM);
    ends[1] = ends[0] < 0 ? ends[0] : connect_through(listener, ends[0]);
    if (ends[0] >= 0 && ends[1] < 0)
        sley__fd_close(ends[0]);
    sley__fd_close(listener);
    return ends[1] < 0 ? ends[1] : 0;
}
