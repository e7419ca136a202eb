/* Checks the reserved words at the end of an options struct. */
#ifndef SLEY_BASE_OPTIONS_H
#define SLEY_BASE_OPTIONS_H

#include <sley/library.h>

#include <stdbool.h>
#include <stdint.h>

static inline bool sley__words_zero(const uint64_t reserved[], size_t count, const char *call)
{
    bool zero = true;
    for (size_t i = 0; i < count; i++)
        zero &= reserved[i] == 0;
    if (!zero)
        sley_log("%s: the reserved words of its options are not zero: zero the struct first, or "
                 "use the newer sley that the program was built for",
                 call);
    return zero;
}

/* False, with a log line that names `call`, if a word of the array `reserved` is set. */
#define sley__reserved_zero(reserved, call) \
    sley__words_zero(reserved, sizeof(reserved) / sizeof(uint64_t), call)

/* False, with a log line, if `options` is not NULL and sets a word that this version reserves. */
#define sley__options_known(options) \
    (!(options) || sley__reserved_zero((options)->reserved, __func__))

#endif
