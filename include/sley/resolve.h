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

SLEY_END_DECLS

#endif
