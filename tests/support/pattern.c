/* An endless byte sequence in which a lost, repeated or misplaced piece shows. */
#include "pattern.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>

/* A prime, so that no buffer size is a multiple of it. */
enum { PERIOD = 1000003 };

static char bytes[PERIOD + PATTERN_SPAN];

static void generate(void)
{
    uint32_t state = 1;
    for (size_t i = 0; i < PERIOD; i++) {
        state = state * 1664525 + 1013904223;
        bytes[i] = (char)(state >> 24);
    }
    for (size_t at = PERIOD; at < sizeof bytes; at += PERIOD) {
        size_t room = sizeof bytes - at;
        memcpy(bytes + at, bytes, room < PERIOD ? room : PERIOD);
    }
}

const char *pattern_at(size_t offset)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, generate);
    return bytes + offset % PERIOD;
}

bool pattern_matches(const void *data, size_t size, size_t offset)
{
    return memcmp(data, pattern_at(offset), size) == 0;
}
