/* Tells whether the program runs under a memory checker, however sley itself was built. */
#ifndef SLEY_PLATFORM_HOST_CHECKERS_H
#define SLEY_PLATFORM_HOST_CHECKERS_H

#include "base/compiler.h"

#include <stdbool.h>

/* Not NULL under AddressSanitizer. The loader sets it, so it holds before any constructor runs. */
extern __attribute__((visibility("hidden"))) void (*const sley__asan_marker)(void);

SLEY__INLINE bool sley__under_asan(void) { return sley__unlikely(sley__asan_marker); }

/* valgrind's memcheck. Always false if valgrind's headers were missing when sley was built. */
bool sley__under_memcheck(void);

#endif
