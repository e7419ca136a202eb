/* Linux's calls on a descriptor of any kind. */
#include "platform/linux/io/descriptor.h"

#include "platform/linux/backend/ring_listeners.h"
#include "platform/linux/libc.h"

#include <fcntl.h>
#include <linux/major.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

static bool is_open(int fd) { return fcntl(fd, F_GETFD) >= 0; }

static int events_of(int fd, int events)
{
    struct pollfd query = {.fd = fd, .events = (short)events};
    return poll(&query, 1, 0) > 0 ? query.revents : 0;
}

/* Only epoll says whether a descriptor can be polled. */
static int device_type(int fd)
{
    int poller = sley__fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (poller < 0)
        return poller;
    int error = epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){0}) < 0 ? errno : 0;
    sley__host_close(poller);
    if (error == EPERM)
        return SLEY__FD_FILE;
    return error ? -error : SLEY__FD_DEVICE;
}

static int type_of(int fd, mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFDIR:
        return -EISDIR;
    case S_IFIFO:
        return SLEY__FD_PIPE;
    case S_IFSOCK:
        return SLEY__FD_SOCKET;
    case S_IFREG:
    case S_IFBLK:
        return SLEY__FD_FILE;
    default:
        return isatty(fd) ? SLEY__FD_TERMINAL : device_type(fd);
    }
}

static int examine(int fd, sley__fd_info *out)
{
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || flags & O_PATH)
        return -EBADF;
    if (fstat(fd, &status) < 0)
        return -errno;
    int type = type_of(fd, status.st_mode);
    if (type < 0)
        return type;
    *out = (sley__fd_info){
        .type = (sley__fd_type)type,
        .readable = (flags & O_ACCMODE) != O_WRONLY,
        .writable = (flags & O_ACCMODE) != O_RDONLY,
        .blocking = !(flags & O_NONBLOCK),
    };
    return 0;
}

static int duplicate(int fd) { return sley__fd_own(fcntl(fd, F_DUPFD_CLOEXEC, 3)); }

static void take_over(int fd)
{
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) == 0)
        (void)sley__fd_own(fd);
}

/* Each handle is a descriptor that turns readable: an eventfd, a pidfd or an inotify instance. */
static int await_handle(sley__backend *backend, sley__request *request, int handle,
                        sley__done_fn *done)
{
    return sley__backend_poll(backend, request, handle, POLLIN, done);
}

/* ---- Blocking ---- */

static void stop_blocking(int fd) { (void)ioctl(fd, FIONBIO, &(int){1}); }

/* Opening /dev/ptmx or /dev/tty again can give another terminal. */
static bool same_terminal(int a, int b)
{
    unsigned first = 0;
    unsigned second = 0;
    if (ioctl(a, TIOCGDEV, &first) == 0 && ioctl(b, TIOCGDEV, &second) == 0)
        return first == second;
    /* Emulators lack that request, but a name in /dev/pts always means one terminal. */
    struct stat status;
    return fstat(a, &status) == 0 && major(status.st_rdev) == UNIX98_PTY_SLAVE_MAJOR;
}

int sley__fd_reopen(int fd, const sley__fd_info *info)
{
    if (info->type != SLEY__FD_PIPE && info->type != SLEY__FD_TERMINAL)
        return -ENXIO;
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int mode = info->readable ? O_RDWR : O_WRONLY;
    if (!info->writable)
        mode = O_RDONLY;
    int again = sley__fd_own(open(path, mode | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (again < 0 || info->type != SLEY__FD_TERMINAL || same_terminal(fd, again))
        return again;
    sley__host_close(again);
    return -ENXIO;
}

int sley__fd_blocking_for_child(int fd)
{
    if (!sley__fd_has_flag(fd, SLEY__FD_OWNED) || !(fcntl(fd, F_GETFL) & O_NONBLOCK))
        return fd;
    sley__fd_info info = {0};
    int chosen = examine(fd, &info) == 0 ? sley__fd_reopen(fd, &info) : -1;
    if (chosen < 0) {
        chosen = fd;
        sley__fd_set_flag(fd, SLEY__FD_MADE_BLOCKING, true);
    }
    (void)ioctl(chosen, FIONBIO, &(int){0});
    return chosen;
}

const sley__descriptors sley__host_descriptors = {
    .close = sley__host_close,
    .is_open = is_open,
    .events = events_of,
    .examine = examine,
    .duplicate = duplicate,
    .take_over = take_over,
    .stop_blocking = stop_blocking,
    .await_handle = await_handle,
    .prepare_exit = sley__stop_listeners_in_rings,
};
