/* Handling of strings that the libraries here share. Each is built alone, so it is all inline. */
#ifndef SLEY_EXT_TEXT_H
#define SLEY_EXT_TEXT_H

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* These two keep strings, any of which may be NULL, behind the struct that points to them. */

static inline size_t sley__text_room(const char *text) { return text ? strlen(text) + 1 : 0; }

static inline const char *sley__text_keep(char **room, const char *text)
{
    const char *copy = text ? *room : NULL;
    if (text)
        *room = stpcpy(*room, text) + 1;
    return copy;
}

/* Formats words that are meant to be printed, though they may quote a peer. */
__attribute__((format(printf, 3, 0))) static inline void
sley__text_say(char *out, size_t cap, const char *format, va_list arguments)
{
    (void)vsnprintf(out, cap, format, arguments);
    for (char *c = out; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
}

#endif
