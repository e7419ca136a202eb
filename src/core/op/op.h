/* The op record, and the rules by which ops start, end and are cancelled. */
#ifndef SLEY_CORE_OP_OP_H
#define SLEY_CORE_OP_OP_H

#include "base/list.h"
#include "memory/record.h"

#include <sley/loop.h>

/* Three rules keep this small:
 *
 * 1. An op that ends while it is being started says so by what `start` returns. It calls
 *    sley__op_end() only after `start` has returned SLEY__PENDING.
 * 2. Ending and cancelling are synchronous: they run up and down the tree, so ending one op can
 *    re-enter the `cancel` of another. But they start no op and run no task or handler.
 * 3. All of it happens on the thread of the op's loop. */

#define SLEY__PENDING (-(ssize_t)(SIZE_MAX / 2) - 1)

struct sley__op_info;

typedef struct sley__op_class {
    const char *name;
    /* Gives the result, or SLEY__PENDING. */
    ssize_t (*start)(sley_op *op, sley_loop *loop);
    /* At most once, on a started op. It may end the op, or leave that for later. Optional. */
    void (*cancel)(sley_op *op, sley_loop *loop);
    /* Once, started or not, in place of sley__op_free(), which it calls itself. Optional. */
    void (*destroy)(sley_op *op);
    /* Parents only. A pending child has ended and is gone: gives this op's result if that ends it
     * too, else SLEY__PENDING. */
    ssize_t (*child_ended)(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result);
    /* `start` is called even if the op is already cancelled. */
    bool starts_cancelled;
    /* Its result can be had without its parent, as from sley_into() or a future. */
    bool keeps_result;
    /* A wrapper that explains no wait, unless it holds back a cancel. Dumps show its child instead.
     */
    bool transparent;
    /* Says what the pending op waits for; see core/op/op_info.h. Optional. */
    void (*describe)(const sley_op *op, struct sley__op_info *out);
    /* Under SLEY_DEBUG: a cancelled task awaits the op, which so will not start. Optional. */
    void (*report_skipped)(const sley_op *op);
} sley__op_class;

enum {
    /* A parent passes these down as it starts its children. */
    SLEY__OP_CANCELLED = 1 << 0,
    SLEY__OP_SKIPPED = 1 << 1, /* It must not take effect, and starts only to queue its handlers. */
    SLEY__OP_AWAITED = 1 << 2, /* Only one-child wrappers lie between it and an await. */
    /* A parent takes these from its children as it is made. */
    SLEY__OP_HAS_HANDLER = 1 << 3,
    SLEY__OP_HAS_TASK = 1 << 4,
    SLEY__OP_RESISTS =
        1 << 5, /* It starts even when a cancelled task awaits it, as a shield does. */
    /* These describe the op itself. */
    SLEY__OP_LISTED = 1 << 6, /* It is in the list of children of a sley__branch. */
    SLEY__OP_SWEPT = 1 << 7,  /* That branch has cancelled it. */
    SLEY__OP_LENDS = 1 << 8,  /* It lends memory until its awaiter parks: no yield may follow. */
    /* On a task: a simulation may run other threads at each await. Passed to what it awaits. */
    SLEY__OP_PREEMPTIBLE = 1 << 9,
    /* Under SLEY_DEBUG, which reports an op that is started twice. The first is passed down. */
    SLEY__OP_WATCHED = 1 << 14,
    SLEY__OP_STARTED = 1 << 15,
};

/* The first member of every op's own struct. */
struct sley_op {
    const sley__op_class *cls;
    sley_op *parent;
    sley__link link; /* For the parent's list of children. */
    uint32_t index;  /* Set by the parent, and given back to its `child_ended`. */
    uint16_t flags;
    uint8_t record_kind;
    uint8_t height; /* Of the tree below it. */
};

SLEY__INLINE void *sley__op_new_as(const sley__op_class *cls, size_t size, unsigned record_kind)
{
    sley_op *op = sley__record_alloc_as(size, record_kind, true);
    if (sley__likely(op)) {
        op->cls = cls;
        op->index = 0;
        op->flags = 0;
        op->record_kind = (uint8_t)record_kind;
        op->height = 0;
    }
    return op;
}

