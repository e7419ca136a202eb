/* The socket options of multicast. Failure is a negative errno. */
#ifndef SLEY_PLATFORM_IO_MULTICAST_H
#define SLEY_PLATFORM_IO_MULTICAST_H

#include <stdbool.h>
#include <sys/socket.h>

/* Gives the interface's number, which is above 0. */
int sley__interface_find(const char *name);

/* Joins or leaves. With an `interface` of 0, the routing table chooses. */
int sley__multicast_member(int fd, const struct sockaddr_storage *group, int interface, bool joins);

/* Sets how datagrams leave for the groups of one family. */
int sley__multicast_route(int fd, int family, int interface, int hops, bool loops_back);

#endif
