/* What Windows' calls on sockets share. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_SOCKET_H
#define SLEY_PLATFORM_WINDOWS_IO_SOCKET_H

#include "platform/io/counters.h"
#include "platform/io/datagram.h"
#include "platform/windows/host/error.h"
#include "platform/windows/host/handle.h"

/* Starts Winsock, the first time. If that fails, so does each later call of Winsock. */
void sley__winsock_start(void);

/* Valid once Winsock has been started. */
bool sley__is_under_wine(void);

/* Counts the call of Winsock that gave `result`. A failure becomes a negative errno. */
static inline int sley__winsock_call(int result)
{
    sley__tls.counters.calls++;
    return result < 0 ? sley__last_error() : result;
}

/* It may block on a synchronous pipe that has both directions: see handle_kind.h. */
bool sley__is_socket(int fd);

/* For options whose value is an int. */
int sley__getsockopt(int fd, int level, int option);
int sley__setsockopt(int fd, int level, int option, int value);

/* Sends a control code with `size` bytes, and expects none back. */
int sley__socket_control(int fd, DWORD code, const void *value, DWORD size);

/* Sets the modes that sley's calls rely on, for a socket that was opened elsewhere too. */
int sley__socket_prepare(int fd);

/* Gives which of `events`, POLLERR, POLLHUP and POLLNVAL hold now. */
int sley__socket_events(int fd, int events);

/* Windows refuses a wildcard as a peer, which elsewhere means this machine. This gives the
 * loopback address in its place, and any other address as it is. */
sley__ip_addr sley__reachable_peer(const void *addr);

/* Gives AF_INET or the like, or a negative errno. */
int sley__socket_family(int fd);

/* Turns an address of IPv4 into ::ffff:A.B.C.D. A socket for both families takes no other form. */
void sley__map_to_ipv6(sley__ip_addr *ip);

/* IPv4's options name an interface by an address of its own. Windows also takes the index in that
 * place, which serves for an interface with no address. */
u_long sley__interface_as_ipv4(int interface_index);

/* Entries of the tables. */
int sley__windows_open_pair(int type, int ends[2]);
ssize_t sley__windows_undelivered(int fd);
int sley__windows_allow_broadcast(int fd, bool allow);
int sley__windows_set_membership(int fd, const sley_addr *group, int interface_index, bool joins);
int sley__windows_route_multicast(int fd, int family, const sley__multicast_route *route);

#endif
