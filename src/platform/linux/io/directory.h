/* The calls on directories that take many system calls. They block. */
#ifndef SLEY_PLATFORM_LINUX_IO_DIRECTORY_H
#define SLEY_PLATFORM_LINUX_IO_DIRECTORY_H

#include <sley/file.h>

/* Gives what sley_dir_list() yields. A failure leaves `*out` alone. */
ssize_t sley__directory_list(sley_dir_entry **out, const char *path);

/* Gives what sley_dir_make_all() yields. */
int sley__directory_make_all(const char *path, mode_t mode);

#endif
