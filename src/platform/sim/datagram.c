/* Simulated UDP, whose datagrams travel, and Unix datagrams, which arrive at once. */
#include "platform/sim/world.h"

#include <errno.h>
#include <sley/watch.h>

#include <stdlib.h>
#include <string.h>

enum {
    BUFFER = 4 << 20,
    OVERHEAD = 512, /* What a datagram takes of a buffer beside its bytes. */
};

typedef struct packet {
    sley__link link; /* In flight, or in a socket's queue. */
    sley__sim_timer arrival;
    sley__entry path;
    bool last_on_path;
    sley__sim_endpoint to;
    sley__sim_name from;
    size_t size;
    char bytes[];
} packet;

static packet *packet_new(const struct iovec parts[], size_t size)
{
    packet *p = malloc(sizeof *p + size);
    if (p) {
        p->last_on_path = false;
        p->size = size;
        sley__parts_gather(p->bytes, parts, size);
    }
    return p;
}

static bool is_full(const sley__sim_socket *s) { return s->queued >= BUFFER; }

static void enqueue(sley__sim_socket *s, packet *p)
{
    sley__list_push(&s->queue, &p->link);
    s->queued += p->size + OVERHEAD;
    sley__sim_mark_changed(s->fd);
}

/* ---- UDP ---- */

/* Tells a connected sender that the port is closed, as ICMP does. */
static void report_refusal(const packet *p)
{
    sley__sim_socket *sender = sley__sim_find(SOCK_DGRAM, &p->from, &p->to);
    if (sender && sender->connected) {
        sender->error = -ECONNREFUSED;
        sley__sim_mark_changed(sender->fd);
    }
}

static void arrive(sley__sim_timer *arrival)
{
    packet *p = sley__container_of(arrival, packet, arrival);
    sley__list_remove(&sley__sim->in_flight, &p->link);
    if (p->last_on_path)
        sley__table_remove(&sley__sim->paths, &p->path);
    if (!sley__sim_partitioned(&p->from.endpoint, &p->to)) {
        sley__sim_name to;
        to.endpoint = p->to;
        sley__sim_socket *s = sley__sim_find(SOCK_DGRAM, &to, &p->from.endpoint);
        if (s && !is_full(s)) {
            enqueue(s, p);
            return;
        }
        if (!s)
            report_refusal(p);
    }
    free(p);
}

