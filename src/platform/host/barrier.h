/* A memory barrier that one thread makes on behalf of all the threads of its process. */
#ifndef SLEY_PLATFORM_HOST_BARRIER_H
#define SLEY_PLATFORM_HOST_BARRIER_H

#include <stdbool.h>

/* False if the system has none, or has stopped allowing it. */
bool sley__process_barrier_available(void);

/* On return, the stores that any thread made before the call are visible. Only for use once the
 * call above has given true. */
void sley__process_barrier(void);

#endif
