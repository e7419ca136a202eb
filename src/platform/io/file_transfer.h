/* Follows a read or a write of a file through the system calls that it takes. */
#ifndef SLEY_PLATFORM_IO_FILE_TRANSFER_H
#define SLEY_PLATFORM_IO_FILE_TRANSFER_H

#include "platform/io/file.h"

static inline struct iovec sley__transfer_rest(const sley__file_call *call)
{
    return (struct iovec){(char *)call->data + call->moved, call->size - call->moved};
}

static inline int64_t sley__transfer_offset(const sley__file_call *call)
{
    return call->offset == SLEY__FILE_HERE ? call->offset : call->offset + (int64_t)call->moved;
}

/* Takes the count that one system call has moved, and tells whether another has to follow. */
static inline bool sley__transfer_goes_on(sley__file_call *call, ssize_t count)
{
    call->moved += (size_t)count;
    return count != 0 && call->moved < call->size &&
           (call->verb == SLEY__FILE_WRITE || call->offset != SLEY__FILE_HERE);
}

static inline ssize_t sley__transfer_result(const sley__file_call *call)
{
    bool is_short = call->verb == SLEY__FILE_WRITE && call->moved < call->size;
    return is_short ? -ENOSPC : (ssize_t)call->moved;
}

#endif
