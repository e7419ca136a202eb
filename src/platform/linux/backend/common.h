/* What Linux's two back ends share: an epoll set, a wake-up and a wall timer. */
#ifndef SLEY_PLATFORM_LINUX_BACKEND_COMMON_H
#define SLEY_PLATFORM_LINUX_BACKEND_COMMON_H

#include "platform/linux/backend/epoll_set.h"

typedef struct sley__linux_backend {
    sley__backend base;
    /* An eventfd. It is watched for edges and never read, since its 64-bit count cannot fill up. */
    int wake_fd;
    int wall_timer_fd; /* Negative until it is needed. */
    sley__epoll_set set;
} sley__linux_backend;

extern const sley__backends sley__linux_backends;

/* These open one back end each: 0 or a negative errno. */
int sley__epoll_open(sley__backend **out);
int sley__uring_open(sley__backend **out);

/* Returns 0 or a negative errno. Either way, the deinit must follow. */
int sley__linux_backend_init(sley__linux_backend *self, const sley__backend_class *cls);
void sley__linux_backend_deinit(sley__linux_backend *self);

/* Entries for a sley__backend_class. */
void sley__linux_wake(sley__backend *backend);
int sley__linux_wall_timer(sley__backend *backend, sley__request *request, sley_ns utc,
                           sley__done_fn *done);

/* Opens a notifier that is also readable while `backend_fd` is, unless that is -1. Returns the
 * eventfd that signals the notifier, or a negative errno. */
int sley__notifier_open(struct sley__notifier **out, int backend_fd);

/* Makes a timerfd unreadable until `time`, which may be in the past or SLEY_FOREVER. */
void sley__timerfd_set(int fd, sley_ns time);

void sley__close_if_open(int fd);

#endif
