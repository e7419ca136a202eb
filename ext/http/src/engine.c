/* Drives libcurl's multi handles on each loop. */
#include "transfer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SPARE_HANDLES = 64, SPARE_CONNECTIONS = 64 };

#define RETRY_PAUSE SLEY_MS(10)

typedef struct watched {
    sley_watch *watch;
    int events;
    bool lapsed; /* The kernel would not watch it. */
} watched;

/* libcurl asks for watches only while it has transfers, so an idle engine is no work. */
typedef struct sley__http_engine {
    CURLM *multi;
    sley_alarm timeout, retry;
    watched *watches; /* By descriptor. */
    size_t watch_count;
    long transfers, most_transfers;
    /* Easy handles, which keep their buffers and TLS sessions. */
    CURL *spare[SPARE_HANDLES];
    size_t spare_count;
} engine;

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
    (void)curl_multi_socket_action(e->multi, fd, events, &count);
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

static void retry_lapsed(void *arg);

static void retry_later(engine *e, size_t fd)
{
    e->watches[fd].lapsed = true;
    sley_alarm_set(&e->retry, sley_now() + RETRY_PAUSE, retry_lapsed, e);
}

static void retry_lapsed(void *arg)
{
    engine *e = arg;
    for (size_t fd = 0; fd < e->watch_count; fd++) {
        watched *w = &e->watches[fd];
        if (!w->lapsed)
            continue;
        w->lapsed = false;
        if (sley_watch_modify(w->watch, w->events) < 0) {
            retry_later(e, fd);
            act(e, (curl_socket_t)fd, CURL_CSELECT_IN | CURL_CSELECT_OUT);
        }
    }
}

/* Told of an error, libcurl would drop what is still unread. Its own calls find the error later. */
static void on_ready(int fd, int events, void *e)
{
    if (events == POLLNVAL)
        retry_later(e, (size_t)fd);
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

static int watch(engine *e, int fd, int events)
{
    if ((size_t)fd >= e->watch_count) {
        size_t count = 2 * (size_t)fd + 1;
        watched *watches = reallocarray(e->watches, count, sizeof *watches);
        if (!watches)
            return -ENOMEM;
        memset(watches + e->watch_count, 0, (count - e->watch_count) * sizeof *watches);
        e->watches = watches;
        e->watch_count = count;
    }
    watched *w = &e->watches[fd];
    w->events = events;
    return w->watch ? sley_watch_modify(w->watch, events)
                    : sley_watch_create(&w->watch, fd, events, on_ready, e);
}

/* It reports no failure to libcurl, which would give up every transfer. */
static int set_socket(CURL *easy, curl_socket_t fd, int what, void *e, void *unused)
{
    (void)unused;
    if (what == CURL_POLL_REMOVE) {
        unwatch(e, fd);
        return 0;
    }
    int status =
        watch(e, fd, (what & CURL_POLL_IN ? POLLIN : 0) | (what & CURL_POLL_OUT ? POLLOUT : 0));
    if (status < 0 && transfer_of(easy))
        sley__http_fail(transfer_of(easy), status, "cannot watch the connection");
    return 0;
}

/* libcurl's own sockets would be inherited by child processes. */
static curl_socket_t open_socket(void *t, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    int error = errno;
    if (fd < 0 && (error == EMFILE || error == ENFILE))
        sley__http_fail(t, -error, "cannot open a socket: %s", sley_strerror(-error));
    return fd;
}

/* CURL_POLL_REMOVE may come only after this. */
static int close_socket(void *e, curl_socket_t fd)
{
    unwatch(e, fd);
    return close(fd);
}

/* ---- The engine's life ---- */

static void close_engine(void *arg)
{
    engine *e = arg;
    while (e->spare_count > 0)
        curl_easy_cleanup(e->spare[--e->spare_count]);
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
static engine *this_engine(bool http2)
{
    static const sley_local_class classes[] = {{sizeof(engine), close_engine},
                                               {sizeof(engine), close_engine}};
    engine *e = sley_loop_local(&classes[http2]);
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

/* ---- Transfers ---- */

static int set_defaults(sley__http_transfer *t)
{
    sley__http_set(t, CURLOPT_NOSIGNAL, 1L);
    /* A cancel leaves getaddrinfo() to end on its own thread, rather than wait for it. */
    sley__http_set(t, CURLOPT_QUICK_EXIT, 1L);
    sley__http_set(t, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    sley__http_set(t, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    sley__http_set(t, CURLOPT_CLOSESOCKETDATA, t->engine);
    sley__http_set(t, CURLOPT_DEFAULT_PROTOCOL, "https");
    sley__http_set(t, CURLOPT_PROTOCOLS_STR, "http,https"); /* This holds for redirects too. */
    sley__http_set(t, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    sley__http_set(t, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    return sley__http_set(t, CURLOPT_ACCEPT_ENCODING, "");
}

/* A reset and the defaults cost a tenth of a small request, so they are spared where possible. */
static bool make_spare(sley__http_transfer *t)
{
    if (t->customised) {
        curl_easy_reset(t->easy);
        return set_defaults(t) == 0;
    }
    sley__http_set(t, CURLOPT_HTTPHEADER, (struct curl_slist *)NULL);
    return sley__http_set(t, CURLOPT_ERRORBUFFER, (char *)NULL) == 0;
}

int sley__http_acquire(sley__http_transfer *t)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise);
    t->http2 = has_http2 && sley__http_wants_http2(t->request);
    engine *e = t->engine = this_engine(t->http2);
    bool is_new = e && e->spare_count == 0;
    if (e)
        t->easy = is_new ? curl_easy_init() : e->spare[--e->spare_count];
    if (!e || !t->easy)
        return sley__http_fail(t, -ENOMEM, "libcurl cannot be set up");
    /* libcurl's own limit shrinks with the transfers, and would close a burst's connections. */
    if (++e->transfers > e->most_transfers) {
        e->most_transfers = e->transfers;
        curl_multi_setopt(e->multi, CURLMOPT_MAXCONNECTS, e->transfers + SPARE_CONNECTIONS);
    }
    if (is_new)
        set_defaults(t);
    sley__http_set(t, CURLOPT_PRIVATE, (void *)t);
    sley__http_set(t, CURLOPT_ERRORBUFFER, t->curl_why);
    return sley__http_set(t, CURLOPT_OPENSOCKETDATA, t);
}

int sley__http_begin(sley__http_transfer *t)
{
    CURLMcode code = curl_multi_add_handle(t->engine->multi, t->easy);
    if (code == CURLM_OK)
        return 0;
    return sley__http_fail(t, code == CURLM_OUT_OF_MEMORY ? -ENOMEM : -EIO, "%s",
                           curl_multi_strerror(code));
}

void sley__http_resume(sley__http_transfer *t, int direction)
{
    if (!(t->paused & direction) || t->ended || t->error)
        return;
    t->paused &= ~direction;
    t->resuming = true;
    sley__http_check(t, curl_easy_pause(t->easy, t->paused));
    t->resuming = false;
}

void sley__http_release(sley__http_transfer *t)
{
    engine *e = t->engine;
    if (!t->easy)
        return;
    e->transfers--;
    curl_multi_remove_handle(e->multi, t->easy);
    /* A reset keeps cookies and the like, which the user may have turned on. */
    if (!t->request->prepare && !t->error && e->spare_count < SPARE_HANDLES && make_spare(t))
        e->spare[e->spare_count++] = t->easy;
    else
        curl_easy_cleanup(t->easy);
    curl_slist_free_all(t->header_list);
}
