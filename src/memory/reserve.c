/* Records for steps that have no way to report a shortage of memory, such as a close. */
#include "memory/reserve.h"

void *sley__reserve_take(sley__reserve *reserve)
{
    for (size_t slot = 0; slot < SLEY__RESERVE_SLOTS; slot++)
        if (!reserve->taken[slot] && !atomic_exchange(&reserve->taken[slot], true))
            return reserve->slots[slot];
    return NULL;
}
