/* The names of hosts and of network interfaces, and the text of IP addresses. */
#ifndef SLEY_PLATFORM_IO_NAMES_H
#define SLEY_PLATFORM_IO_NAMES_H

#include "platform/io.h"

#include <sley/resolve.h>

#include <string.h>

typedef struct sley__names {
    /* Blocks. Gives how many different addresses there are, at least one, in `*out` for free(). Or
     * -SLEY_ENONAME, -SLEY_ENAMEAGAIN, -EINVAL for an unknown service, or another negative errno.
     * With an empty `service` their ports are 0. `family` may be AF_UNSPEC. */
    ssize_t (*resolve)(sley_addr **out, const char *host, const char *service, int family);
    /* Blocks. Gives the length of the name of the literal address `ip`, or an error as above. */
    ssize_t (*reverse)(char name[SLEY_HOST_TEXT], const char *ip);
} sley__names;

/* For a platform: appends a socket address to a list that lacks it. Gives the new count. */
static inline size_t sley__addrs_add(sley_addr list[], size_t count, const void *addr, size_t size)
{
    for (size_t i = 0; i < count; i++)
        if ((size_t)list[i].length == size && memcmp(&list[i].storage, addr, size) == 0)
            return count;
    memcpy(&list[count].storage, addr, size);
    list[count].length = (socklen_t)size;
    return count + 1;
}

/* ---- The rest sends nothing to a network, so a simulation uses the system's. ---- */

/* As `resolve`, but gives -SLEY_ENONAME unless `host` is a literal address. */
ssize_t sley__resolve_literal(sley_addr **out, const char *host, const char *service);

/* The size of a Unix socket's path, which follows the family in its address. */
enum { SLEY__UNIX_PATH_SIZE = 108 };

/* Room for the text of an IP address, or for the name of an interface. */
enum { SLEY__HOST_TEXT = 46 };

/* `ip` is a struct in_addr or in6_addr, as `family` says. */
bool sley__ip_parse(void *ip, int family, const char *text);
void sley__ip_format(const void *ip, int family, char text[SLEY__HOST_TEXT]);

/* Gives the interface's index, which is above 0; or a negative errno, such as -ENODEV. */
int sley__interface_index(const char *name);

/* False if no interface has that index. */
bool sley__interface_name(uint32_t index, char name[SLEY__HOST_TEXT]);

#endif
