/* The epoll back end: turns edge-triggered readiness into completions. */
#include "platform/io/backend.h"

#include "platform/io/clock.h"
#include "platform/io/counters.h"
#include "platform/io/socket.h"
#include "platform/linux/host/timespec.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { MAX_EVENTS = 256, MIN_WATCHES = 64 };
enum { FILE_EVENTS = POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM };

/* What is known of one descriptor number. It stays registered from its first request until it is
 * released, so a steady flow of input needs no epoll_ctl. */
typedef struct watch {
    sley__list polls; /* That are not yet due. */
    sley__request *receive;
    int fd;
    uint32_t interest; /* 0 if it is not registered. */
    bool readable;     /* There was an edge that no request has used up. */
    bool polled;       /* A poll has used up an edge, but perhaps not the input. */
    bool unusual;      /* An end, an error or urgent data: a short read may leave something. */
} watch;

typedef struct poller {
    sley__backend base;
    int epoll_fd;
    int timer_fd; /* The timeout of epoll_wait is coarse, and subject to timer slack. */
    sley_ns timer_deadline;
    sley__list sends;
    sley__list due;
    sley__link *last_of_batch; /* Those after it became due while the batch was served. */
    watch **watches;           /* By descriptor number. */
    size_t watch_count;
    struct epoll_event events[MAX_EVENTS];
} poller;

static poller *poller_of(sley__backend *backend)
{
    return sley__container_of(backend, poller, base);
}

static sley__request *request_of(sley__link *link)
{
    return sley__container_of(link, sley__request, link);
}

static int control(poller *p, int action, int fd, uint32_t events, void *tag)
{
    struct epoll_event event = {.events = events | (uint32_t)EPOLLET, .data.ptr = tag};
    sley__tls.counters.calls++;
    return epoll_ctl(p->epoll_fd, action, fd, &event) < 0 ? -errno : 0;
}

/* ---- Watches ---- */

static bool grow_watches(poller *p, size_t needed)
{
    size_t count = needed < MIN_WATCHES ? MIN_WATCHES : 2 * needed;
    watch **watches = (watch **)realloc((void *)p->watches, count * sizeof(watch *));
    if (!watches)
        return false;
    for (size_t fd = p->watch_count; fd < count; fd++)
        watches[fd] = NULL;
    p->watches = watches;
    p->watch_count = count;
    return true;
}

static watch *watch_for(poller *p, int fd)
{
    if ((size_t)fd >= p->watch_count && !grow_watches(p, (size_t)fd + 1))
        return NULL;
    watch *w = p->watches[fd];
    if (w)
        return w;
    w = calloc(1, sizeof *w);
    if (!w)
        return NULL;
    w->fd = fd;
    p->watches[fd] = w;
    return w;
}

/* The kernel then reports the present state as an edge. */
static int set_interest(poller *p, watch *w, uint32_t events)
{
    int status = control(p, w->interest ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, w->fd, events, w);
    /* A user's descriptor was closed before its release, and the number has been used again. */
    if (status == -ENOENT || status == -EEXIST)
        status = control(p, w->interest ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, w->fd, events, w);
    if (status == 0)
        w->interest = events | EPOLLERR | EPOLLHUP;
    return status;
}

static void poller_release(sley__backend *backend, int fd)
{
    poller *p = poller_of(backend);
    watch *w = (size_t)fd < p->watch_count ? p->watches[fd] : NULL;
    if (!w || !w->interest || w->receive || !sley__list_empty(&w->polls))
        return;
    /* Closing is not enough: a duplicate would keep the registration alive. */
    (void)control(p, EPOLL_CTL_DEL, fd, 0, NULL);
    w->interest = 0;
    w->polled = false;
    w->readable = false;
    w->unusual = false;
}

/* ---- Requests ---- */

static void make_due(poller *p, sley__request *request)
{
    if (request->due)
        return;
    request->due = true;
    sley__list_push(&p->due, &request->link);
}

static void remove_due(poller *p, sley__request *request)
{
    if (p->last_of_batch == &request->link)
        p->last_of_batch = request->link.prev;
    request->due = false;
    sley__list_remove(&p->due, &request->link);
}

