/* Changes whether transfers on a descriptor block.
 *
 * O_NONBLOCK is shared by every duplicate of a descriptor, in every process. A pipe or a terminal
 * can be opened afresh to get a flag of one's own. A socket or another device cannot. */
#ifndef SLEY_PLATFORM_LINUX_IO_DESCRIPTOR_H
#define SLEY_PLATFORM_LINUX_IO_DESCRIPTOR_H

#include "platform/io/descriptor.h"
#include "platform/linux/host/descriptor.h"

/* Opens the same pipe or terminal afresh, in non-blocking mode. Other kinds give -ENXIO. */
int sley__fd_reopen(int fd, const sley__fd_info *info);

/* Programs expect their standard streams to block. If `fd` is sley's own and does not, this gives a
 * new descriptor that does, for the caller to close. Where there can be none, it makes `fd` itself
 * block, flags it as SLEY__FD_MADE_BLOCKING, and gives `fd`, as it does for any other. */
int sley__fd_blocking_for_child(int fd);

/* Before a call that has no flag against blocking: undoes SLEY__FD_MADE_BLOCKING. */
static inline void sley__fd_take_back_from_child(int fd)
{
    if (sley__unlikely(sley__fd_has_flag(fd, SLEY__FD_MADE_BLOCKING))) {
        sley__fd_set_flag(fd, SLEY__FD_MADE_BLOCKING, false);
        sley__host_descriptors.stop_blocking(fd);
    }
}

#endif
