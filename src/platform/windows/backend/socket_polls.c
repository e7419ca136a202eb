/* Keeps one AFD poll under way for each socket that has requests.
 *
 * Two polls of one socket would get each other's events, so there is one for all of its requests.
 * A poll reports once, and what holds as it starts counts too. Polls start only as the loop waits,
 * so a request that is cancelled before then costs no system call. */
#include "platform/windows/backend/socket_polls.h"

#include "platform/windows/backend/afd.h"
#include "platform/windows/io/socket.h"

#include <stdlib.h>

/* To cancel a poll, Windows searches all those of its handle to the driver. So each such handle
 * serves a range of descriptors, which are multiples of 4. */
enum { NUMBERS_FOR_A_DRIVER = 4 * 256 };

typedef enum poll_state {
    IDLE,
    POLLING,
    WIDENING,  /* It was cancelled, and another follows its packet. */
    ABANDONED, /* It was cancelled, and the entry is freed with its packet. */
} poll_state;

typedef struct entry {
    sley__entry place; /* In the table of sockets. */
    sley__link link;   /* While `changed` is set. */
    bool changed;
    poll_state state;
    SOCKET socket;
    HANDLE driver;
    sley__afd_poll poll;
} entry;

static void mark_changed(sley__socket_polls *polls, entry *e)
{
    if (!e->changed)
        sley__list_push(&polls->changed, &e->link);
    e->changed = true;
}

/* ---- Entries ---- */

/* NULL if the socket has none. */
static entry *find_entry(const sley__socket_polls *polls, int fd)
{
    sley__entry *place = sley__table_find(&polls->sockets, (uint64_t)fd);
    return place ? sley__container_of(place, entry, place) : NULL;
}

static sley__fd_entry *requests_of(const sley__socket_polls *polls, const entry *e)
{
    return &polls->requests->entries[e->place.key];
}

static int find_driver(HANDLE *out, sley__socket_polls *polls, int fd)
{
    size_t index = (size_t)fd / NUMBERS_FOR_A_DRIVER;
    if (index >= polls->driver_count) {
        HANDLE *drivers = (HANDLE *)realloc((void *)polls->drivers, (index + 1) * sizeof(HANDLE));
        if (!drivers)
            return -ENOMEM;
        for (polls->drivers = drivers; polls->driver_count <= index; polls->driver_count++)
            drivers[polls->driver_count] = NULL;
    }
    HANDLE *driver = &polls->drivers[index];
    int status = *driver ? 0 : sley__afd_open(driver, polls->port, SLEY__PACKET_POLL);
    *out = *driver;
    return status;
}

static int add_entry(entry **out, sley__socket_polls *polls, int fd)
{
    SOCKET base;
    HANDLE driver;
    int status = sley__afd_base_socket(&base, sley__socket_of(fd));
    if (status == 0)
        status = find_driver(&driver, polls, fd);
    if (status != 0)
        return status;
    entry *e = sley__readiness_entry(polls->requests, fd) ? malloc(sizeof *e) : NULL;
    if (!e)
        return -ENOMEM;
    *e = (entry){.socket = base, .driver = driver};
    sley__table_add(&polls->sockets, &e->place, (uint64_t)fd);
    *out = e;
    return 0;
}

int sley__socket_polls_add(sley__socket_polls *polls, sley__request *request)
{
    entry *e = find_entry(polls, request->fd);
    int status = e ? 0 : add_entry(&e, polls, request->fd);
    if (!e)
        return status;
    if (request->kind == SLEY__REQUEST_RECEIVE)
        requests_of(polls, e)->receive = request;
    else
        sley__list_push(&requests_of(polls, e)->polls, &request->link);
    mark_changed(polls, e);
    return 0;
}

