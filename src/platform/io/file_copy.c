/* Copies a file, so that the copy appears whole or not at all. */
#include "platform/io/file_copy.h"

#include "platform/linux/host/descriptor.h"
#include "platform/linux/io/path.h"
#include "platform/linux/libc.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef RENAME_NOREPLACE
#define RENAME_NOREPLACE 1
#endif

enum { KERNEL_STEP = 8 << 20, BUFFER_SIZE = 128 << 10 };

static ssize_t call(sley__file_call described) { return sley__host_files.call(&described); }

/* ---- What may be copied ---- */

static int refuse(sley__file_copy *copy, const char *why)
{
    copy->refusal = why;
    return -EINVAL;
}

static int check_source(const struct stat *source, sley__file_copy *copy)
{
    if (S_ISDIR(source->st_mode))
        return -EISDIR;
    return S_ISREG(source->st_mode) ? 0 : refuse(copy, "the source is not a regular file");
}

/* The rename would put a file in the place of a device or a link, which no caller means. */
static int check_destination(const char *to, const struct stat *source, bool exclusive,
                             sley__file_copy *copy)
{
    struct stat old;
    if (lstat(to, &old) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (exclusive)
        return -EEXIST;
    if (S_ISDIR(old.st_mode))
        return -EISDIR;
    if (old.st_dev == source->st_dev && old.st_ino == source->st_ino)
        return refuse(copy, "they are the same file");
    return S_ISREG(old.st_mode) ? 0 : refuse(copy, "the destination is not a regular file");
}

/* ---- Moving the bytes ---- */

/* The kernel's own copy refuses some pairs of file systems, and takes a file in /proc for empty.
 * So wherever it stops, reads and writes go on, and only they decide on an error or the end. */
static ssize_t copy_bytes(int in, int out, const sley__file_copy *copy)
{
    char *buffer = malloc(BUFFER_SIZE);
    if (!buffer)
        return -ENOMEM;
    ssize_t total = 0, count = 0;
    while (!copy->cancelled && (count = copy_file_range(in, NULL, out, NULL, KERNEL_STEP, 0)) > 0)
        total += count;
    sley__file_call step = {.data = buffer, .offset = SLEY__FILE_HERE};
    do {
        step.verb = SLEY__FILE_READ, step.fd = in, step.size = BUFFER_SIZE;
        count = copy->cancelled ? -ECANCELED : call(step);
        if (count <= 0)
            break;
        total += count;
        step.verb = SLEY__FILE_WRITE, step.fd = out, step.size = (size_t)count;
        count = call(step);
    } while (count > 0);
    free(buffer);
    return count < 0 ? count : total;
}

/* Closes `out`. A file system that has no permissions, such as FAT, refuses to set them. */
static ssize_t fill(int out, int in, mode_t mode, const sley__file_copy *copy)
{
    ssize_t result = copy_bytes(in, out, copy);
    if (result >= 0 && fchmod(out, mode & 0777) < 0 && errno != EPERM && errno != EOPNOTSUPP)
        result = -errno;
    if (result >= 0 && fsync(out) < 0)
        result = -errno;
    ssize_t closed = call((sley__file_call){SLEY__FILE_CLOSE, .fd = out});
    return result >= 0 && closed < 0 ? closed : result;
}

/* ---- Putting the copy in place ---- */

static int open_beside(char **temporary, const char *to)
{
    char folder[PATH_MAX];
    const char *slash = strrchr(to, '/');
    size_t length = slash ? (size_t)(slash - to) + 1 : 0;
    if (length >= sizeof folder)
        return -ENAMETOOLONG;
    memcpy(folder, to, length);
    folder[length] = '\0';
    return sley__path_open_temp(temporary, folder, ".sley-copy-");
}

/* NFS cannot rename without replacing, but a new link never replaces anything. */
static int publish(const char *temporary, const char *to, bool exclusive)
{
    if (!exclusive)
        return rename(temporary, to) < 0 ? -errno : 0;
    long here = AT_FDCWD;
    if (syscall(SYS_renameat2, here, temporary, here, to, (long)RENAME_NOREPLACE) == 0)
        return 0;
    if ((errno != EINVAL && errno != ENOSYS) || link(temporary, to) < 0)
        return -errno;
    (void)unlink(temporary);
    return 0;
}

static ssize_t copy_from(int in, const char *to, bool exclusive, sley__file_copy *copy)
{
    struct stat source;
    if (fstat(in, &source) < 0)
        return -errno;
    int status = check_source(&source, copy);
    if (status == 0)
        status = check_destination(to, &source, exclusive, copy);
    char *temporary = NULL;
    int out = status < 0 ? status : open_beside(&temporary, to);
    if (out < 0)
        return out;
    ssize_t result = fill(out, in, source.st_mode, copy);
    if (result >= 0)
        status = copy->cancelled ? -ECANCELED : publish(temporary, to, exclusive);
    if (result < 0 || status < 0)
        (void)unlink(temporary);
    free(temporary);
    return status < 0 ? status : result;
}

ssize_t sley__copy_file(const char *from, const char *to, int flags, sley__file_copy *copy)
{
    int in = (int)call((sley__file_call){SLEY__FILE_OPEN, .path = from, .flags = O_RDONLY});
    if (in < 0)
        return in == -ESPIPE ? refuse(copy, "the source is not a regular file") : in;
    ssize_t result = copy_from(in, to, flags & SLEY_COPY_EXCLUSIVE, copy);
    sley__host_close(in);
    return result;
}
