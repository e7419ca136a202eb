/* What the web library asks of the system. No other file of it asks which system that is. */
#include "platform.h"

#include <errno.h>
#include <unistd.h>

int sley__web_system_random(uint8_t *out, size_t size)
{
#ifdef _WIN32
    int rand_s(unsigned *value); /* stdlib.h has it only if a macro precedes all headers. */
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
