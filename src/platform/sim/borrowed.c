/* The parts of the simulation's table that borrow the system's calls.
 *
 * Files and inherited descriptors are real. Children and watched paths cannot be made,
 * because their timing would leak into the run. */
#include "platform/sim/borrowed.h"

#include "platform/sim/world.h"

sley__descriptors sley__sim_descriptors;
sley__files sley__sim_files;
sley__path_watches sley__sim_path_watches;
sley__children sley__sim_children;

/* ---- Descriptors, which are simulated sockets or the system's ---- */

static void close_fd(int fd)
{
    if (sley__sim_owns(fd))
        sley__sim_close(fd);
    else
        sley__host_descriptors.close(fd);
}

static bool is_open(int fd)
{
    return sley__sim_owns(fd) ? sley__sim_requests(fd) != NULL : sley__host_descriptors.is_open(fd);
}

/* A real descriptor is never ready, so a wait for one reaches the back end, which refuses it. */
static int events_of(int fd, int events)
{
    return sley__sim_owns(fd) ? sley__sim_events(fd, events) : 0;
}

static int examine(int fd, sley__fd_info *out)
{
    if (!sley__sim_owns(fd))
        return sley__host_descriptors.examine(fd, out);
    const sley__sim_socket *s = sley__sim_socket_at(fd);
    if (!s)
        return -EBADF;
    *out = (sley__fd_info){.type = s->pipe_end ? SLEY__FD_PIPE : SLEY__FD_SOCKET,
                           .readable = s->pipe_end != SLEY__SIM_WRITING_END,
                           .writable = s->pipe_end != SLEY__SIM_READING_END};
    return 0;
}

/* A simulated handle turns readable, however the system's are signalled. */
static int await_handle(sley__backend *backend, sley__request *request, int handle,
                        sley__done_fn *done)
{
    return sley__backend_poll(backend, request, handle, POLLIN, done);
}

/* ---- Transfers: what the page cache holds must not change the run ---- */

static ssize_t read_cached(sley__file_call *call)
{
    (void)call;
    return -EOPNOTSUPP;
}

static unsigned traits(int fd)
{
    return sley__host_files.traits(fd) & ~(unsigned)SLEY__FILE_CACHED;
}

/* ---- What cannot be made ---- */

static int open_change_queue(sley__change_queue **out)
{
    (void)out;
    return sley__sim_refuse("watching for changes");
}

static int start_child(sley__child *out, const char *const argv[],
                       const sley_process_options *options)
{
    (void)out, (void)argv, (void)options;
    return sley__sim_refuse("a child process");
}

__attribute__((constructor(101))) static void fill_tables(void)
{
    sley__sim_descriptors = sley__host_descriptors;
    sley__sim_descriptors.close = close_fd;
    sley__sim_descriptors.is_open = is_open;
    sley__sim_descriptors.events = events_of;
    sley__sim_descriptors.examine = examine;
    sley__sim_descriptors.await_handle = await_handle;
    sley__sim_files = sley__host_files;
    sley__sim_files.read_cached = read_cached;
    sley__sim_files.call_cached = NULL;
    sley__sim_files.traits = traits;
    sley__sim_path_watches = sley__host_path_watches;
    sley__sim_path_watches.open = open_change_queue;
    sley__sim_children = sley__host_children;
    sley__sim_children.start = start_child;
}
