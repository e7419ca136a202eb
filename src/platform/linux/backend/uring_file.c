/* Puts the steps of file calls into the words of io_uring. */
#include "platform/linux/backend/uring_file.h"

#include "platform/linux/libc.h"

#include <liburing.h>

/* Linux 6.1 has no request to truncate. */
bool sley__uring_can_make(const sley__file_call *call)
{
    return call->verb != SLEY__FILE_TRUNCATE && call->verb != SLEY__FILE_MAKE_DIRS &&
           call->offset != SLEY__FILE_HERE;
}

/* Reads and writes go straight to the kernel's threads, unless a read is small. Tried in place, a
 * large read would copy on the loop's thread, and a write could raise SIGXFSZ there. */
void sley__uring_prepare_file_step(struct io_uring_sqe *sqe, const sley__file_call *call)
{
    sley__file_span span = sley__file_call_span(call);
    switch (call->verb) {
    case SLEY__FILE_OPEN:
        io_uring_prep_openat(sqe, AT_FDCWD, call->path, call->flags, call->mode);
        sqe->flags = IOSQE_ASYNC; /* In place, it could still wait for a file server. */
        break;
    case SLEY__FILE_CLOSE:
        io_uring_prep_close(sqe, call->fd);
        break;
    case SLEY__FILE_READ:
        io_uring_prep_read(sqe, call->fd, span.data, span.size, (uint64_t)span.offset);
        sqe->flags = span.size > SLEY__FILE_MOST_AT_ONCE ? IOSQE_ASYNC : 0;
        break;
    case SLEY__FILE_WRITE:
        io_uring_prep_write(sqe, call->fd, span.data, span.size, (uint64_t)span.offset);
        sqe->flags = IOSQE_ASYNC;
        break;
    case SLEY__FILE_SYNC:
        io_uring_prep_fsync(sqe, call->fd, 0);
        break;
    case SLEY__FILE_STAT:
        io_uring_prep_statx(sqe, call->fd, call->path, call->flags, STATX_BASIC_STATS, call->data);
        break;
    case SLEY__FILE_RENAME:
        io_uring_prep_renameat(sqe, AT_FDCWD, call->path, AT_FDCWD, call->new_path, 0);
        break;
    case SLEY__FILE_REMOVE:
        io_uring_prep_unlinkat(sqe, AT_FDCWD, call->path, call->flags);
        break;
    default:
        io_uring_prep_mkdirat(sqe, AT_FDCWD, call->path, call->mode);
        break;
    }
}
