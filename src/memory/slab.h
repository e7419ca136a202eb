/* Carves records of one size from large mappings, and unmaps those that are empty again. */
#ifndef SLEY_MEMORY_SLAB_H
#define SLEY_MEMORY_SLAB_H

#include "base/list.h"
#include "memory/record.h"

enum { SLEY__SLAB_SIZE = 256 << 10, SLEY__ARENAS = 8 };

/* Threads allocate from different arenas. In a shared slab, the CPU's prefetcher would pull one
 * thread's records into another's cache. */
typedef struct sley__arena {
    sley__list open; /* Its slabs that have a record to give. */
    size_t count;
} sley__arena;

/* Empty when zeroed. Its owner locks it. */
typedef struct sley__slabs {
    sley__arena arenas[SLEY__ARENAS];
    size_t count;
} sley__slabs;

/* `thread` is any number that tells threads apart. NULL if there is no memory. */
sley__record *sley__slabs_take(sley__slabs *slabs, size_t size, unsigned thread);

/* Takes back a list of records, which may be empty. */
void sley__slabs_return(sley__slabs *slabs, size_t size, sley__record *records);

#endif
