/* The state that libraries keep for as long as a simulation lasts. */
#include "platform/sim/world.h"

#include <stdlib.h>

typedef struct local {
    sley__link link;
    const void *key;
    max_align_t state[];
} local;

void *sley_sim_local(const void *key, size_t size)
{
    if (!sley__sim || size > PTRDIFF_MAX - sizeof(local))
        return NULL;
    sley__list_for_each (link, &sley__sim->locals)
        if (((local *)link)->key == key)
            return ((local *)link)->state;
    local *made = calloc(1, sizeof *made + size);
    if (!made)
        return NULL;
    made->key = key;
    sley__list_push(&sley__sim->locals, &made->link);
    return made->state;
}
