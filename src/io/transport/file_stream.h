/* The transport of a descriptor that cannot be polled, such as a regular file or /dev/null. */
#ifndef SLEY_IO_TRANSPORT_FILE_STREAM_H
#define SLEY_IO_TRANSPORT_FILE_STREAM_H

#include <sley/stream.h>

/* Makes an unbound stream that reads and writes at the descriptor's own offset, changes none of its
 * flags, and closes it in the end. NULL, with `fd` left open, if there is no memory. */
sley_stream *sley__file_stream_new(int fd);

#endif
