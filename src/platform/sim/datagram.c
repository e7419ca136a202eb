/* Simulated UDP, whose datagrams travel, and Unix datagrams, which arrive at once. */
#include "platform/sim/world.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    BUFFER = 4 << 20,
    OVERHEAD = 512, /* What a datagram takes of a buffer beside its bytes. */
    MOST_UDP = 65527,
};

typedef struct packet {
    sley__link link; /* In flight, or in a socket's queue. */
    sley__happening arrival;
    sley__entry path;
    bool last_on_path;
    sley__place to;
    sley__sim_name from;
    size_t size;
    char bytes[];
} packet;

static packet *packet_new(const struct msghdr *message, size_t size)
{
    packet *p = malloc(sizeof *p + size);
    if (p) {
        p->last_on_path = false;
        p->size = size;
        sley__parts_gather(p->bytes, message->msg_iov, size);
    }
    return p;
}

static bool is_full(const sley__sim_socket *s) { return s->queued >= BUFFER; }

static void enqueue(sley__sim_socket *s, packet *p)
{
    sley__list_push(&s->queue, &p->link);
    s->queued += p->size + OVERHEAD;
    sley__sim_stir(s->fd);
}

/* ---- UDP ---- */

/* As ICMP does, for a sender that is connected. */
static void tell_of_refusal(const packet *p)
{
    sley__sim_socket *sender = sley__sim_find(SOCK_DGRAM, &p->from, &p->to);
    if (sender && sender->connected) {
        sender->error = -ECONNREFUSED;
        sley__sim_stir(sender->fd);
    }
}

static void arrive(sley__happening *arrival)
{
    packet *p = sley__container_of(arrival, packet, arrival);
    sley__list_remove(&sley__sim->in_flight, &p->link);
    if (p->last_on_path)
        sley__table_remove(&sley__sim->paths, &p->path);
    if (!sley__sim_parted(&p->from.place, &p->to)) {
        sley__sim_name to;
        to.place = p->to;
        sley__sim_socket *s = sley__sim_find(SOCK_DGRAM, &to, &p->from.place);
        if (s && !is_full(s)) {
            enqueue(s, p);
            return;
        }
        if (!s)
            tell_of_refusal(p);
    }
    free(p);
}

