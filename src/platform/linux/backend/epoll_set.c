/* Carries out polls and receives with edge-triggered epoll. */
#include "platform/linux/backend/common.h"

#include "platform/io/descriptor.h"
#include "platform/io/socket.h"

#include <stdlib.h>

enum { MIN_ENTRIES = 64 };
enum { FILE_EVENTS = POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM };

/* An event carries its descriptor, and this flag if that is a waker. */
#define WAKER (UINT64_C(1) << 32)

/* What is known of one descriptor number. It stays registered from its first request until it is
 * released, so a steady flow of input needs no epoll_ctl. */
typedef struct sley__epoll_entry {
    sley__list polls; /* Those that are not yet due. */
    sley__request *receive;
    uint32_t interest; /* 0 if it is not registered. */
    bool readable;     /* There was an edge that no request has used up. */
    bool polled;       /* A poll has used up an edge, but perhaps not the input. */
    bool unusual;      /* An end, an error or urgent data: a short read may leave something. */
} entry;

static sley__request *request_of(sley__link *link)
{
    return sley__container_of(link, sley__request, link);
}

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
    free(set->entries);
    sley__close_if_open(set->fd);
}

/* ---- Descriptors ---- */

/* Doubles the table. Its new entries are left untouched, so that they cost no memory until used. */
static bool grow_entries(sley__epoll_set *set, size_t needed)
{
    size_t count = needed < MIN_ENTRIES ? MIN_ENTRIES : 2 * needed;
    entry *entries = realloc(set->entries, count * sizeof(entry));
    if (entries) {
        set->entries = entries;
        set->entry_room = count;
    }
    return entries;
}

/* NULL if there is no memory. It may move the other entries. */
static entry *entry_for(sley__epoll_set *set, int fd)
{
    if ((size_t)fd >= set->entry_room && !grow_entries(set, (size_t)fd + 1))
        return NULL;
    while (set->entry_count <= (size_t)fd)
        set->entries[set->entry_count++] = (entry){0};
    return &set->entries[fd];
}

bool sley__epoll_set_has(const sley__epoll_set *set, int fd)
{
    return (size_t)fd < set->entry_count && set->entries[fd].interest;
}

/* The kernel then reports the present state as an edge. */
static int set_interest(sley__epoll_set *set, int fd, uint32_t events)
{
    entry *e = &set->entries[fd];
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
    entry *e = sley__epoll_set_has(set, fd) ? &set->entries[fd] : NULL;
    if (!e || e->receive || !sley__list_empty(&e->polls))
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

static void make_due(sley__epoll_set *set, sley__request *request)
{
    if (request->due)
        return;
    request->due = true;
    sley__list_push(&set->due, &request->link);
}

static void remove_due(sley__epoll_set *set, sley__request *request)
{
    if (set->last_of_batch == &request->link)
        set->last_of_batch = sley__list_before(&set->due, &request->link);
    request->due = false;
    sley__list_remove(&set->due, &request->link);
}

static void make_poll_due(sley__epoll_set *set, sley__request *request, uint32_t events)
{
    request->events = (uint16_t)events;
    make_due(set, request);
}

int sley__epoll_set_poll(sley__epoll_set *set, sley__request *request, bool would_block)
{
    /* Without this check, the table would grow to fit any number that a user makes up. */
    if ((size_t)request->fd >= set->entry_room && !sley__fd_is_open(request->fd))
        return -EBADF;
    entry *e = entry_for(set, request->fd);
    if (!e)
        return -ENOMEM;
    if (!would_block || !(e->interest & EPOLLIN) || e->readable || e->unusual) {
        int status = set_interest(set, request->fd, e->interest | request->events);
        if (status == -EPERM) { /* A regular file, which is always ready. */
            make_poll_due(set, request, request->events & FILE_EVENTS);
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
    entry *e = entry_for(set, request->fd);
    if (!e)
        return -ENOMEM;
    if ((e->interest & needed) != needed) {
        int status = set_interest(set, request->fd, e->interest | needed);
        if (status < 0)
            return status;
    }
    e->receive = request;
    if (e->readable || e->unusual || e->polled)
        make_due(set, request);
    e->polled = false;
    return 0;
}

void sley__epoll_set_pause(sley__epoll_set *set, sley__request *request) { make_due(set, request); }

void sley__epoll_set_cancel(sley__epoll_set *set, sley__request *request)
{
    entry *e = &set->entries[request->fd];
    if (request->due)
        remove_due(set, request);
    else if (request->kind == SLEY__REQUEST_POLL)
        sley__list_remove(&e->polls, &request->link);
    if (request->kind == SLEY__REQUEST_RECEIVE)
        e->receive = NULL;
}

/* ---- Events ---- */

/* It calls no request, since a callback could close a descriptor that a later event names. */
static void note_event(sley__epoll_set *set, int fd, uint32_t events)
{
    entry *e = &set->entries[fd];
    uint32_t wanted = 0;
    sley__list waiting = sley__list_take(&e->polls);
    while (!sley__list_empty(&waiting)) {
        sley__request *request = request_of(sley__list_pop(&waiting));
        uint32_t matched = events & (request->events | (uint32_t)(EPOLLERR | EPOLLHUP));
        wanted |= request->events;
        if (matched)
            make_poll_due(set, request, matched);
        else
            sley__list_push(&e->polls, &request->link);
    }
    if (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR | EPOLLPRI))
        e->unusual = true;
    if (events & ~(uint32_t)EPOLLOUT) {
        e->readable = e->receive || !(wanted & EPOLLIN);
        if (e->receive)
            make_due(set, e->receive);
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

/* One read for each wait, so that a flood on one socket starves no other. */
static void receive_once(sley__epoll_set *set, sley__request *request)
{
    entry *e = &set->entries[request->fd];
    char *scratch = set->backend->scratch;
    ssize_t size = -EAGAIN;
    if (!request->pausing) {
        size = sley__socket_recv(request->fd, scratch, SLEY__SCRATCH_SIZE);
        e->readable = size == SLEY__SCRATCH_SIZE || (size > 0 && e->unusual);
        if (size == -EAGAIN)
            return;
    }
    if (size <= 0) {
        e->receive = NULL;
        sley__request_end(set->backend, request, size);
        return;
    }
    if (e->readable)
        make_due(set, request);
    request->done(request, size, scratch);
}

size_t sley__epoll_set_serve(sley__epoll_set *set)
{
    size_t served = 0;
    for (set->last_of_batch = sley__list_last(&set->due); set->last_of_batch; served++) {
        sley__request *request = request_of(set->due.first);
        remove_due(set, request);
        if (request->kind == SLEY__REQUEST_RECEIVE)
            receive_once(set, request);
        else /* With no events, the poll asked a regular file for something that it never has. */
            sley__request_end(set->backend, request, request->events ? request->events : -EINVAL);
    }
    return served;
}
