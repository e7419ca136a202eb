/* Pages of memory, from VirtualAlloc. */
#include "platform/host/pages.h"

#include "platform/host/types.h"

static void *map_at(void *address, size_t size)
{
    return VirtualAlloc(address, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void *sley__pages_map(size_t size) { return map_at(NULL, size); }

/* A mapping cannot be trimmed. So this finds room for twice the size, gives it back, and maps the
 * aligned part, which another thread may take first. */
void *sley__pages_map_aligned(size_t size)
{
    enum { ALWAYS_ALIGNED = 64 * 1024 };
    if (size <= ALWAYS_ALIGNED)
        return map_at(NULL, size);
    for (;;) {
        char *room = VirtualAlloc(NULL, 2 * size, MEM_RESERVE, PAGE_NOACCESS);
        if (!room)
            return NULL;
        VirtualFree(room, 0, MEM_RELEASE);
        void *pages = map_at(room + size - (uintptr_t)room % size, size);
        if (pages || GetLastError() != ERROR_INVALID_ADDRESS)
            return pages;
    }
}

void sley__pages_populate(void *pages, size_t size) { (void)pages, (void)size; }

void sley__pages_unmap(void *pages, size_t size)
{
    (void)size;
    VirtualFree(pages, 0, MEM_RELEASE);
}
