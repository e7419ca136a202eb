/* Converts text between UTF-8 and the UTF-16 of Windows' wide calls. */
#include "platform/windows/host/text.h"

#include "platform/windows/host/handle.h"

#include <limits.h>
#include <stdlib.h>

enum { MOST_BYTES_FOR_A_UNIT = 3 };

int sley__widen(wchar_t **out, const char *text)
{
    int size = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
    if (size <= 0)
        return -EILSEQ;
    wchar_t *wide = malloc((size_t)size * sizeof *wide);
    if (!wide)
        return -ENOMEM;
    *out = wide;
    return MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, size) - 1;
}

int sley__narrow_into(char *out, size_t room, const wchar_t *text, size_t length)
{
    int size = 0;
    if (length != 0) {
        size = WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, text, (int)length, out, (int)room,
                                   NULL, NULL);
        if (size == 0 && GetLastError() != ERROR_INSUFFICIENT_BUFFER)
            return -EILSEQ;
        if (size == 0 || (size_t)size == room)
            return -ENAMETOOLONG;
    }
    out[size] = '\0';
    return size;
}

int sley__narrow(char **out, const wchar_t *text, size_t length)
{
    size_t room = MOST_BYTES_FOR_A_UNIT * length + 1;
    char *narrow = room <= INT_MAX ? malloc(room) : NULL;
    int size = narrow ? sley__narrow_into(narrow, room, text, length) : -ENOMEM;
    if (size < 0)
        free(narrow);
    else
        *out = narrow;
    return size;
}