static uint64_t path_of(const packet *p)
{
    uint64_t words[4], key = (uint64_t)p->from.endpoint.port << 16 | p->to.port;
    memcpy(words, &p->from.endpoint.host, sizeof p->to.host);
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

static void put_in_flight(packet *p, const sley_sim_faults *faults)
{
    sley_ns at = sley__sim->now + sley__sim_latency(faults);
    if (sley__sim_chance(faults->reordering))
        at += sley__sim_up_to(SLEY_MS(1) + 4 * (faults->delay + faults->jitter));
    else
        at = keep_in_order(p, at);
    sley__list_push(&sley__sim->in_flight, &p->link);
    sley__sim_schedule(&p->arrival, at, arrive);
}

static int take_error(sley__sim_socket *s)
{
    int error = s->error;
    s->error = 0;
    return error;
}

static int send_one(sley__sim_socket *s, const sley__transmit *t)
{
    sley__sim_name name = s->peer;
    int status = t->to          ? sley__sim_name_read(&name, s->family, t->to, sizeof *t->to)
                 : s->connected ? 0
                                : -EDESTADDRREQ;
    sley__sim_endpoint from, to = name.endpoint;
    if (status < 0 || (status = sley__sim_route(s, &to, &from)) < 0 || (status = take_error(s)) < 0)
        return status;
    if (t->local)
        from.host = t->local->ip;
    const sley_sim_faults *faults = sley__sim_faults(&from, &to);
    if (sley__sim_chance(faults->loss))
        return 0;
    for (int copies = 1 + sley__sim_chance(faults->duplication); copies > 0; copies--) {
        packet *p = packet_new(&(struct iovec){(void *)t->data, t->size}, t->size);
        if (!p)
            return -ENOMEM;
        p->from.endpoint = from;
        p->to = to;
        put_in_flight(p, faults);
    }
    return 0;
}

/* A simulated socket cannot segment, so each transmit is one datagram. */
static int send_udp(int fd, const sley__transmit transmits[], size_t count)
{
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd), sent = 0;
    while (status == 0 && (size_t)sent < count && (status = send_one(s, &transmits[sent])) == 0)
        sent++;
    return sent > 0 ? sent : status;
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

static int deliver_unix(const sley__sim_socket *s, const sley__sim_name *to,
                        const struct iovec parts[], size_t size)
{
    sley__sim_socket *receiver = to ? sley__sim_find(SOCK_DGRAM, to, NULL) : unix_peer(s);
    if (!receiver)
        return to ? sley__sim_why_absent(SOCK_DGRAM, to) : -ECONNREFUSED;
    if (receiver->connected && unix_peer(receiver) != s)
        return -EPERM;
    if (size > BUFFER || is_full(receiver))
        return size > BUFFER ? -EMSGSIZE : -EAGAIN;
    packet *p = packet_new(parts, size);
    if (!p)
        return -ENOMEM;
    p->from = s->name;
    enqueue(receiver, p);
    return 0;
}

static ssize_t send_unix(int fd, const sley_addr *to, const struct iovec parts[], size_t count)
{
    sley__sim_socket *s;
    sley__sim_name name;
    int status = sley__sim_socket_get(&s, fd);
    if (status == 0 && to->length != 0)
        status = sley__sim_name_read(&name, s->family, &to->storage, to->length);
    else if (status == 0 && !s->connected)
        status = -EDESTADDRREQ;
    size_t size = sley__parts_size(parts, count);
    if (status == 0)
        status = deliver_unix(s, to->length != 0 ? &name : NULL, parts, size);
    return status < 0 ? status : (ssize_t)size;
}

static void wake_senders(const sley__sim_socket *receiver)
{
    for (size_t i = 0; receiver->family == AF_UNIX && i < sley__sim->capacity; i++) {
        const sley__sim_socket *s = sley__sim->sockets[i];
        if (s && unix_peer(s) == receiver)
            sley__sim_mark_changed(s->fd);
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
    sley__sim_endpoint from;
    int status = sley__sim_route(s, &to->endpoint, &from);
    if (status == 0) {
        s->connected = true;
        s->name.endpoint = from;
        s->peer = *to;
    }
    return status;
}

/* Keeps the packets of the last receive, which its datagrams point into. */
typedef struct scratch {
    sley__list packets;
    struct sockaddr_storage senders[SLEY__UDP_BATCH];
} scratch;

static sley__recv_scratch *create_scratch(void)
{
    scratch *room = calloc(1, sizeof *room);
    return (sley__recv_scratch *)room;
}

static void destroy_scratch(sley__recv_scratch *room)
{
    sley__sim_free_all(&((scratch *)room)->packets);
    free(room);
}

/* An error waits until the socket's queue is empty. */
static int receive(int fd, scratch *room, sley__datagram out[], int most)
{
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd), count = 0;
    if (status < 0)
        return status;
    sley__sim_free_all(&room->packets);
    for (; count < most && !sley__list_empty(&s->queue); count++) {
        packet *p = sley__container_of(sley__list_pop(&s->queue), packet, link);
        sley__list_push(&room->packets, &p->link);
        if (is_full(s))
            wake_senders(s);
        s->queued -= p->size + OVERHEAD;
        out[count] = (sley__datagram){
            .from = &room->senders[count],
            .from_length = sley__sim_name_write(&room->senders[count], s->family, &p->from),
            .local.ip = s->reports_local ? p->to.host : in6addr_any,
            .data = p->bytes,
            .size = p->size,
        };
    }
    return count > 0 ? count : s->error ? take_error(s) : -EAGAIN;
}

static int receive_udp(int fd, sley__recv_scratch *room, sley__datagram out[SLEY__UDP_BATCH])
{
    return receive(fd, (scratch *)room, out, SLEY__UDP_BATCH);
}

static int receive_unix(int fd, sley__recv_scratch *room, sley__datagram *out)
{
    return receive(fd, (scratch *)room, out, 1);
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
        wake_senders(s);
    sley__sim_free_all(&s->queue);
}

/* ---- Options ---- */

static void tune(int fd, bool is_unix) { (void)fd, (void)is_unix; }
static void discard_error_reports(int fd) { (void)fd; }

static bool can_segment(int fd)
{
    (void)fd;
    return false;
}

static size_t capacity(int fd)
{
    (void)fd;
    return BUFFER;
}

static int is_ipv6_only(int fd)
{
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd);
    return status < 0 ? status : s->ipv6_only;
}

static int report_local(int fd, bool ipv6, bool on)
{
    (void)ipv6;
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd);
    if (status == 0)
        s->reports_local = on;
    return status;
}

static int allow_broadcast(int fd, bool allow)
{
    (void)fd;
    return allow ? sley__sim_refuse("broadcast") : 0;
}

static int set_membership(int fd, const sley_addr *group, int interface_index, bool joins)
{
    (void)fd, (void)group, (void)interface_index, (void)joins;
    return sley__sim_refuse("multicast");
}

static int route_multicast(int fd, int family, const sley__multicast_route *route)
{
    (void)fd, (void)family, (void)route;
    return sley__sim_refuse("multicast");
}

const sley__datagrams sley__sim_datagrams = {
    .tune = tune,
    .can_segment = can_segment,
    .is_ipv6_only = is_ipv6_only,
    .report_local = report_local,
    .capacity = capacity,
    .send = send_udp,
    .send_unix = send_unix,
    .create_scratch = create_scratch,
    .destroy_scratch = destroy_scratch,
    .receive = receive_udp,
    .receive_unix = receive_unix,
    .discard_error_reports = discard_error_reports,
    .allow_broadcast = allow_broadcast,
    .set_membership = set_membership,
    .route_multicast = route_multicast,
};
