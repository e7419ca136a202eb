/* Pages of memory, from mmap. */
#include "platform/host/pages.h"

#include <stdint.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

void *sley__pages_map(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void *sley__pages_map_aligned(size_t size)
{
    char *pages = sley__pages_map(2 * size);
    if (!pages)
        return NULL;
    size_t lead = size - (uintptr_t)pages % size;
    munmap(pages, lead);
    if (lead < size)
        munmap(pages + lead + size, size - lead);
    return pages + lead;
}

void sley__pages_populate(void *pages, size_t size) { madvise(pages, size, MADV_POPULATE_WRITE); }

void sley__pages_unmap(void *pages, size_t size) { munmap(pages, size); }
