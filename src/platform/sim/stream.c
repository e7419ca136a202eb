/* Simulated connections: TCP, whose segments travel in order, and Unix, whose arrive at once. */
#include "platform/sim/world.h"

#include <errno.h>
#include <sley/watch.h>

#include <stdlib.h>
#include <string.h>

#define RETRANSMIT SLEY_MS(200)
#define CONNECT_TIMEOUT SLEY_S(127)
#define RETRANSMIT_TIMEOUT SLEY_S(900)

/* What one end may have sent that the other has not read, and how much room makes it writable. */
enum { WINDOW = 256 * 1024, ROOM_MARK = WINDOW / 4, MOST_BACKLOG = 4096 };

typedef struct segment {
    sley__link link;
    sley_ns at;
    size_t size, taken;
    char bytes[];
} segment;

/* SYN, SYN-ACK, FIN and RST. They are bits, not segments, so sending one cannot fail. */
enum { OPEN = 1, ACCEPT = 2, FINISH = 4, RESET = 8 };

/* One side of a connection. */
typedef struct sley__sim_end {
    struct connection *connection;
    struct sley__sim_end *peer;
    sley__sim_name name;
    int fd;          /* 0 while no socket has it. */
    sley__link link; /* In its listener's queue. */

    sley__list flight, input;
    size_t in_flight, unread;
    unsigned signals; /* Those that are on their way to the peer. */
    sley__sim_timer arrival;
    bool scheduled;
    sley_ns stuck_since; /* 0 while segments get through. */

    bool established, closed, broken, input_ended, output_ended, refuses_input;
    int error; /* Reported once. */
} end;

typedef struct connection {
    sley__link link;
    bool is_unix;
    end ends[2]; /* The client's first. */
} connection;

static segment *first_of(const sley__list *list)
{
    return list->first ? sley__container_of(list->first, segment, link) : NULL;
}

static const sley_sim_faults *faults_from(const end *e)
{
    return sley__sim_faults(&e->name.endpoint, &e->peer->name.endpoint);
}

/* ---- Life ---- */

static connection *connection_new(sley__sim_socket *client)
{
    connection *c = calloc(1, sizeof *c);
    if (!c)
        return NULL;
    c->is_unix = client->family == AF_UNIX;
    c->ends[0] =
        (end){.connection = c, .peer = &c->ends[1], .name = client->name, .fd = client->fd};
    c->ends[1] = (end){.connection = c, .peer = &c->ends[0], .closed = true};
    client->end = &c->ends[0];
    sley__list_push(&sley__sim->connections, &c->link);
    return c;
}

static void connection_free(connection *c)
{
    for (size_t i = 0; i < 2; i++) {
        sley__sim_free_all(&c->ends[i].flight);
        sley__sim_free_all(&c->ends[i].input);
    }
    free(c);
}

static void free_if_over(const end *e)
{
    if (e->closed && !e->scheduled && e->peer->closed && !e->peer->scheduled) {
        sley__list_remove(&sley__sim->connections, &e->connection->link);
        connection_free(e->connection);
    }
}

void sley__sim_streams_free(sley__world *world)
{
    for (sley__link *link; (link = sley__list_pop(&world->connections));)
        connection_free(sley__container_of(link, connection, link));
}

/* The bytes that this end has received can still be read. */
static void break_end(end *e, int error)
{
    sley__sim_free_all(&e->flight);
    e->in_flight = 0;
    e->signals = 0;
    if (!e->broken)
        e->error = error;
    e->broken = true;
    sley__sim_mark_changed(e->fd);
}

static void receive_reset(end *e)
{
    if (!e->established)
        break_end(e, -ECONNREFUSED);
    else
        break_end(e, e->input_ended ? -EPIPE : -ECONNRESET);
}

static void reset_both(connection *c)
{
    receive_reset(&c->ends[0]);
    receive_reset(&c->ends[1]);
}

ssize_t sley__sim_streams_reset(const sley__sim_endpoint between[2])
{
    ssize_t count = 0;
    sley__list_for_each (link, &sley__sim->connections) {
        connection *c = sley__container_of(link, connection, link);
        const end *client = &c->ends[0], *server = &c->ends[1];
        if (!c->is_unix && server->established && !client->broken && !server->broken &&
            sley__sim_endpoints_between(between, &client->name.endpoint, &server->name.endpoint)) {
            reset_both(c);
            count++;
        }
    }
    return count;
}

