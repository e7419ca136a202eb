/* Puts results into words. */
#include <sley/base.h>

#include <string.h>

enum { LAST_ERRNO = EHWPOISON };

const char *sley_strerror(ssize_t result)
{
    if (result >= 0)
        return "Success";
    /* For a number that it does not know, strerror() reuses a buffer. */
    return result < -LAST_ERRNO ? "Unknown error" : strerror((int)-result);
}
