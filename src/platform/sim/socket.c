/* The table of simulated descriptors, and the calls that all kinds of socket share. */
#include "platform/sim/world.h"

#include <errno.h>
#include <sley/watch.h>

#include <stdlib.h>

enum { LEAST_CAPACITY = 32 };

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
    if (w->lowest_free >= w->most_sockets)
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
        sley__list_remove(s->type == SLEY__SIM_CATCHER ? &w->catchers : &w->wall_timers,
                          &s->bound_link);
    if (s->changed)
        sley__list_remove(&w->changed, &s->changed_link);
    size_t index = (size_t)(fd - w->first_fd);
    w->sockets[index] = NULL;
    w->open_count--;
    if (index < w->lowest_free)
        w->lowest_free = index;
    free(s->arrivals);
    free(s);
}

static int open_pair(int type, int ends[2])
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

/* A pipe tells its writer of a lost reader by an error, and not by a hang-up. */
static int writing_end_events(const sley__sim_socket *s)
{
    int events = sley__sim_stream_events(s);
    return events & (POLLRDHUP | POLLHUP) ? POLLOUT | POLLERR : events;
}

int sley__sim_events(int fd, int events)
{
    const sley__sim_socket *s = sley__sim_socket_at(fd);
    if (!s)
        return POLLNVAL;
    events |= POLLERR | POLLHUP;
    if (s->pipe_end == SLEY__SIM_WRITING_END)
        return events & writing_end_events(s);
    if (s->type == SOCK_STREAM)
        return events & sley__sim_stream_events(s);
    if (s->type == SOCK_DGRAM)
        return events & sley__sim_datagram_events(s);
    if (s->type == SLEY__SIM_CATCHER)
        return s->queued ? events & POLLIN : 0;
    const sley__world *w = sley__sim;
    return s->wall_due <= w->now + w->wall_offset ? events & POLLIN : 0;
}

sley__list *sley__sim_requests(int fd)
{
    sley__sim_socket *s = sley__sim_socket_at(fd);
    return s ? &s->requests : NULL;
}

void sley__sim_mark_changed(int fd)
{
    sley__sim_socket *s = sley__sim_socket_at(fd);
    if (s && !s->changed) {
        s->changed = true;
        sley__list_push(&sley__sim->changed, &s->changed_link);
    }
}

int sley__sim_take_changed(void)
{
    sley__link *link = sley__list_pop(&sley__sim->changed);
    if (!link)
        return -1;
    sley__sim_socket *s = sley__container_of(link, sley__sim_socket, changed_link);
    s->changed = false;
    return s->fd;
}

/* ---- The calls on sockets ---- */

static int kind_of(int fd)
{
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd);
    if (status < 0 || s->type == SOCK_DGRAM)
        return status < 0 ? status : SLEY__SOCKET_DATAGRAM;
    if (s->pipe_end)
        return -ENOTSOCK;
    return s->listening ? SLEY__SOCKET_LISTENER : SLEY__SOCKET_STREAM;
}

/* A simulated connection has nothing to tune. */
static int tune(int fd)
{
    sley__sim_socket *s;
    return sley__sim_socket_get(&s, fd);
}

static int refuse_ipv4(int fd)
{
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd);
    if (status == 0)
        s->ipv6_only = true;
    return status;
}

/* A simulated name makes no file. */
static int bind_unix(sley__socket_file *made, int fd, const sley_addr *addr)
{
    *made = (sley__socket_file){0};
    return sley__sim_bind(fd, addr, SLEY__BIND_PLAINLY, false);
}

static int store_addr(int fd, bool of_peer, sley_addr *out)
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
    out->length = sley__sim_name_write(&out->storage, s->family, name);
    return 0;
}

static int local_addr(int fd, sley_addr *out) { return store_addr(fd, false, out); }
static int peer_addr(int fd, sley_addr *out) { return store_addr(fd, true, out); }

static int connect_to(int fd, const sley_addr *peer)
{
    sley__sim_socket *s;
    sley__sim_name to = {0};
    int status = sley__sim_socket_get(&s, fd);
    if (status == 0)
        status = sley__sim_name_read(&to, s->family, &peer->storage, peer->length);
    if (status < 0)
        return status;
    return s->type == SOCK_STREAM ? sley__sim_stream_connect(s, &to)
                                  : sley__sim_datagram_connect(s, &to);
}

static ssize_t send_bytes(int fd, const void *data, size_t size)
{
    return sley__sim_send(fd, &(struct iovec){(void *)data, size}, 1);
}

static ssize_t recv_bytes(int fd, struct iovec room, bool *dropped)
{
    *dropped = false;
    return sley__sim_recv(fd, room.iov_base, room.iov_len);
}

static ssize_t send_fds(int fd, struct iovec bytes, const int fds[], size_t count)
{
    (void)fd, (void)bytes, (void)fds, (void)count;
    return sley__sim_refuse("passing descriptors");
}

static ssize_t recv_fds(int fd, struct iovec room, sley__received_fds *out, bool peek)
{
    (void)fd, (void)room, (void)peek;
    out->count = 0;
    out->truncated = false;
    return sley__sim_refuse("passing descriptors");
}

static int peer_credentials(int fd, sley_credentials *out)
{
    (void)fd, (void)out;
    return sley__sim_refuse("a peer's credentials");
}

static ssize_t undelivered(int fd) { return (ssize_t)sley__sim_undelivered(fd); }

const sley__sockets sley__sim_sockets = {
    .open = sley__sim_open,
    .open_pair = open_pair,
    .kind = kind_of,
    .tune = tune,
    .refuse_ipv4 = refuse_ipv4,
    .bind = sley__sim_bind,
    .bind_unix = bind_unix,
    .listen = sley__sim_listen,
    .accept = sley__sim_accept,
    .connect = connect_to,
    .local_addr = local_addr,
    .peer_addr = peer_addr,
    .recv = sley__sim_recv,
    .send = send_bytes,
    .sendv = sley__sim_send,
    .shutdown = sley__sim_shutdown,
    .reset = sley__sim_abort,
    .undelivered = undelivered,
    .send_fds = send_fds,
    .recv_fds = recv_fds,
    .recv_bytes = recv_bytes,
    .peer_credentials = peer_credentials,
};
