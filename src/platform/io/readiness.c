/* The table of descriptors that a back end waits for. */
#include "platform/io/readiness.h"

#include <stdlib.h>

enum { MIN_ENTRIES = 64 };

/* Doubles the table. Its new entries are left untouched, so that they cost no memory until used. */
static bool grow(sley__readiness *r, size_t needed)
{
    size_t count = needed < MIN_ENTRIES ? MIN_ENTRIES : 2 * needed;
    sley__fd_entry *entries = realloc(r->entries, count * sizeof *entries);
    if (entries) {
        r->entries = entries;
        r->entry_room = count;
    }
    return entries;
}

sley__fd_entry *sley__readiness_extend(sley__readiness *r, int fd)
{
    if ((size_t)fd >= r->entry_room && !grow(r, (size_t)fd + 1))
        return NULL;
    while (r->entry_count <= (size_t)fd)
        r->entries[r->entry_count++] = (sley__fd_entry){0};
    return &r->entries[fd];
}
