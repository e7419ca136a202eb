/* What the system knows of this process's threads. */
#ifndef SLEY_OS_SELF_H
#define SLEY_OS_SELF_H

#include <stdbool.h>

enum { SLEY__THREAD_NAME_SIZE = 32 };

int sley__thread_id(void);

/* Empty if it cannot be told. */
const char *sley__thread_name(int id, char text[SLEY__THREAD_NAME_SIZE]);

/* Tells whether the caller is surely the only thread, but for `except` and the kernel's workers. */
bool sley__thread_is_alone(int except);

#endif
