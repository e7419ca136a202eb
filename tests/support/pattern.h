/* An endless byte sequence in which a lost, repeated or misplaced piece shows. */
#ifndef SLEY_TESTS_PATTERN_H
#define SLEY_TESTS_PATTERN_H

#include <stdbool.h>
#include <stddef.h>

#define KIB(n) ((size_t)(n) << 10)
#define MIB(n) ((size_t)(n) << 20)

enum { PATTERN_SPAN = 32 << 20 };

/* The sequence from `offset` on: PATTERN_SPAN bytes that stay valid, for any thread. */
const char *pattern_at(size_t offset);

bool pattern_matches(const void *data, size_t size, size_t offset);

#endif
