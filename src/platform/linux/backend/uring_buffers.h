/* The buffers that an io_uring picks from when it receives.
 *
 * A multishot receive goes on for as long as its socket has input and there is a free buffer. So
 * the buffers are split into groups, and each receive draws on one. That bounds what a stream is
 * handed before it can pause, and keeps a flood from taking every other socket's buffers. */
#ifndef SLEY_PLATFORM_LINUX_BACKEND_URING_BUFFERS_H
#define SLEY_PLATFORM_LINUX_BACKEND_URING_BUFFERS_H

#include <liburing.h>

enum { SLEY__BUFFER_GROUPS = 16 };

/* Closed when zeroed. */
typedef struct sley__ring_buffers {
    char *mapping; /* A page for each group's list of free buffers, and then the buffers. */
    size_t page_size;
} sley__ring_buffers;

/* Returns 0 or a negative errno. Either way, the close must follow. */
int sley__ring_buffers_open(sley__ring_buffers *b, struct io_uring *ring);
void sley__ring_buffers_close(sley__ring_buffers *b);

/* These take the number by which a completion names a buffer. */
char *sley__ring_buffers_at(const sley__ring_buffers *b, unsigned id);
void sley__ring_buffers_provide(sley__ring_buffers *b, unsigned id);

/* Returns their pages to the system. They stay usable. */
void sley__ring_buffers_trim(sley__ring_buffers *b);

#endif
