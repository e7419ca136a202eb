/* Percent-encoding, for text that goes into a header. */
#ifndef SLEY_WEB_ESCAPE_H
#define SLEY_WEB_ESCAPE_H

#include <sley/web.h>

#include <string.h>

/* Gives a copy of `text` in the request's memory, or NULL. It has an escape for each byte that is
 * in `special`, or is no visible ASCII character. */
static inline char *sley__web_escape(sley_web_request *req, const char *text, const char *special)
{
    static const char digits[] = "0123456789ABCDEF";
    char *copy = sley_web_alloc(req, strlen(text) * 3 + 1), *out = copy;
    if (!copy)
        return NULL;
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte > ' ' && byte < 0x7f && !strchr(special, byte)) {
            *out++ = *text;
        } else {
            *out++ = '%';
            *out++ = digits[byte / 16];
            *out++ = digits[byte % 16];
        }
    }
    *out = '\0';
    return copy;
}

#endif
