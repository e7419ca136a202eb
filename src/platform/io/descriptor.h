/* The calls that apply to a descriptor of any kind. */
#ifndef SLEY_PLATFORM_IO_DESCRIPTOR_H
#define SLEY_PLATFORM_IO_DESCRIPTOR_H

#include "platform/host/descriptor.h"
#include "platform/io.h"
#include "platform/io/backend.h"

#include <sley/watch.h>

typedef enum sley__fd_type {
    SLEY__FD_PIPE,
    SLEY__FD_TERMINAL,
    SLEY__FD_DEVICE, /* Anything else that can be polled. */
    SLEY__FD_FILE,   /* Anything that cannot. */
    SLEY__FD_SOCKET,
} sley__fd_type;

typedef struct sley__fd_info {
    sley__fd_type type;
    bool readable, writable, blocking;
} sley__fd_info;

typedef struct sley__descriptors {
    void (*close)(int fd);
    bool (*is_open)(int fd);
    /* Gives which of `events`, POLLERR, POLLHUP and POLLNVAL hold now. */
    int (*events)(int fd, int events);
    /* A folder gives -EISDIR. */
    int (*examine)(int fd, sley__fd_info *out);
    /* Gives a duplicate above the standard descriptors, which children do not inherit. */
    int (*duplicate)(int fd);
    /* Makes a user's descriptor sley's own, which children do not inherit. */
    void (*take_over)(int fd);
    void (*stop_blocking)(int fd);
    /* Signal catchers, child processes and change queues each have a handle, which is signalled
     * when they have news. This requests one call of `done` at that time, and returns as
     * sley__backend_poll() does. The request is cancelled, and the handle released, as for a poll.
     */
    int (*await_handle)(sley__backend *backend, sley__request *request, int handle,
                        sley__done_fn *done);
    /* At exit, after the streams' last writes: sees to it that what they wrote outlasts the
     * process, and that its listening ports are free as soon as it has ended. */
    void (*prepare_exit)(void);
} sley__descriptors;

extern const sley__descriptors sley__host_descriptors;

/* Whether this is the number of standard input, output or error. */
static inline bool sley__fd_is_standard(int fd) { return fd <= 2; }

static inline void sley__fd_close(int fd) { sley__tls.io->descriptors->close(fd); }
static inline bool sley__fd_is_open(int fd) { return sley__tls.io->descriptors->is_open(fd); }
static inline int sley__fd_duplicate(int fd) { return sley__tls.io->descriptors->duplicate(fd); }
static inline void sley__fd_take_over(int fd) { sley__tls.io->descriptors->take_over(fd); }
static inline void sley__fd_stop_blocking(int fd) { sley__tls.io->descriptors->stop_blocking(fd); }

static inline int sley__fd_events(int fd, int events)
{
    return sley__tls.io->descriptors->events(fd, events);
}

/* Whether a read or an accept would find something now. */
static inline bool sley__fd_readable(int fd) { return sley__fd_events(fd, POLLIN) != 0; }

static inline int sley__fd_examine(int fd, sley__fd_info *out)
{
    return sley__tls.io->descriptors->examine(fd, out);
}

static inline int sley__handle_await(sley__backend *backend, sley__request *request, int handle,
                                     sley__done_fn *done)
{
    return sley__tls.io->descriptors->await_handle(backend, request, handle, done);
}

#endif
