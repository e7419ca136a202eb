/* Calls on pipes, terminals and other devices that can be polled. None blocks or raises SIGPIPE. */
#ifndef SLEY_PLATFORM_IO_PIPE_H
#define SLEY_PLATFORM_IO_PIPE_H

#include "platform/io/descriptor.h"

#include <sley/stream.h>

/* One end of a pipe, or a terminal or a device. */
typedef struct sley__pipe {
    int fd;             /* For polls. */
    int transfer_fd;    /* For reads and writes: `fd`, or one more that the owner has to close. */
    sley__fd_info info; /* `blocking` is about `transfer_fd`. */
} sley__pipe;

typedef struct sley__pipes {
    /* Opens the reading and the writing end of a new pipe. */
    int (*open)(int ends[2]);
    /* Arranges that transfers do not block, and disturbs the descriptor's other holders as little
     * as it can. With `standard`, it duplicates a standard descriptor, whose mode must stay. */
    void (*avoid_blocking)(sley__pipe *pipe, bool standard);
    /* These give a count or -EAGAIN. Once the other side has gone, they give 0 and -EPIPE. */
    ssize_t (*read)(const sley__pipe *pipe, void *buffer, size_t capacity);
    ssize_t (*write)(const sley__pipe *pipe, const struct iovec parts[], size_t count);
    /* Before a close: drops what earlier writes have yet to put into the pipe. NULL where a write
     * does that at once. */
    void (*drop_output)(const sley__pipe *pipe);
    /* Whether two descriptors lead to the same pipe. */
    bool (*same)(int a, int b);
    /* Points a standard descriptor at the null device, so that its number stays taken. */
    int (*redirect_to_null)(int fd);

    /* The rest move bytes within the kernel. After any failure that does not speak of the
     * connection, the caller copies through its own buffers instead. They are NULL where the system
     * has no such calls. */

    /* Gives `fd`, or -ENOTSUP if the calls below would block on it. */
    int (*spliceable)(int fd);
    void (*resize)(int pipe, int size); /* If the system allows it. */
    ssize_t (*splice_in)(int pipe, int from, size_t most);
    ssize_t (*splice_out)(int to, int pipe, size_t size);
    /* Sends from the file's offset on. -ENODATA at its end, or if that would wait for the disk. */
    ssize_t (*send_file)(int to, int file, size_t most);
} sley__pipes;

extern const sley__pipes sley__host_pipes;

static inline int sley__pipe_open(int ends[2]) { return sley__tls.io->pipes->open(ends); }

/* These two are for an end of a pipe that sley has opened for itself. */

static inline ssize_t sley__pipe_read(int fd, void *buffer, size_t capacity)
{
    return sley__tls.io->pipes->read(&(sley__pipe){fd, fd, {.type = SLEY__FD_PIPE}}, buffer,
                                     capacity);
}

static inline ssize_t sley__pipe_write(int fd, const void *data, size_t size)
{
    return sley__tls.io->pipes->write(&(sley__pipe){fd, fd, {.type = SLEY__FD_PIPE}},
                                      &(struct iovec){(void *)data, size}, 1);
}

static inline bool sley__can_splice(void) { return sley__tls.io->pipes->spliceable; }
static inline int sley__fd_unless_blocking(int fd) { return sley__tls.io->pipes->spliceable(fd); }
static inline void sley__pipe_resize(int fd, int size) { sley__tls.io->pipes->resize(fd, size); }

static inline ssize_t sley__splice_in(int pipe, int from, size_t most)
{
    return sley__tls.io->pipes->splice_in(pipe, from, most);
}

static inline ssize_t sley__splice_out(int to, int pipe, size_t size)
{
    return sley__tls.io->pipes->splice_out(to, pipe, size);
}

static inline ssize_t sley__send_cached_file(int to, int file, size_t most)
{
    return sley__tls.io->pipes->send_file(to, file, most);
}

#endif
