/* A loop's idle fibers, sorted by the size of their stacks. */
#ifndef SLEY_CORE_TASK_STACKS_H
#define SLEY_CORE_TASK_STACKS_H

#include "core/task/task.h"
#include "core/time/wheel.h"
#include "memory/bulk.h"

/* Size class n holds stacks of 2^n bytes. */
enum { SLEY__STACK_CLASS_LEAST = 16, SLEY__STACK_CLASS_DEFAULT = 18, SLEY__STACK_CLASS_MOST = 30 };

typedef struct sley__stack_class {
    sley__list idle; /* The most recently used is first. */
    size_t count;
    size_t unused; /* The least `count` since the last trim. */
} sley__stack_class;

typedef struct sley__stacks {
    unsigned default_class;
    size_t made, unmapped;
    bool crowded; /* So many are idle that sley__stacks_leave() is due. */
    sley__alarm trim;
    sley__reservation reservation;
    sley__stack signal_stack;
    sley__stack_class classes[SLEY__STACK_CLASS_MOST + 1];
    struct sley__stacks *lender;
} sley__stacks;

/* The size class for a stack of `bytes`, or 0, with a log line, if that is too large. */
unsigned sley__stack_class_for(size_t bytes);

/* From the size class of that index. NULL if there is no memory. */
sley__fiber *sley__stacks_take(sley_loop *loop, unsigned index);

/* The caller may still be running on this fiber, provided that it switches away before the next
 * sley__stacks_take(). */
void sley__stacks_put(sley_loop *loop, sley__fiber *fiber);

/* The thread is leaving its loop, perhaps for long: gives back most of a great burst's stacks. */
SLEY__COLD void sley__stacks_leave(sley__stacks *stacks);

static inline bool sley__memory_is_idle(void)
{
    return sley__records_surplus() || sley__bulk_any_idle();
}

/* Soon gives back what a burst has left idle: stacks, and records and large buffers too. */
void sley__trim_later(sley_loop *loop);

size_t sley__stacks_in_use(const sley__stacks *stacks);

/* Stacks that pass from one simulation to the next, a set for each loop. Empty when zeroed. */
typedef struct sley__stack_store {
    sley__stacks sets[16];
    size_t lent;
} sley__stack_store;

/* For a new simulation. Its first loop, which has no stacks yet, and those that open later each
 * borrow a set while any is left, and return it as they close. */
void sley__stack_store_lend(sley__stack_store *store);
void sley__stack_store_free(sley__stack_store *store);

/* For a simulated loop that has just opened. */
void sley__stacks_borrow(sley_loop *loop);

void sley__stacks_free(sley_loop *loop);

#endif
