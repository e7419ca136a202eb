/* Drives one of libcurl's multi handles on a loop. */
#include "engine.h"

#include <stdlib.h>
#include <string.h>

#define RETRY_PAUSE SLEY_MS(10)

typedef sley__http_engine engine;

typedef struct sley__http_watched {
    sley_watch *watch;
    int events;
    bool lapsed; /* It has no watch yet, or the kernel would not go on with that. */
    /* Two kinds of descriptor are never closed without notice, so their watches are only paused
     * between transfers: the one by which newer releases wake the multi handle, and a connection on
     * which the server has answered. */
    bool wakes_multi;
    sley__http_connection *connection;
    const sley__http_transfer *held_by; /* While this is set, input is not watched for. */
} watched;

/* NULL for the handles that libcurl makes for itself. */
static sley__http_transfer *transfer_of(CURL *easy)
{
    char *transfer = NULL;
    (void)curl_easy_getinfo(easy, CURLINFO_PRIVATE, &transfer);
    return (void *)transfer;
}

static void act(engine *e, curl_socket_t fd, int events)
{
    int count;
    e->acting = true;
    (void)curl_multi_socket_action(e->multi, fd, events, &count);
    e->acting = false;
    for (CURLMsg *message; (message = curl_multi_info_read(e->multi, &count));) {
        sley__http_transfer *t = transfer_of(message->easy_handle);
        t->ended = true;
        sley__http_check(t, message->data.result);
        sley_event_set(&t->changed, 0);
    }
}

/* ---- Time ---- */

static void on_timeout(void *e) { act(e, CURL_SOCKET_TIMEOUT, 0); }

static int set_timeout(CURLM *multi, long ms, void *arg)
{
    (void)multi;
    engine *e = arg;
    if (ms < 0)
        sley_alarm_clear(&e->timeout);
    else
        sley_alarm_set(&e->timeout, ms ? sley_now() + SLEY_MS(ms) : 0, on_timeout, e);
    return 0;
}

/* ---- Sockets ---- */

static void on_ready(int fd, int events, void *e);
static void retry_lapsed(void *arg);

static int apply(engine *e, int fd)
{
    watched *w = &e->watches[fd];
    int events = w->held_by ? w->events & ~POLLIN : w->events;
    return w->watch ? sley_watch_modify(w->watch, events)
                    : sley_watch_create(&w->watch, fd, events, on_ready, e);
}

static void retry_at(engine *e, int fd, sley_ns when)
{
    e->watches[fd].lapsed = true;
    sley_alarm_set(&e->retry, when, retry_lapsed, e);
}

static void retry_lapsed(void *arg)
{
    engine *e = arg;
    for (int fd = 0; (size_t)fd < e->watch_count; fd++) {
        if (!e->watches[fd].lapsed)
            continue;
        e->watches[fd].lapsed = false;
        if (apply(e, fd) < 0) {
            retry_at(e, fd, sley_now() + RETRY_PAUSE);
            act(e, fd, CURL_CSELECT_IN | CURL_CSELECT_OUT);
        }
    }
}

/* Told of an error, libcurl would drop what is still unread. Its own calls find the error later. */
static void on_ready(int fd, int events, void *e)
{
    if (events == POLLNVAL)
        retry_at(e, fd, sley_now() + RETRY_PAUSE);
    if (events & (POLLERR | POLLHUP | POLLNVAL))
        events |= POLLIN | POLLOUT;
    act(e, fd, (events & POLLIN ? CURL_CSELECT_IN : 0) | (events & POLLOUT ? CURL_CSELECT_OUT : 0));
}

static void unwatch(engine *e, int fd)
{
    if ((size_t)fd < e->watch_count) {
        watched *w = &e->watches[fd];
        sley_watch_destroy(w->watch);
        *w = (watched){.connection = w->connection};
    }
}

