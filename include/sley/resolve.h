/* Looking up names. */
#ifndef SLEY_RESOLVE_H
#define SLEY_RESOLVE_H

#include <sley/addr.h>

SLEY_BEGIN_DECLS

/**
 * Finds the addresses of "HOST:PORT" as the rest of the machine would, through getaddrinfo().
 * HOST may be a name, and PORT a service such as "http". A literal, as sley_addr_parse() reads it,
 * is answered at once. Other look-ups share 16 threads, and wait their turn.
 *
 * Yields:  how many addresses it stored, from 1 to `cap`, in the order to try them.
 *          -SLEY_ENONAME if there is no such name; -SLEY_ENAMEAGAIN if no name server could say;
 *          -EINVAL, with a log line that names the cause; otherwise a negative errno.
 * Cancel:  yields -ECANCELED at once, and stores nothing.
 * Thread:  any.
 * Borrows: `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_resolve(const char *address, sley_addr out[], size_t cap);

/**
 * As sley_resolve(), but asks only for the addresses of `family`: AF_INET, AF_INET6, or AF_UNSPEC
 * for all. A name or a literal that has none yields -SLEY_ENONAME. ":PORT" has one in each family.
 */
SLEY_API SLEY_USE sley_op *sley_resolve_family(const char *address, int family, sley_addr out[],
                                               size_t cap);

/** Room for the name of any host. */
enum { SLEY_HOST_TEXT = 256 };

/**
 * Finds the name of the host at `addr`, through getnameinfo(). The port plays no part. Whoever runs
 * that address's name server chooses the answer, so resolve the name again before trusting it.
 *
 * Yields:  the name's length, with the string in `name`. -SLEY_ENONAME if the address has no name;
 *          -SLEY_ENAMEAGAIN if no name server could say; -EMSGSIZE if `cap` is too small; -EINVAL,
 *          logged, for an address that is not IP; otherwise a negative errno.
 * Cancel:  yields -ECANCELED at once, and stores nothing.
 * Thread:  any.
 * Borrows: `name` until the op ends. `addr` is copied.
 */
SLEY_API SLEY_USE sley_op *sley_resolve_reverse(const sley_addr *addr, char *name, size_t cap);

SLEY_END_DECLS

#endif
