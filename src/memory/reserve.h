/* Records for steps that have no way to report a shortage of memory, such as a close. */
#ifndef SLEY_MEMORY_RESERVE_H
#define SLEY_MEMORY_RESERVE_H

#include "memory/record.h"

#include <stdatomic.h>

enum { SLEY__RESERVE_SLOTS = 1024, SLEY__RESERVE_SLOT_SIZE = 128 };

/* Static memory, which costs nothing until it is used. Any thread may use it. Full when zeroed. */
typedef struct sley__reserve {
    _Alignas(SLEY__CACHE_LINE) char slots[SLEY__RESERVE_SLOTS][SLEY__RESERVE_SLOT_SIZE];
    atomic_bool taken[SLEY__RESERVE_SLOTS];
} sley__reserve;

/* A slot, not zeroed, or NULL if all are taken. */
SLEY__COLD void *sley__reserve_take(sley__reserve *reserve);

/* A record, or else a slot of the reserve, which `size` has to fit. NULL if both have run out. */
SLEY__INLINE void *sley__reserve_alloc(sley__reserve *reserve, size_t size)
{
    void *record = sley__record_alloc(size);
    return sley__likely(record) ? record : sley__reserve_take(reserve);
}

/* Frees a slot of the reserve, or a record. */
SLEY__INLINE void sley__reserve_free(sley__reserve *reserve, void *memory, size_t size)
{
    size_t slot = ((uintptr_t)memory - (uintptr_t)reserve->slots) / SLEY__RESERVE_SLOT_SIZE;
    if (sley__unlikely(slot < SLEY__RESERVE_SLOTS))
        reserve->taken[slot] = false;
    else
        sley__record_free(memory, size);
}

#endif
