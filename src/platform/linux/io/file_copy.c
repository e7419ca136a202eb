/* Linux's steps in the copy of a file. */
#include "platform/io/file_copy.h"

#include "platform/linux/libc.h"

#include <stdio.h>

#ifndef RENAME_NOREPLACE
#define RENAME_NOREPLACE 1
#endif

ssize_t sley__copy_in_kernel(int in, int out, size_t most)
{
    return copy_file_range(in, NULL, out, NULL, most, 0);
}

/* NFS cannot rename without replacing, but a new link never replaces anything. */
int sley__rename_exclusively(const char *from, const char *to)
{
    long here = AT_FDCWD;
    if (syscall(SYS_renameat2, here, from, here, to, (long)RENAME_NOREPLACE) == 0)
        return 0;
    if ((errno != EINVAL && errno != ENOSYS) || link(from, to) < 0)
        return -errno;
    (void)unlink(from);
    return 0;
}
