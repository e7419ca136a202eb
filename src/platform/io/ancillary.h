/* What a Unix socket carries beside its bytes. The calls are like those of platform/io/socket.h. */
#ifndef SLEY_PLATFORM_IO_ANCILLARY_H
#define SLEY_PLATFORM_IO_ANCILLARY_H

#include <sley/unix.h>

typedef struct sley__rights {
    size_t count;
    bool truncated; /* The kernel had more than it could hand over. */
    int fds[SLEY_MAX_FDS];
} sley__rights;

ssize_t sley__unix_send_fds(int fd, struct iovec bytes, const int fds[], size_t count);

/* Receives, or with `peek` only looks. Either way the descriptors in `*rights` are new ones. */
ssize_t sley__unix_recv(int fd, struct iovec room, sley__rights *rights, bool peek);

/* Receives bytes alone, and tells whether anything beside them was dropped. */
ssize_t sley__unix_recv_bytes(int fd, struct iovec room, bool *dropped);

int sley__unix_credentials(int fd, sley_credentials *out);

#endif
