/* The steps of listing and making directories that are the same on every system. */
#ifndef SLEY_PLATFORM_IO_DIRECTORY_H
#define SLEY_PLATFORM_IO_DIRECTORY_H

#include <sley/file.h>

/* The entries of a directory so far. Empty when zeroed. */
typedef struct sley__listing {
    char *text; /* Each entry is a byte for its type, and then its name with the zero. */
    size_t size, capacity, count;
} sley__listing;

/* Skips `.` and `..`. Returns 0 or -ENOMEM. */
int sley__listing_add(sley__listing *list, mode_t type, const char *name);

/* Frees the listing. Gives `status` if that is a failure, and otherwise what sley_dir_list()
 * yields. A failure leaves `*out` alone. */
ssize_t sley__listing_finish(sley__listing *list, int status, sley_dir_entry **out);

/* Blocks, and gives what sley_dir_make_all() yields. */
int sley__directory_make_all(const char *path, mode_t mode);

#endif
