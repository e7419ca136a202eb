/* Maps guarded stacks, and catches their overflow. */
#ifndef SLEY_PLATFORM_HOST_STACK_H
#define SLEY_PLATFORM_HOST_STACK_H

#include <stdbool.h>
#include <stddef.h>

/* Below every stack. A larger frame could jump it, but for -fstack-clash-protection. */
enum { SLEY__STACK_GUARD = 64 * 1024 };

typedef struct sley__stack {
    char *bottom; /* Just above the guard. */
    size_t size;
    unsigned valgrind_id;
} sley__stack;

/* Address space that stacks are cut from, so that a crowd of them takes few calls. Empty when
 * zeroed. */
typedef struct sley__reservation {
    char *bottom;
    size_t size;
} sley__reservation;

/* Cuts a stack of at least `size` bytes, committed as touched: 0 or a negative errno. A reservation
 * that is too small makes way for one with room for about `expected` more. */
int sley__stack_map(sley__stack *stack, size_t size, sley__reservation *reservation,
                    size_t expected);

void sley__reservation_free(sley__reservation *reservation);

/* Unmaps stacks, neighbours together. Where the kernel has no mapping to spare for the hole, it
 * gives only the memory back. Those stacks come first afterwards, and their number is returned. */
size_t sley__stack_unmap(sley__stack stacks[], size_t count);

/* The bytes from the top down to the lowest page that has been touched, and a way to start anew.
 * That keeps only the top page. */
size_t sley__stack_touched(const sley__stack *stack);
void sley__stack_untouch(const sley__stack *stack);

static inline bool sley__stack_guards(const sley__stack *stack, const char *address)
{
    return stack->bottom && address < stack->bottom && address >= stack->bottom - SLEY__STACK_GUARD;
}

/* Has `report` called, in a signal handler or its like, for each fault of this thread, before the
 * fault takes its earlier course. `spare` becomes the handler's stack if the thread has none. */
int sley__faults_watch(sley__stack *spare, void (*report)(const char *address));

/* Gives `spare` back, if it was needed. */
void sley__faults_unwatch(sley__stack *spare);

#endif
