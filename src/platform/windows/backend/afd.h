/* Polls a socket through AFD, the driver behind Winsock. Microsoft does not document the call. */
#ifndef SLEY_PLATFORM_WINDOWS_BACKEND_AFD_H
#define SLEY_PLATFORM_WINDOWS_BACKEND_AFD_H

#include "platform/windows/host/handle.h"

#include <winternl.h>

/* One poll of one socket. The driver has this memory from the start of the poll until its packet
 * leaves the port. The packet's `lpOverlapped` points at it. */
typedef struct sley__afd_poll {
    IO_STATUS_BLOCK status;
    struct {
        LARGE_INTEGER timeout;
        ULONG count, exclusive;
        HANDLE socket;
        ULONG events;
        NTSTATUS status;
    } query;
    int socket_type; /* Under Wine, once a poll has started. It must be 0 before the first. */
} sley__afd_poll;

/* Opens a handle to the driver, whose polls end in packets with `key`. Gives 0 or a negative errno.
 */
int sley__afd_open(HANDLE *out, HANDLE port, ULONG_PTR key);

/* Finds the socket that the driver knows, beneath any layered providers. Gives 0 or a negative
 * errno, which is -ENOTSOCK for a handle of another kind. */
int sley__afd_base_socket(SOCKET *out, SOCKET socket);

/* Starts a poll for `events`, POLLERR and POLLHUP. It ends as soon as one holds, be that at once.
 * Under Wine it may also end with no event.
 * Gives 0, and then a packet follows; or a negative errno. */
int sley__afd_start(sley__afd_poll *poll, HANDLE afd, SOCKET base, int events);

/* The packet still follows. */
void sley__afd_cancel(sley__afd_poll *poll, HANDLE afd);

/* For a poll whose packet has come: its events, 0 if it has found none, or a negative errno. */
int sley__afd_result(const sley__afd_poll *poll);

#endif
