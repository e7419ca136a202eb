/* Knows which descriptors are sley's own, so that a forked child can close them. */
#include "platform/io/descriptor.h"

#include "platform/host/fork.h"
#include "platform/io/counters.h"
#include "platform/sim/sim.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { FOREIGN, OWN, LISTENING, LISTENING_IN_RING };
enum { CHUNK = 1 << 18 };

/* A byte for each number. It is set after the open and cleared before the close, so a fork in
 * between leaves the child a close-on-exec descriptor, and never closes another's. Relaxed: the
 * kernel orders the uses of one number. */
static _Atomic(atomic_uchar *) chunks[INT_MAX / CHUNK + 1];
static atomic_int highest = -1;

unsigned sley__generation;

static int state_of(int fd)
{
    const atomic_uchar *chunk = fd < 0 ? NULL : chunks[fd / CHUNK];
    return chunk ? atomic_load_explicit(&chunk[fd % CHUNK], memory_order_relaxed) : FOREIGN;
}

static void set_state(int fd, unsigned char state)
{
    atomic_uchar *chunk = fd < 0 ? NULL : chunks[fd / CHUNK];
    if (chunk)
        atomic_store_explicit(&chunk[fd % CHUNK], state, memory_order_relaxed);
}

/* With no memory for this, the descriptor is merely close-on-exec. */
static void make_room(int fd)
{
    if (!chunks[fd / CHUNK]) {
        atomic_uchar *none = NULL, *chunk = calloc(CHUNK, sizeof *chunk);
        if (!atomic_compare_exchange_strong(&chunks[fd / CHUNK], &none, chunk))
            free(chunk);
    }
    for (int seen = highest; seen < fd && !atomic_compare_exchange_weak(&highest, &seen, fd);) {
    }
}

int sley__fd_own(int fd)
{
    sley__tls.counters.calls++;
    if (fd < 0)
        return -errno;
    make_room(fd);
    set_state(fd, OWN);
    return fd;
}

void sley__fd_disown(int fd) { set_state(fd, FOREIGN); }

/* Linux frees the descriptor whatever close reports, so there is nothing to retry. */
void sley__fd_close(int fd)
{
    if (sley__unlikely(sley__sim_owns(fd))) {
        sley__sim_close(fd);
        return;
    }
    sley__fd_disown(fd);
    sley__tls.counters.calls++;
    (void)close(fd);
}

bool sley__fd_is_open(int fd)
{
    return sley__sim_owns(fd) ? sley__sim_requests(fd) != NULL : fcntl(fd, F_GETFD) >= 0;
}

bool sley__fd_readable(int fd)
{
    if (sley__sim_owns(fd))
        return sley__sim_events(fd, POLLIN) != 0;
    struct pollfd query = {.fd = fd, .events = POLLIN};
    return poll(&query, 1, 0) != 0;
}

void sley__fd_note_listening(int fd) { set_state(fd, LISTENING); }

void sley__fd_note_in_ring(int fd, bool in_ring)
{
    if (state_of(fd) >= LISTENING)
        set_state(fd, in_ring ? LISTENING_IN_RING : LISTENING);
}

void sley__fd_stop_listeners_in_rings(void)
{
    for (int fd = highest; fd >= 0; fd--)
        if (state_of(fd) == LISTENING_IN_RING)
            (void)shutdown(fd, SHUT_RD);
}

static void close_all(void)
{
    for (int fd = highest; fd >= 0; fd--)
        if (state_of(fd) != FOREIGN)
            sley__fd_close(fd);
    sley__generation++;
}

SLEY__AT_FORK(NULL, NULL, close_all)
