/* Linux's calls on pipes, terminals and other devices that can be polled. */
#include "platform/io/pipe.h"

#include "platform/io/counters.h"
#include "platform/linux/host/sigpipe.h"
#include "platform/linux/io/descriptor.h"
#include "platform/linux/libc.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>

/* From Linux 6.18, which older headers do not know. */
#ifndef RWF_NOSIGNAL
#define RWF_NOSIGNAL 0x100
#endif

/* How many bytes a terminal that polls writable has room for. */
enum { TERMINAL_ROOM = 256 };

static ssize_t counted(ssize_t result)
{
    result = sley__count_call(result);
    return result == -EINTR ? -EAGAIN : result;
}

static int open_pipe(int ends[2])
{
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
        return -errno;
    (void)sley__fd_own(ends[0]);
    (void)sley__fd_own(ends[1]);
    return 0;
}

/* Polls keep to the first descriptor, because a named pipe that is opened after its last writer has
 * left never reports the hang-up. A standard descriptor's flag is not trusted even if it is set,
 * because a shell may clear it. */
static void avoid_blocking(sley__pipe *pipe, bool standard)
{
    if (!standard && !pipe->info.blocking)
        return;
    int again = sley__fd_reopen(pipe->fd, &pipe->info);
    if (again >= 0)
        pipe->transfer_fd = again;
    else if (!standard)
        sley__host_descriptors.stop_blocking(pipe->fd);
    pipe->info.blocking = again < 0 && standard;
}

static bool same(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static int redirect_to_null(int fd)
{
    int null = sley__fd_own(open("/dev/null", O_RDWR | O_CLOEXEC));
    if (null < 0)
        return null;
    int status = dup2(null, fd) < 0 ? -errno : 0;
    sley__host_close(null);
    return status;
}

/* ---- Transfers. A descriptor in blocking mode is polled first. ---- */

static bool made_blocking(int fd) { return sley__fd_has_flag(fd, SLEY__FD_MADE_BLOCKING); }

static bool blocks(const sley__pipe *pipe)
{
    return pipe->info.blocking || made_blocking(pipe->transfer_fd);
}

static int events_of(const sley__pipe *pipe, int events)
{
    return sley__host_descriptors.events(pipe->fd, events);
}

static ssize_t read_pipe(const sley__pipe *pipe, void *buffer, size_t capacity)
{
    /* A terminal with VMIN and VTIME at 0 reads as ended whenever it is empty. */
    bool polls = pipe->info.type == SLEY__FD_TERMINAL || blocks(pipe);
    int events = polls ? events_of(pipe, POLLIN) : POLLIN;
    if (!events)
        return -EAGAIN;
    ssize_t result = sley__count_received(counted(read(pipe->transfer_fd, buffer, capacity)));
    /* A terminal whose other side has closed gives EIO. */
    return result == -EIO && events & POLLHUP ? 0 : result;
}

static ssize_t write_without_sigpipe(int fd, const struct iovec parts[], int count)
{
    static atomic_bool flag_is_unknown; /* Relaxed: it guards no other data. */
    if (!atomic_load_explicit(&flag_is_unknown, memory_order_relaxed)) {
        ssize_t result = counted(pwritev2(fd, parts, count, -1, RWF_NOSIGNAL));
        if (result != -EOPNOTSUPP && result != -ENOSYS)
            return result;
        atomic_store_explicit(&flag_is_unknown, true, memory_order_relaxed);
    }
    sley__sigpipe_guard guard;
    sley__sigpipe_block(&guard);
    ssize_t result = counted(writev(fd, parts, count));
    sley__sigpipe_restore(&guard, result == -EPIPE);
    return result;
}

static ssize_t write_parts(const sley__pipe *pipe, const struct iovec parts[], int count)
{
    if (pipe->info.type == SLEY__FD_PIPE)
        return sley__count_sent(write_without_sigpipe(pipe->transfer_fd, parts, count));
    ssize_t result = sley__count_sent(counted(writev(pipe->transfer_fd, parts, count)));
    return result == -EIO && events_of(pipe, 0) & POLLHUP ? -EPIPE : result;
}

static ssize_t write_pipe(const sley__pipe *pipe, const struct iovec parts[], size_t count)
{
    if (!blocks(pipe))
        return write_parts(pipe, parts, (int)count);
    if (!events_of(pipe, POLLOUT))
        return -EAGAIN;
    size_t room = pipe->info.type == SLEY__FD_PIPE ? PIPE_BUF : TERMINAL_ROOM;
    struct iovec part = {parts->iov_base, parts->iov_len < room ? parts->iov_len : room};
    return write_parts(pipe, &part, 1);
}

/* ---- Transfers within the kernel. They obey the mode of the descriptor at the far end, which a
 * child may be given in the middle of a copy. Those that send can move some bytes and then raise
 * SIGPIPE. ---- */

static int spliceable(int fd) { return fcntl(fd, F_GETFL) & O_NONBLOCK ? fd : -ENOTSUP; }

static void resize(int pipe, int size) { (void)fcntl(pipe, F_SETPIPE_SZ, size); }

static ssize_t splice_in(int pipe, int from, size_t most)
{
    if (made_blocking(from))
        return -ENOTSUP;
    return sley__count_received(counted(splice(from, NULL, pipe, NULL, most, SPLICE_F_NONBLOCK)));
}

static ssize_t splice_out(int to, int pipe, size_t size)
{
    if (made_blocking(to))
        return -ENOTSUP;
    sley__sigpipe_guard guard;
    sley__sigpipe_block(&guard);
    ssize_t result = counted(splice(pipe, NULL, to, NULL, size, SPLICE_F_NONBLOCK));
    sley__sigpipe_restore(&guard, result != (ssize_t)size && result != -EAGAIN);
    return sley__count_sent(result);
}

static bool lies_in_memory(int file, off_t offset)
{
    char byte;
    if (preadv2(file, &(struct iovec){&byte, 1}, 1, offset, RWF_NOWAIT) == 1)
        return true;
    struct statfs system;
    return errno == EOPNOTSUPP && fstatfs(file, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

static ssize_t send_file(int to, int file, size_t most)
{
    struct stat status;
    off_t offset = lseek(file, 0, SEEK_CUR);
    if (made_blocking(to) || offset < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return -ENOTSUP;
    off_t left = status.st_size - offset;
    off_t size = left < (off_t)most ? left : (off_t)most;
    /* The page cache fills and empties in long runs, so the two ends stand for the whole range. */
    if (size <= 0 || !lies_in_memory(file, offset) || !lies_in_memory(file, offset + size - 1))
        return -ENODATA;
    sley__sigpipe_guard guard;
    sley__sigpipe_block(&guard);
    ssize_t result = counted(sendfile(to, file, NULL, (size_t)size));
    sley__sigpipe_restore(&guard, result != size && result != -EAGAIN);
    return sley__count_sent(result);
}

const sley__pipes sley__host_pipes = {
    .open = open_pipe,
    .avoid_blocking = avoid_blocking,
    .read = read_pipe,
    .write = write_pipe,
    .same = same,
    .redirect_to_null = redirect_to_null,
    .spliceable = spliceable,
    .resize = resize,
    .splice_in = splice_in,
    .splice_out = splice_out,
    .send_file = send_file,
};
