/* Lists a directory. */
#ifndef SLEY_PLATFORM_IO_DIRECTORY_H
#define SLEY_PLATFORM_IO_DIRECTORY_H

#include <sley/file.h>

/* Blocks, and gives what sley_dir_list() yields. A failure leaves `*out` alone. */
ssize_t sley__directory_list(sley_dir_entry **out, const char *path);

#endif