/* ---- Travel ---- */

static void arrive(sley__sim_timer *arrival);

static void schedule_at(end *e, sley_ns at)
{
    e->scheduled = true;
    sley__sim_schedule(&e->arrival, at, arrive);
}

static void schedule_next(end *e)
{
    const segment *next = first_of(&e->flight);
    if (e->scheduled || (!next && !e->signals))
        return;
    schedule_at(e, next ? next->at : sley__sim->now + sley__sim_latency(faults_from(e)));
}

static void signal_peer(end *e, unsigned signal)
{
    e->signals |= signal;
    schedule_next(e);
}

static void receive(end *e, segment *s)
{
    sley__list_push(&e->input, &s->link);
    e->unread += s->size;
    sley__sim_mark_changed(e->fd);
}

static bool is_full(const sley__sim_socket *listener) { return listener->queued > listener->limit; }

static void offer(sley__sim_socket *listener, end *server)
{
    server->closed = false;
    server->established = true;
    sley__list_push(&listener->queue, &server->link);
    listener->queued++;
    sley__sim_mark_changed(listener->fd);
}

/* False if the client has to try again. */
static bool receive_open(end *server)
{
    sley__sim_socket *listener =
        sley__sim_find(SOCK_STREAM, &server->name, &server->peer->name.endpoint);
    if (listener && is_full(listener))
        return false;
    if (listener)
        offer(listener, server);
    server->peer->signals &= ~(unsigned)OPEN;
    signal_peer(server, listener ? ACCEPT : RESET);
    return true;
}

static void receive_bytes(end *from, end *to)
{
    if (sley__sim_chance(faults_from(from)->reset)) {
        reset_both(from->connection);
        return;
    }
    segment *s = sley__container_of(sley__list_pop(&from->flight), segment, link);
    from->in_flight -= s->size;
    if (!to->closed && !to->broken) {
        receive(to, s);
        return;
    }
    free(s);
    signal_peer(to, RESET);
}

/* Delivers the next segment or signal of `from`. False if it was lost, and is to be sent again. */
static bool deliver_next(end *from, end *to)
{
    if (sley__sim_partitioned(&from->name.endpoint, &to->name.endpoint) ||
        sley__sim_chance(faults_from(from)->loss))
        return false;
    if (from->signals & OPEN)
        return receive_open(to);
    if (from->signals & ACCEPT) {
        from->signals &= ~(unsigned)ACCEPT;
        to->established = true;
    } else if (!sley__list_empty(&from->flight)) {
        receive_bytes(from, to);
    } else if (from->signals & FINISH) {
        from->signals &= ~(unsigned)FINISH;
        to->input_ended = !to->broken;
    } else {
        from->signals = 0;
        receive_reset(to);
    }
    sley__sim_mark_changed(to->fd);
    return true;
}

static void arrive(sley__sim_timer *arrival)
{
    end *e = sley__container_of(arrival, end, arrival);
    sley_ns now = sley__sim->now;
    e->scheduled = false;
    if ((!e->signals && sley__list_empty(&e->flight)) || deliver_next(e, e->peer)) {
        e->stuck_since = 0;
        schedule_next(e);
    } else {
        e->stuck_since = e->stuck_since ? e->stuck_since : now;
        if (now - e->stuck_since < (e->signals & OPEN ? CONNECT_TIMEOUT : RETRANSMIT_TIMEOUT))
            schedule_at(e, now + RETRANSMIT);
        else
            break_end(e, -ETIMEDOUT);
    }
    free_if_over(e);
}

/* ---- Ending ---- */

static void end_output(end *e)
{
    if (e->output_ended || e->broken)
        return;
    e->output_ended = true;
    if (!e->connection->is_unix) {
        signal_peer(e, FINISH);
        return;
    }
    e->peer->input_ended = true;
    sley__sim_mark_changed(e->peer->fd);
}

/* What is on the wire still arrives. */
static void send_reset(end *e)
{
    if (e->signals & OPEN)
        e->signals = 0;
    else if (!e->broken)
        signal_peer(e, RESET);
    e->broken = true;
}

