/* Linux's table of I/O calls. */
#include "platform/io.h"

#include "platform/host/thread.h"
#include "platform/io/changes.h"
#include "platform/io/child.h"
#include "platform/io/clock.h"
#include "platform/io/file.h"
#include "platform/io/pipe.h"
#include "platform/io/signal.h"
#include "platform/linux/backend/common.h"
#include "platform/linux/io/socket.h"

sley__io sley__default_io = {
    .threads = &sley__host_threads,
    .clocks = &sley__host_clocks,
    .backends = &sley__linux_backends,
    .sockets = &sley__linux_sockets,
    .datagrams = &sley__linux_datagrams,
    .names = &sley__linux_names,
    .descriptors = &sley__host_descriptors,
    .pipes = &sley__host_pipes,
    .files = &sley__host_files,
    .path_watches = &sley__host_path_watches,
    .children = &sley__host_children,
    .signals = &sley__host_signals,
};
