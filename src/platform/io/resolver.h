/* Asks the C library for the addresses of a name. */
#ifndef SLEY_PLATFORM_IO_RESOLVER_H
#define SLEY_PLATFORM_IO_RESOLVER_H

#include <sley/addr.h>

/* Blocks. Gives how many different addresses there are, at least one, in `*out` for free(). Or
 * -SLEY_ENONAME, -SLEY_ENAMEAGAIN, -EINVAL for an unknown service, or another negative errno.
 * With an empty `service` their ports are 0. */
ssize_t sley__resolver_ask(sley_addr **out, const char *host, const char *service);

#endif