static void make_poll_due(poller *p, sley__request *request, uint32_t events)
{
    request->events = (uint16_t)events;
    make_due(p, request);
}

static int poller_poll(sley__backend *backend, sley__request *request, bool drained)
{
    poller *p = poller_of(backend);
    /* The table would grow to fit any number that a user makes up. */
    if ((size_t)request->fd >= p->watch_count && !sley__fd_is_open(request->fd))
        return -EBADF;
    watch *w = watch_for(p, request->fd);
    if (!w)
        return -ENOMEM;
    if (!drained || !(w->interest & EPOLLIN) || w->readable || w->unusual) {
        int status = set_interest(p, w, w->interest | request->events);
        if (status == -EPERM) { /* A regular file, which is always ready. */
            make_poll_due(p, request, request->events & FILE_EVENTS);
            return 0;
        }
        if (status < 0)
            return status;
        w->readable = false;
        w->unusual = false;
    }
    w->polled |= request->events & POLLIN;
    sley__list_push(&w->polls, &request->link);
    return 0;
}

static int poller_receive(sley__backend *backend, sley__request *request)
{
    const uint32_t needed = EPOLLIN | EPOLLRDHUP | EPOLLPRI;
    poller *p = poller_of(backend);
    watch *w = watch_for(p, request->fd);
    if (!w)
        return -ENOMEM;
    int status = (w->interest & needed) == needed ? 0 : set_interest(p, w, w->interest | needed);
    if (status < 0)
        return status;
    w->receive = request;
    if (w->readable || w->unusual || w->polled)
        make_due(p, request);
    w->polled = false;
    return 0;
}

static void poller_send(sley__backend *backend, sley__request *request)
{
    sley__list_push(&poller_of(backend)->sends, &request->link);
}

static void poller_pause(sley__backend *backend, sley__request *request)
{
    make_due(poller_of(backend), request);
}

static void poller_cancel(sley__backend *backend, sley__request *request)
{
    poller *p = poller_of(backend);
    watch *w = p->watches[request->fd];
    if (request->due)
        remove_due(p, request);
    else if (request->kind == SLEY__REQUEST_POLL)
        sley__list_remove(&w->polls, &request->link);
    if (request->kind == SLEY__REQUEST_RECEIVE)
        w->receive = NULL;
}

/* ---- Waiting ---- */

/* Calls nobody, so that no event of the batch can go stale. */
static void note_event(poller *p, watch *w, uint32_t events)
{
    uint32_t wanted = 0;
    sley__list waiting = sley__list_take(&w->polls);
    while (!sley__list_empty(&waiting)) {
        sley__request *request = request_of(sley__list_pop(&waiting));
        uint32_t matched = events & (request->events | (uint32_t)(EPOLLERR | EPOLLHUP));
        wanted |= request->events;
        if (matched)
            make_poll_due(p, request, matched);
        else
            sley__list_push(&w->polls, &request->link);
    }
    if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR | EPOLLPRI))
        w->unusual = true;
    if (events & ~(uint32_t)EPOLLOUT) {
        w->readable = w->receive || !(wanted & EPOLLIN);
        if (w->receive)
            make_due(p, w->receive);
    }
    /* A datagram socket has an edge for every send. */
    if (events & EPOLLOUT & ~wanted)
        (void)set_interest(p, w, w->interest & ~(uint32_t)EPOLLOUT);
}

/* One read a tick, so that a flood on one socket starves no other. */
static void receive_once(poller *p, sley__request *request)
{
    watch *w = p->watches[request->fd];
    ssize_t size = -EAGAIN;
    if (!request->pausing) {
        size = sley__socket_recv(request->fd, p->base.scratch, SLEY__SCRATCH_SIZE);
        w->readable = size == SLEY__SCRATCH_SIZE || (size > 0 && w->unusual);
        if (size == -EAGAIN)
            return;
    }
    if (size <= 0) {
        w->receive = NULL;
        sley__request_end(&p->base, request, size);
        return;
    }
    if (w->readable)
        make_due(p, request);
    request->done(request, size, p->base.scratch);
}

