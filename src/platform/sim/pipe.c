/* Simulated pipes, which are Unix connections that carry bytes one way. */
#include "platform/io/pipe.h"
#include "platform/sim/world.h"

#include <errno.h>

static int open_pipe(int ends[2])
{
    int status = sley__sim_sockets.open_pair(SOCK_STREAM, ends);
    if (status == 0) {
        sley__sim_socket_at(ends[0])->pipe_end = SLEY__SIM_READING_END;
        sley__sim_socket_at(ends[1])->pipe_end = SLEY__SIM_WRITING_END;
    }
    return status;
}

/* ---- An inherited pipe or terminal, such as standard output, stays the system's. ---- */

static void avoid_blocking(sley__pipe *pipe, bool standard)
{
    if (!sley__sim_owns(pipe->fd))
        sley__host_pipes.avoid_blocking(pipe, standard);
}

static ssize_t read_pipe(const sley__pipe *pipe, void *buffer, size_t capacity)
{
    return sley__sim_owns(pipe->fd) ? sley__sim_recv(pipe->fd, buffer, capacity)
                                    : sley__host_pipes.read(pipe, buffer, capacity);
}

static ssize_t write_pipe(const sley__pipe *pipe, const struct iovec parts[], size_t count)
{
    if (!sley__sim_owns(pipe->fd))
        return sley__host_pipes.write(pipe, parts, count);
    ssize_t result = sley__sim_send(pipe->fd, parts, count);
    return result == -ECONNRESET ? -EPIPE : result;
}

static bool same(int a, int b) { return sley__host_pipes.same(a, b); }
static int redirect_to_null(int fd) { return sley__host_pipes.redirect_to_null(fd); }

const sley__pipes sley__sim_pipes = {
    .open = open_pipe,
    .avoid_blocking = avoid_blocking,
    .read = read_pipe,
    .write = write_pipe,
    .same = same,
    .redirect_to_null = redirect_to_null,
};
