/* What the system knows of this process and its threads. */
#ifndef SLEY_PLATFORM_HOST_SELF_H
#define SLEY_PLATFORM_HOST_SELF_H

#include <stdbool.h>
#include <stddef.h>

enum { SLEY__THREAD_NAME_SIZE = 32 };

int sley__process_id(void);
const char *sley__process_name(void);

/* A variable of the environment, or NULL. Always NULL in a program with more rights than its user.
 */
const char *sley__trusted_variable(const char *name);

/* Copies memory that another thread may be changing or freeing. False if it is not mapped, or the
 * system cannot do this now. Slow, and for a few bytes only. */
bool sley__read_memory(void *to, const void *from, size_t size);

int sley__thread_id(void);

/* Empty if it cannot be told. */
const char *sley__thread_name(int id, char text[SLEY__THREAD_NAME_SIZE]);

/* Tells whether the caller is surely the only thread, but for `except` and the kernel's workers. */
bool sley__thread_is_alone(int except);

#endif
