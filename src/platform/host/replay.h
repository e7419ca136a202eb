/* Tells how to run this program again, also when it crashes. */
#ifndef SLEY_PLATFORM_HOST_REPLAY_H
#define SLEY_PLATFORM_HOST_REPLAY_H

#include <stddef.h>

/* The program's name and arguments, quoted for a shell. Those that do not fit become "...". */
void sley__replay_command(char *out, size_t capacity);

/* Has `line` written to standard error if this thread aborts or faults, until NULL is given. It may
 * change meanwhile. The signal then takes its earlier course. */
void sley__crash_message(const char *line);

#endif
