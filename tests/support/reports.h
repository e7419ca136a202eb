/* For tests of dumps and reports. */
#ifndef SLEY_TESTS_REPORTS_H
#define SLEY_TESTS_REPORTS_H

#include "harness.h"

/* What sley_dump or sley_dump_process writes. Valid until the next call. */
const char *dump_text(void (*dump)(int fd));

/* A name too long for any report, and how it ends in quotes if it is cut between characters. */
const char *long_name(void);
#define END_OF_LONG_NAME "€\""

size_t count_in(const char *text, const char *part);

#define assert_has(text, part) assert_count_at(text, part, 1, SIZE_MAX, __LINE__)
#define assert_count(text, part, n) assert_count_at(text, part, n, n, __LINE__)
void assert_count_at(const char *text, const char *part, size_t least, size_t most, int line);

/* child_start() with `settings`, pairs of name and value up to a NULL, in its environment. */
void child_start_with(struct child *child, child_fn *fn, const char *const settings[]);
#define run_child_with(child, fn, ...) \
    (child_start_with(child, fn, (const char *const[]){__VA_ARGS__, NULL}), child_wait(child))

#endif
