/* The descriptor for another main loop: an epoll set of an eventfd, a timerfd and, on the epoll
 * back end, that back end's own set. */
#include "platform/io/embed_notifier.h"

#include "platform/io/descriptor.h"
#include "platform/linux/backend/common.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

typedef struct notifier {
    sley__notifier base;
    int event_fd, timer_fd;
    int backend_fd; /* Borrowed, or -1. */
} notifier;

static notifier *notifier_of(sley__notifier *base) { return (notifier *)base; }

static int control(const notifier *self, int action, int fd, uint32_t events)
{
    return epoll_ctl(self->base.fd, action, fd, &(struct epoll_event){.events = events}) ? -errno
                                                                                         : 0;
}

/* Passes on a negative errno that it is given in place of `fd`. */
static int add(const notifier *self, int fd)
{
    return fd < 0 ? fd : control(self, EPOLL_CTL_ADD, fd, EPOLLIN);
}

static void notifier_signal(sley__notifier *base)
{
    (void)eventfd_write(notifier_of(base)->event_fd, 1);
}

static void notifier_reset(sley__notifier *base)
{
    eventfd_t signals;
    (void)eventfd_read(notifier_of(base)->event_fd, &signals);
}

static void notifier_set_deadline(sley__notifier *base, sley_ns deadline)
{
    sley__timerfd_set(notifier_of(base)->timer_fd, deadline);
}

static void notifier_mute(sley__notifier *base, bool muted)
{
    const notifier *self = notifier_of(base);
    if (self->backend_fd >= 0)
        (void)control(self, EPOLL_CTL_MOD, self->backend_fd, muted ? 0 : EPOLLIN);
}

static void notifier_close(sley__notifier *base)
{
    notifier *self = notifier_of(base);
    sley__close_if_open(base->fd);
    sley__close_if_open(self->event_fd);
    sley__close_if_open(self->timer_fd);
    free(self);
}

int sley__notifier_open(sley__notifier **out, int backend_fd)
{
    static const sley__notifier_class cls = {.signal = notifier_signal,
                                             .reset = notifier_reset,
                                             .set_deadline = notifier_set_deadline,
                                             .mute = notifier_mute,
                                             .close = notifier_close};
    notifier *self = malloc(sizeof *self);
    if (!self)
        return -ENOMEM;
    self->base = (sley__notifier){&cls, sley__fd_own(epoll_create1(EPOLL_CLOEXEC))};
    self->event_fd = sley__fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    self->timer_fd = sley__fd_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    self->backend_fd = backend_fd;
    int status = self->base.fd < 0 ? self->base.fd : add(self, self->event_fd);
    if (status == 0)
        status = add(self, self->timer_fd);
    if (status == 0 && backend_fd >= 0)
        status = add(self, backend_fd);
    if (status < 0) {
        notifier_close(&self->base);
        return status;
    }
    *out = &self->base;
    return self->event_fd;
}
