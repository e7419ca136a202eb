/* Copies a file, so that the copy appears whole or not at all. */
#ifndef SLEY_PLATFORM_LINUX_IO_FILE_COPY_H
#define SLEY_PLATFORM_LINUX_IO_FILE_COPY_H

#include "platform/io/file.h"

/* Blocks, and gives what sley_path_copy() yields. */
ssize_t sley__copy_file(const char *from, const char *to, int flags, sley__file_copy *copy);

#endif
