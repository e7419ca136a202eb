/* What the C++ runtime keeps for each thread, and a barrier to its unwinding. */
#ifndef SLEY_PLATFORM_HOST_EXCEPTIONS_H
#define SLEY_PLATFORM_HOST_EXCEPTIONS_H

#include "base/compiler.h"

#include <stdbool.h>

/* The exceptions that a thread is handling or unwinding for, as the Itanium C++ ABI lays them out.
 *
 * A fiber that is handling an exception moves this state to its own stack before it lets other code
 * run. So every fiber and callback begins with none, and the usual switch has nothing to save. */
typedef struct sley__exceptions {
    void *caught;
    unsigned uncaught;
} sley__exceptions;

/* The calling thread's, or NULL in a program that has no C++ runtime. */
sley__exceptions *sley__exceptions_here(void);

SLEY__INLINE bool sley__exceptions_active(const sley__exceptions *here)
{
    return sley__unlikely(here) && (here->caught || here->uncaught);
}

/* Empties `here`, which may be NULL, and gives what sley__exceptions_restore() is to put back. */
SLEY__INLINE sley__exceptions sley__exceptions_set_aside(sley__exceptions *here)
{
    if (!sley__exceptions_active(here))
        return (sley__exceptions){0};
    sley__exceptions aside = *here;
    *here = (sley__exceptions){0};
    return aside;
}

SLEY__INLINE void sley__exceptions_restore(sley__exceptions *here, sley__exceptions aside)
{
    if (sley__exceptions_active(&aside))
        *here = aside;
}

/* Follows a call of users' code. An exception that would unwind through the calling function ends
 * the program where it is thrown, as with `noexcept`. It marks the frame, and emits no code. */
#ifdef __GCC_HAVE_DWARF2_CFI_ASM
#define sley__bar_exceptions() __asm__ volatile(".cfi_personality 0x1b, sley__refuse_exception")
#else
#define sley__bar_exceptions() ((void)0) /* Without tables, no frame can be unwound. */
#endif

#endif
