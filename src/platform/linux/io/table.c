/* Linux's table of I/O calls. */
#include "platform/io.h"

#include "platform/host/thread.h"

sley__io sley__default_io = {
    .threads = &sley__host_threads,
};
