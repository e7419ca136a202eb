/* A descriptor that another main loop can poll: an epoll set of an eventfd and a timerfd. */
#include "platform/io/embed_notifier.h"

#include "platform/io/clock.h"
#include "platform/io/descriptor.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

static int control(const sley__beacon *beacon, int action, int fd, uint32_t events)
{
    return epoll_ctl(beacon->fd, action, fd, &(struct epoll_event){.events = events}) ? -errno : 0;
}

/* Passes on a negative errno in place of `fd`. */
int sley__beacon_relay(const sley__beacon *beacon, int fd)
{
    return fd < 0 ? fd : control(beacon, EPOLL_CTL_ADD, fd, EPOLLIN);
}

void sley__beacon_mute(const sley__beacon *beacon, int fd, bool muted)
{
    (void)control(beacon, EPOLL_CTL_MOD, fd, muted ? 0 : EPOLLIN);
}

int sley__beacon_open(sley__beacon *beacon)
{
    beacon->fd = sley__fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (beacon->fd < 0)
        return beacon->fd;
    beacon->bell_fd = sley__fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    beacon->timer_fd = sley__fd_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    beacon->deadline = SLEY_FOREVER;
    int status = sley__beacon_relay(beacon, beacon->bell_fd);
    if (status == 0)
        status = sley__beacon_relay(beacon, beacon->timer_fd);
    if (status < 0)
        sley__beacon_close(beacon);
    return status;
}

void sley__beacon_close(sley__beacon *beacon)
{
    sley__fd_close(beacon->fd);
    if (beacon->bell_fd >= 0)
        sley__fd_close(beacon->bell_fd);
    if (beacon->timer_fd >= 0)
        sley__fd_close(beacon->timer_fd);
}

void sley__beacon_ring(const sley__beacon *beacon) { (void)eventfd_write(beacon->bell_fd, 1); }

void sley__beacon_silence(const sley__beacon *beacon)
{
    eventfd_t rings;
    (void)eventfd_read(beacon->bell_fd, &rings);
}

/* Setting the timer also makes it unreadable. A time of zero would unset it. */
void sley__beacon_set(sley__beacon *beacon, sley_ns deadline)
{
    if (deadline == beacon->deadline)
        return;
    beacon->deadline = deadline;
    struct itimerspec when = {0};
    if (deadline != SLEY_FOREVER)
        when.it_value = sley__timespec(deadline > 0 ? deadline : 1);
    (void)timerfd_settime(beacon->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}