static void close_end(end *e, bool abruptly)
{
    abruptly |= e->unread > 0 || !e->established;
    if (!abruptly)
        end_output(e);
    else if (e->connection->is_unix)
        break_end(e->peer, -ECONNRESET);
    else
        send_reset(e);
    sley__sim_free_all(&e->input);
    e->unread = 0;
    e->fd = 0;
    e->closed = e->refuses_input = true;
    sley__sim_mark_changed(e->peer->fd);
    free_if_over(e);
}

static void stop_listening(sley__sim_socket *s)
{
    s->listening = false;
    s->queued = 0;
    for (sley__link *link; (link = sley__list_pop(&s->queue));)
        close_end(sley__container_of(link, end, link), true);
}

void sley__sim_stream_close(sley__sim_socket *s)
{
    stop_listening(s);
    if (s->end)
        close_end(s->end, false);
}

static int end_at(end **out, int fd)
{
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd);
    if (status < 0)
        return status;
    *out = s->end;
    return *out ? 0 : -ENOTCONN;
}

int sley__sim_shutdown(int fd, int how)
{
    sley__sim_socket *s = sley__sim_socket_at(fd);
    sley__sim_mark_changed(fd);
    if (s && s->listening) {
        stop_listening(s);
        /* On Linux the port is free from here on, and so is a path, whose file sley removes. An
         * abstract name is held until the close. */
        if (s->family != AF_UNIX || s->name.path.bytes[0])
            sley__sim_unbind(s);
        return 0;
    }
    end *e;
    int status = end_at(&e, fd);
    if (status < 0 || (e->broken && !e->connection->is_unix))
        return status < 0 ? status : -ENOTCONN;
    if (how != SHUT_RD)
        end_output(e);
    if (how != SHUT_WR) {
        e->input_ended = e->refuses_input = true;
        sley__sim_mark_changed(e->peer->fd);
    }
    return 0;
}

void sley__sim_abort(int fd)
{
    end *e;
    if (end_at(&e, fd) == 0 && !e->broken) {
        send_reset(e);
        e->error = -ECONNRESET;
        sley__sim_mark_changed(fd);
    }
}

/* ---- Connecting and accepting ---- */

static int take_error(end *e, int otherwise)
{
    int error = e->error;
    e->error = 0;
    return error ? error : otherwise;
}

static int connect_unix(sley__sim_socket *s, const sley__sim_name *to)
{
    sley__sim_socket *listener = sley__sim_find(SOCK_STREAM, to, NULL);
    if (!listener || is_full(listener))
        return listener ? -EAGAIN : sley__sim_why_absent(SOCK_STREAM, to);
    connection *c = connection_new(s);
    if (!c)
        return -ENOMEM;
    c->ends[0].established = true;
    c->ends[1].name = *to;
    offer(listener, &c->ends[1]);
    return 0;
}

int sley__sim_stream_connect(sley__sim_socket *s, sley__sim_name *to)
{
    if (s->end && s->end->established)
        return 0;
    if (s->end)
        return s->end->broken ? take_error(s->end, -ECONNABORTED) : -EINPROGRESS;
    if (s->family == AF_UNIX)
        return connect_unix(s, to);
    sley__sim_endpoint from;
    int status = sley__sim_route(s, &to->endpoint, &from);
    connection *c = status < 0 ? NULL : connection_new(s);
    if (!c)
        return status < 0 ? status : -ENOMEM;
    c->ends[0].name.endpoint = from;
    c->ends[1].name = *to;
    signal_peer(&c->ends[0], OPEN);
    return -EINPROGRESS;
}

int sley__sim_stream_pair(sley__sim_socket *a, sley__sim_socket *b)
{
    if (!connection_new(a))
        return -ENOMEM;
    b->end = a->end->peer;
    b->end->fd = b->fd;
    b->end->closed = false;
    a->end->established = b->end->established = true;
    return 0;
}

int sley__sim_listen(int fd, int backlog)
{
    sley__sim_socket *s;
    int status = sley__sim_socket_get(&s, fd);
    if (status == 0) {
        s->listening = true;
        s->limit = (size_t)(backlog < MOST_BACKLOG ? backlog : MOST_BACKLOG);
    }
    return status;
}