/* Allocates `size` bytes that begin with an op; the rest is not zeroed. NULL if no memory. */
SLEY__INLINE void *sley__op_new(const sley__op_class *cls, size_t size)
{
    return sley__op_new_as(cls, size, sley__record_kind(size));
}

SLEY__INLINE void sley__op_free(sley_op *op) { sley__record_free_kind(op, op->record_kind); }

SLEY__INLINE void sley__op_destroy(sley_op *op)
{
    if (op->cls->destroy) {
        op->flags |=
            SLEY__OP_CANCELLED; /* So that nothing which the hook sets off cancels the op. */
        op->cls->destroy(op);
    } else {
        sley__op_free(op);
    }
}

/* The `destroy` of an op that lies on its awaiter's stack, because it must not fail to allocate. */
void sley__op_leave_on_stack(sley_op *op);

/* The `start` of an op that only holds a place, until its owner ends it. */
ssize_t sley__op_stay_pending(sley_op *op, sley_loop *loop);

/* An op that ends at once with `result`: what a constructor returns for bad arguments. */
sley_op *sley__op_ready(ssize_t result);

static inline bool sley__op_cancelled(const sley_op *op) { return op->flags & SLEY__OP_CANCELLED; }

/* A user's function may return any value, but SLEY__PENDING is no result. */
static inline ssize_t sley__result(ssize_t value) { return value + (value == SLEY__PENDING); }

/* Frees a pending op and tells its parents. */
void sley__op_end(sley_op *op, sley_loop *loop, ssize_t result);

/* Cancels a started op, which may be gone when this returns. */
void sley__op_cancel(sley_op *op, sley_loop *loop);

/* Cancels, wake-ups and hooks may nest this deep on one stack. */
enum { SLEY__MAX_NESTING = 64 };

/* Calls `fn` on a fresh stack, or on the present one if there is no memory. Cancels and hooks use
 * it at every SLEY__MAX_NESTING levels, since tasks may await one another to any depth, and one
 * op's hook may end the next op. */
SLEY__COLD void sley__op_call_on_new_stack(void (*fn)(sley_op *op), sley_op *op, sley_loop *loop);

/* The flags with which a cancelled task's await, or a cancelled sequence, starts `op`. */
static inline unsigned sley__op_flags_when_cancelled(const sley_op *op)
{
    return SLEY__OP_CANCELLED | (op->flags & SLEY__OP_RESISTS ? 0U : SLEY__OP_SKIPPED);
}

/* SLEY__OP_WATCHED or 0, for the ops that a scope adopts. */
extern __attribute__((visibility("hidden"))) unsigned sley__op_watch;

/* Logs, and aborts. */
SLEY__COLD _Noreturn void sley__op_started_twice(sley_op *op);

/* The part of a start that comes before the class's `start`. False if the op is cancelled instead.
 */
SLEY__INLINE bool sley__op_prepare(sley_op *op, sley_op *parent, unsigned flags)
{
    op->parent = parent;
    flags |= op->flags;
    op->flags = (uint16_t)flags;
    if (sley__likely(!(flags & (SLEY__OP_CANCELLED | SLEY__OP_WATCHED))))
        return true;
    if (flags & SLEY__OP_STARTED)
        sley__op_started_twice(op);
    if (flags & SLEY__OP_WATCHED)
        op->flags |= SLEY__OP_STARTED;
    return !(flags & SLEY__OP_CANCELLED) ||
           (flags & SLEY__OP_SKIPPED ? flags & SLEY__OP_HAS_HANDLER : op->cls->starts_cancelled);
}

/* sley__op_start(), except that an op that has ended is left for the caller to destroy. */
SLEY__INLINE ssize_t sley__op_begin(sley_op *op, sley_loop *loop, sley_op *parent, unsigned flags)
{
    return sley__op_prepare(op, parent, flags) ? op->cls->start(op, loop) : -ECANCELED;
}

/* Starts `op` under `parent` with the handed-down `flags`. Unless this gives SLEY__PENDING, the
 * op has ended and is gone. */
SLEY__INLINE ssize_t sley__op_start(sley_op *op, sley_loop *loop, sley_op *parent, unsigned flags)
{
    ssize_t result = sley__op_begin(op, loop, parent, flags);
    if (result != SLEY__PENDING)
        sley__op_destroy(op);
    return result;
}

#endif
