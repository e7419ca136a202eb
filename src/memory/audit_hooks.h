/* The seam to src/simulation/audit.c, which follows a run's waits, allocations and handles. */
#ifndef SLEY_MEMORY_AUDIT_HOOKS_H
#define SLEY_MEMORY_AUDIT_HOOKS_H

#include "platform/host/thread_state.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct sley__audit sley__audit;

SLEY__COLD sley__audit *sley__audit_of_world(const struct sley__world *world);

/* The audit of the calling thread's run, or NULL. Waits and records ask only on their slow paths,
 * which an audited thread always takes. */
static inline sley__audit *sley__audit_here(void)
{
    return sley__unlikely(sley__tls.world) ? sley__audit_of_world(sley__tls.world) : NULL;
}

/* The running task is about to park, or has just been resumed. The task may be cancelled here. */
void sley__audit_wait(sley__audit *audit);

/* A record is about to be allocated. False if that is to fail. */
bool sley__audit_allows_record(sley__audit *audit);

/* An op, with a NULL `noun`, or a handle has been made. The run must free it. */
void sley__audit_made(sley__audit *audit, const void *object, const char *noun);

/* It may be an object that the audit does not know. */
void sley__audit_freed(sley__audit *audit, const void *object);

#endif
