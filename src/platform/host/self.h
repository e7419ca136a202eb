/* What the system knows of this process and its threads. */
#ifndef SLEY_PLATFORM_HOST_SELF_H
#define SLEY_PLATFORM_HOST_SELF_H

#include <stdbool.h>
#include <stddef.h>

enum { SLEY__THREAD_NAME_SIZE = 32 };

/* For the files of /proc and /sys. Leaves `text` empty if the file cannot be read. */
void sley__read_text(const char *path, char *text, size_t room);

int sley__thread_id(void);

/* Empty if it cannot be told. */
const char *sley__thread_name(int id, char text[SLEY__THREAD_NAME_SIZE]);

/* Tells whether the caller is surely the only thread, but for `except` and the kernel's workers. */
bool sley__thread_is_alone(int except);

#endif
