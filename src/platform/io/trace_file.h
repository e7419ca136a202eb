/* The file that a trace goes to. */
#ifndef SLEY_PLATFORM_IO_TRACE_FILE_H
#define SLEY_PLATFORM_IO_TRACE_FILE_H

#include <stdbool.h>
#include <stddef.h>

/* Gives a descriptor or a negative errno. Children inherit the setting, so a process that is
 * `forked`, or finds another writing there, takes PATH.PID instead. */
int sley__trace_file_open(const char *path, bool forked);

/* Appends `data`, and then an `ending` that the next call overwrites. A pipe gets the ending only
 * if this call is the `last`. Returns 0 or a negative errno. */
int sley__trace_file_write(int fd, const char *data, size_t size, const char *ending, bool last);

#endif
