/* Evens out the differences between glibc and musl. */
#ifndef SLEY_PLATFORM_LINUX_LIBC_H
#define SLEY_PLATFORM_LINUX_LIBC_H

#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* musl gives ioctl's request and the lengths in messages narrower types, and its own CMSG_NXTHDR
 * converts a sign. */
#ifndef __GLIBC__
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#endif

/* musl has the rest from 1.2.5. */

#ifndef STATX_BASIC_STATS
#include <linux/stat.h>

static inline int statx(int fd, const char *path, int flags, unsigned mask, struct statx *out)
{
    return (int)syscall(SYS_statx, (long)fd, path, (long)flags, (long)mask, out);
}
#endif

#ifndef RWF_NOWAIT
#define RWF_NOWAIT 8

static inline ssize_t preadv2(int fd, const struct iovec parts[], int count, off_t at, int flags)
{
    return syscall(SYS_preadv2, (long)fd, parts, (long)count, at, 0L, (long)flags);
}

static inline ssize_t pwritev2(int fd, const struct iovec parts[], int count, off_t at, int flags)
{
    return syscall(SYS_pwritev2, (long)fd, parts, (long)count, at, 0L, (long)flags);
}
#endif

#endif