static void remove_entry(sley__socket_polls *polls, entry *e)
{
    *requests_of(polls, e) = (sley__fd_entry){0};
    sley__table_remove(&polls->sockets, &e->place);
    if (e->changed)
        sley__list_remove(&polls->changed, &e->link);
    if (e->state == IDLE) {
        free(e);
        return;
    }
    if (e->state == POLLING)
        sley__afd_cancel(&e->poll, e->driver);
    polls->widening -= e->state == WIDENING;
    e->state = ABANDONED;
}

void sley__socket_polls_release(sley__socket_polls *polls, int fd)
{
    entry *e = find_entry(polls, fd);
    if (e && sley__fd_entry_is_idle(requests_of(polls, e)))
        remove_entry(polls, e);
}

/* ---- Polls ---- */

/* After a failure, a receive meets the cause in its own call. */
static void report(sley__socket_polls *polls, sley__fd_entry *e, int events)
{
    if (events > 0)
        (void)sley__readiness_match(polls->requests, e, (uint32_t)events);
    for (sley__link *link; events < 0 && (link = sley__list_pop(&e->polls));)
        sley__readiness_answer(polls->requests, sley__request_of(link), events);
    if (events < 0 || events & (POLLRDHUP | POLLERR))
        e->unusual = true;
    if (e->receive && (events < 0 || events & POLLIN))
        sley__readiness_make_due(polls->requests, e->receive);
}

/* Gives 0 if there is no request. */
static int wanted_events(const sley__fd_entry *e)
{
    int events = e->receive ? POLLIN | POLLERR : 0;
    sley__list_for_each (link, &e->polls)
        events |= sley__request_of(link)->events | POLLERR;
    return events;
}

static void update(sley__socket_polls *polls, entry *e)
{
    sley__fd_entry *requests = requests_of(polls, e);
    int events = wanted_events(requests);
    if (e->state == POLLING && (uint32_t)events & ~requests->interest) {
        sley__afd_cancel(&e->poll, e->driver);
        e->state = WIDENING;
        polls->widening++;
    }
    if (e->state != IDLE || !events)
        return;
    int status = sley__afd_start(&e->poll, e->driver, e->socket, events);
    if (status < 0) {
        report(polls, requests, status);
        return;
    }
    e->state = POLLING;
    requests->interest = (uint32_t)events;
    polls->under_way++;
}

void sley__socket_polls_update(sley__socket_polls *polls)
{
    for (sley__link *link; (link = sley__list_pop(&polls->changed));) {
        entry *e = sley__container_of(link, entry, link);
        e->changed = false;
        update(polls, e);
    }
}

void sley__socket_polls_note(sley__socket_polls *polls, const OVERLAPPED_ENTRY *packet)
{
    entry *e = sley__container_of(packet->lpOverlapped, entry, poll);
    polls->under_way--;
    if (e->state == ABANDONED) {
        free(e);
        return;
    }
    bool widens = e->state == WIDENING;
    polls->widening -= widens;
    e->state = IDLE;
    /* The wider poll finds again whatever this one has found. */
    if (widens) {
        update(polls, e);
        return;
    }
    sley__fd_entry *requests = requests_of(polls, e);
    int events = sley__afd_result(&e->poll);
    /* The packet may be old. What has come since for the other requests must beat its timeout. */
    int others = events > 0 ? wanted_events(requests) & ~(events | POLLERR) : 0;
    if (others)
        events |= sley__socket_events((int)e->place.key, others) & (others | POLLERR | POLLHUP);
    report(polls, requests, events);
    mark_changed(polls, e);
}

/* ---- Closing ---- */

void sley__socket_polls_abandon(sley__socket_polls *polls)
{
    for (size_t fd = 0; fd < polls->requests->entry_count; fd++) {
        entry *e = find_entry(polls, (int)fd);
        if (e)
            remove_entry(polls, e);
    }
}

void sley__socket_polls_free(sley__socket_polls *polls)
{
    for (size_t i = 0; i < polls->driver_count; i++)
        if (polls->drivers[i])
            CloseHandle(polls->drivers[i]);
    free((void *)polls->drivers);
    sley__table_free(&polls->sockets);
}
