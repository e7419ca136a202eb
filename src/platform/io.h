/* The I/O seam: one table of calls for each thread, which the system or a simulation fills.
 *
 * Each subject has a header in platform/io/ that declares its part of the table, and wraps each
 * entry in a function. The calls state what is wanted, not how a system does it, and a failure is a
 * negative errno. What is the same in a simulation is in the other seam, platform/host/. */
#ifndef SLEY_PLATFORM_IO_H
#define SLEY_PLATFORM_IO_H

#include "platform/host/thread_state.h"

#include <sley/loop.h>

#include <stdbool.h>

typedef struct sley__io {
    const struct sley__threads *threads;
    const struct sley__clocks *clocks;
    const struct sley__backends *backends;
    const struct sley__descriptors *descriptors;
    const struct sley__sockets *sockets;
    const struct sley__datagrams *datagrams;
    const struct sley__names *names;
    const struct sley__pipes *pipes;
    const struct sley__files *files;
    const struct sley__path_watches *path_watches;
    const struct sley__children *children;
    const struct sley__signals *signals;
    bool offline; /* The real network is out of reach. */
} sley__io;

/* The system's table, with which each thread begins. In a process that was started as a
 * simulation, it is taken offline as the library loads. */
extern sley__io sley__default_io;

/* Before a loop opens: gives the calling thread the table that the options and the environment ask
 * for. Returns 0 or a negative errno. Either way, sley__io_reset() undoes it. */
int sley__io_choose(const sley_loop_options *options);
void sley__io_reset(void);

#endif
