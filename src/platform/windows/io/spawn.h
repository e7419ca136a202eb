/* Starts a child process. */
#ifndef SLEY_PLATFORM_WINDOWS_IO_SPAWN_H
#define SLEY_PLATFORM_WINDOWS_IO_SPAWN_H

#include "platform/io/child.h"

/* The `start` of the table of children. */
int sley__spawn(sley__child *out, const char *const argv[], const sley_process_options *options);

#endif
