/* Draws random bytes from the system, or in a simulation from the seed. */
#include "ws_random.h"

#include "platform.h"

#include <sley/sim.h>

int sley__ws_random(uint8_t *out, size_t size)
{
    if (sley_sim_seed() == 0)
        return sley__web_system_random(out, size);
    for (size_t i = 0; i < size; i++)
        out[i] = (uint8_t)sley_sim_random(UINT8_MAX + 1);
    return 0;
}
