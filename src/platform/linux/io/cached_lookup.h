/* Finds a file without waiting, where the kernel has all that this needs in memory. */
#ifndef SLEY_PLATFORM_LINUX_IO_CACHED_LOOKUP_H
#define SLEY_PLATFORM_LINUX_IO_CACHED_LOOKUP_H

#include "platform/io/file.h"
#include "platform/linux/libc.h"

/* Describes what the path of `call` leads to, if that lies on a local file system: one whose inodes
 * need no server. Gives 0; -ENOENT; or -EAGAIN if it would have to wait or cannot tell. */
int sley__lookup_cached(sley__file_call *call, struct statx *out);

/* As open(), but fails with EAGAIN where finding the file would wait. */
int sley__open_cached(const char *path, int flags);

/* These two block, and remember the mount for later look-ups. The second is for a call in which a
 * look-up has set `on_new_mount`. */
bool sley__file_is_local(int fd);
void sley__lookup_learn_mount(const sley__file_call *call);

#endif
