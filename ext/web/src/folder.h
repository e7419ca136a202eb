/* Opening a file below a folder, and sending it. folder_posix.c or folder_windows.c does that. The
 * calls are for a task. */
#ifndef SLEY_WEB_FOLDER_H
#define SLEY_WEB_FOLDER_H

#include "range.h"

#include <sley/web.h>

typedef struct sley__web_file {
    void *contents;
    uint64_t size;
    sley_ns modified;
} sley__web_file;

/* Opens the regular file `name`, through no symbolic link. Gives 0; -EISDIR; -ENOENT for anything
 * else that is not such a file or may not be served; or another negative errno. */
int sley__web_file_open(sley__web_file *file, sley_web_request *req, const char *folder,
                        const char *name);

/* Sends that much of the file as the response's body, once. Gives the count, or a negative errno.
 */
int64_t sley__web_file_send(sley__web_file *file, sley_web_request *req, sley__web_range range);

void sley__web_file_close(sley__web_file *file);

#endif
