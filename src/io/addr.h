/* The parts of address handling that sockets and name look-ups share. */
#ifndef SLEY_IO_ADDR_H
#define SLEY_IO_ADDR_H

#include <sley/addr.h>

/* The two halves of "HOST:PORT", neither of them interpreted. */
typedef struct sley__host_port {
    char host[256]; /* Without its brackets. Empty for ":PORT". */
    char port[32];
    bool bracketed;
} sley__host_port;

/* Returns 0, or -EINVAL with a log line. */
int sley__addr_split(sley__host_port *out, const char *text);

/* An address that has to be looked up. */
typedef struct sley__name {
    char host[256];
    char service[32]; /* Empty if the port is a number. */
    uint16_t port;
} sley__name;

/* Returns 0 with a literal in `*out`, 1 with `*name` set, or -EINVAL with a log line. */
int sley__addr_parse_or_name(sley_addr *out, sley__name *name, const char *text);

/* Of an IPv4 or IPv6 address. */
void sley__addr_set_port(sley_addr *addr, uint16_t port);

/* Logs why `text` is refused, and returns -EINVAL. */
int sley__addr_refuse(const char *text, const char *why);

/* Whether this is ":PORT", for which a socket serves both families. */
bool sley__addr_is_every_interface(const sley_addr *addr);

/* Turns ":PORT" into "0.0.0.0:PORT", for a machine without IPv6. */
void sley__addr_narrow_to_ipv4(sley_addr *addr);

/* Turns ::ffff:A.B.C.D, as a socket of both families reports an IPv4 peer, into A.B.C.D.
 * Leaves any other address alone. */
void sley__addr_unmap(sley_addr *addr);

#endif