/* NULL if there is no memory. */
static watched *entry_for(engine *e, int fd)
{
    if ((size_t)fd >= e->watch_count) {
        size_t count = 2 * (size_t)fd + 1;
        watched *watches = realloc(e->watches, count * sizeof *watches);
        if (!watches)
            return NULL;
        memset(watches + e->watch_count, 0, (count - e->watch_count) * sizeof *watches);
        e->watches = watches;
        e->watch_count = count;
    }
    return &e->watches[fd];
}

static int watch(engine *e, int fd, int events)
{
    watched *w = entry_for(e, fd);
    if (!w)
        return -ENOMEM;
    w->events = events;
    w->wakes_multi |= e->adding; /* No transfer has opened anything by then. */
    if (w->watch || e->acting)
        return apply(e, fd);
    /* A watch that is made in the caller's strand would tie that to this thread while it lasts. */
    retry_at(e, fd, 0);
    return 0;
}

static void stop_watching(engine *e, int fd)
{
    if ((size_t)fd >= e->watch_count)
        return;
    const watched *w = &e->watches[fd];
    if (w->watch && ((w->connection && w->connection->version) || w->wakes_multi))
        (void)watch(e, fd, 0);
    else
        unwatch(e, fd);
}

/* It reports no failure to libcurl, which would give up every transfer. */
static int set_socket(CURL *easy, curl_socket_t socket, int what, void *e, void *unused)
{
    (void)unused;
    int fd = (int)socket;
    if (what == CURL_POLL_REMOVE) {
        stop_watching(e, fd);
        return 0;
    }
    int status =
        watch(e, fd, (what & CURL_POLL_IN ? POLLIN : 0) | (what & CURL_POLL_OUT ? POLLOUT : 0));
    if (status < 0 && transfer_of(easy))
        sley__http_fail(transfer_of(easy), status, "cannot watch the connection");
    return 0;
}

/* ---- Connections ---- */

/* A simulated transfer has no engine, and so no connection. */
static sley__http_connection *connection_of(const engine *e, int fd)
{
    return e && (size_t)fd < e->watch_count ? e->watches[fd].connection : NULL;
}

static void forget_socket(engine *e, int fd)
{
    if (connection_of(e, fd)) {
        sley__http_connections_remove(&e->connections, e->watches[fd].connection);
        e->watches[fd].connection = NULL;
    }
    unwatch(e, fd);
}

static int adopt_socket(engine *e, int fd, const struct curl_sockaddr *peer)
{
    watched *w = entry_for(e, fd);
    if (!w)
        return -ENOMEM;
    /* libcurl 7.88 closes a socket that is still connecting without notice. If that had the same
     * number, libcurl may take this one to be watched already. */
    int events = w->events;
    forget_socket(e, fd);
    w->connection = sley__http_connections_add(&e->connections, fd, peer);
    if (!w->connection)
        return -ENOMEM;
    return events ? watch(e, fd, events) : 0;
}

curl_socket_t sley__http_open_socket(void *transfer, curlsocktype purpose,
                                     struct curl_sockaddr *address)
{
    (void)purpose;
    sley__http_transfer *t = transfer;
    int fd = sley__http_socket_open(address);
    int error = fd < 0 ? fd : adopt_socket(t->engine, fd, address);
    if (error == 0)
        return fd;
    if (fd >= 0)
        (void)sley__http_close_socket(t->engine, fd);
    /* After other errors, such as a family that the machine lacks, the next address may work. */
    if (fd >= 0 || error == -EMFILE || error == -ENFILE || error == -ENOMEM)
        sley__http_fail_unreached(t, error, "a socket cannot be opened");
    return CURL_SOCKET_BAD;
}

/* CURL_POLL_REMOVE may come only after this. */
int sley__http_close_socket(void *e, curl_socket_t fd)
{
    forget_socket(e, (int)fd);
    return sley__http_socket_close((int)fd);
}

static void set_holder(engine *e, int fd, const sley__http_transfer *holder)
{
    watched *w = &e->watches[fd];
    w->held_by = holder;
    if (w->watch && w->events & POLLIN && apply(e, fd) < 0)
        retry_at(e, fd, 0);
}

