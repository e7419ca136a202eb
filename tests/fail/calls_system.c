/* Stands in for system calls. Each fails with an errno that Linux can give for it. */
#include "faults.h"

#include <dirent.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

#define CALL(stand_in, call, error) STAND_IN(int, stand_in, call, FAULT_CALL, error, -1)
#define TRANSFER(stand_in, call, error) STAND_IN(ssize_t, stand_in, call, FAULT_CALL, error, -1)
#define INTERRUPTED(stand_in, call) STAND_IN(int, stand_in, call, FAULT_HICCUP, EINTR, -1)

/* Half of `size` at a hiccup. */
#define some_of(size) ((size) > 1 && fails(FAULT_HICCUP, 0) ? (size) / 2 : (size))

/* ---- New descriptors ---- */

CALL(faulty_socket(int family, int type, int protocol), socket(family, type, protocol), EMFILE)
CALL(faulty_socketpair(int family, int type, int protocol, int ends[2]),
     socketpair(family, type, protocol, ends), EMFILE)
CALL(faulty_pipe2(int ends[2], int flags), pipe2(ends, flags), EMFILE)
CALL(faulty_eventfd(unsigned count, int flags), eventfd(count, flags), EMFILE)
CALL(faulty_epoll_create1(int flags), epoll_create1(flags), EMFILE)
CALL(faulty_timerfd_create(int clock, int flags), timerfd_create(clock, flags), EMFILE)
CALL(faulty_inotify_init1(int flags), inotify_init1(flags), EMFILE)
STAND_IN(DIR *, faulty_opendir(const char *path), opendir(path), FAULT_CALL, EMFILE, NULL)
STAND_IN(FILE *, faulty_fopen(const char *path, const char *mode), fopen(path, mode), FAULT_CALL,
         EMFILE, NULL)

int faulty_accept4(int fd, struct sockaddr *peer, socklen_t *length, int flags)
{
    if (fails(FAULT_CALL, EMFILE) || fails(FAULT_HICCUP, ECONNABORTED))
        return -1;
    return accept4(fd, peer, length, flags);
}

int faulty_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return fails(FAULT_CALL, EMFILE) ? -1 : open(path, flags, mode);
}

int faulty_fcntl(int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    int value = command == F_GETFL || command == F_GETFD ? 0 : va_arg(rest, int);
    va_end(rest);
    if ((command == F_DUPFD_CLOEXEC && fails(FAULT_CALL, EMFILE)) ||
        (command == F_SETPIPE_SZ && fails(FAULT_CALL, ENOMEM)))
        return -1;
    return fcntl(fd, command, value);
}

