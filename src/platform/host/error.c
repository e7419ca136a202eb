/* Puts results into words. */
#include "platform/host/libc.h"

#include <sley/base.h>

const char *sley_strerror(ssize_t result)
{
    if (result >= 0)
        return "Success";
    if (result == -SLEY_ENONAME)
        return "No such name";
    if (result == -SLEY_ENAMEAGAIN)
        return "No answer from the name server; try again";
    const char *text = sley__error_text(-(size_t)result);
    return text ? text : "Unknown error";
}
