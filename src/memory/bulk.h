/* Memory for large buffers, kept for reuse while there is a use for it. */
#ifndef SLEY_MEMORY_BULK_H
#define SLEY_MEMORY_BULK_H

#include <sley/base.h>

#include <stdbool.h>
#include <stddef.h>

/* For buffers, which come in every size. Once glibc's malloc has freed one of this size or more, it
 * keeps twice as much in each thread's heap for good. So these are mapped, and a trim unmaps them.
 */
enum { SLEY__BULK_LEAST = 128 * 1024 };

void *sley__bulk_alloc(size_t size);
void sley__bulk_free(void *memory, size_t size);

/* Whether any is kept idle, so that a trim is due later. */
bool sley__bulk_any_idle(void);

/* Unmaps what has not been used since the last such call, unless that was less than `period` before
 * `now`: the loops of several threads may each be trimming. */
void sley__bulk_trim_unused(sley_ns now, sley_ns period);

/* Unmaps all that is idle. */
void sley__bulk_trim(void);

#endif
