/* Zeroed memory straight from the system, in whole pages. Mapping gives NULL if there is none. */
#ifndef SLEY_PLATFORM_HOST_PAGES_H
#define SLEY_PLATFORM_HOST_PAGES_H

#include <stddef.h>

void *sley__pages_map(size_t size);

/* At a multiple of `size`, which is a power of two. */
void *sley__pages_map_aligned(size_t size);

/* Commits them all at once, which is cheaper than a fault for each. It is only a hint. */
void sley__pages_populate(void *pages, size_t size);

void sley__pages_unmap(void *pages, size_t size);

#endif
