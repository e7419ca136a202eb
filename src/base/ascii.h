/* Letters and their case in ASCII. <ctype.h> and strcasecmp() follow the program's locale, and in a
 * Turkish one 'I' and 'i' are different letters. */
#ifndef SLEY_BASE_ASCII_H
#define SLEY_BASE_ASCII_H

#include <stdbool.h>
#include <string.h>

static inline int sley__ascii_lower(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

static inline bool sley__ascii_is_alnum(char c)
{
    return (c >= '0' && c <= '9') || (sley__ascii_lower(c) >= 'a' && sley__ascii_lower(c) <= 'z');
}

static inline bool sley__ascii_is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static inline bool sley__starts_nocase(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (sley__ascii_lower(*text) != sley__ascii_lower(*prefix))
            return false;
    return true;
}

static inline bool sley__equal_nocase(const char *a, const char *b)
{
    return sley__starts_nocase(a, b) && a[strlen(b)] == '\0';
}

#endif
