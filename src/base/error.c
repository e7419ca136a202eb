/* Puts results into words. */
#include <sley/base.h>

#include <string.h>

enum { LAST_ERRNO = EHWPOISON };

const char *sley_strerror(ssize_t result)
{
    if (result >= 0)
        return "Success";
    if (result == -SLEY_ENONAME)
        return "No such name";
    if (result == -SLEY_ENAMEAGAIN)
        return "No answer from the name server; try again";
    /* For a number that it does not know, strerror() reuses a buffer. */
    return result < -LAST_ERRNO ? "Unknown error" : strerror((int)-result);
}
