/* Builds the two texts that Windows starts a program with. Each call stores one for free(), and
 * gives 0 or a negative errno. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_COMMAND_LINE_H
#define SLEY_PLATFORM_WINDOWS_IO_COMMAND_LINE_H

#include <stddef.h>

/* The line that the C runtime splits into exactly `argv` again. -E2BIG beyond 32,766 characters. */
int sley__command_line(wchar_t **out, const char *const argv[]);

/* The block that holds the `NAME=value` strings of `env`. */
int sley__environment_block(wchar_t **out, const char *const env[]);

#endif
