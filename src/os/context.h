/* Switches between stacks, and tells the sanitizers. */
#ifndef SLEY_OS_CONTEXT_H
#define SLEY_OS_CONTEXT_H

#include "base/compiler.h"
#include "os/stack.h"

/* Where a stack was left. The floating-point environment and the signal mask are the thread's. */
typedef struct sley__context {
    void *sp;
#if SLEY__ASAN || SLEY__TSAN
    const void *bottom;
    size_t size;
    void *fiber;
#endif
} sley__context;

/* Runs on a new stack, and returns the context to go on with once that stack is done. */
typedef sley__context *sley__context_fn(void *arg);

/* In context.S. */
void sley__swap(sley__context *from, sley__context *to);
void sley__call_on(sley__context *from, void *top, sley__context_fn *fn, void *arg);

#if SLEY__ASAN || SLEY__TSAN

void sley__context_switch(sley__context *from, sley__context *to);
void sley__context_launch(sley__context *from, const sley__stack *stack, void *top,
                          sley__context_fn *fn, void *arg);

#else

/* Saves the running context in `from` and goes on with `to`. */
SLEY__INLINE void sley__context_switch(sley__context *from, sley__context *to)
{
    sley__swap(from, to);
}

/* Saves the running context in `from` and calls `fn` on `stack`, below `top`. If `fn` returns
 * `from` without having switched, the CPU has seen an ordinary call and predicts every return. */
SLEY__INLINE void sley__context_launch(sley__context *from, const sley__stack *stack, void *top,
                                       sley__context_fn *fn, void *arg)
{
    (void)stack;
    sley__call_on(from, top, fn, arg);
}

#endif

#endif
