/* Lists a directory. It blocks. */
#ifndef SLEY_PLATFORM_LINUX_IO_DIRECTORY_H
#define SLEY_PLATFORM_LINUX_IO_DIRECTORY_H

#include <sley/file.h>

/* Gives what sley_dir_list() yields. A failure leaves `*out` alone. */
ssize_t sley__directory_list(sley_dir_entry **out, const char *path);

#endif
