/* Copies a file, so that the copy appears whole or not at all. */
#ifndef SLEY_PLATFORM_IO_FILE_COPY_H
#define SLEY_PLATFORM_IO_FILE_COPY_H

#include "platform/io/file.h"

/* Blocks, and gives what sley_path_copy() yields. */
ssize_t sley__copy_file(const char *from, const char *to, int flags, sley__file_copy *copy);

/* ---- What it needs from a platform. Both block. ---- */

/* Copies up to `most` bytes at the two descriptors' offsets without reading them in. Gives their
 * count, or 0 or less if it cannot go on. */
ssize_t sley__copy_in_kernel(int in, int out, size_t most);

/* Renames, but gives -EEXIST rather than replace anything. */
int sley__rename_exclusively(const char *from, const char *to);

#endif
