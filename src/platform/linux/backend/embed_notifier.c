/* A descriptor that another main loop can poll: an epoll set of an eventfd and a timerfd. */
#include "platform/io/embed_notifier.h"

#include "platform/io/clock.h"
#include "platform/io/descriptor.h"
#include "platform/linux/host/timespec.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

static int control(const sley__notifier *notifier, int action, int fd, uint32_t events)
{
    return epoll_ctl(notifier->fd, action, fd, &(struct epoll_event){.events = events}) ? -errno
                                                                                        : 0;
}

/* Passes on a negative errno in place of `fd`. */
int sley__notifier_relay(const sley__notifier *notifier, int fd)
{
    return fd < 0 ? fd : control(notifier, EPOLL_CTL_ADD, fd, EPOLLIN);
}

void sley__notifier_mute(const sley__notifier *notifier, int fd, bool muted)
{
    (void)control(notifier, EPOLL_CTL_MOD, fd, muted ? 0 : EPOLLIN);
}

int sley__notifier_open(sley__notifier *notifier)
{
    notifier->fd = sley__fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (notifier->fd < 0)
        return notifier->fd;
    notifier->bell_fd = sley__fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    notifier->timer_fd = sley__fd_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    notifier->deadline = SLEY_FOREVER;
    int status = sley__notifier_relay(notifier, notifier->bell_fd);
    if (status == 0)
        status = sley__notifier_relay(notifier, notifier->timer_fd);
    if (status < 0)
        sley__notifier_close(notifier);
    return status;
}

void sley__notifier_close(sley__notifier *notifier)
{
    sley__fd_close(notifier->fd);
    if (notifier->bell_fd >= 0)
        sley__fd_close(notifier->bell_fd);
    if (notifier->timer_fd >= 0)
        sley__fd_close(notifier->timer_fd);
}

void sley__notifier_signal(const sley__notifier *notifier)
{
    (void)eventfd_write(notifier->bell_fd, 1);
}

void sley__notifier_reset(const sley__notifier *notifier)
{
    eventfd_t rings;
    (void)eventfd_read(notifier->bell_fd, &rings);
}

/* Setting the timer also makes it unreadable. A time of zero would unset it. */
void sley__notifier_set(sley__notifier *notifier, sley_ns deadline)
{
    if (deadline == notifier->deadline)
        return;
    notifier->deadline = deadline;
    struct itimerspec when = {0};
    if (deadline != SLEY_FOREVER)
        when.it_value = sley__timespec(deadline > 0 ? deadline : 1);
    (void)timerfd_settime(notifier->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}
