/* Handling of strings that the libraries here share. Each is built alone, so it is all inline. */
#ifndef SLEY_EXT_TEXT_H
#define SLEY_EXT_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* These two keep strings, any of which may be NULL, behind the struct that points to them. */

static inline size_t sley__text_room(const char *text) { return text ? strlen(text) + 1 : 0; }

static inline const char *sley__text_keep(char **room, const char *text)
{
    size_t size = sley__text_room(text);
    const char *copy = text ? memcpy(*room, text, size) : NULL;
    *room += size;
    return copy;
}

/* Protocols ignore the case of ASCII letters alone. tolower() and strcasecmp() follow the locale,
 * and in a Turkish one 'I' and 'i' are different letters. */

static inline char sley__text_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

static inline bool sley__text_starts_nocase(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (sley__text_lower(*text) != sley__text_lower(*prefix))
            return false;
    return true;
}

static inline bool sley__text_equal_nocase(const char *a, const char *b)
{
    return sley__text_starts_nocase(a, b) && a[strlen(b)] == '\0';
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
