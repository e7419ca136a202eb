/* What ops with children share: a wrapper has one child, and a branch has many. */
#ifndef SLEY_CORE_OP_PARENT_H
#define SLEY_CORE_OP_PARENT_H

#include "core/op/op.h"

#include <sley/op.h>

/* Starting and discarding recurse, so the height of a tree is bounded. */
enum { SLEY__OP_MAX_HEIGHT = 255 };

enum {
    SLEY__OP_DOWNWARD = SLEY__OP_CANCELLED | SLEY__OP_SKIPPED,
    SLEY__OP_TO_ONLY_CHILD =
        SLEY__OP_DOWNWARD | SLEY__OP_AWAITED | SLEY__OP_WATCHED | SLEY__OP_PREEMPTIBLE,
    SLEY__OP_UPWARD = SLEY__OP_HAS_HANDLER | SLEY__OP_HAS_TASK,
};

/* Discards `op`, which is as high as a tree may be, and makes one that yields -E2BIG. */
sley_op *sley__op_too_high(sley_op *op);

/* Makes an op of `size` bytes for the one `*child`, which it may replace. NULL, with the child
 * discarded, if that is NULL or memory is out. */
SLEY__INLINE void *sley__parent_new(const sley__op_class *cls, size_t size, sley_op **child)
{
    if (sley__unlikely(*child && (*child)->height == SLEY__OP_MAX_HEIGHT))
        *child = sley__op_too_high(*child);
    sley_op *below = *child, *op = below ? sley__op_new(cls, size) : NULL;
    if (sley__unlikely(!op)) {
        sley_discard(below);
        return NULL;
    }
    op->flags = below->flags & (SLEY__OP_UPWARD | SLEY__OP_RESISTS | SLEY__OP_LENDS);
    op->height = (uint8_t)(below->height + (below->height < SLEY__OP_MAX_HEIGHT));
    return op;
}

typedef struct sley__wrapper {
    sley_op op;
    sley_op *child; /* NULL once it has ended. */
} sley__wrapper;

/* sley__parent_new() for a struct that begins with a wrapper. */
SLEY__INLINE void *sley__wrapper_new(const sley__op_class *cls, size_t size, sley_op *child)
{
    sley__wrapper *self = sley__parent_new(cls, size, &child);
    if (sley__likely(self))
        self->child = child;
    return self;
}

/* Starts the child with `flags` in place of the wrapper's own. */
SLEY__INLINE ssize_t sley__wrapper_start_with(sley__wrapper *self, sley_loop *loop, unsigned flags)
{
    ssize_t result = sley__op_start(self->child, loop, &self->op, flags);
    if (result != SLEY__PENDING)
        self->child = NULL;
    return result;
}

SLEY__INLINE ssize_t sley__wrapper_start_child(sley__wrapper *self, sley_loop *loop)
{
    unsigned flags = self->op.flags & SLEY__OP_TO_ONLY_CHILD;
    return sley__wrapper_start_with(self, loop, flags);
}

/* Hooks for a wrapper that adds nothing at that step. */
ssize_t sley__wrapper_start(sley_op *op, sley_loop *loop);
void sley__wrapper_cancel(sley_op *op, sley_loop *loop);
void sley__wrapper_destroy(sley_op *op);
ssize_t sley__wrapper_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result);

/* Tells whether the op's struct begins with a wrapper. */
bool sley__op_is_wrapper(const sley_op *op);

typedef struct sley__branch {
    sley_op op;
    sley__list children; /* Those started and not ended. */
    size_t live;         /* Pending children, plus one for each call that is using the branch. */
} sley__branch;

static inline sley_op *sley__child_at(sley__link *link)
{
    return sley__container_of(link, sley_op, link);
}

/* Starts a child. The caller counts it in `live`. */
SLEY__INLINE ssize_t sley__branch_start(sley__branch *self, sley_loop *loop, sley_op *child,
                                        unsigned flags)
{
    sley__list_push(&self->children, &child->link);
    ssize_t result = sley__op_begin(child, loop, &self->op, flags | SLEY__OP_LISTED);
    if (result != SLEY__PENDING) {
        sley__list_remove(&self->children, &child->link);
        sley__op_destroy(child);
    }
    return result;
}

/* Whether a started op has rivals: an any_of or any_ok lies between it and its task. */
bool sley__op_in_race(const sley_op *op);

/* Whether an op that is starting has rivals that start after it. A rival that is ready at once wins
 * before the next tick, so an op that would learn of its result only from a tick must then check
 * for it in its own `start`. Otherwise it could lose every race although it is named first. */
bool sley__op_leads_race(const sley_op *op);

/* Cancels the children, oldest first. The caller holds a count in `live`. */
void sley__branch_sweep(sley__branch *self, sley_loop *loop);

#endif
