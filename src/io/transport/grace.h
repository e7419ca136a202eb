/* A server's grace period, which also bounds the lingering of its connections. They may linger on
 * other threads, and after the server has ended, so each has a reference to it. */
#ifndef SLEY_IO_TRANSPORT_GRACE_H
#define SLEY_IO_TRANSPORT_GRACE_H

#include <sley/stream.h>

typedef struct sley__grace sley__grace;

/* NULL if there is no memory. */
sley__grace *sley__grace_create(void);

/* From any thread. NULL is ignored. */
void sley__grace_unref(sley__grace *grace);

/* Starts the period now. */
void sley__grace_begin(sley__grace *grace, sley_ns length);

/* Makes the period bound the lingering of `s`, a socket that is still unbound. */
void sley__grace_cover(sley__grace *grace, sley_stream *s);

/* When the period ends, on the steady clock. SLEY_FOREVER until it has started, or for NULL. */
sley_ns sley__grace_end(const sley__grace *grace);

#endif
