/* What a pending op says about itself, for dumps and reports. */
#ifndef SLEY_CORE_OP_OP_INFO_H
#define SLEY_CORE_OP_OP_INFO_H

#include "core/op/op.h"
#include "core/time/wheel.h"

#include <stdatomic.h>

struct sley__fiber;

typedef struct sley__op_info {
    const char *kind; /* Its class's name, unless the hook has a better one. */
    const char *name; /* From sley_named(). */
    const sley_op *child;
    const sley__list *children;
    /* For the search for deadlocks. */
    const void *awaits;             /* A mutex, or a future's op. */
    const atomic_uintptr_t *holder; /* Of that mutex: see sley__holder_in(). */
    /* For the far end of a sley_on(): the caller's loop, and the ops that stand there for the body
     * and for the members. Those ops are only for that loop's thread to read. */
    sley_loop *home;
    const sley_op *home_body, *home_members;
    bool has_deadline; /* At a set time it ends, or cancels its children. */
    bool is_race;      /* The first of its children to end may cancel the others. */
    bool joinable;
    bool is_redundant; /* Another op of the tree says all that it would. */
    bool detailed;     /* The caller wants `details`, which may cost system calls. */
    size_t size;
    char details[200];
} sley__op_info;

/* A mutex keeps its holder in a word, above four bits of its own. The holder may have ended, and is
 * only to be compared. Relaxed: a stack finds itself there only by its own thread's store. */
static inline const struct sley__fiber *sley__holder_in(const atomic_uintptr_t *word)
{
    uintptr_t bits = atomic_load_explicit(word, memory_order_relaxed);
    return (const struct sley__fiber *)(bits & ~(uintptr_t)15); /* NOLINT(*-no-int-to-ptr) */
}

/* On the thread of the op's loop. */
void sley__op_describe(sley__op_info *out, const sley_op *op, bool detailed);

/* ---- For `describe` hooks: each adds one detail ---- */

__attribute__((format(printf, 2, 3))) void sley__op_info_add(sley__op_info *out, const char *format,
                                                             ...);

/* "`what` in 1.5 s". It also sets `has_deadline`. */
void sley__op_info_add_time(sley__op_info *out, const char *what, sley_ns left);

/* The same for an alarm on the steady clock, if it is set. */
void sley__op_info_add_alarm(sley__op_info *out, const char *what, const sley__alarm *alarm);

#endif
