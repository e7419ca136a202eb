/* The simulation's table of I/O calls. */
#include "platform/sim/borrowed.h"
#include "platform/sim/sim.h"
#include "platform/sim/threads.h"

const sley__io sley__sim_io = {
    .threads = &sley__sim_threads,
    .clocks = &sley__sim_clocks,
    .backends = &sley__sim_backends,
    .sockets = &sley__sim_sockets,
    .datagrams = &sley__sim_datagrams,
    .names = &sley__sim_names,
    .descriptors = &sley__sim_descriptors,
    .pipes = &sley__sim_pipes,
    .files = &sley__sim_files,
    .path_watches = &sley__sim_path_watches,
    .children = &sley__sim_children,
    .signals = &sley__sim_signals,
    .offline = true,
};

void sley__sim_take_offline(sley__io *io)
{
    static sley__sockets sockets;
    sockets = *io->sockets;
    sockets.open = sley__sim_open; /* It refuses a thread that is in no world. */
    io->sockets = &sockets;
    io->names = &sley__sim_offline_names;
    io->offline = true;
}
