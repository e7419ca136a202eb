/* A loop's idle fibers, sorted by the size of their stacks. */
#include "core/task/stacks.h"

#include "core/loop/loop.h"
#include "core/task/overflow.h"
#include "platform/io/threads.h"

#include <sley/library.h>

#include <assert.h>

#define TRIM_PERIOD SLEY_MS(250)

enum {
    KEPT = 16,         /* Idle stacks that a size class keeps however long they go unused. */
    MOST_IDLE = 16384, /* That it keeps while the thread is away from its loop, and cannot trim. */
    UNMAPPED_TOGETHER = 64,
    TRIMMED_IN_A_TICK = 512,
    /* Stacks that all began at one offset in their page would fight for the same cache sets. */
    STAGGERS = 16,
    HEADROOM = (STAGGERS + 3) * SLEY__CACHE_LINE,
};

unsigned sley__stack_class_for(size_t bytes)
{
    for (unsigned size_class = SLEY__STACK_CLASS_LEAST; size_class <= SLEY__STACK_CLASS_MOST;
         size_class++)
        if (bytes <= (size_t)1 << size_class)
            return size_class;
    sley_log("a stack of %zu bytes is too large: the most is 1 GiB", bytes);
    return 0;
}

static_assert(sizeof(sley__fiber) <= HEADROOM - (STAGGERS - 1) * SLEY__CACHE_LINE, "a fiber fits");

/* A fiber lies at the top of its own stack. */
static sley__fiber *fiber_on(sley__stack stack, unsigned size_class, size_t stagger)
{
    char *top = stack.bottom + stack.size - HEADROOM + stagger % STAGGERS * SLEY__CACHE_LINE;
    sley__fiber *fiber = (sley__fiber *)(void *)top;
    *fiber = (sley__fiber){.size_class = (uint8_t)size_class, .stack = stack};
    return fiber;
}

SLEY__COLD static sley__fiber *make_fiber(sley_loop *loop, unsigned size_class)
{
    sley__stacks *stacks = &loop->stacks;
    sley__stack stack;
    if (stacks->made == 0 && sley__faults_watch(&stacks->signal_stack, sley__overflow_report) < 0)
        return NULL;
    size_t expected = stacks->made - stacks->unmapped + 1;
    if (sley__stack_map(&stack, ((size_t)1 << size_class) + HEADROOM, &stacks->reservation,
                        expected) < 0)
        return NULL;
    return fiber_on(stack, size_class, stacks->made++);
}

/* Gives back the stacks that have been idle longest. */
static void unmap_oldest(sley__stacks *stacks, unsigned index, size_t count)
{
    sley__stack_class *size_class = &stacks->classes[index];
    for (size_t step; count > 0; count -= step) {
        sley__stack some[UNMAPPED_TOGETHER];
        step = count < UNMAPPED_TOGETHER ? count : UNMAPPED_TOGETHER;
        for (size_t i = 0; i < step; i++)
            some[i] = sley__container_of(sley__list_pop_last(&size_class->idle), sley__fiber, link)
                          ->stack;
        size_t kept = sley__stack_unmap(some, step);
        for (size_t i = 0; i < kept; i++)
            sley__list_push_front(&size_class->idle, &fiber_on(some[i], index, i)->link);
        size_class->count -= step - kept;
        stacks->unmapped += step - kept;
    }
    if (size_class->unused > size_class->count)
        size_class->unused = size_class->count;
}

/* Unmaps some of the stacks that have gone unused since the last trim. False if none are left. */
static bool unmap_unused(sley__stacks *stacks)
{
    for (unsigned index = SLEY__STACK_CLASS_LEAST; index <= SLEY__STACK_CLASS_MOST; index++) {
        size_t *unused = &stacks->classes[index].unused;
        if (*unused > KEPT) {
            size_t count = *unused - KEPT < TRIMMED_IN_A_TICK ? *unused - KEPT : TRIMMED_IN_A_TICK;
            *unused -= count;
            unmap_oldest(stacks, index, count);
            return true;
        }
    }
    return false;
}