static void serve_due(poller *p)
{
    p->last_of_batch = p->due.last;
    while (p->last_of_batch) {
        sley__request *request = request_of(p->due.first);
        remove_due(p, request);
        if (request->kind == SLEY__REQUEST_RECEIVE)
            receive_once(p, request);
        else /* No events: those asked for are none that a regular file can have. */
            sley__request_end(&p->base, request, request->events ? request->events : -EINVAL);
    }
}

/* A timer that is set too early costs one early return, which is cheaper than moving it often. */
static void wake_by(poller *p, sley_ns deadline)
{
    if (deadline >= p->timer_deadline)
        return;
    struct itimerspec when = {.it_value = sley__timespec(deadline)};
    sley__tls.counters.calls++;
    (void)timerfd_settime(p->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
    p->timer_deadline = deadline;
}

static void poller_submit(sley__backend *backend)
{
    (void)sley__backend_make_sends(backend, &poller_of(backend)->sends);
}

static void poller_wait(sley__backend *backend, sley_ns deadline)
{
    poller *p = poller_of(backend);
    bool block =
        sley__backend_make_sends(backend, &p->sends) && deadline > 0 && sley__list_empty(&p->due);
    if (block)
        wake_by(p, deadline);
    else if (!sley__backend_busy(backend))
        return;
    sley__tls.counters.calls++;
    int count = epoll_wait(p->epoll_fd, p->events, MAX_EVENTS, block ? -1 : 0);
    for (int i = 0; i < count; i++) {
        void *tag = p->events[i].data.ptr;
        if (tag == &p->timer_fd)
            p->timer_deadline = SLEY_FOREVER;
        else if (tag != &backend->wake_fd)
            note_event(p, tag, p->events[i].events);
    }
    serve_due(p);
}

static int poller_expose(sley__backend *backend, int bell_fd)
{
    (void)bell_fd;
    return poller_of(backend)->epoll_fd;
}

static bool poller_due(sley__backend *backend)
{
    const poller *p = poller_of(backend);
    return !sley__list_empty(&p->due) || !sley__list_empty(&p->sends);
}

/* ---- Opening and closing ---- */

static void poller_close(sley__backend *backend)
{
    poller *p = poller_of(backend);
    for (size_t fd = 0; fd < p->watch_count; fd++)
        free(p->watches[fd]);
    free((void *)p->watches);
    if (p->timer_fd >= 0)
        sley__fd_close(p->timer_fd);
    if (p->epoll_fd >= 0)
        sley__fd_close(p->epoll_fd);
    sley__backend_deinit(backend);
    free(p);
}

static int open_descriptors(poller *p)
{
    int status = sley__backend_init(&p->base, &sley__epoll_class);
    if (status < 0)
        return status;
    p->epoll_fd = sley__fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (p->epoll_fd < 0)
        return p->epoll_fd;
    p->timer_fd = sley__fd_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    if (p->timer_fd < 0)
        return p->timer_fd;
    status = control(p, EPOLL_CTL_ADD, p->timer_fd, EPOLLIN, &p->timer_fd);
    if (status < 0)
        return status;
    return control(p, EPOLL_CTL_ADD, p->base.wake_fd, EPOLLIN, &p->base.wake_fd);
}

static int poller_open(sley__backend **out)
{
    poller *p = malloc(sizeof *p);
    if (!p)
        return -ENOMEM;
    memset(p, 0, offsetof(poller, events)); /* The array is committed as it is used. */
    p->epoll_fd = -1;
    p->timer_fd = -1;
    p->timer_deadline = SLEY_FOREVER;
    int status = open_descriptors(p);
    if (status < 0)
        poller_close(&p->base);
    else
        *out = &p->base;
    return status;
}

const sley__backend_class sley__epoll_class = {
    .name = "epoll",
    .open = poller_open,
    .close = poller_close,
    .poll = poller_poll,
    .receive = poller_receive,
    .send = poller_send,
    .pause = poller_pause,
    .cancel = poller_cancel,
    .release = poller_release,
    .submit = poller_submit,
    .wait = poller_wait,
    .expose = poller_expose,
    .due = poller_due,
};
