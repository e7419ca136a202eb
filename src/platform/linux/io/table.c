/* Linux's table of I/O calls. */
#include "platform/io.h"

#include "platform/host/thread.h"
#include "platform/io/clock.h"
#include "platform/linux/backend/common.h"
#include "platform/linux/io/socket.h"

sley__io sley__default_io = {
    .threads = &sley__host_threads,
    .clocks = &sley__host_clocks,
    .backends = &sley__linux_backends,
    .sockets = &sley__linux_sockets,
    .datagrams = &sley__linux_datagrams,
    .names = &sley__linux_names,
};
