/* The table of simulated descriptors, and the calls that all kinds of socket share. */
#include "platform/sim/world.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_CAPACITY = 32, MOST_SOCKETS = 1 << 24 };

size_t sley__parts_size(const struct iovec parts[], size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].iov_len;
    return size;
}

void sley__parts_gather(char *to, const struct iovec parts[], size_t size)
{
    for (size_t piece; size > 0; parts++, to += piece, size -= piece) {
        piece = parts->iov_len < size ? parts->iov_len : size;
        if (piece)
            memcpy(to, parts->iov_base, piece);
    }
}

/* ---- The table ---- */

sley__sim_socket *sley__sim_socket_at(int fd)
{
    const sley__world *w = sley__sim;
    return w && fd >= w->first_fd && (size_t)(fd - w->first_fd) < w->capacity
               ? w->sockets[fd - w->first_fd]
               : NULL;
}

int sley__sim_socket_get(sley__sim_socket **out, int fd)
{
    *out = sley__sim_socket_at(fd);
    if (*out)
        return 0;
    if (fd < 0 || sley__sim_owns(fd))
        return -EBADF;
    (void)sley__sim_refuse("a socket that was opened outside the simulation");
    return -ENOTSUP;
}

static bool grow(sley__world *w)
{
    size_t capacity = w->capacity ? 2 * w->capacity : LEAST_CAPACITY;
    sley__sim_socket **sockets =
        (sley__sim_socket **)realloc((void *)w->sockets, capacity * sizeof(void *));
    if (!sockets)
        return false;
    w->sockets = sockets;
    while (w->capacity < capacity)
        sockets[w->capacity++] = NULL;
    return true;
}

int sley__sim_open(int family, int type)
{
    sley__world *w = sley__sim;
    if (!w)
        return sley__sim_refuse("a socket outside the simulated thread");
    while (w->lowest_free < w->capacity && w->sockets[w->lowest_free])
        w->lowest_free++;
    if (w->lowest_free == MOST_SOCKETS)
        return -EMFILE;
    sley__sim_socket *s = w->lowest_free < w->capacity || grow(w) ? malloc(sizeof *s) : NULL;
    if (!s)
        return -ENOMEM;
    *s = (sley__sim_socket){.fd = w->first_fd + (int)w->lowest_free,
                            .family = family,
                            .type = type,
                            .serial = w->serials++};
    w->sockets[w->lowest_free] = s;
    w->open_count++;
    return s->fd;
}

void sley__sim_close(int fd)
{
    sley__world *w = sley__sim;
    sley__sim_socket *s = sley__sim_socket_at(fd);
    if (!s)
        return;
    sley__sim_unbind(s);
    if (s->type == SOCK_STREAM)
        sley__sim_stream_close(s);
    else if (s->type == SOCK_DGRAM)
        sley__sim_datagram_close(s);
    else
        w->wall_timer = 0;
    if (s->stirred)
        sley__list_remove(&w->stirred, &s->stirred_link);
    size_t index = (size_t)(fd - w->first_fd);
    w->sockets[index] = NULL;
    w->open_count--;
    if (index < w->lowest_free)
        w->lowest_free = index;
    free(s);
}

int sley__sim_open_pair(int type, int ends[2])
{
    ends[0] = sley__sim_open(AF_UNIX, type);
    ends[1] = ends[0] < 0 ? ends[0] : sley__sim_open(AF_UNIX, type);
    sley__sim_socket *a = sley__sim_socket_at(ends[0]), *b = sley__sim_socket_at(ends[1]);
    int status = a && b ? 0 : ends[1];
    if (a && b && type == SOCK_STREAM) {
        status = sley__sim_stream_pair(a, b);
    } else if (a && b) {
        sley__sim_datagram_join(a, b);
        sley__sim_datagram_join(b, a);
    }
    if (status < 0) {
        sley__sim_close(ends[0]);
        sley__sim_close(ends[1]);
    }
    return status;
}

/* ---- Readiness ---- */

int sley__sim_events(int fd, int events)
{
    const sley__sim_socket *s = sley__sim_socket_at(fd);
    if (!s)
        return POLLNVAL;
    events |= POLLERR | POLLHUP;
    if (s->type == SOCK_STREAM)
        return events & sley__sim_stream_events(s);
    if (s->type == SOCK_DGRAM)
        return events & sley__sim_datagram_events(s);
    const sley__world *w = sley__sim;
    return w->wall_timer_at <= w->now + w->wall_offset ? events & POLLIN : 0;
}

sley__list *sley__sim_requests(int fd)
{
    sley__sim_socket *s = sley__sim_socket_at(fd);
    return s ? &s->requests : NULL;
}

void sley__sim_stir(int fd)
{
    sley__sim_socket *s = sley__sim_socket_at(fd);
    if (s && !s->stirred) {
        s->stirred = true;
        sley__list_push(&sley__sim->stirred, &s->stirred_link);
    }
}

int sley__sim_take_stirred(void)
{
    sley__link *link = sley__list_pop(&sley__sim->stirred);
    if (!link)
        return -1;
    sley__sim_socket *s = sley__container_of(link, sley__sim_socket, stirred_link);
    s->stirred = false;
    return s->fd;
}

/* ---- Options and addresses ---- */

int sley__sim_get(int fd, int level, int option)
{
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd);
    if (status < 0 || (level == IPPROTO_IPV6 && option == IPV6_V6ONLY))
        return status;
    switch (level == SOL_SOCKET ? option : 0) {
    case SO_TYPE:
        return s->type;
    case SO_DOMAIN:
        return s->family;
    case SO_ACCEPTCONN:
        return s->listening;
    case SO_PROTOCOL:
        return s->type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
    default:
        return -ENOPROTOOPT;
    }
}

/* The other options that sley sets only tune the kernel. */
int sley__sim_set(int fd, int level, int option, int value)
{
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd);
    if (status < 0)
        return status;
    if (level == SOL_SOCKET && option == SO_BROADCAST && value)
        return sley__sim_refuse("broadcast");
    if (level == SOL_SOCKET && option == SO_REUSEPORT)
        s->reuses_port = value;
    if (level == IPPROTO_IP && option == IP_PKTINFO)
        s->reports_local = value;
    return 0;
}

int sley__sim_addr(int fd, bool of_peer, struct sockaddr_storage *address, socklen_t *length)
{
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd);
    if (status < 0)
        return status;
    const sley__sim_name *name = &s->name;
    if (s->end)
        name = sley__sim_stream_name(s, of_peer);
    else if (of_peer)
        name = s->connected ? &s->peer : NULL;
    if (!name)
        return -ENOTCONN;
    *length = sley__sim_name_write(address, s->family, name);
    return 0;
}

int sley__sim_connect(int fd, const struct sockaddr_storage *address, socklen_t length)
{
    sley__sim_socket *s;
    sley__sim_name to = {0};
    int status = sley__sim_socket_get(&s, fd);
    if (status == 0)
        status = sley__sim_name_read(&to, s->family, address, length);
    if (status < 0)
        return status;
    return s->type == SOCK_STREAM ? sley__sim_stream_connect(s, &to)
                                  : sley__sim_datagram_connect(s, &to);
}
