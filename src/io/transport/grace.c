/* A server's grace period, which also bounds the lingering of its connections. */
#include "io/transport/grace.h"

#include "core/op/parent.h"
#include "io/transport/fd_stream.h"
#include "platform/io/clock.h"

#include <sley/time.h>

#include <stdlib.h>

struct sley__grace {
    atomic_size_t refs;
    sley_ns length;
    _Atomic sley_ns end; /* Relaxed: it guards no other data. */
};

sley__grace *sley__grace_create(sley_ns length)
{
    sley__grace *grace = malloc(sizeof *grace);
    if (grace)
        *grace = (sley__grace){.refs = 1, .length = length, .end = SLEY_FOREVER};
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

/* ---- The op that starts it ---- */

typedef struct starter {
    sley__wrapper wrapper;
    sley__grace *grace;
} starter;

static void starter_cancel(sley_op *op, sley_loop *loop)
{
    sley__grace *grace = ((starter *)op)->grace;
    atomic_store_explicit(&grace->end, sley__ns_add(sley__clock_steady(), grace->length),
                          memory_order_relaxed);
    sley__wrapper_cancel(op, loop);
}

static void starter_destroy(sley_op *op)
{
    sley__grace_unref(((starter *)op)->grace);
    sley__wrapper_destroy(op);
}

sley_op *sley__grace_start_on_cancel(sley__grace *grace, sley_op *op)
{
    static const sley__op_class cls = {
        .name = "grace",
        .start = sley__wrapper_start,
        .cancel = starter_cancel,
        .destroy = starter_destroy,
        .child_ended = sley__wrapper_child_ended,
        .starts_cancelled = true,
    };
    starter *self = sley__wrapper_new(&cls, sizeof *self, op);
    if (!self) {
        sley__grace_unref(grace);
        return NULL;
    }
    self->grace = grace;
    return &self->wrapper.op;
}
