/* Turns readiness into completions, for the back ends whose kernel only tells what is ready.
 *
 * A back end first notes every event, which makes requests due, and then serves those. No request
 * is called in the first step, since a callback could close a descriptor that a later event names.
 */
#ifndef SLEY_PLATFORM_IO_READINESS_H
#define SLEY_PLATFORM_IO_READINESS_H

#include "platform/io/backend.h"
#include "platform/io/socket.h"

/* What is known of one descriptor number. */
typedef struct sley__fd_entry {
    sley__list polls; /* Those that are not yet due. */
    sley__request *receive;
    uint32_t interest; /* The events that the kernel has been asked to report. */
    bool readable;     /* Input was reported, and no request has used the report up. */
    bool polled;       /* A poll has used a report up, but perhaps not the input. */
    bool unusual;      /* An end, an error or urgent data: a short read may leave something. */
} sley__fd_entry;

/* Empty when zeroed. */
typedef struct sley__readiness {
    sley__list due;            /* Requests that have something to do or to report. */
    sley__link *last_of_batch; /* Those after it became due while the batch was served. */
    sley__fd_entry *entries;   /* By descriptor number, for free(). */
    size_t entry_count, entry_room;
} sley__readiness;

sley__fd_entry *sley__readiness_extend(sley__readiness *r, int fd);

/* NULL if there is no memory. It may move the other entries. */
static inline sley__fd_entry *sley__readiness_entry(sley__readiness *r, int fd)
{
    return (size_t)fd < r->entry_count ? &r->entries[fd] : sley__readiness_extend(r, fd);
}

static inline bool sley__fd_entry_is_idle(const sley__fd_entry *e)
{
    return !e->receive && sley__list_empty(&e->polls);
}

static inline sley__request *sley__request_of(sley__link *link)
{
    return sley__container_of(link, sley__request, link);
}

/* ---- Making requests due ---- */

static inline void sley__readiness_make_due(sley__readiness *r, sley__request *request)
{
    if (request->due)
        return;
    request->due = true;
    sley__list_push(&r->due, &request->link);
}

/* `result` is the events that were found, or a negative errno. The poll is in no list. */
static inline void sley__readiness_answer(sley__readiness *r, sley__request *poll, int result)
{
    poll->size = (uint32_t)result;
    sley__readiness_make_due(r, poll);
}

/* Answers the entry's polls that `events` concern. Gives all that its polls had asked for. */
static inline uint32_t sley__readiness_match(sley__readiness *r, sley__fd_entry *e, uint32_t events)
{
    uint32_t wanted = 0;
    sley__list waiting = sley__list_take(&e->polls);
    while (!sley__list_empty(&waiting)) {
        sley__request *poll = sley__request_of(sley__list_pop(&waiting));
        uint32_t matched = events & (poll->events | (uint32_t)(POLLERR | POLLHUP));
        wanted |= poll->events;
        if (matched)
            sley__readiness_answer(r, poll, (int)matched);
        else
            sley__list_push(&e->polls, &poll->link);
    }
    return wanted;
}

static inline void sley__readiness_remove_due(sley__readiness *r, sley__request *request)
{
    if (r->last_of_batch == &request->link)
        r->last_of_batch = sley__list_before(&r->due, &request->link);
    request->due = false;
    sley__list_remove(&r->due, &request->link);
}

/* For a request that is due, or belongs to an entry. */
static inline void sley__readiness_cancel(sley__readiness *r, sley__request *request)
{
    if (request->due)
        sley__readiness_remove_due(r, request);
    else if (request->kind == SLEY__REQUEST_POLL)
        sley__list_remove(&r->entries[request->fd].polls, &request->link);
    if (request->kind == SLEY__REQUEST_RECEIVE)
        r->entries[request->fd].receive = NULL;
}

/* ---- Serving them ---- */

/* One read for each wait, so that a flood on one socket starves no other. */
static inline void sley__readiness_receive(sley__readiness *r, sley__backend *backend,
                                           sley__request *request)
{
    sley__fd_entry *e = &r->entries[request->fd];
    char *scratch = backend->scratch;
    ssize_t size = -EAGAIN;
    if (!request->pausing) {
        size = sley__socket_recv(request->fd, scratch, SLEY__SCRATCH_SIZE);
        e->readable = size == SLEY__SCRATCH_SIZE || (size > 0 && e->unusual);
        if (size == -EAGAIN)
            return;
    }
    if (size <= 0) {
        e->receive = NULL;
        sley__request_end(backend, request, size);
        return;
    }
    if (e->readable)
        sley__readiness_make_due(r, request);
    request->done(request, size, scratch);
}

/* Calls the requests that are due, and gives their number. */
static inline size_t sley__readiness_serve(sley__readiness *r, sley__backend *backend)
{
    size_t served = 0;
    for (r->last_of_batch = sley__list_last(&r->due); r->last_of_batch; served++) {
        sley__request *request = sley__request_of(r->due.first);
        sley__readiness_remove_due(r, request);
        if (request->kind == SLEY__REQUEST_RECEIVE)
            sley__readiness_receive(r, backend, request);
        else
            sley__request_end(backend, request, (int32_t)request->size);
    }
    return served;
}

#endif