bool sley__http_shut_if_stale(sley__http_transfer *t, int local_port, const char *ip, int port)
{
    engine *e = t->engine;
    t->socket = sley__http_connections_find(&e->connections, local_port, ip, port);
    curl_socket_t named;
    if (t->socket < 0 && sley__http_libcurl.names_socket && /* A Unix socket has no ports. */
        curl_easy_getinfo(t->easy, CURLINFO_ACTIVESOCKET, &named) == CURLE_OK)
        t->socket = (int)named;
    const sley__http_connection *c = connection_of(e, t->socket);
    if (c && e->watches[t->socket].held_by)
        set_holder(e, t->socket, NULL); /* The last transfer on it ended while its sink waited. */
    bool shared = c && c->version == 2 && e->watches[t->socket].events;
    return c && !shared && sley__http_connection_shut_if_stale(c);
}

void sley__http_note_version(sley__http_transfer *t, int version)
{
    sley__http_connection *c = connection_of(t->engine, t->socket);
    if (c)
        c->version = version;
}

void sley__http_hold_input(sley__http_transfer *t, bool hold)
{
    engine *e = t->engine;
    const sley__http_connection *c = connection_of(e, t->socket);
    if (c && c->version == 1 && (hold || e->watches[t->socket].held_by == t))
        set_holder(e, t->socket, hold ? t : NULL);
}

/* ---- The engine's life ---- */

void sley__http_engine_destroy(engine *e)
{
    for (size_t fd = 0; fd < e->watch_count; fd++)
        forget_socket(e, (int)fd);
    while (e->spare_count > 0)
        curl_easy_cleanup(e->spare[--e->spare_count].easy);
    if (e->multi)
        curl_multi_cleanup(e->multi);
    sley_alarm_clear(&e->timeout);
    sley_alarm_clear(&e->retry);
    free(e->watches);
    free(e->trust);
    free(e);
}

/* From 8.20, libcurl looks names up on 20 threads, which it joins at its clean-up. A look-up that
 * was cancelled keeps its thread, so it would hold up other look-ups, and the loop's close.
 * Older headers lack the names of these options, and older releases refuse them. */
static void let_lookups_run_alone(CURLM *multi)
{
    enum { RESOLVE_THREADS_MAX = CURLOPTTYPE_LONG + 20, QUICK_EXIT = CURLOPTTYPE_LONG + 21 };
    (void)curl_multi_setopt(multi, (CURLMoption)RESOLVE_THREADS_MAX, (long)INT32_MAX);
    (void)curl_multi_setopt(multi, (CURLMoption)QUICK_EXIT, 1L);
}

engine *sley__http_engine_create(const sley__http_authorities *authorities, bool http2)
{
    engine *e = calloc(1, sizeof *e);
    if (!e)
        return NULL;
    e->http2 = http2;
    e->trust = sley__http_trust_create(authorities);
    e->multi = e->trust ? curl_multi_init() : NULL;
    if (!e->multi) {
        sley__http_engine_destroy(e);
        return NULL;
    }
    if (!sley__http_libcurl.multiplexes_safely)
        curl_multi_setopt(e->multi, CURLMOPT_PIPELINING, (long)CURLPIPE_NOTHING);
    let_lookups_run_alone(e->multi);
    curl_multi_setopt(e->multi, CURLMOPT_SOCKETFUNCTION, set_socket);
    curl_multi_setopt(e->multi, CURLMOPT_SOCKETDATA, e);
    curl_multi_setopt(e->multi, CURLMOPT_TIMERFUNCTION, set_timeout);
    curl_multi_setopt(e->multi, CURLMOPT_TIMERDATA, e);
    return e;
}

CURLMcode sley__http_engine_add(engine *e, CURL *easy)
{
    e->adding = true;
    CURLMcode code = curl_multi_add_handle(e->multi, easy);
    e->adding = false;
    return code;
}
