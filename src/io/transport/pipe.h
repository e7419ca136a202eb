/* The transport of a pipe, a terminal or another device that can be polled. */
#ifndef SLEY_IO_TRANSPORT_PIPE_H
#define SLEY_IO_TRANSPORT_PIPE_H

#include "platform/io/pipe.h"

#include <sley/stream.h>

/* Makes an unbound stream that owns `fd`. If `original` is a standard descriptor, `fd` is a
 * duplicate of it; otherwise the two are equal. NULL, with `fd` as it was, if there is no memory.
 */
sley_stream *sley__pipe_stream_new(int fd, int original, const sley__fd_info *info);

#endif
