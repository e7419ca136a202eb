/* Windows' table of I/O calls. */
#include "platform/windows/io/table.h"

#include "platform/host/thread.h"
#include "platform/io/changes.h"
#include "platform/io/child.h"
#include "platform/io/clock.h"
#include "platform/io/file.h"
#include "platform/io/pipe.h"
#include "platform/io/signal.h"

sley__io sley__default_io = {
    .threads = &sley__host_threads,
    .clocks = &sley__host_clocks,
    .backends = &sley__windows_backends,
    .sockets = &sley__windows_sockets,
    .datagrams = &sley__windows_datagrams,
    .names = &sley__windows_names,
    .descriptors = &sley__host_descriptors,
    .pipes = &sley__host_pipes,
    .files = &sley__host_files,
    .path_watches = &sley__host_path_watches,
    .children = &sley__host_children,
    .signals = &sley__host_signals,
};
