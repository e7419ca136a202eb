/* Socket addresses, and their text. */
#ifndef SLEY_ADDR_H
#define SLEY_ADDR_H

#include <sley/base.h>

#include <stdbool.h>
#if SLEY__POSIX
#include <netinet/in.h>
#include <sys/socket.h>
#endif

SLEY_BEGIN_DECLS

/** An IPv4, IPv6 or Unix address: a plain value, which may be copied and given to the kernel. */
typedef struct sley_addr {
    /** As the kernel takes it. */
    struct sockaddr_storage storage;
    /** How much of `storage` is in use. */
    socklen_t length;
    /** Zero, except where sley_udp_recv() on a wildcard socket notes which of this machine's
     * addresses the sender used (IPv4 as ::ffff:A.B.C.D). A send to this value leaves from there.
     */
    struct in6_addr local;
} sley_addr;

/** Room for the text of any address. */
enum { SLEY_ADDR_TEXT = 128 };

/**
 * Parses a literal address. Spaces around it are ignored, and no name is looked up.
 *
 *     127.0.0.1:80    [::1]:80    [fe80::1%eth0]:80    unix:PATH    unix:@ABSTRACT
 *     :80             every interface, IPv4 and IPv6; the same as [::]:80
 *
 * Returns: 0; or -EINVAL, with a log line that names the cause and `*out` unchanged.
 * Thread:  any.
 */
SLEY_API int sley_addr_parse(sley_addr *out, const char *text);

/**
 * Writes `addr` in the form that sley_addr_parse() reads. An address of no known family, such as
 * a zeroed one, is written "(no address)", and an unnamed Unix socket's "unix:".
 *
 * Returns: `text`.
 * Thread:  any.
 */
SLEY_API const char *sley_addr_format(const sley_addr *addr, char text[SLEY_ADDR_TEXT]);

/**
 * Compares two addresses. An IPv4 address equals its IPv6 form, ::ffff:A.B.C.D.
 *
 * Returns: whether they name the same host, scope and port, or the same Unix socket.
 * Thread:  any.
 */
SLEY_API bool sley_addr_equal(const sley_addr *a, const sley_addr *b);

SLEY_END_DECLS

#endif
