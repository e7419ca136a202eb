/* Which names of files a client may ask for. It is inline so that tests can try Windows' rules on
 * any system. */
#ifndef SLEY_WEB_FILE_NAME_H
#define SLEY_WEB_FILE_NAME_H

#include "../../text.h"

/* Windows takes these for devices in any folder, whatever ending or spaces follow. */
static inline bool sley__web_is_device_name(const char *part)
{
    static const char *const devices[] = {"con", "prn", "aux", "nul", "conin$", "conout$"};
    size_t size = strcspn(part, "./");
    while (size > 0 && part[size - 1] == ' ')
        size--;
    for (size_t i = 0; i < sizeof devices / sizeof *devices; i++)
        if (size == strlen(devices[i]) && sley__text_starts_nocase(part, devices[i]))
            return true;
    if (!sley__text_starts_nocase(part, "com") && !sley__text_starts_nocase(part, "lpt"))
        return false;
    /* The port's number may also be a superscript 1, 2 or 3. */
    return size == 4 ? part[3] >= '0' && part[3] <= '9'
                     : size == 5 && part[3] == '\xc2' && strchr("\xb9\xb2\xb3", part[4]);
}

/* Whether Windows takes the `size` bytes at `part` for just that name. It drops a last dot or
 * space, a colon names a drive or a stream, and "GIT~1" is the short name of ".git". */
static inline bool sley__web_is_plain_on_windows(const char *part, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (strchr(":<>\"|?*", part[i]) ||
            (part[i] == '~' && part[i + 1] >= '0' && part[i + 1] <= '9'))
            return false;
    return part[size - 1] != '.' && part[size - 1] != ' ' && !sley__web_is_device_name(part);
}

/* Whether every part of `name` is an ordinary entry of the folder before it, and is not hidden. */
static inline bool sley__web_may_serve(const char *name, bool on_windows)
{
    static const char well_known[] = ".well-known"; /* RFC 8615. */
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f || *c == '\\')
            return false;
    for (const char *part = name; *part; part += *part == '/') {
        size_t size = strcspn(part, "/");
        if (size == 0) /* "/a//b" would reach "/a/b", past a wrapper for that. */
            return false;
        if (*part == '.' && (size != strlen(well_known) || memcmp(part, well_known, size) != 0))
            return false;
        if (on_windows && !sley__web_is_plain_on_windows(part, size))
            return false;
        part += size;
    }
    return true;
}

#endif
