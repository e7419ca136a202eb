/* Finds the file that a request's path names, never outside one folder. */
#ifndef FOLDER_H
#define FOLDER_H

#include <sley/sley.h>

struct file {
    sley_stream *contents;
    uint64_t size;
    const char *type;
};

/* `path` is percent-encoded and begins with a slash. Returns an HTTP status. With 200, the caller
 * closes `file->contents`. */
int folder_open(struct file *file, int folder, const char *path, size_t path_size);

#endif
