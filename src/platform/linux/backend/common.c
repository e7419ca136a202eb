/* What Linux's two back ends share: an epoll set, a wake-up and a wall timer. */
#include "platform/linux/backend/common.h"

#include "platform/io/descriptor.h"
#include "platform/linux/host/timespec.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

int sley__linux_backend_init(sley__linux_backend *self, const sley__backend_class *cls)
{
    int status = sley__backend_init(&self->base, cls);
    int set_status = sley__epoll_set_open(&self->set, &self->base);
    self->wake_fd = sley__fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    self->wall_timer_fd = -1;
    if (status == 0)
        status = set_status;
    return status == 0 && self->wake_fd < 0 ? self->wake_fd : status;
}

void sley__linux_backend_deinit(sley__linux_backend *self)
{
    sley__epoll_set_close(&self->set);
    sley__close_if_open(self->wake_fd);
    sley__close_if_open(self->wall_timer_fd);
    sley__backend_deinit(&self->base);
}

void sley__linux_wake(sley__backend *backend)
{
    sley__tls.counters.calls++;
    (void)eventfd_write(((sley__linux_backend *)backend)->wake_fd, 1);
}

int sley__linux_wall_timer(sley__backend *backend, sley__request *request, sley_ns utc,
                           sley__done_fn *done)
{
    int *fd = &((sley__linux_backend *)backend)->wall_timer_fd;
    if (*fd < 0)
        *fd = sley__fd_own(timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK));
    if (*fd < 0)
        return *fd;
    sley__timerfd_set(*fd, utc);
    if (sley__request_active(request))
        return 0;
    return sley__backend_poll(backend, request, *fd, POLLIN, done);
}

void sley__timerfd_set(int fd, sley_ns time)
{
    struct itimerspec when = {0}; /* The kernel takes a time of zero to mean never. */
    if (time != SLEY_FOREVER)
        when.it_value = sley__timespec(time > 0 ? time : 1);
    sley__tls.counters.calls++;
    (void)timerfd_settime(fd, TFD_TIMER_ABSTIME, &when, NULL);
}

void sley__close_if_open(int fd)
{
    if (fd >= 0)
        sley__fd_close(fd);
}
