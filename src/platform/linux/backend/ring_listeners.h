/* Frees listening ports at exit.
 *
 * A ring keeps a socket that it polls open for some milliseconds after the process has ended, and a
 * server that is restarted at once would find its port taken. So exit shuts down each listener that
 * sley has opened and that a ring still holds. */
#ifndef SLEY_PLATFORM_LINUX_BACKEND_RING_LISTENERS_H
#define SLEY_PLATFORM_LINUX_BACKEND_RING_LISTENERS_H

#include "platform/linux/host/descriptor.h"

#include <sys/socket.h>

static inline void sley__fd_note_listening(int fd)
{
    sley__fd_set_flag(fd, SLEY__FD_LISTENING, true);
}

static inline void sley__fd_note_in_ring(int fd, bool in_ring)
{
    if (sley__fd_has_flag(fd, SLEY__FD_LISTENING))
        sley__fd_set_flag(fd, SLEY__FD_IN_RING, in_ring);
}

static inline void sley__stop_listening(int fd) { (void)shutdown(fd, SHUT_RD); }

static inline void sley__stop_listeners_in_rings(void)
{
    sley__fd_for_each(SLEY__FD_IN_RING, sley__stop_listening);
}

#endif
