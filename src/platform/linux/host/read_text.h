/* Reads the small files of /proc and /sys. */
#ifndef SLEY_PLATFORM_LINUX_HOST_READ_TEXT_H
#define SLEY_PLATFORM_LINUX_HOST_READ_TEXT_H

#include <stddef.h>

/* Leaves `text` empty if the file cannot be read. */
void sley__read_text(const char *path, char *text, size_t room);

#endif
