/* Makes calls on files and paths with plain system calls. */
#include "platform/io/file.h"

#include "platform/io/counters.h"
#include "platform/linux/libc.h"
#include "platform/sim/sim.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

bool sley__file_call_advance(sley__file_call *call, ssize_t *result)
{
    if (*result == -EINTR && call->verb != SLEY__FILE_CLOSE)
        return false;
    if (call->verb == SLEY__FILE_REMOVE && *result == -EISDIR && call->flags == 0) {
        call->flags = AT_REMOVEDIR;
        return false;
    }
    bool writes = call->verb == SLEY__FILE_WRITE;
    if (*result < 0 || (!writes && call->verb != SLEY__FILE_READ))
        return true;
    call->moved += (size_t)*result;
    bool unfinished = call->moved < call->size;
    if (unfinished && *result != 0 && (writes || call->offset != SLEY__FILE_HERE))
        return false;
    *result = unfinished && writes ? -ENOSPC : (ssize_t)call->moved;
    return true;
}

static int make_dir_unless_there(const char *path, mode_t mode)
{
    struct stat status;
    if (mkdir(path, mode) == 0)
        return 0;
    int error = errno;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return 0;
    errno = error;
    return -1;
}

/* Parents must let their owner in, whatever `mode` says. */
static int make_dirs(const char *path, mode_t mode)
{
    char parent[PATH_MAX];
    int status = make_dir_unless_there(path, mode);
    if (status == 0 || errno != ENOENT || strlen(path) >= sizeof parent)
        return status;
    for (size_t end = strspn(path, "/");;) {
        end += strcspn(path + end, "/");
        size_t next = end + strspn(path + end, "/");
        if (path[next] == '\0')
            return make_dir_unless_there(path, mode);
        memcpy(parent, path, end);
        parent[end] = '\0';
        if (make_dir_unless_there(parent, mode | S_IWUSR | S_IXUSR) < 0)
            return -1;
        end = next;
    }
}

static ssize_t transfer(const sley__file_call *call)
{
    sley__file_span span = sley__file_call_span(call);
    bool here = span.offset == SLEY__FILE_HERE;
    if (call->verb == SLEY__FILE_READ)
        return here ? read(call->fd, span.data, span.size)
                    : pread(call->fd, span.data, span.size, span.offset);
    return here ? write(call->fd, span.data, span.size)
                : pwrite(call->fd, span.data, span.size, span.offset);
}

static ssize_t step(const sley__file_call *call)
{
    switch (call->verb) {
    case SLEY__FILE_OPEN:
        return open(call->path, call->flags, call->mode);
    case SLEY__FILE_CLOSE:
        return close(call->fd);
    case SLEY__FILE_SYNC:
        return fsync(call->fd);
    case SLEY__FILE_TRUNCATE:
        return ftruncate(call->fd, call->offset);
    case SLEY__FILE_STAT:
        return statx(call->fd, call->path, call->flags, STATX_BASIC_STATS, call->data);
    case SLEY__FILE_RENAME:
        return rename(call->path, call->new_path);
    case SLEY__FILE_REMOVE:
        return unlinkat(AT_FDCWD, call->path, call->flags);
    case SLEY__FILE_MAKE_DIR:
        return mkdir(call->path, call->mode);
    case SLEY__FILE_MAKE_DIRS:
        return make_dirs(call->path, call->mode);
    default:
        return transfer(call);
    }
}

ssize_t sley__file_call_run(sley__file_call *call)
{
    for (;;) {
        ssize_t result = step(call);
        if (result < 0)
            result = -errno;
        if (sley__file_call_advance(call, &result))
            return result;
    }
}

/* Linux 5.9 and 5.10 can answer 0 where they mean EAGAIN. */
__attribute__((noinline)) static bool lies_before_end(int fd, int64_t offset)
{
    struct stat status;
    if (offset == SLEY__FILE_HERE)
        offset = lseek(fd, 0, SEEK_CUR);
    return fstat(fd, &status) < 0 || (S_ISREG(status.st_mode) && offset < status.st_size);
}

/* The C library's preadv2 is a cancellation point, which costs two atomic updates. */
ssize_t sley__file_read_cached(sley__file_call *call)
{
    if (sley__simulated()) /* What the page cache holds must not change the run. */
        return -EAGAIN;
    for (;;) {
        sley__file_span span = sley__file_call_span(call);
        struct iovec part = {span.data, span.size};
        sley__tls.counters.calls++;
        ssize_t result =
            syscall(SYS_preadv2, (long)call->fd, &part, 1L, span.offset, 0L, (long)RWF_NOWAIT);
        if (result < 0) /* The call that waits will meet any real error again. */
            return errno == EAGAIN ? -EAGAIN : -EOPNOTSUPP;
        if (result == 0 && lies_before_end(call->fd, span.offset))
            return -EAGAIN;
        if (sley__file_call_advance(call, &result))
            return result;
    }
}

/* A direct read waits for the disk in spite of RWF_NOWAIT. */
bool sley__file_is_cached(int fd) { return !sley__simulated() && !(fcntl(fd, F_GETFL) & O_DIRECT); }

bool sley__file_is_removed(int fd)
{
    struct statx found;
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK, &found) == 0 &&
           found.stx_mask & STATX_NLINK && found.stx_nlink == 0 && S_ISREG(found.stx_mode);
}

int sley__file_settle(int fd, int flags)
{
    if (lseek(fd, 0, SEEK_CUR) < 0 && errno == ESPIPE)
        return -ESPIPE;
    (void)fcntl(fd, F_SETFL, flags & ~O_NONBLOCK);
    return 0;
}

bool sley__path_is_pipe(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

void sley__file_unread(int fd, size_t count)
{
    if (count != 0)
        (void)lseek(fd, -(off_t)count, SEEK_CUR);
}

int sley__file_close_error(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && close(copy) < 0 ? -errno : 0;
}

void sley__file_block_size_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}
