/* Records which descriptors are sley's own, so that a forked child can close them. */
#ifndef SLEY_PLATFORM_HOST_DESCRIPTOR_H
#define SLEY_PLATFORM_HOST_DESCRIPTOR_H

#include <stddef.h>

/* Takes what a call that opens a descriptor has returned, and gives the descriptor or -errno. */
int sley__fd_own(int fd);

/* For a descriptor that is handed to the user, or that another library closes. */
void sley__fd_disown(int fd);

/* How many forks lie between the program's start and this process. The descriptors of an object
 * that was made in another generation are closed, and their numbers may be in use again. */
extern unsigned sley__generation;

/* For dumps and traces, which do not count as the program's I/O. Blocks until a descriptor of any
 * kind has taken all the bytes, and gives 0 or a negative errno. */
int sley__write_whole(int fd, const char *data, size_t size);

#endif
