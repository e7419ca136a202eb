/* Linux's calls on files and paths. */
#include "platform/io/file.h"

#include "platform/io/clock.h"
#include "platform/io/directory.h"
#include "platform/io/file_copy.h"
#include "platform/io/file_transfer.h"
#include "platform/linux/host/descriptor.h"
#include "platform/linux/io/cached_lookup.h"
#include "platform/linux/io/directory.h"
#include "platform/linux/io/path.h"
#include "platform/linux/libc.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <time.h>

const char sley__path_separators[] = "/";

static ssize_t checked(ssize_t result) { return result < 0 ? -errno : result; }

/* ---- Opening and closing ---- */

static bool is_pipe(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

/* O_NONBLOCK keeps the open of a pipe from waiting for its other end. But it also refuses a file on
 * which a lease is held, as by a file server, so that is opened again and waits for the holder. */
static int open_file(sley__file_call *call, bool may_wait)
{
    int flags = call->flags | O_CLOEXEC | O_NOCTTY;
    int fd = sley__fd_own(may_wait ? open(call->path, flags | O_NONBLOCK, call->mode)
                                   : sley__open_cached(call->path, flags | O_NONBLOCK));
    if (fd == -EAGAIN && may_wait)
        fd = sley__fd_own(open(call->path, flags, call->mode));
    if (fd < 0)
        return fd == -ENXIO && is_pipe(call->path) ? -ESPIPE : fd;
    if (lseek(fd, 0, SEEK_CUR) < 0 && errno == ESPIPE) {
        sley__host_close(fd);
        return -ESPIPE;
    }
    (void)fcntl(fd, F_SETFL, flags & ~O_NONBLOCK);
    call->is_local = !may_wait || sley__file_is_local(fd);
    return fd;
}

static int close_file(int fd)
{
    sley__fd_disown(fd);
    return (int)checked(close(fd));
}

/* Closing any duplicate makes a network file system write the file out. */
static int close_error(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 ? close_file(copy) : 0;
}

/* ---- Describing ---- */

static sley_ns nanoseconds_of(struct statx_timestamp time)
{
    sley_ns whole;
    if (__builtin_mul_overflow(time.tv_sec, SLEY_S(1), &whole))
        return time.tv_sec < 0 ? INT64_MIN : INT64_MAX;
    return sley__ns_add(whole, time.tv_nsec);
}

static sley_file_info info_of(const struct statx *found)
{
    return (sley_file_info){
        .size = found->stx_size,
        .modified = nanoseconds_of(found->stx_mtime),
        .mode = found->stx_mode,
        .links = found->stx_nlink,
        .user = found->stx_uid,
        .group = found->stx_gid,
        .device = makedev(found->stx_dev_major, found->stx_dev_minor),
        .inode = found->stx_ino,
        .accessed = nanoseconds_of(found->stx_atime),
    };
}

static int describe(int fd, const char *path, int flags, sley_file_info *out)
{
    struct statx found;
    if (statx(fd, path, flags, STATX_BASIC_STATS, &found) < 0)
        return -errno;
    *out = info_of(&found);
    return 0;
}

/* Asks only what this machine knows already, and no file server. */
static bool describe_locally(int fd, unsigned fields, struct statx *out)
{
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, fields, out) == 0 &&
           (out->stx_mask & fields) == fields;
}

static bool is_removed(int fd)
{
    struct statx found;
    return describe_locally(fd, STATX_NLINK, &found) && found.stx_nlink == 0 &&
           S_ISREG(found.stx_mode);
}

static unsigned traits(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    struct statx found;
    /* A direct read waits for the disk in spite of RWF_NOWAIT. */
    unsigned result = flags & O_DIRECT ? 0 : SLEY__FILE_CACHED;
    if ((flags & O_ACCMODE) != O_RDONLY)
        result |= SLEY__FILE_WRITABLE;
    if ((flags & O_ACCMODE) == O_RDWR && describe_locally(fd, STATX_TYPE, &found) &&
        !S_ISCHR(found.stx_mode))
        result |= SLEY__FILE_TWO_WAY;
    return result;
}

