/* Maps guarded stacks, and catches their overflow. */
#ifndef SLEY_OS_STACK_H
#define SLEY_OS_STACK_H

#include <stdbool.h>
#include <stddef.h>

/* Below every stack. A larger frame could jump it, but for -fstack-clash-protection. */
enum { SLEY__STACK_GUARD = 64 * 1024 };

typedef struct sley__stack {
    char *bottom; /* Just above the guard. */
    size_t size;
    unsigned valgrind_id;
} sley__stack;

/* Maps a stack of at least `size` bytes, committed as touched: 0 or a negative errno. */
int sley__stack_map(sley__stack *stack, size_t size);

/* False if the kernel has no mapping to spare for the hole. The memory is given back anyway. */
bool sley__stack_unmap(sley__stack stack);

/* The bytes from the top down to the lowest page that has been touched, and a way to start anew.
 * That keeps only the top page. */
size_t sley__stack_touched(const sley__stack *stack);
void sley__stack_untouch(const sley__stack *stack);

static inline bool sley__stack_guards(const sley__stack *stack, const char *address)
{
    return stack->bottom && address < stack->bottom && address >= stack->bottom - SLEY__STACK_GUARD;
}

/* Has `report` called, in a signal handler, for each fault of this thread, before the fault takes
 * its earlier course. `spare` becomes the handler's stack if the thread has none. */
int sley__faults_watch(sley__stack *spare, void (*report)(const char *address));

/* Gives `spare` back, if it was needed. */
void sley__faults_unwatch(sley__stack *spare);

#endif
