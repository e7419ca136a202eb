/* Closes descriptors whose release keeps the kernel busy, on threads of their own. */
#ifndef SLEY_IO_HANDLE_CLOSER_H
#define SLEY_IO_HANDLE_CLOSER_H

#include <stdatomic.h>
#include <stddef.h>

/* From any thread, whose loop then does not close before the descriptor has. `*pending`, if given,
 * counts it until then. With no memory or thread for that, it closes in place. */
void sley__close_aside(int fd, atomic_size_t *pending);

/* For a file, whose last close frees all its blocks if it has been removed. Any other is closed in
 * place, since its locks and its name may be needed at once. Gives that close's result. */
int sley__close_file(int fd);

#endif
