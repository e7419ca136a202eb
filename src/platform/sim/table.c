/* The simulation's table of I/O calls. */
#include "platform/host/thread.h"
#include "platform/sim/sim.h"

const sley__io sley__sim_io = {
    .threads = &sley__host_threads,
    .offline = true,
};

void sley__sim_take_offline(sley__io *io) { io->offline = true; }
