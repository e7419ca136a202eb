/* Writes all of a dump or a trace to a descriptor, without SIGPIPE. */
#include "platform/host/descriptor.h"
#include "platform/linux/host/sigpipe.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

int sley__write_whole(int fd, const char *data, size_t size)
{
    sley__sigpipe_guard guard;
    sley__sigpipe_block(&guard);
    int error = 0;
    for (size_t done = 0; done < size && !error;) {
        ssize_t count = write(fd, data + done, size - done);
        if (count > 0)
            done += (size_t)count;
        else if (count < 0 && (errno == EAGAIN || errno == EINTR))
            (void)poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else
            error = count < 0 ? -errno : -ENOSPC;
    }
    sley__sigpipe_restore(&guard, error != 0);
    return error;
}
