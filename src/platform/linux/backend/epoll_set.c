/* Carries out polls and receives with edge-triggered epoll. */
#include "platform/linux/backend/common.h"

#include "platform/io/descriptor.h"

#include <stdlib.h>

enum { FILE_EVENTS = POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM };

/* An event carries its descriptor, and this flag if that is a waker. */
#define WAKER (UINT64_C(1) << 32)

/* A descriptor stays registered from its first request until it is released, so a steady flow of
 * input needs no epoll_ctl. Its `interest` is 0 unless it is registered. */
typedef sley__fd_entry entry;

static int control(const sley__epoll_set *set, int action, int fd, uint32_t events, uint64_t flag)
{
    struct epoll_event event = {.events = events | (uint32_t)EPOLLET,
                                .data.u64 = (uint32_t)fd | flag};
    sley__tls.counters.calls++;
    return epoll_ctl(set->fd, action, fd, &event) < 0 ? -errno : 0;
}

int sley__epoll_set_open(sley__epoll_set *set, sley__backend *backend)
{
    *set = (sley__epoll_set){.backend = backend, .fd = sley__fd_own(epoll_create1(EPOLL_CLOEXEC))};
    return set->fd < 0 ? set->fd : 0;
}

void sley__epoll_set_close(sley__epoll_set *set)
{
    free(set->requests.entries);
    sley__close_if_open(set->fd);
}

/* ---- Descriptors ---- */

bool sley__epoll_set_has(const sley__epoll_set *set, int fd)
{
    return (size_t)fd < set->requests.entry_count && set->requests.entries[fd].interest;
}

/* The kernel then reports the present state as an edge. */
static int set_interest(sley__epoll_set *set, int fd, uint32_t events)
{
    entry *e = &set->requests.entries[fd];
    int status = control(set, e->interest ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, events, 0);
    /* A user's descriptor was closed before its release, and the number has been used again. */
    if (status == -ENOENT || status == -EEXIST)
        status = control(set, e->interest ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd, events, 0);
    if (status == 0) {
        set->registered += !e->interest;
        e->interest = events | EPOLLERR | EPOLLHUP;
    }
    return status;
}

void sley__epoll_set_release(sley__epoll_set *set, int fd)
{
    entry *e = sley__epoll_set_has(set, fd) ? &set->requests.entries[fd] : NULL;
    if (!e || !sley__fd_entry_is_idle(e))
        return;
    /* Closing is not enough: a duplicate would keep the registration alive. */
    (void)control(set, EPOLL_CTL_DEL, fd, 0, 0);
    set->registered--;
    *e = (entry){0};
}

int sley__epoll_set_add_waker(sley__epoll_set *set, int fd)
{
    set->registered++;
    return control(set, EPOLL_CTL_ADD, fd, EPOLLIN, WAKER);
}

/* ---- Requests ---- */

int sley__epoll_set_poll(sley__epoll_set *set, sley__request *request, bool would_block)
{
    /* Without this check, the table would grow to fit any number that a user makes up. */
    if ((size_t)request->fd >= set->requests.entry_room && !sley__fd_is_open(request->fd))
        return -EBADF;
    entry *e = sley__readiness_entry(&set->requests, request->fd);
    if (!e)
        return -ENOMEM;
    if (!would_block || !(e->interest & EPOLLIN) || e->readable || e->unusual) {
        int status = set_interest(set, request->fd, e->interest | request->events);
        if (status == -EPERM) { /* A regular file, which is always ready. */
            int events = request->events & FILE_EVENTS;
            sley__readiness_answer(&set->requests, request, events ? events : -EINVAL);
            return 0;
        }
        if (status < 0)
            return status;
        e->readable = false;
        e->unusual = false;
    }
    e->polled |= request->events & POLLIN;
    sley__list_push(&e->polls, &request->link);
    return 0;
}

int sley__epoll_set_receive(sley__epoll_set *set, sley__request *request)
{
    const uint32_t needed = EPOLLIN | EPOLLRDHUP | EPOLLPRI;
    entry *e = sley__readiness_entry(&set->requests, request->fd);
    if (!e)
        return -ENOMEM;
    if ((e->interest & needed) != needed) {
        int status = set_interest(set, request->fd, e->interest | needed);
        if (status < 0)
            return status;
    }
    e->receive = request;
    if (e->readable || e->unusual || e->polled)
        sley__readiness_make_due(&set->requests, request);
    e->polled = false;
    return 0;
}

void sley__epoll_set_pause(sley__epoll_set *set, sley__request *request)
{
    sley__readiness_make_due(&set->requests, request);
}

void sley__epoll_set_cancel(sley__epoll_set *set, sley__request *request)
{
    sley__readiness_cancel(&set->requests, request);
}

/* ---- Events ---- */

static void note_event(sley__epoll_set *set, int fd, uint32_t events)
{
    entry *e = &set->requests.entries[fd];
    uint32_t wanted = sley__readiness_match(&set->requests, e, events);
    if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR | EPOLLPRI))
        e->unusual = true;
    if (events & ~(uint32_t)EPOLLOUT) {
        e->readable = e->receive || !(wanted & EPOLLIN);
        if (e->receive)
            sley__readiness_make_due(&set->requests, e->receive);
    }
    /* A datagram socket has an edge for every send, so EPOLLOUT is dropped once nobody wants it. */
    if (events & EPOLLOUT & ~wanted)
        (void)set_interest(set, fd, e->interest & ~(uint32_t)EPOLLOUT);
}

SLEY__INLINE bool collect_batch(sley__epoll_set *set, bool block, int waker_fd)
{
    bool woken = false;
    sley__tls.counters.calls++;
    int count = epoll_wait(set->fd, set->events, SLEY__EPOLL_BATCH, block ? -1 : 0);
    set->more = count == SLEY__EPOLL_BATCH;
    for (int i = 0; i < count; i++) {
        uint64_t tag = set->events[i].data.u64;
        if (tag & WAKER)
            woken |= (int)(uint32_t)tag == waker_fd;
        else
            note_event(set, (int)tag, set->events[i].events);
    }
    return woken;
}

/* The kernel lists each ready descriptor once, oldest first. So after as many events as there are
 * descriptors, all that were ready at the start have been seen. */
__attribute__((noinline)) static bool collect_rest(sley__epoll_set *set, int waker_fd)
{
    bool woken = false;
    for (size_t n = SLEY__EPOLL_BATCH; set->more && n < set->registered; n += SLEY__EPOLL_BATCH)
        woken |= collect_batch(set, false, waker_fd);
    return woken;
}

bool sley__epoll_set_collect(sley__epoll_set *set, bool block, int waker_fd)
{
    bool woken = collect_batch(set, block, waker_fd);
    return (sley__unlikely(set->more) && collect_rest(set, waker_fd)) || woken;
}

size_t sley__epoll_set_serve(sley__epoll_set *set)
{
    return sley__readiness_serve(&set->requests, set->backend);
}
