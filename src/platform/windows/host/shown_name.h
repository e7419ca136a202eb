/* Converts a name that is only shown, and so may be cut. */
#ifndef SLEY_PLATFORM_WINDOWS_HOST_SHOWN_NAME_H
#define SLEY_PLATFORM_WINDOWS_HOST_SHOWN_NAME_H

#include "platform/windows/host/text.h"

#include <wchar.h>

/* Keeps as many whole characters as fit. */
static inline void sley__narrow_to_fit(char *out, size_t room, const wchar_t *text)
{
    size_t length = wcsnlen(text, room - 1);
    while (length > 0 && sley__narrow_into(out, room, text, length) < 0)
        length--;
    if (length == 0)
        *out = '\0';
}

#endif
