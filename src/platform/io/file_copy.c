/* Copies a file, so that the copy appears whole or not at all. */
#include "platform/io/file_copy.h"

#include <stdlib.h>
#include <string.h>

enum { KERNEL_STEP = 8 << 20, BUFFER_SIZE = 128 << 10 };

/* ---- What may be copied ---- */

static int refuse(sley__file_copy *copy, const char *why)
{
    copy->refusal = why;
    return -EINVAL;
}

static int check_source(const sley_file_info *source, sley__file_copy *copy)
{
    if ((source->mode & S_IFMT) == S_IFDIR)
        return -EISDIR;
    return (source->mode & S_IFMT) == S_IFREG ? 0
                                              : refuse(copy, "the source is not a regular file");
}

/* The rename would put a file in the place of a device or a link, which no caller means. */
static int check_destination(const char *to, const sley_file_info *source, bool exclusive,
                             sley__file_copy *copy)
{
    sley_file_info old;
    int status = (int)sley__file_do(SLEY__FILE_STAT_LINK, .path = to, .data = &old);
    if (status < 0)
        return status == -ENOENT ? 0 : status;
    if (exclusive)
        return -EEXIST;
    if ((old.mode & S_IFMT) == S_IFDIR)
        return -EISDIR;
    if (old.device == source->device && old.inode == source->inode)
        return refuse(copy, "they are the same file");
    return (old.mode & S_IFMT) == S_IFREG ? 0
                                          : refuse(copy, "the destination is not a regular file");
}

/* ---- Moving the bytes ---- */

static ssize_t transfer(sley__file_verb verb, int fd, void *data, size_t size)
{
    return sley__file_do(verb, .fd = fd, .data = data, .size = size, .offset = SLEY__FILE_HERE);
}

/* The kernel's own copy refuses some pairs of file systems, and takes a file in /proc for empty.
 * So wherever it stops, reads and writes go on, and only they decide on an error or the end. */
static ssize_t copy_bytes(int in, int out, const sley__file_copy *copy)
{
    char *buffer = malloc(BUFFER_SIZE);
    if (!buffer)
        return -ENOMEM;
    ssize_t total = 0, count = 0;
    while (!copy->cancelled && (count = sley__copy_in_kernel(in, out, KERNEL_STEP)) > 0)
        total += count;
    do {
        count = copy->cancelled ? -ECANCELED : transfer(SLEY__FILE_READ, in, buffer, BUFFER_SIZE);
        if (count <= 0)
            break;
        total += count;
        count = transfer(SLEY__FILE_WRITE, out, buffer, (size_t)count);
    } while (count > 0);
    free(buffer);
    return count < 0 ? count : total;
}

/* Closes `out`. A file system that has no permissions, such as FAT, refuses to set them. */
static ssize_t fill(int out, int in, mode_t mode, const sley__file_copy *copy)
{
    ssize_t size = copy_bytes(in, out, copy);
    ssize_t status =
        size < 0 ? size : sley__file_do(SLEY__FILE_SET_MODE, .fd = out, .mode = mode & 0777);
    if (size >= 0 && (status == 0 || status == -EPERM || status == -ENOTSUP))
        status = sley__file_do(SLEY__FILE_SYNC, .fd = out);
    ssize_t closed = sley__file_do(SLEY__FILE_CLOSE, .fd = out);
    if (status == 0)
        status = closed;
    return status < 0 ? status : size;
}

/* ---- Putting the copy in place ---- */

static int open_beside(char **temporary, const char *to)
{
    size_t length = strlen(to);
    while (length > 0 && !strchr(sley__path_separators, to[length - 1]))
        length--;
    char *folder = calloc(1, length + 1);
    if (!folder)
        return -ENOMEM;
    int fd = (int)sley__file_do(SLEY__FILE_OPEN_TEMP, .path = memcpy(folder, to, length),
                                .new_path = ".sley-copy-", .data = (void *)temporary);
    free(folder);
    return fd;
}

static int publish(const char *temporary, const char *to, bool exclusive)
{
    return exclusive ? sley__rename_exclusively(temporary, to)
                     : (int)sley__file_do(SLEY__FILE_RENAME, .path = temporary, .new_path = to);
}

static ssize_t copy_from(int in, const char *to, bool exclusive, sley__file_copy *copy)
{
    sley_file_info source;
    int status = (int)sley__file_do(SLEY__FILE_STAT, .fd = in, .data = &source);
    if (status == 0)
        status = check_source(&source, copy);
    if (status == 0)
        status = check_destination(to, &source, exclusive, copy);
    char *temporary = NULL;
    int out = status < 0 ? status : open_beside(&temporary, to);
    if (out < 0)
        return out;
    ssize_t result = fill(out, in, source.mode, copy);
    if (result >= 0)
        status = copy->cancelled ? -ECANCELED : publish(temporary, to, exclusive);
    if (result < 0 || status < 0)
        (void)sley__file_do(SLEY__FILE_REMOVE, .path = temporary);
    free(temporary);
    return status < 0 ? status : result;
}

ssize_t sley__copy_file(const char *from, const char *to, int flags, sley__file_copy *copy)
{
    int in = (int)sley__file_do(SLEY__FILE_OPEN, .path = from, .flags = O_RDONLY);
    if (in < 0)
        return in == -ESPIPE ? refuse(copy, "the source is not a regular file") : in;
    ssize_t result = copy_from(in, to, flags & SLEY_COPY_EXCLUSIVE, copy);
    (void)sley__file_do(SLEY__FILE_CLOSE, .fd = in);
    return result;
}
