/* A c-ares channel whose sockets the loop watches. */
#include "channel.h"

#include <stdlib.h>

/* c-ares doubles its wait with each round. */
enum { TRIES = 4, FIRST_WAITS_IN_TIMEOUT = 5, LONGEST_FIRST_WAIT_MS = 5000 };
/* The largest UDP reply that crosses the Internet unfragmented. */
enum { UDP_REPLY_SIZE = 1232 };

/* ---- Sockets ---- */

typedef struct sley__dns_socket {
    struct sley__dns_socket *next;
    int fd;
    sley_watch *watch;
    int wanted; /* The events that c-ares has asked for. */
    bool full;  /* A send has found no room. Newer releases keep the datagram, but ask for no
                   POLLOUT. */
} watched;

/* Gives the link that points to the socket, or the one at the end of the list. */
static watched **link_to(sley__dns_channel *c, int fd)
{
    watched **link = &c->sockets;
    while (*link && (*link)->fd != fd)
        link = &(*link)->next;
    return link;
}

static int update_watch(const watched *w)
{
    return sley_watch_modify(w->watch, w->wanted | (w->full ? POLLOUT : 0));
}

static void note_full(sley__dns_channel *c, int fd, bool full)
{
    watched *w = *link_to(c, fd);
    if (!w || !w->watch || w->full == full)
        return;
    w->full = full;
    int status = update_watch(w);
    if (status < 0)
        c->error = status;
}

static void on_ready(int fd, int events, void *arg)
{
    sley__dns_channel *c = arg;
    if (events == POLLNVAL) /* The watch has lapsed, so a timeout is not the server's doing. */
        c->error = -ENOMEM;
    if (events & POLLOUT)
        note_full(c, fd, false);
    ares_process_fd(c->ares, events & ~POLLOUT ? (ares_socket_t)fd : ARES_SOCKET_BAD,
                    events & POLLOUT ? (ares_socket_t)fd : ARES_SOCKET_BAD);
    c->processed(c->arg);
}

static int set_events(sley__dns_channel *c, int fd, int events)
{
    watched **link = link_to(c, fd), *w = *link;
    if (w && events && w->watch) {
        w->wanted = events;
        return update_watch(w);
    }
    if (w) {
        *link = w->next;
        sley_watch_destroy(w->watch);
        free(w);
    }
    if (!events)
        return 0;
    w = malloc(sizeof *w);
    if (!w)
        return -ENOMEM;
    *w = (watched){.next = c->sockets, .fd = fd, .wanted = events};
    c->sockets = w;
    return sley_watch_create(&w->watch, fd, events, on_ready, c);
}

/* c-ares asks for neither before it closes a socket. */
static void on_socket_state(void *arg, ares_socket_t fd, int readable, int writable)
{
    sley__dns_channel *c = arg;
    int status = set_events(c, (int)fd, (readable ? POLLIN : 0) | (writable ? POLLOUT : 0));
    if (status < 0)
        c->error = status;
}

/* c-ares would blame the server. */
static ssize_t noting_shortage(sley__dns_channel *c, ssize_t result)
{
    int shortage = result < 0 ? sley__dns_shortage() : 0;
    if (shortage)
        c->error = shortage;
    return result;
}

/* c-ares 1.18 writes to TCP with writev(), which can raise SIGPIPE. To replace that call, all
 * five must be given. */
static ares_ssize_t send_to_server(ares_socket_t fd, const struct iovec *parts, int n, void *arg)
{
    ssize_t sent = noting_shortage(arg, sley__dns_socket_send((int)fd, parts, n));
    if (sent < 0 && sley__dns_would_block()) {
        note_full(arg, (int)fd, true);
        sley__dns_pretend_to_block();
    }
    return sent;
}

static ares_socket_t open_socket(int family, int type, int protocol, void *arg)
{
    return (ares_socket_t)noting_shortage(arg, sley__dns_socket_open(family, type, protocol));
}

static int close_socket(ares_socket_t fd, void *arg)
{
    (void)arg;
    return sley__dns_socket_close((int)fd);
}

static int connect_socket(ares_socket_t fd, const struct sockaddr *to, ares_socklen_t size,
                          void *arg)
{
    return (int)noting_shortage(arg, connect(fd, to, size));
}

static bool is_format_error(const unsigned char *reply, ssize_t size)
{
    enum { HEADER_SIZE = 12, IS_REPLY = 0x80, CODE = 0x0f, FORMERR = 1 };
    return size >= HEADER_SIZE && (reply[2] & IS_REPLY) && (reply[3] & CODE) == FORMERR;
}

/* A server without EDNS answers FORMERR, which c-ares must not see: 1.18 repeats only one query of
 * a channel, and every release ignores an error that does not quote the question. Only datagrams
 * are received with a `from`. */
static ares_ssize_t receive(ares_socket_t fd, void *buffer, size_t cap, int flags,
                            struct sockaddr *from, ares_socklen_t *from_size, void *arg)
{
    (void)flags; /* c-ares sets none. */
    sley__dns_channel *c = arg;
    ssize_t size =
        noting_shortage(c, sley__dns_socket_receive((int)fd, buffer, cap, from, from_size));
    if (!from || c->edns == SLEY__EDNS_OFF || !is_format_error(buffer, size))
        return size;
    c->edns = SLEY__EDNS_REFUSED;
    sley__dns_pretend_to_block();
    return -1;
}

/* ---- The channel ---- */

int sley__dns_channel_open(sley__dns_channel *c, sley__dns_servers *servers, sley_ns timeout)
{
    static const struct ares_socket_functions calls = {open_socket, close_socket, connect_socket,
                                                       receive, send_to_server};
    sley__dns_start_ares();
    sley_ns wait_ms = timeout / SLEY_MS(FIRST_WAITS_IN_TIMEOUT) + 1;
    bool capped = wait_ms > LONGEST_FIRST_WAIT_MS;
    struct ares_options options = {.flags = c->edns == SLEY__EDNS_ON ? ARES_FLAG_EDNS : 0,
                                   .ednspsz = UDP_REPLY_SIZE,
                                   .timeout = capped ? LONGEST_FIRST_WAIT_MS : (int)wait_ms,
                                   .tries = TRIES,
                                   .sock_state_cb = on_socket_state,
                                   .sock_state_cb_data = c};
    int chosen = ARES_OPT_FLAGS | ARES_OPT_EDNSPSZ | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
                 ARES_OPT_SOCK_STATE_CB | (servers->count ? ARES_OPT_NOROTATE : 0);
#ifdef ARES_OPT_QUERY_CACHE /* Newer releases cache answers, unless they are given a time of 0. */
    chosen |= ARES_OPT_QUERY_CACHE;
#endif
    int status = ares_init_options(&c->ares, &options, chosen);
    if (status != ARES_SUCCESS) {
        c->ares = NULL;
        return status;
    }
    ares_set_socket_functions(c->ares, &calls, c);
    for (size_t i = 1; i < servers->count; i++)
        servers->nodes[i - 1].next = &servers->nodes[i];
    return servers->count ? ares_set_servers_ports(c->ares, servers->nodes) : ARES_SUCCESS;
}

void sley__dns_channel_close(sley__dns_channel *c)
{
    if (c->ares)
        ares_destroy(c->ares);
}
