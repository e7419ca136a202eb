/* What the environment asks to be shown. It is read as the library loads. */
#include "inspect/settings.h"

#include "base/ascii.h"
#include "platform/host/self.h"
#include "platform/host/signal_name.h"

#include <sley/library.h>

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { VALUE_SIZE = 64 };

typedef struct word {
    const char *text;
    int64_t value;
} word;

/* Stores the value without its spaces. False if that leaves nothing. */
static bool read_value(const char *name, char value[VALUE_SIZE])
{
    size_t size = 0;
    for (const char *c = sley__trusted_variable(name); c && *c; c++) {
        if (sley__ascii_is_space(*c))
            continue;
        if (size < VALUE_SIZE - 1)
            value[size++] = *c;
        else
            value[size - 1] = '?'; /* No value ends so, and its beginning must not pass for it. */
    }
    value[size] = '\0';
    return size > 0;
}

/* `words` ends with a NULL text, whose value is for anything else. */
static int64_t look_up(const word *words, const char *text)
{
    while (words->text && !sley__equal_nocase(words->text, text))
        words++;
    return words->value;
}

static void refuse(const char *name, const char *advice)
{
    sley_log("%s=%s is ignored: %s", name, sley__trusted_variable(name), advice);
}

/* A number, perhaps with a fraction, and then one of `units`. Gives 0 for anything else. */
static int64_t parse_quantity(const char *text, const word *units)
{
    double number = 0, place = 1;
    for (; isdigit((unsigned char)*text); text++)
        number = number * 10 + (*text - '0');
    if (*text == '.')
        for (text++; isdigit((unsigned char)*text); text++)
            number += (*text - '0') * (place /= 10);
    number *= (double)look_up(units, text);
    return number < 0x1p62 ? (int64_t)number : INT64_C(1) << 62;
}

static int64_t read_quantity(const char *name, const word *units, int64_t least, int64_t usual,
                             const char *advice)
{
    char value[VALUE_SIZE] = "";
    if (!read_value(name, value))
        return usual;
    int64_t quantity = parse_quantity(value, units);
    if (quantity < least)
        refuse(name, advice);
    return quantity < least ? usual : quantity;
}

static bool read_switch(const char *name)
{
    static const word words[] = {{"1", 1},  {"on", 1},    {"yes", 1}, {"true", 1}, {"0", 0},
                                 {"no", 0}, {"false", 0}, {"off", 0}, {NULL, -1}};
    char value[VALUE_SIZE] = "";
    int64_t on = read_value(name, value) ? look_up(words, value) : 0;
    if (on < 0)
        refuse(name, "use 1 or 0");
    return on > 0;
}

static int read_signal(const char *name)
{
    char value[VALUE_SIZE] = "";
    if (!read_value(name, value) || strcmp(value, "0") == 0)
        return 0;
    const char *advice = NULL;
    int signo = sley__signal_parse(value, &advice);
    if (!signo)
        refuse(name, advice);
    return signo;
}

sley__settings sley__settings_read(void)
{
    static const word times[] = {{"", SLEY_MS(1)}, {"ms", SLEY_MS(1)}, {"us", SLEY_US(1)},
                                 {"s", SLEY_S(1)}, {"ns", 1},          {NULL, 0}};
    static const word sizes[] = {{"", 1},         {"b", 1},         {"k", 1 << 10},
                                 {"kb", 1 << 10}, {"kib", 1 << 10}, {"m", 1 << 20},
                                 {"mb", 1 << 20}, {"mib", 1 << 20}, {"g", 1 << 30},
                                 {"gb", 1 << 30}, {"gib", 1 << 30}, {NULL, 0}};
    const char *path = sley__trusted_variable("SLEY_TRACE");
    return (sley__settings){
        .dump_signal = read_signal("SLEY_DUMP_SIGNAL"),
        .debug = read_switch("SLEY_DEBUG"),
        .long_turn = read_quantity("SLEY_DEBUG_TURN", times, 1, SLEY_MS(100),
                                   "use a time such as 20ms or 1.5s"),
        .trace_path = path && *path ? strdup(path) : NULL,
        .trace_limit = read_quantity("SLEY_TRACE_LIMIT", sizes, 4096, 64 << 20,
                                     "use a size of 4K or more, such as 500M"),
    };
}
