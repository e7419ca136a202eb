/* Knows which descriptors are sley's own, so that a forked child can close them. */
#ifndef SLEY_PLATFORM_IO_DESCRIPTOR_H
#define SLEY_PLATFORM_IO_DESCRIPTOR_H

#include <stdbool.h>

/* Takes what a call that opens a descriptor has returned, and gives the descriptor or -errno. */
int sley__fd_own(int fd);

/* For one that is handed to the user, or that another library closes. */
void sley__fd_disown(int fd);

/* Closes any descriptor. */
void sley__fd_close(int fd);

bool sley__fd_is_open(int fd);

/* Whether a read or an accept would find something now. */
bool sley__fd_readable(int fd);

/* How many forks lie between the program's start and this process. The descriptors of an object
 * that was made in another generation are closed, and their numbers may be in use again. */
extern unsigned sley__generation;

/* A ring keeps a socket that it polls open for some milliseconds after the process has ended. So
 * exit stops the listeners that sley has opened and that a ring has not let go of. */
void sley__fd_note_listening(int fd);
void sley__fd_note_in_ring(int fd, bool in_ring);
void sley__fd_stop_listeners_in_rings(void);

#endif
