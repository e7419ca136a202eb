/* Writes lines to the log hook. */
#ifndef SLEY_BASE_LOG_H
#define SLEY_BASE_LOG_H

#include "base/compiler.h"

/* Control characters are escaped and a very long line is cut. Keeps errno. */
SLEY__COLD __attribute__((format(printf, 1, 2))) void sley__log(const char *format, ...);

#endif
