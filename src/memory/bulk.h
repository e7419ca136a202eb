/* Memory for large buffers, kept for reuse until the next trim. */
#ifndef SLEY_MEMORY_BULK_H
#define SLEY_MEMORY_BULK_H

#include <stddef.h>

/* For buffers, which come in every size. Once glibc's malloc has freed one of this size or more, it
 * keeps twice as much in each thread's heap for good. So these are mapped, and a trim unmaps them.
 */
enum { SLEY__BULK_LEAST = 128 * 1024 };

void *sley__bulk_alloc(size_t size);
void sley__bulk_free(void *memory, size_t size);

void sley__bulk_trim(void);

#endif
