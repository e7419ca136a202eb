/* Keeps C++ exceptions apart between the tasks of a thread.
 *
 * The C++ runtime keeps the exceptions that are being handled for each thread. A fiber that has any
 * moves them to its own stack before it lets other code run. So every fiber and callback begins
 * with none, and the usual switch has nothing to save. */
#ifndef SLEY_CORE_LOOP_EXCEPTIONS_H
#define SLEY_CORE_LOOP_EXCEPTIONS_H

#include "core/loop/loop.h"

/* Makes the loop look for its thread's exceptions at the next switch. Any thread may call it. */
void sley__exceptions_look_again(sley_loop *loop, void *unused);

/* Tells whether a switch must set exceptions aside. Relaxed: whoever passed a C++ plug-in's code to
 * this thread has ordered that after the plug-in's loading. */
SLEY__INLINE bool sley__exceptions_active(sley_loop *loop)
{
    const sley__exceptions *here = atomic_load_explicit(&loop->exceptions, memory_order_relaxed);
    return sley__unlikely(here) && (here->caught || here->uncaught);
}

SLEY__COLD sley__exceptions sley__exceptions_take(sley_loop *loop);

/* Leaves the thread with none, and gives what sley__exceptions_restore() is to put back. */
SLEY__INLINE sley__exceptions sley__exceptions_set_aside(sley_loop *loop)
{
    return sley__exceptions_active(loop) ? sley__exceptions_take(loop) : (sley__exceptions){0};
}

SLEY__INLINE void sley__exceptions_restore(sley__exceptions aside)
{
    if (sley__unlikely(aside.caught || aside.uncaught))
        *sley__exceptions_here() = aside;
}

#endif
