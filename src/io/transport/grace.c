/* A server's grace period, which also bounds the lingering of its connections. */
#include "io/transport/grace.h"

#include "io/transport/fd_stream.h"
#include "platform/io/clock.h"

#include <sley/time.h>

#include <stdlib.h>

struct sley__grace {
    atomic_size_t refs;
    _Atomic sley_ns end; /* Relaxed: it guards no other data. */
};

sley__grace *sley__grace_create(void)
{
    sley__grace *grace = malloc(sizeof *grace);
    if (grace)
        *grace = (sley__grace){.refs = 1, .end = SLEY_FOREVER};
    return grace;
}

void sley__grace_unref(sley__grace *grace)
{
    if (grace && atomic_fetch_sub_explicit(&grace->refs, 1, memory_order_acq_rel) == 1)
        free(grace);
}

void sley__grace_cover(sley__grace *grace, sley_stream *s)
{
    atomic_fetch_add_explicit(&grace->refs, 1, memory_order_relaxed);
    sley__fd_stream_of(s)->grace = grace;
}

sley_ns sley__grace_end(const sley__grace *grace)
{
    return grace ? atomic_load_explicit(&grace->end, memory_order_relaxed) : SLEY_FOREVER;
}

void sley__grace_begin(sley__grace *grace, sley_ns length)
{
    atomic_store_explicit(&grace->end, sley__ns_add(sley__clock_steady(), length),
                          memory_order_relaxed);
}
