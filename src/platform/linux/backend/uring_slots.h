/* The numbers by which the kernel knows requests. */
#ifndef SLEY_PLATFORM_LINUX_BACKEND_URING_SLOTS_H
#define SLEY_PLATFORM_LINUX_BACKEND_URING_SLOTS_H

#include "platform/io/backend.h"

#include <errno.h>
#include <stdlib.h>

/* A cancelled request leaves its slot at once; the slot stays taken until the kernel's last
 * completion for it. */
typedef union sley__slot {
    sley__request *request; /* NULL once it is cancelled. */
    uint32_t next_free;
} sley__slot;

/* Empty when zeroed. */
typedef struct sley__slots {
    sley__slot *at; /* From malloc. */
    uint32_t count, taken;
    uint32_t first_free; /* `count` if there is none. */
} sley__slots;

/* 0 or -ENOMEM. */
static inline int sley__slots_take(sley__slots *slots, sley__request *request)
{
    enum { MIN_SLOTS = 64 };
    if (sley__unlikely(slots->first_free == slots->count)) {
        uint32_t count = slots->count ? 2 * slots->count : MIN_SLOTS;
        sley__slot *grown = realloc(slots->at, count * sizeof *grown);
        if (!grown)
            return -ENOMEM;
        for (uint32_t i = slots->count; i < count; i++)
            grown[i].next_free = i + 1;
        slots->at = grown;
        slots->count = count;
    }
    slots->taken++;
    request->slot = slots->first_free;
    slots->first_free = slots->at[request->slot].next_free;
    slots->at[request->slot].request = request;
    return 0;
}

static inline void sley__slots_put(sley__slots *slots, uint32_t index)
{
    slots->taken--;
    slots->at[index].next_free = slots->first_free;
    slots->first_free = index;
}

#endif
