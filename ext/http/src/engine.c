/* Drives libcurl's multi handles on each loop. */
#include "engine.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RETRY_PAUSE SLEY_MS(10)

typedef sley__http_engine engine;

typedef struct sley__http_watched {
    sley_watch *watch;
    int events;
    bool lapsed; /* It has no watch yet, or the kernel would not go on with that. */
    /* It is not closed unannounced, so its watch is only paused between transfers. Such are the
     * sockets of connections, and the multi handle's own descriptor, by which newer releases wake
     * it. Those of a resolver are not. */
    bool lasting;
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
    return w->watch ? sley_watch_modify(w->watch, w->events)
                    : sley_watch_create(&w->watch, fd, w->events, on_ready, e);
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
        sley_watch_destroy(e->watches[fd].watch);
        e->watches[fd] = (watched){0};
    }
}

/* NULL if there is no memory. */
static watched *entry_for(engine *e, int fd)
{
    if ((size_t)fd >= e->watch_count) {
        size_t count = 2 * (size_t)fd + 1;
        watched *watches = reallocarray(e->watches, count, sizeof *watches);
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
    w->lasting |= e->adding; /* No transfer has opened anything by then. */
    if (w->watch || e->acting)
        return apply(e, fd);
    /* A watch that is made in the caller's strand would tie that to this thread while it lasts. */
    retry_at(e, fd, 0);
    return 0;
}

static void stop_watching(engine *e, int fd)
{
    if ((size_t)fd < e->watch_count && e->watches[fd].lasting && e->watches[fd].watch)
        (void)watch(e, fd, 0);
    else
        unwatch(e, fd);
}

/* It reports no failure to libcurl, which would give up every transfer. */
static int set_socket(CURL *easy, curl_socket_t fd, int what, void *e, void *unused)
{
    (void)unused;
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

/* libcurl's own sockets would be inherited by child processes. */
curl_socket_t sley__http_open_socket(void *transfer, curlsocktype purpose,
                                     struct curl_sockaddr *address)
{
    (void)purpose;
    sley__http_transfer *t = transfer;
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    int error = errno;
    if (fd < 0 && (error == EMFILE || error == ENFILE))
        sley__http_fail(t, -error, "cannot open a socket: %s", sley_strerror(-error));
    watched *w = fd < 0 ? NULL : entry_for(t->engine, fd);
    if (w)
        w->lasting = true;
    return fd;
}

/* CURL_POLL_REMOVE may come only after this. */
int sley__http_close_socket(void *e, curl_socket_t fd)
{
    unwatch(e, fd);
    return close(fd);
}

/* ---- The engine's life ---- */

static void close_engine(void *arg)
{
    engine *e = arg;
    for (size_t fd = 0; fd < e->watch_count; fd++)
        unwatch(e, (int)fd);
    while (e->spare_count > 0)
        curl_easy_cleanup(e->spare[--e->spare_count].easy);
    if (e->multi)
        curl_multi_cleanup(e->multi);
    sley_alarm_clear(&e->timeout);
    sley_alarm_clear(&e->retry);
    free(e->watches);
}

static CURLcode initialised;
static bool has_http2;

static void initialise(void)
{
    initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
    has_http2 = curl_version_info(CURLVERSION_NOW)->features & CURL_VERSION_HTTP2;
}

/* Each version has its own. Once a host has an HTTP/2 connection, libcurl 7.88 also shares the busy
 * HTTP/1.1 connections beside it, and requests get each other's responses. */
engine *sley__http_this_engine(bool *http2)
{
    static const sley_local_class classes[] = {{sizeof(engine), close_engine},
                                               {sizeof(engine), close_engine}};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise);
    *http2 = *http2 && has_http2;
    engine *e = sley_loop_local(&classes[*http2]);
    if (!e || e->multi)
        return e;
    e->multi = initialised == CURLE_OK ? curl_multi_init() : NULL;
    if (!e->multi)
        return NULL;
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
