/* The parts of address handling that sockets and name look-ups share. */
#ifndef SLEY_IO_NET_ADDR_H
#define SLEY_IO_NET_ADDR_H

#include <sley/addr.h>

#include <stddef.h>

#define SLEY__UNIX_PREFIX "unix:"

enum { SLEY__UNIX_PATH_AT = sizeof(sa_family_t) };

/* Of a Unix address. An abstract name begins with a zero byte. */
static inline const char *sley__addr_unix_path(const sley_addr *addr)
{
    return (const char *)&addr->storage + SLEY__UNIX_PATH_AT;
}

/* ---- addr_parse.c ---- */

/* An address that has to be looked up. */
typedef struct sley__name {
    char host[256];
    char service[32]; /* Empty if the port is a number. */
    uint16_t port;
} sley__name;

/* Returns 0 with a literal in `*out`, 1 with `*name` set, or -EINVAL with a log line. */
int sley__addr_parse_or_name(sley_addr *out, sley__name *name, const char *text);

/* ---- addr.c ---- */

/* Zeroes the rest of `*out`. */
void sley__addr_store(sley_addr *out, const void *socket_address, size_t size);

/* Of an IPv4 or IPv6 address. */
void sley__addr_set_port(sley_addr *addr, uint16_t port);

/* Whether this is ":PORT", for which a socket serves both families. */
bool sley__addr_is_every_interface(const sley_addr *addr);

/* Whether this is ":PORT" or "0.0.0.0:PORT", in either family's form. */
bool sley__addr_is_wildcard(const sley_addr *addr);

/* Turns ":PORT" into "0.0.0.0:PORT". */
void sley__addr_narrow_to_ipv4(sley_addr *addr);

/* Turns ::ffff:A.B.C.D, as a socket of both families reports an IPv4 peer, into A.B.C.D.
 * Leaves any other address alone. */
void sley__addr_unmap(sley_addr *addr);

#endif
