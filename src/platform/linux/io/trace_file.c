/* The file that a trace goes to. */
#include "platform/io/trace_file.h"

#include "platform/linux/host/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static int claim(const char *path)
{
    int fd = sley__fd_own(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    if (fd < 0)
        return fd;
    /* A device such as /dev/null is everyone's. A pipe cannot be truncated, and need not be. */
    struct stat info;
    if (fstat(fd, &info) == 0 && S_ISCHR(info.st_mode))
        return fd;
    int error = 0;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        error = -EBUSY;
    else if (ftruncate(fd, 0) < 0 && errno != EINVAL)
        error = -errno;
    if (error)
        sley__host_close(fd);
    return error ? error : fd;
}

int sley__trace_file_open(const char *path, bool forked)
{
    char own[PATH_MAX];
    int fd = forked ? -EBUSY : claim(path);
    if (fd != -EBUSY)
        return fd;
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode)) /* No file belongs beside it, in /dev. */
        return -EBUSY;
    if (snprintf(own, sizeof own, "%s.%d", path, (int)getpid()) >= (int)sizeof own)
        return -ENAMETOOLONG;
    return claim(own);
}

int sley__trace_file_write(int fd, const char *data, size_t size, const char *ending, bool last)
{
    int error = sley__write_whole(fd, data, size);
    if (error || last)
        return error ? error : sley__write_whole(fd, ending, strlen(ending));
    off_t end = lseek(fd, 0, SEEK_CUR);
    return end >= 0 && pwrite(fd, ending, strlen(ending), end) < 0 && errno != ESPIPE ? -errno : 0;
}
