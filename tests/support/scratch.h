/* A fresh, empty working directory for each test, and plain calls on the files in it. */
#ifndef SLEY_TESTS_SCRATCH_H
#define SLEY_TESTS_SCRATCH_H

#include "harness.h"
#include "pattern.h"

int scratch_enter(void **state);
int scratch_leave(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

/* With all that is in it. */
void remove_folder(const char *path);

void put_file(const char *path, const void *data, size_t size);
void put_text(const char *path, const char *text);
/* The first 8 KiB of the file. Valid until the next call. */
const char *text_of(const char *path);
bool holds_pattern(const char *path, size_t size);

/* The permissions that the system keeps of a file's or, with S_IFDIR, a directory's `mode`. */
mode_t kept_of(mode_t mode);

/* Asks the kernel to drop the file from the page cache. */
void make_cold(const char *path);
/* Asks it to cache only what is read through `fd`. */
void stop_reading_ahead(int fd);

/* Sets RLIMIT_FSIZE, which is for a child process. */
void limit_file_size(size_t size);

#endif