static uint64_t path_of(const packet *p)
{
    uint64_t words[4], key = (uint64_t)p->from.place.port << 16 | p->to.port;
    memcpy(words, &p->from.place.host, sizeof p->to.host);
    memcpy(words + 2, &p->to.host, sizeof p->to.host);
    for (size_t i = 0; i < 4; i++)
        key = ((key << 29 | key >> 35) ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return key;
}

/* Gives a time, from `at` on, that is after those of the datagrams before it on its path. */
static sley_ns keep_in_order(packet *p, sley_ns at)
{
    sley__table *paths = &sley__sim->paths;
    uint64_t path = path_of(p);
    sley__entry *entry = sley__table_find(paths, path);
    if (entry) {
        packet *before = sley__container_of(entry, packet, path);
        at = at > before->arrival.at ? at : before->arrival.at;
        before->last_on_path = false;
        sley__table_remove(paths, entry);
    }
    p->last_on_path = true;
    sley__table_add(paths, &p->path, path);
    return at;
}

static void launch(packet *p, const sley_sim_faults *faults)
{
    sley_ns at = sley__sim->now + sley__sim_latency(faults);
    if (sley__sim_chance(faults->reordering))
        at += sley__sim_up_to(SLEY_MS(1) + 4 * (faults->delay + faults->jitter));
    else
        at = keep_in_order(p, at);
    sley__list_push(&sley__sim->in_flight, &p->link);
    sley__sim_plan(&p->arrival, at, arrive);
}

static int take_error(sley__sim_socket *s)
{
    int error = s->error;
    s->error = 0;
    return error;
}

static int send_udp(sley__sim_socket *s, sley__place to, const struct in6_addr *local,
                    const struct msghdr *message, size_t size)
{
    sley__place from;
    int status = size > MOST_UDP ? -EMSGSIZE : sley__sim_route(s, &to, &from);
    if (status < 0 || (status = take_error(s)) < 0)
        return status;
    if (local)
        from.host = *local;
    const sley_sim_faults *faults = sley__sim_faults(&from, &to);
    if (sley__sim_chance(faults->loss))
        return 0;
    for (int copies = 1 + sley__sim_chance(faults->duplication); copies > 0; copies--) {
        packet *p = packet_new(message, size);
        if (!p)
            return -ENOMEM;
        p->from.place = from;
        p->to = to;
        launch(p, faults);
    }
    return 0;
}

/* ---- Unix ---- */

static sley__sim_socket *unix_peer(const sley__sim_socket *s)
{
    sley__sim_socket *peer = s->connected ? sley__sim_socket_at(s->peer_fd) : NULL;
    return peer && peer->serial == s->peer_serial ? peer : NULL;
}

void sley__sim_datagram_join(sley__sim_socket *s, const sley__sim_socket *peer)
{
    s->connected = true;
    s->peer = peer->name;
    s->peer_fd = peer->fd;
    s->peer_serial = peer->serial;
}

static int send_unix(const sley__sim_socket *s, const sley__sim_name *to,
                     const struct msghdr *message, size_t size)
{
    sley__sim_socket *receiver = to ? sley__sim_find(SOCK_DGRAM, to, NULL) : unix_peer(s);
    if (!receiver)
        return to ? sley__sim_why_absent(SOCK_DGRAM, to) : -ECONNREFUSED;
    if (receiver->connected && unix_peer(receiver) != s)
        return -EPERM;
    if (size > BUFFER || is_full(receiver))
        return size > BUFFER ? -EMSGSIZE : -EAGAIN;
    packet *p = packet_new(message, size);
    if (!p)
        return -ENOMEM;
    p->from = s->name;
    enqueue(receiver, p);
    return 0;
}

static void tell_of_room(const sley__sim_socket *receiver)
{
    for (size_t i = 0; receiver->family == AF_UNIX && i < sley__sim->capacity; i++) {
        const sley__sim_socket *s = sley__sim->sockets[i];
        if (s && unix_peer(s) == receiver)
            sley__sim_stir(s->fd);
    }
}

/* ---- Both ---- */

int sley__sim_datagram_connect(sley__sim_socket *s, sley__sim_name *to)
{
    if (s->family == AF_UNIX) {
        const sley__sim_socket *peer = sley__sim_find(SOCK_DGRAM, to, NULL);
        if (!peer)
            return sley__sim_why_absent(SOCK_DGRAM, to);
        sley__sim_datagram_join(s, peer);
        return 0;
    }
    sley__place from;
    int status = sley__sim_route(s, &to->place, &from);
    if (status == 0) {
        s->connected = true;
        s->name.place = from;
        s->peer = *to;
    }
    return status;
}

ssize_t sley__sim_send_datagram(int fd, const struct msghdr *message, const struct in6_addr *local)
{
    sley__sim_socket *s;
    sley__sim_name to;
    int status = sley__sim_socket_get(&s, fd);
    if (status == 0 && message->msg_name)
        status = sley__sim_name_read(&to, s->family, message->msg_name, message->msg_namelen);
    else if (status == 0 && !s->connected)
        status = -EDESTADDRREQ;
    if (status < 0)
        return status;
    size_t size = sley__parts_size(message->msg_iov, (size_t)message->msg_iovlen);
    if (s->family == AF_UNIX)
        status = send_unix(s, message->msg_name ? &to : NULL, message, size);
    else
        status = send_udp(s, message->msg_name ? to.place : s->peer.place, local, message, size);
    return status < 0 ? status : (ssize_t)size;
}

ssize_t sley__sim_recv_datagram(int fd, struct msghdr *message, struct in6_addr *local)
{
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd);
    if (status < 0)
        return status;
    if (sley__list_empty(&s->queue))
        return s->error ? take_error(s) : -EAGAIN;
    packet *p = sley__container_of(sley__list_pop(&s->queue), packet, link);
    if (is_full(s))
        tell_of_room(s);
    s->queued -= p->size + OVERHEAD;
    size_t size = p->size < message->msg_iov->iov_len ? p->size : message->msg_iov->iov_len;
    memcpy(message->msg_iov->iov_base, p->bytes, size);
    message->msg_namelen = sley__sim_name_write(message->msg_name, s->family, &p->from);
    *local = s->reports_local ? p->to.host : in6addr_any;
    free(p);
    return (ssize_t)size;
}

int sley__sim_datagram_events(const sley__sim_socket *s)
{
    const sley__sim_socket *peer = s->family == AF_UNIX ? unix_peer(s) : NULL;
    return (sley__list_empty(&s->queue) ? 0 : POLLIN) | (peer && is_full(peer) ? 0 : POLLOUT) |
           (s->error ? POLLERR : 0);
}

void sley__sim_datagram_close(sley__sim_socket *s)
{
    if (is_full(s))
        tell_of_room(s);
    sley__sim_free_all(&s->queue);
}