/* ---- Permissions and times ---- */

static ssize_t set_mode(const sley__file_call *call)
{
    mode_t mode = call->mode & ~(mode_t)S_IFMT;
    return checked(call->path ? chmod(call->path, mode) : fchmod(call->fd, mode));
}

static struct timespec file_time(sley_ns time)
{
    if (time == SLEY_KEEP_TIME)
        return (struct timespec){.tv_nsec = UTIME_OMIT};
    sley_ns seconds = time / SLEY_S(1), rest = time % SLEY_S(1);
    /* Before 1970 too, the nanoseconds count forwards. */
    return (struct timespec){.tv_sec = rest < 0 ? seconds - 1 : seconds,
                             .tv_nsec = rest < 0 ? rest + SLEY_S(1) : rest};
}

static ssize_t set_times(const sley__file_call *call)
{
    const sley__file_times *given = call->data;
    const struct timespec times[] = {file_time(given->accessed), file_time(given->modified)};
    return checked(call->path ? utimensat(AT_FDCWD, call->path, times, 0)
                              : futimens(call->fd, times));
}

/* ---- Transfers ---- */

static ssize_t transfer(sley__file_call *call)
{
    bool reads = call->verb == SLEY__FILE_READ;
    ssize_t count;
    do {
        struct iovec rest = sley__transfer_rest(call);
        int64_t offset = sley__transfer_offset(call);
        if (offset == SLEY__FILE_HERE)
            count = reads ? read(call->fd, rest.iov_base, rest.iov_len)
                          : write(call->fd, rest.iov_base, rest.iov_len);
        else
            count = reads ? pread(call->fd, rest.iov_base, rest.iov_len, offset)
                          : pwrite(call->fd, rest.iov_base, rest.iov_len, offset);
        if (count < 0)
            return -errno;
    } while (sley__transfer_goes_on(call, count));
    return sley__transfer_result(call);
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
static ssize_t read_cached(sley__file_call *call)
{
    ssize_t count;
    do {
        struct iovec rest = sley__transfer_rest(call);
        int64_t offset = sley__transfer_offset(call);
        sley__tls.counters.calls++;
        count = syscall(SYS_preadv2, (long)call->fd, &rest, 1L, offset, 0L, (long)RWF_NOWAIT);
        if (count < 0) /* The call that waits will meet any real error again. */
            return errno == EAGAIN ? -EAGAIN : -EOPNOTSUPP;
        if (count == 0 && lies_before_end(call->fd, offset))
            return -EAGAIN;
    } while (sley__transfer_goes_on(call, count));
    return (ssize_t)call->moved;
}

static void unread(int fd, size_t count)
{
    if (count != 0)
        (void)lseek(fd, -(off_t)count, SEEK_CUR);
}

static void block_size_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

/* ---- Calls that the caches answer. After -EAGAIN, the call that waits meets any real error. ----
 */

/* Opening a file to write may read its quota from the disk, and opening one that is encrypted or
 * verified reads its keys or hashes. */
static ssize_t open_cached(sley__file_call *call)
{
    enum { ENCRYPTED_OR_VERIFIED = 0x800 | 0x100000 };
    if ((call->flags & ~(O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NOATIME | O_NONBLOCK)) != O_RDONLY)
        return -EAGAIN;
    struct statx found;
    int status = sley__lookup_cached(call, &found);
    if (status < 0)
        return status;
    bool simple = S_ISREG(found.stx_mode) && !(found.stx_attributes & ENCRYPTED_OR_VERIFIED);
    int fd = simple ? open_file(call, false) : -EAGAIN;
    return fd < 0 ? -EAGAIN : fd;
}

/* The last close of a removed file frees its blocks. Any close of one that was truncated and is
 * being written again makes ext4 and XFS write it out. */
static ssize_t close_cached(int fd)
{
    enum { WRITTEN_OUT_S = 60 };
    struct statx found;
    bool settled = describe_locally(fd, STATX_TYPE | STATX_NLINK | STATX_MTIME, &found) &&
                   S_ISREG(found.stx_mode) && found.stx_nlink != 0 &&
                   found.stx_mtime.tv_sec < time(NULL) - WRITTEN_OUT_S;
    return settled ? close_file(fd) : -EAGAIN;
}

static ssize_t call_cached(sley__file_call *call)
{
    if (call->verb == SLEY__FILE_OPEN)
        return open_cached(call);
    if (call->verb == SLEY__FILE_CLOSE)
        return close_cached(call->fd);
    if (!call->path)
        return describe(call->fd, "", AT_EMPTY_PATH, call->data);
    struct statx found;
    int status = sley__lookup_cached(call, &found);
    if (status == 0)
        *(sley_file_info *)call->data = info_of(&found);
    return status;
}

/* ---- Any call ---- */

static ssize_t attempt(sley__file_call *call)
{
    switch (call->verb) {
    case SLEY__FILE_OPEN:
        return open_file(call, true);
    case SLEY__FILE_CLOSE:
        return close_file(call->fd);
    case SLEY__FILE_SYNC:
        return checked(fsync(call->fd));
    case SLEY__FILE_TRUNCATE:
        return checked(ftruncate(call->fd, call->offset));
    case SLEY__FILE_STAT:
        return call->path ? describe(AT_FDCWD, call->path, 0, call->data)
                          : describe(call->fd, "", AT_EMPTY_PATH, call->data);
    case SLEY__FILE_STAT_LINK:
        return describe(AT_FDCWD, call->path, AT_SYMLINK_NOFOLLOW, call->data);
    case SLEY__FILE_RENAME:
        return checked(rename(call->path, call->new_path));
    case SLEY__FILE_REMOVE:
        if (unlinkat(AT_FDCWD, call->path, 0) == 0)
            return 0;
        return errno == EISDIR ? checked(unlinkat(AT_FDCWD, call->path, AT_REMOVEDIR)) : -errno;
    case SLEY__FILE_MAKE_DIR:
        return checked(mkdir(call->path, call->mode));
    case SLEY__FILE_MAKE_DIRS:
        return sley__directory_make_all(call->path, call->mode);
    case SLEY__FILE_LIST:
        return sley__directory_list(call->data, call->path);
    case SLEY__FILE_SYNC_DATA:
        return checked(fdatasync(call->fd));
    case SLEY__FILE_SET_MODE:
        return set_mode(call);
    case SLEY__FILE_SET_TIMES:
        return set_times(call);
    case SLEY__FILE_LINK:
        return checked(link(call->path, call->new_path));
    case SLEY__FILE_SYMLINK:
        return checked(symlink(call->path, call->new_path));
    case SLEY__FILE_COPY:
        return sley__copy_file(call->path, call->new_path, call->flags, call->data);
    case SLEY__FILE_READ_LINK:
        return sley__path_read_link(call->data, call->path);
    case SLEY__FILE_REAL_PATH:
        return sley__path_real(call->data, call->path);
    case SLEY__FILE_MAKE_TEMP_DIR:
        return sley__path_make_temp_dir(call->data, call->path, call->new_path);
    case SLEY__FILE_OPEN_TEMP:
        return sley__path_open_temp(call->data, call->path, call->new_path);
    default:
        return transfer(call);
    }
}

static ssize_t make_call(sley__file_call *call)
{
    if (call->on_new_mount)
        sley__lookup_learn_mount(call);
    ssize_t result;
    do
        result = attempt(call);
    while (result == -EINTR && call->verb != SLEY__FILE_CLOSE);
    return result;
}

const sley__files sley__host_files = {
    .call = make_call,
    .block_size_signal = block_size_signal,
    .read_cached = read_cached,
    .call_cached = call_cached,
    .traits = traits,
    .is_removed = is_removed,
    .unread = unread,
    .close_error = close_error,
};
