/* What the C++ runtime keeps for each thread, and a barrier to its unwinding. */
#ifndef SLEY_PLATFORM_HOST_EXCEPTIONS_H
#define SLEY_PLATFORM_HOST_EXCEPTIONS_H

#include "base/compiler.h"
#include "platform/host/types.h"

#include <stdbool.h>

/* The exceptions that a thread is handling or unwinding for, as the Itanium C++ ABI lays them out.
 */
typedef struct sley__exceptions {
    void *caught;
    unsigned uncaught;
} sley__exceptions;

/* The calling thread's, or NULL in a program that has no C++ runtime. */
sley__exceptions *sley__exceptions_here(void);

/* Takes `get` as the way to them and keeps its library loaded, unless a runtime is known already.
 * Tells whether it did. */
bool sley__exceptions_adopt_runtime(void *(*get)(void));

/* Follows a call of users' code. An exception that would unwind through the calling function ends
 * the program where it is thrown, as with `noexcept`. It marks the frame, and emits no code. */
#define sley__bar_exceptions() SLEY__HOST_BAR_EXCEPTIONS()

#define SLEY__ESCAPED_EXCEPTION \
    "a C++ exception left a task or callback: catch it there, or use sley/sley.hpp"

#endif
