/* Writes sley's own messages to standard error. A reader that has gone does not end the process. */
#ifndef SLEY_PLATFORM_HOST_STDERR_H
#define SLEY_PLATFORM_HOST_STDERR_H

#include <stddef.h>

/* Writes "sley: ", `line` and a newline, in order with what the program writes to `stderr`. */
void sley__stderr_log(const char *line);

/* Takes no lock and no memory, so the handler of a fault may call it. */
void sley__stderr_write(const char *text, size_t size);

#endif
