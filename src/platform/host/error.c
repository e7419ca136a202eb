/* Puts results into words. */
#include "platform/host/types.h"

#include <sley/base.h>

#include <string.h>

const char *sley_strerror(ssize_t result)
{
    if (result >= 0)
        return "Success";
    if (result == -SLEY_ENONAME)
        return "No such name";
    if (result == -SLEY_ENAMEAGAIN)
        return "No answer from the name server; try again";
    /* For a number that it does not know, strerror() reuses a buffer. */
    return result < -SLEY__LAST_ERRNO ? "Unknown error" : strerror((int)-result);
}
