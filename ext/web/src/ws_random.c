/* Draws random bytes from the system, since ISO C has no unpredictable ones. */
#define _CRT_RAND_S /* Windows declares rand_s() only on request. */
#include "ws_random.h"

#include <sley/sim.h>

#include <stdlib.h>
#include <unistd.h>

static int draw_from_system(uint8_t *out, size_t size)
{
#ifdef _WIN32
    for (size_t i = 0; i < size; i++) {
        unsigned value;
        if (rand_s(&value) != 0)
            return -EIO;
        out[i] = (uint8_t)value;
    }
    return 0;
#else
    return getentropy(out, size) == 0 ? 0 : -errno;
#endif
}

int sley__ws_random(uint8_t *out, size_t size)
{
    if (sley_sim_seed() == 0)
        return draw_from_system(out, size);
    for (size_t i = 0; i < size; i++)
        out[i] = (uint8_t)sley_sim_random(UINT8_MAX + 1);
    return 0;
}
