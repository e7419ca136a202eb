/* Scans text 16 bytes at a time, with the compiler's vectors, which suit any processor. */
#ifndef SLEY_WEB_SCAN_H
#define SLEY_WEB_SCAN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define SLEY__INLINE static inline __attribute__((always_inline))

typedef unsigned char sley__bytes __attribute__((vector_size(16)));
/* For each of those bytes: -1 if it passes a test, and otherwise 0. */
typedef signed char sley__passes __attribute__((vector_size(16)));

/* Tests for `first` to `last`, with one addition and one signed comparison. */
SLEY__INLINE sley__passes sley__between(sley__bytes bytes, int first, int last)
{
    sley__passes shifted = (sley__passes)(bytes + (unsigned char)(128 - first));
    return (sley__passes)(shifted < (signed char)(last - first - 127));
}

SLEY__INLINE sley__passes sley__equal(sley__bytes bytes, unsigned char c)
{
    return (sley__passes)(bytes == c);
}

/* Whether a byte fails. If so, `*index` is that of the first. */
SLEY__INLINE bool sley__find_failure(sley__passes passes, size_t *index)
{
#ifdef __SSE2__ /* One instruction gathers a bit from each byte. */
    typedef char chars __attribute__((vector_size(16)));
    unsigned failures = (unsigned)__builtin_ia32_pmovmskb128((chars)passes) ^ 0xffff;
    if (failures != 0)
        *index = (unsigned)__builtin_ctz(failures);
    return failures != 0;
#else
    uint64_t halves[2];
    memcpy(halves, &passes, sizeof halves);
    if (~(halves[0] & halves[1]) == 0)
        return false;
    size_t half = ~halves[0] != 0 ? 0 : 1;
    int bit = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? __builtin_ctzll(~halves[half])
                                                        : __builtin_clzll(~halves[half]);
    *index = 8 * half + (size_t)bit / 8;
    return true;
#endif
}

/* Gives the first byte that fails `test`. It may read 15 bytes past that. */
SLEY__INLINE char *sley__scan(char *at, sley__passes (*test)(sley__bytes))
{
    for (size_t index = 0;; at += sizeof(sley__bytes)) {
        sley__bytes bytes;
        memcpy(&bytes, at, sizeof bytes);
        if (sley__find_failure(test(bytes), &index))
            return at + index;
    }
}

#endif
