/* Looks up names on threads of their own. */
#ifndef SLEY_IO_NET_RESOLVE_H
#define SLEY_IO_NET_RESOLVE_H

#include "io/net/addr.h"

/* As sley_resolve(), but stores every address, in `*out` for free(). */
sley_op *sley__resolve_all(const sley__name *name, sley_addr **out);

#endif