static void trim(sley__alarm *alarm, sley_loop *loop)
{
    if (unmap_unused(&loop->stacks)) {
        sley__alarm_set_after(alarm, loop, SLEY_US(1), trim);
        return;
    }
    for (unsigned index = SLEY__STACK_CLASS_LEAST; index <= SLEY__STACK_CLASS_MOST; index++) {
        sley__stack_class *size_class = &loop->stacks.classes[index];
        if (size_class->count > KEPT + size_class->unused)
            sley__trim_later(loop);
        size_class->unused = size_class->count;
    }
    sley__reservation_free(&loop->stacks.reservation);
    if (sley__records_surplus())
        sley__records_trim();
    if (sley__bulk_any_idle())
        sley__bulk_trim_unused(sley__clock_steady(), TRIM_PERIOD);
}

void sley__trim_later(sley_loop *loop)
{
    /* What earlier runs have left idle must not change a simulated one. */
    if (!sley__alarm_is_set(&loop->stacks.trim) && !sley__clock_is_virtual())
        sley__alarm_set_after(&loop->stacks.trim, loop, TRIM_PERIOD, trim);
}

void sley__stacks_put(sley_loop *loop, sley__fiber *fiber)
{
    sley__stack_class *size_class = &loop->stacks.classes[fiber->size_class];
    sley__list_push_front(&size_class->idle, &fiber->link);
    if (++size_class->count > (size_t)2 * KEPT) {
        loop->stacks.crowded |= size_class->count > MOST_IDLE;
        sley__trim_later(loop);
    }
}

void sley__stacks_leave(sley__stacks *stacks)
{
    for (unsigned index = SLEY__STACK_CLASS_LEAST; index <= SLEY__STACK_CLASS_MOST; index++)
        if (stacks->classes[index].count > MOST_IDLE)
            unmap_oldest(stacks, index, stacks->classes[index].count - MOST_IDLE);
    stacks->crowded = false;
}

sley__fiber *sley__stacks_take(sley_loop *loop, unsigned index)
{
    sley__stack_class *size_class = &loop->stacks.classes[index];
    if (sley__unlikely(sley__list_empty(&size_class->idle)))
        return make_fiber(loop, index);
    sley__link *link = sley__list_pop(&size_class->idle);
    if (--size_class->count < size_class->unused)
        size_class->unused = size_class->count;
    __builtin_prefetch(link->next);
    return sley__container_of(link, sley__fiber, link);
}

size_t sley__stacks_in_use(const sley__stacks *stacks)
{
    size_t count = stacks->made - stacks->unmapped;
    for (unsigned index = SLEY__STACK_CLASS_LEAST; index <= SLEY__STACK_CLASS_MOST; index++)
        count -= stacks->classes[index].count;
    return count;
}

/* Where the calling thread's simulation notes its store. NULL if there is no memory. */
static sley__stack_store **store_of_simulation(void)
{
    static const char key;
    return (sley__stack_store **)sley__tls.io->threads->local(&key, sizeof(sley__stack_store *));
}

void sley__stacks_borrow(sley_loop *loop)
{
    sley__stack_store **slot = store_of_simulation(), *store = slot ? *slot : NULL;
    if (!store || store->lent == sizeof store->sets / sizeof *store->sets)
        return;
    sley__stacks *lender = &store->sets[store->lent++];
    lender->default_class = loop->stacks.default_class;
    loop->stacks = *lender;
    loop->stacks.lender = lender;
}

void sley__stack_store_lend(sley__stack_store *store)
{
    sley__stack_store **slot = store_of_simulation();
    store->lent = 0;
    if (slot)
        *slot = store;
    sley__stacks_borrow(sley__tls.loop);
}

static void unmap_all(sley__stacks *stacks)
{
    for (unsigned index = SLEY__STACK_CLASS_LEAST; index <= SLEY__STACK_CLASS_MOST; index++)
        unmap_oldest(stacks, index, stacks->classes[index].count);
    sley__reservation_free(&stacks->reservation);
    sley__faults_unwatch(&stacks->signal_stack);
}

void sley__stack_store_free(sley__stack_store *store)
{
    for (size_t i = 0; i < sizeof store->sets / sizeof *store->sets; i++)
        unmap_all(&store->sets[i]);
}

void sley__stacks_free(sley_loop *loop)
{
    if (loop->stacks.lender)
        *loop->stacks.lender = loop->stacks;
    else
        unmap_all(&loop->stacks);
}
