/* Carries out polls and receives with edge-triggered epoll. */
#ifndef SLEY_PLATFORM_LINUX_BACKEND_EPOLL_SET_H
#define SLEY_PLATFORM_LINUX_BACKEND_EPOLL_SET_H

#include "platform/io/readiness.h"

#include <sys/epoll.h>

enum { SLEY__EPOLL_BATCH = 256 };

typedef struct sley__epoll_set {
    sley__backend *backend;
    int fd;
    bool more; /* The kernel may hold events that the last collect left. */
    sley__readiness requests;
    size_t registered;                            /* Descriptors in the kernel's set. */
    struct epoll_event events[SLEY__EPOLL_BATCH]; /* Too large for a small stack. */
} sley__epoll_set;

/* Returns 0 or a negative errno. Either way, the close must follow. */
int sley__epoll_set_open(sley__epoll_set *set, sley__backend *backend);
void sley__epoll_set_close(sley__epoll_set *set);

/* These do what their namesakes in a sley__backend_class do. */
int sley__epoll_set_poll(sley__epoll_set *set, sley__request *request, bool would_block);
int sley__epoll_set_receive(sley__epoll_set *set, sley__request *request);
void sley__epoll_set_pause(sley__epoll_set *set, sley__request *request);
void sley__epoll_set_cancel(sley__epoll_set *set, sley__request *request);
void sley__epoll_set_release(sley__epoll_set *set, int fd);

/* Whether `fd` has had a request since it was last released. */
bool sley__epoll_set_has(const sley__epoll_set *set, int fd);

/* Has input on `fd` end a wait and do nothing else. Returns 0 or a negative errno. */
int sley__epoll_set_add_waker(sley__epoll_set *set, int fd);

/* Takes all the events that are ready, first waiting for one if `block` is set, and marks the
 * requests that they concern as due. Gives whether `waker_fd` was among them. */
bool sley__epoll_set_collect(sley__epoll_set *set, bool block, int waker_fd);

/* Calls the requests that are due, and gives their number. */
size_t sley__epoll_set_serve(sley__epoll_set *set);

/* Whether there is work that no new event has to announce. */
static inline bool sley__epoll_set_due(const sley__epoll_set *set)
{
    return set->more || !sley__list_empty(&set->requests.due);
}

#endif
