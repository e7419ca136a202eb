/* Calls on pipes and terminals that never raise SIGPIPE, and give a negative errno when they fail.
 */
#include "platform/io/pipe.h"

#include "platform/io/counters.h"
#include "platform/io/descriptor.h"
#include "platform/linux/host/sigpipe.h"
#include "platform/linux/libc.h"
#include "platform/sim/sim.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

/* From Linux 6.18, which older headers do not know. */
#ifndef RWF_NOSIGNAL
#define RWF_NOSIGNAL 0x100
#endif

static ssize_t counted(ssize_t result)
{
    sley__tls.counters.calls++;
    if (result >= 0)
        return result;
    return errno == EINTR ? -EAGAIN : -errno;
}

/* ---- Descriptors ---- */

/* Only epoll says whether a descriptor can be polled. */
static int device_type(int fd)
{
    int poller = sley__fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (poller < 0)
        return poller;
    int error = epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){0}) < 0 ? errno : 0;
    sley__fd_close(poller);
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

int sley__fd_examine(int fd, sley__fd_facts *out)
{
    if (sley__sim_owns(fd)) {
        *out = (sley__fd_facts){.type = SLEY__FD_SOCKET, .readable = true, .writable = true};
        return 0;
    }
    struct stat status;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || flags & O_PATH)
        return -EBADF;
    if (fstat(fd, &status) < 0)
        return -errno;
    int type = type_of(fd, status.st_mode);
    if (type < 0)
        return type;
    *out = (sley__fd_facts){
        .type = (sley__fd_type)type,
        .readable = (flags & O_ACCMODE) != O_WRONLY,
        .writable = (flags & O_ACCMODE) != O_RDONLY,
        .blocking = !(flags & O_NONBLOCK),
    };
    return 0;
}

int sley__fd_duplicate(int fd) { return sley__fd_own(fcntl(fd, F_DUPFD_CLOEXEC, 3)); }

void sley__fd_take_over(int fd)
{
    if (sley__sim_owns(fd))
        return;
    (void)fcntl(fd, F_SETFD, FD_CLOEXEC);
    (void)sley__fd_own(fd);
}

void sley__fd_stop_blocking(int fd) { (void)ioctl(fd, FIONBIO, &(int){1}); }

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

int sley__fd_reopen(int fd, const sley__fd_facts *facts)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int mode = facts->readable ? O_RDWR : O_WRONLY;
    if (!facts->writable)
        mode = O_RDONLY;
    int again = sley__fd_own(open(path, mode | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (again < 0 || facts->type != SLEY__FD_TERMINAL || same_terminal(fd, again))
        return again;
    sley__fd_close(again);
    return -ENXIO;
}

bool sley__fd_same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

int sley__fd_blank(int fd)
{
    int null = sley__fd_own(open("/dev/null", O_RDWR | O_CLOEXEC));
    if (null < 0)
        return null;
    int status = dup2(null, fd) < 0 ? -errno : 0;
    sley__fd_close(null);
    return status;
}

int sley__fd_events(int fd, int events)
{
    if (sley__sim_owns(fd))
        return sley__sim_events(fd, events);
    struct pollfd query = {.fd = fd, .events = (short)events};
    return poll(&query, 1, 0) > 0 ? query.revents : 0;
}

int sley__pipe_open(int ends[2])
{
    if (sley__simulated())
        return sley__sim_refuse("a pipe");
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
        return -errno;
    (void)sley__fd_own(ends[0]);
    (void)sley__fd_own(ends[1]);
    return 0;
}

/* ---- Transfers ---- */

ssize_t sley__fd_read(int fd, void *buffer, size_t capacity)
{
    return sley__count_received(counted(read(fd, buffer, capacity)));
}

ssize_t sley__fd_write(int fd, const struct iovec parts[], size_t count)
{
    return sley__count_sent(counted(writev(fd, parts, (int)count)));
}

ssize_t sley__pipe_write(int fd, const struct iovec parts[], size_t count)
{
    static atomic_bool flag_is_unknown; /* Relaxed: it guards no other data. */
    if (!atomic_load_explicit(&flag_is_unknown, memory_order_relaxed)) {
        ssize_t result =
            sley__count_sent(counted(pwritev2(fd, parts, (int)count, -1, RWF_NOSIGNAL)));
        if (result != -EOPNOTSUPP && result != -ENOSYS)
            return result;
        atomic_store_explicit(&flag_is_unknown, true, memory_order_relaxed);
    }
    sley__sigpipe_guard m;
    sley__sigpipe_block(&m);
    ssize_t result = sley__fd_write(fd, parts, count);
    sley__sigpipe_restore(&m, result == -EPIPE);
    return result;
}

int sley__write_whole(int fd, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        sley__io_counters before =
            sley__tls.counters; /* A report is no part of the program's traffic. */
        ssize_t count = sley__pipe_write(fd, &(struct iovec){(char *)data + done, size - done}, 1);
        sley__tls.counters = before;
        if (count == -EAGAIN)
            (void)poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (count <= 0 && count != -EINTR)
            return count < 0 ? (int)count : -ENOSPC;
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

/* ---- Transfers within the kernel ---- */

int sley__fd_unless_blocking(int fd)
{
    if (sley__simulated())
        return -ENOTSUP;
    return fcntl(fd, F_GETFL) & O_NONBLOCK ? fd : -ENOTSUP;
}

void sley__pipe_resize(int fd, int size) { (void)fcntl(fd, F_SETPIPE_SZ, size); }

ssize_t sley__splice_in(int pipe, int from, size_t most)
{
    return sley__count_received(counted(splice(from, NULL, pipe, NULL, most, SPLICE_F_NONBLOCK)));
}

/* These calls can move some bytes and then raise the signal. */
ssize_t sley__splice_out(int to, int pipe, size_t size)
{
    sley__sigpipe_guard m;
    sley__sigpipe_block(&m);
    ssize_t result =
        sley__count_sent(counted(splice(pipe, NULL, to, NULL, size, SPLICE_F_NONBLOCK)));
    sley__sigpipe_restore(&m, result != (ssize_t)size && result != -EAGAIN);
    return result;
}

static bool lies_in_memory(int file, off_t offset)
{
    char byte;
    if (preadv2(file, &(struct iovec){&byte, 1}, 1, offset, RWF_NOWAIT) == 1)
        return true;
    struct statfs system;
    return errno == EOPNOTSUPP && fstatfs(file, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

ssize_t sley__send_cached_file(int to, int file, size_t most)
{
    struct stat status;
    off_t offset = lseek(file, 0, SEEK_CUR);
    if (offset < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return -EINVAL;
    off_t left = status.st_size - offset;
    off_t size = left < (off_t)most ? left : (off_t)most;
    /* The page cache fills and empties in long runs, so the two ends stand for what lies between.
     */
    if (size <= 0 || !lies_in_memory(file, offset) || !lies_in_memory(file, offset + size - 1))
        return -ENODATA;
    sley__sigpipe_guard m;
    sley__sigpipe_block(&m);
    ssize_t result = sley__count_sent(counted(sendfile(to, file, NULL, (size_t)size)));
    sley__sigpipe_restore(&m, result != size && result != -EAGAIN);
    return result;
}
