/* A header of a request or a response, and the syntax that headers share. */
#ifndef SLEY_WEB_FIELD_H
#define SLEY_WEB_FIELD_H

#include "../../text.h"

#include <stdint.h>

enum { SLEY__WEB_MOST_FIELDS = 100 };

/* Both strings end in a zero byte. The value has no white space around it. */
typedef struct sley__web_field {
    const char *name, *value;
    uint32_t name_size, value_size;
} sley__web_field;

/* Whether `c` may be in a token, such as a method or a header's name (RFC 9110, 5.6.2). */
static inline bool sley__web_is_token_char(char c)
{
    static const uint64_t bits[4] = {0x03ff6cfa00000000, 0x57ffffffc7fffffe};
    return bits[(unsigned char)c / 64] >> ((unsigned char)c % 64) & 1;
}

/* Whether `c` may be in a header's value: all but control characters, of which the tab may. */
static inline bool sley__web_is_value_char(char c)
{
    return (unsigned char)c >= ' ' ? c != 0x7f : c == '\t';
}

static inline bool sley__web_is_space(char c) { return c == ' ' || c == '\t'; }

/* The size of the token that `text` begins with. */
static inline size_t sley__web_token_size(const char *text)
{
    size_t size = 0;
    while (sley__web_is_token_char(text[size]))
        size++;
    return size;
}

/* Whether the eight bytes at `text` all lie from the space to the tilde. */
static inline bool sley__web_is_printable_word(const char *text)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t word;
    memcpy(&word, text, sizeof word);
    return (((word - ' ' * ones) | (word + ones)) & 0x80 * ones) == 0;
}

static inline bool sley__web_is_sized_value(const char *text, size_t size)
{
    size_t at = 0;
    for (; at + 8 <= size && sley__web_is_printable_word(text + at); at += 8)
        if (at + 16 >= size && sley__web_is_printable_word(text + size - 8))
            return true;
    while (at < size && sley__web_is_value_char(text[at]))
        at++;
    return at == size;
}

static inline bool sley__web_is_value(const char *text)
{
    return sley__web_is_sized_value(text, strlen(text));
}

/* The value of a hexadecimal digit, or -1. */
static inline int sley__web_hex_digit(char c)
{
    char lower = sley__text_lower(c);
    return c >= '0' && c <= '9' ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* Whether a list such as "keep-alive, Upgrade" has the item `word`, in any letter case. */
static inline bool sley__web_list_has(const char *list, const char *word)
{
    for (const char *at = list; *at; at += strcspn(at, ",")) {
        at += strspn(at, ", \t");
        if (sley__text_starts_nocase(at, word)) {
            const char *end = at + strlen(word);
            end += strspn(end, " \t");
            if (*end == ',' || *end == '\0')
                return true;
        }
    }
    return false;
}

#endif
