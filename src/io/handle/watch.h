/* A wait for one of the platform's handles. */
#ifndef SLEY_IO_HANDLE_WATCH_H
#define SLEY_IO_HANDLE_WATCH_H

#include <sley/base.h>

/* As sley_fd_wait(), until `handle` is signalled. See sley__handle_await(). */
sley_op *sley__handle_wait(int handle);

#endif
