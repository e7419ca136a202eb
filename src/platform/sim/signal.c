/* Simulated signals. No handler is installed, so a real signal keeps its action.
 *
 * A catcher's state belongs to its handle, because a set of signals may outlive its world. */
#include "platform/io/signal.h"
#include "platform/sim/world.h"

#include <errno.h>
#include <stdlib.h>

typedef struct sley__sim_arrivals {
    uint64_t wanted;
    size_t held[SLEY__LAST_SIGNAL];
} arrivals;

static int start(sley__catcher *catcher, const int signos[], size_t count)
{
    uint64_t wanted;
    int status = sley__signal_mask(&wanted, signos, count);
    if (status < 0)
        return status;
    arrivals *state = calloc(1, sizeof *state);
    int fd = state ? sley__sim_open(AF_UNSPEC, SLEY__SIM_CATCHER) : -ENOMEM;
    if (fd < 0) {
        free(state);
        return fd;
    }
    sley__sim_socket *handle = sley__sim_socket_at(fd);
    state->wanted = wanted;
    handle->arrivals = state;
    sley__list_push(&sley__sim->catchers, &handle->bound_link);
    *catcher = (sley__catcher){.handle = fd};
    return fd;
}

static void stop(sley__catcher *catcher)
{
    const sley__sim_socket *handle = sley__sim_socket_at(catcher->handle);
    if (handle)
        handle->arrivals->wanted = 0;
    else if (!sley__sim_owns(catcher->handle))
        sley__host_signals.stop(catcher);
}

static int take(sley__catcher *catcher)
{
    sley__sim_socket *handle;
    int status = sley__sim_socket_get(&handle, catcher->handle);
    if (status < 0 || handle->queued == 0)
        return status < 0 ? status : -EAGAIN;
    int index = 0;
    while (handle->arrivals->held[index] == 0)
        index++;
    handle->arrivals->held[index]--;
    handle->queued--;
    return index + 1;
}

bool sley__sim_deliver_signal(int signo)
{
    bool caught = false;
    sley__list_for_each (link, &sley__sim->catchers) {
        sley__sim_socket *handle = sley__container_of(link, sley__sim_socket, bound_link);
        if (handle->arrivals->wanted >> (signo - 1) & 1) {
            handle->arrivals->held[signo - 1]++;
            handle->queued++;
            sley__sim_mark_changed(handle->fd);
            caught = true;
        }
    }
    return caught;
}

const sley__signals sley__sim_signals = {.start = start, .stop = stop, .take = take};