/* As the C library's, it passes six arguments whatever it was given. */
__attribute__((no_sanitize_address)) long faulty_syscall(long number, ...)
{
    long a[6];
    va_list rest;
    va_start(rest, number);
    for (size_t i = 0; i < sizeof a / sizeof *a; i++)
        a[i] = va_arg(rest, long);
    va_end(rest);
    bool waits = number == SYS_futex && (int)a[1] != (1 | 128); /* Not FUTEX_WAKE_PRIVATE. */
    if ((number == SYS_pidfd_open && fails(FAULT_CALL, EMFILE)) ||
        (number == SYS_preadv2 && (fails(FAULT_CALL, EIO) || fails(FAULT_HICCUP, EAGAIN))) ||
        (waits && fails(FAULT_HICCUP, EINTR)))
        return -1;
    return syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* ---- Waiting ---- */

int faulty_epoll_ctl(int poller, int action, int fd, struct epoll_event *event)
{
    if (action == EPOLL_CTL_ADD && fails(FAULT_CALL, ENOSPC))
        return -1;
    return epoll_ctl(poller, action, fd, event);
}

INTERRUPTED(faulty_epoll_wait(int poller, struct epoll_event *events, int most, int timeout),
            epoll_wait(poller, events, most, timeout))

int faulty_poll(struct pollfd *fds, nfds_t count, int timeout)
{
    return timeout != 0 && fails(FAULT_HICCUP, EINTR) ? -1 : poll(fds, count, timeout);
}

/* Always cut short, so that a trial need not wait for the thread that reaps children. */
int faulty_nanosleep(const struct timespec *duration, struct timespec *left)
{
    (void)duration, (void)left;
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    errno = EINTR;
    return -1;
}

/* ---- Sockets ---- */

CALL(faulty_bind(int fd, const struct sockaddr *address, socklen_t length),
     bind(fd, address, length), ENOMEM)
CALL(faulty_listen(int fd, int backlog), listen(fd, backlog), EADDRINUSE)
CALL(faulty_connect(int fd, const struct sockaddr *address, socklen_t length),
     connect(fd, address, length), ENOBUFS)
CALL(faulty_shutdown(int fd, int how), shutdown(fd, how), ENOBUFS)
CALL(faulty_getsockname(int fd, struct sockaddr *address, socklen_t *length),
     getsockname(fd, address, length), ENOBUFS)
CALL(faulty_getpeername(int fd, struct sockaddr *address, socklen_t *length),
     getpeername(fd, address, length), ENOBUFS)
CALL(faulty_setsockopt(int fd, int level, int option, const void *value, socklen_t size),
     setsockopt(fd, level, option, value, size), ENOBUFS)
CALL(faulty_getsockopt(int fd, int level, int option, void *value, socklen_t *size),
     getsockopt(fd, level, option, value, size), ENOBUFS)
STAND_IN(int,
         faulty_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                            struct addrinfo **out),
         getaddrinfo(host, service, hints, out), FAULT_MEMORY, ENOMEM, EAI_MEMORY)

TRANSFER(faulty_recv(int fd, void *buf, size_t cap, int flags), recv(fd, buf, cap, flags), ENOMEM)
TRANSFER(faulty_recvmsg(int fd, struct msghdr *message, int flags), recvmsg(fd, message, flags),
         ENOMEM)
TRANSFER(faulty_recvfrom(int fd, void *buf, size_t cap, int flags, struct sockaddr *from,
                         socklen_t *length),
         recvfrom(fd, buf, cap, flags, from, length), ENOMEM)
CALL(faulty_recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                     struct timespec *timeout),
     recvmmsg(fd, messages, count, flags, timeout), ENOMEM)

static bool is_stream(int fd)
{
    int type = 0;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM;
}

static struct iovec half_of_first(const struct iovec parts[])
{
    while (parts->iov_len == 0)
        parts++;
    return (struct iovec){parts->iov_base, (parts->iov_len + 1) / 2};
}

ssize_t faulty_send(int fd, const void *data, size_t size, int flags)
{
    if (fails(FAULT_CALL, ENOBUFS) || fails(FAULT_HICCUP, EAGAIN))
        return -1;
    return send(fd, data, is_stream(fd) ? some_of(size) : size, flags);
}

ssize_t faulty_sendmsg(int fd, const struct msghdr *message, int flags)
{
    if (fails(FAULT_CALL, ENOBUFS) || fails(FAULT_HICCUP, EAGAIN))
        return -1;
    if (!is_stream(fd) || !fails(FAULT_HICCUP, 0))
        return sendmsg(fd, message, flags);
    struct iovec part = half_of_first(message->msg_iov);
    struct msghdr shorter = *message;
    shorter.msg_iov = &part;
    shorter.msg_iovlen = 1;
    return sendmsg(fd, &shorter, flags);
}

ssize_t faulty_sendto(int fd, const void *data, size_t size, int flags, const struct sockaddr *to,
                      socklen_t length)
{
    if (fails(FAULT_CALL, ENOMEM) || fails(FAULT_HICCUP, EAGAIN))
        return -1;
    return sendto(fd, data, size, flags, to, length);
}