int sley__sim_accept(int fd, sley_addr *peer)
{
    sley__sim_socket *listener;
    int status = sley__sim_socket_get(&listener, fd);
    if (status < 0)
        return status;
    if (sley__list_empty(&listener->queue))
        return listener->listening ? -EAGAIN : -EINVAL;
    int accepted = sley__sim_open(listener->family, SOCK_STREAM);
    if (accepted < 0)
        return accepted;
    end *e = sley__container_of(sley__list_pop(&listener->queue), end, link);
    listener->queued--;
    e->fd = accepted;
    sley__sim_socket_at(accepted)->end = e;
    peer->length = sley__sim_name_write(&peer->storage, listener->family, &e->peer->name);
    return accepted;
}

const sley__sim_name *sley__sim_stream_name(const sley__sim_socket *s, bool of_peer)
{
    if (!of_peer)
        return &s->end->name;
    return s->end->established && !s->end->broken ? &s->end->peer->name : NULL;
}

/* ---- Bytes ---- */

static size_t room_of(const end *e) { return WINDOW - e->in_flight - e->peer->unread; }

static bool cannot_send(const end *e)
{
    return e->broken || e->output_ended || (e->connection->is_unix && e->peer->refuses_input);
}

ssize_t sley__sim_send(int fd, const struct iovec parts[], size_t count)
{
    end *e;
    int status = end_at(&e, fd);
    if (status < 0 || cannot_send(e))
        return status < 0 ? status : take_error(e, -EPIPE);
    size_t wanted = sley__parts_size(parts, count);
    size_t size = wanted < room_of(e) ? wanted : room_of(e);
    if (size == 0)
        return wanted ? -EAGAIN : 0;
    segment *s = malloc(sizeof *s + size);
    if (!s)
        return -ENOMEM;
    *s = (segment){.size = size};
    sley__parts_gather(s->bytes, parts, size);
    if (e->connection->is_unix) {
        receive(e->peer, s);
    } else {
        s->at = sley__sim->now + sley__sim_latency(faults_from(e));
        sley__list_push(&e->flight, &s->link);
        e->in_flight += size;
        schedule_next(e);
    }
    return (ssize_t)size;
}

/* Half of all reads are whole. Cuts within the first few bytes find the most faults in parsers. */
static size_t choose_size(const end *e, size_t most)
{
    enum { FEW = 8 };
    static const sley__sim_endpoint nowhere;
    if ((e->connection->is_unix ? sley__sim_faults(&nowhere, &nowhere) : faults_from(e->peer))
            ->whole_reads)
        return most;
    uint64_t choice = sley_sim_random(4);
    if (choice < 2)
        return most;
    return 1 + sley_sim_random(choice == 2 && most > FEW ? FEW : most);
}

ssize_t sley__sim_recv(int fd, void *buffer, size_t capacity)
{
    end *e;
    int status = end_at(&e, fd);
    if (status < 0 || capacity == 0)
        return status;
    if (e->unread == 0 && e->input_ended)
        return 0;
    if (e->unread == 0)
        return e->broken ? take_error(e, 0) : -EAGAIN;
    size_t size = choose_size(e, capacity < e->unread ? capacity : e->unread);
    for (size_t done = 0, piece; done < size; done += piece) {
        segment *s = first_of(&e->input);
        piece = s->size - s->taken < size - done ? s->size - s->taken : size - done;
        memcpy((char *)buffer + done, s->bytes + s->taken, piece);
        s->taken += piece;
        if (s->taken == s->size)
            free(sley__list_pop(&e->input));
    }
    e->unread -= size;
    sley__sim_mark_changed(e->peer->fd);
    return (ssize_t)size;
}

size_t sley__sim_undelivered(int fd)
{
    end *e;
    if (end_at(&e, fd) < 0 || e->broken)
        return 0;
    return e->connection->is_unix ? e->peer->unread : e->in_flight + !!(e->signals & FINISH);
}

int sley__sim_stream_events(const sley__sim_socket *s)
{
    const end *e = s->end;
    if (!e && !s->listening)
        return POLLHUP;
    if (!e)
        return sley__list_empty(&s->queue) ? 0 : POLLIN;
    if (e->broken)
        return POLLIN | POLLRDHUP | POLLOUT | POLLHUP | (e->error ? POLLERR : 0);
    int events = e->unread ? POLLIN : 0;
    if (e->input_ended)
        events |= POLLIN | POLLRDHUP | (cannot_send(e) ? POLLHUP : 0);
    if (e->established && (cannot_send(e) || room_of(e) >= ROOM_MARK))
        events |= POLLOUT;
    return events;
}
