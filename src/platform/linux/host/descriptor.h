/* The flags that sley keeps for each descriptor number. Any thread may use them. */
#ifndef SLEY_PLATFORM_LINUX_HOST_DESCRIPTOR_H
#define SLEY_PLATFORM_LINUX_HOST_DESCRIPTOR_H

#include "platform/host/descriptor.h"

#include <stdbool.h>

enum {
    SLEY__FD_OWNED = 1 << 0,
    SLEY__FD_MADE_BLOCKING = 1 << 1, /* O_NONBLOCK was cleared for a child that shares it. */
    SLEY__FD_LISTENING = 1 << 2,     /* See linux/backend/ring_listeners.h for these two. */
    SLEY__FD_IN_RING = 1 << 3,
};

bool sley__fd_has_flag(int fd, unsigned flag);

/* For a descriptor that sley owns. Disowning it clears every flag. */
void sley__fd_set_flag(int fd, unsigned flag, bool on);

/* Calls `fn` with each descriptor that has `flag`. */
void sley__fd_for_each(unsigned flag, void (*fn)(int fd));

/* Disowns and closes a real descriptor, whichever I/O table the thread has. */
void sley__host_close(int fd);

#endif