int faulty_sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    if (fails(FAULT_CALL, ENOMEM) || fails(FAULT_HICCUP, EAGAIN))
        return -1;
    return sendmmsg(fd, messages, some_of(count), flags);
}

/* ---- Pipes and files ---- */

TRANSFER(faulty_read(int fd, void *buf, size_t cap), read(fd, buf, cap), EIO)
TRANSFER(faulty_pread(int fd, void *buf, size_t cap, off_t at), pread(fd, buf, some_of(cap), at),
         EIO)
TRANSFER(faulty_write(int fd, const void *data, size_t size), write(fd, data, some_of(size)),
         ENOSPC)
TRANSFER(faulty_pwrite(int fd, const void *data, size_t size, off_t at),
         pwrite(fd, data, some_of(size), at), ENOSPC)
TRANSFER(faulty_preadv2(int fd, const struct iovec parts[], int count, off_t at, int flags),
         preadv2(fd, parts, count, at, flags), EIO)
TRANSFER(faulty_sendfile(int to, int from, off_t *at, size_t most),
         sendfile(to, from, at, some_of(most)), ENOMEM)
TRANSFER(faulty_splice(int from, off_t *from_at, int to, off_t *to_at, size_t most, unsigned flags),
         splice(from, from_at, to, to_at, some_of(most), flags), ENOMEM)

ssize_t faulty_pwritev2(int fd, const struct iovec parts[], int count, off_t at, int flags)
{
    if (fails(FAULT_CALL, ENOMEM) || fails(FAULT_HICCUP, EINTR))
        return -1;
    if (!fails(FAULT_HICCUP, 0))
        return pwritev2(fd, parts, count, at, flags);
    struct iovec part = half_of_first(parts);
    return pwritev2(fd, &part, 1, at, flags);
}

ssize_t faulty_writev(int fd, const struct iovec parts[], int count)
{
    return faulty_pwritev2(fd, parts, count, -1, 0);
}

/* A failed copy cleans up by removing its temporary file. Nothing could make up for that step. */
int faulty_unlinkat(int fd, const char *path, int flags)
{
    return !strstr(path, ".sley-copy-") && fails(FAULT_CALL, EIO) ? -1 : unlinkat(fd, path, flags);
}

CALL(faulty_fsync(int fd), fsync(fd), EIO)
CALL(faulty_ftruncate(int fd, off_t size), ftruncate(fd, size), EIO)
CALL(faulty_stat(const char *path, struct stat *out), stat(path, out), ENOMEM)
CALL(faulty_fstat(int fd, struct stat *out), fstat(fd, out), EIO)
CALL(faulty_statx(int fd, const char *path, int flags, unsigned mask, struct statx *out),
     statx(fd, path, flags, mask, out), ENOMEM)
CALL(faulty_rename(const char *from, const char *to), rename(from, to), ENOSPC)
CALL(faulty_mkdir(const char *path, mode_t mode), mkdir(path, mode), ENOSPC)
CALL(faulty_inotify_add_watch(int fd, const char *path, uint32_t mask),
     inotify_add_watch(fd, path, mask), ENOSPC)
STAND_IN(struct dirent *, faulty_readdir(DIR *dir), readdir(dir), FAULT_CALL, EIO, NULL)
STAND_IN(char *, faulty_realpath(const char *path, char *out), realpath(path, out), FAULT_MEMORY,
         ENOMEM, NULL)

/* ---- Processes ---- */

STAND_IN(int,
         faulty_posix_spawnp(pid_t *pid, const char *program,
                             const posix_spawn_file_actions_t *actions,
                             const posix_spawnattr_t *attributes, char *const argv[],
                             char *const env[]),
         posix_spawnp(pid, program, actions, attributes, argv, env), FAULT_CALL, EAGAIN, EAGAIN)
STAND_IN(int,
         faulty_posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *actions, int fd,
                                                 int number),
         posix_spawn_file_actions_adddup2(actions, fd, number), FAULT_MEMORY, ENOMEM, ENOMEM)
