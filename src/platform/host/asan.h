/* Tells whether the program runs under AddressSanitizer, however sley itself was built. */
#ifndef SLEY_PLATFORM_HOST_ASAN_H
#define SLEY_PLATFORM_HOST_ASAN_H

#include "base/compiler.h"

#include <stdbool.h>

/* Not NULL under AddressSanitizer. The loader sets it, so it holds before any constructor runs. */
extern __attribute__((visibility("hidden"))) void (*const sley__asan_marker)(void);

SLEY__INLINE bool sley__under_asan(void) { return sley__unlikely(sley__asan_marker); }

#endif
