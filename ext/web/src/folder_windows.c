/* Opens a file below a folder where there is no openat(), and sends it piece by piece. */
#include "folder.h"

#include "file_name.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { PIECE_BYTES = 64 * 1024 };

/* Looks at each part of `path` from `part` on, and leaves the last one's facts in `info`. */
static int walk(sley_file_info *info, char *path, char *part)
{
    info->mode = S_IFDIR;
    while (*(part += strspn(part, "/"))) {
        part += strcspn(part, "/");
        char next = *part;
        *part = '\0';
        ssize_t result = sley_await(sley_path_lstat(path, info));
        *part = next;
        if (result < 0)
            return result == -ENOTDIR || result == -ENAMETOOLONG || result == -EILSEQ ? -ENOENT
                                                                                      : (int)result;
        if (next == '/' && !S_ISDIR(info->mode))
            return -ENOENT;
    }
    return S_ISREG(info->mode) ? 0 : S_ISDIR(info->mode) ? -EISDIR : -ENOENT;
}

/* Windows ignores case, and routes do not: "/ADMIN/x" would reach "admin/x" past a wrapper for
 * "/admin". So a name counts only if the file's real path ends with it. */
static ssize_t check_spelling(const char *path, const char *name)
{
    char *real;
    ssize_t length = sley_await(sley_path_real(&real, path));
    if (length < 0)
        return length;
    for (char *c = real; (c = strchr(c, '\\'));)
        *c = '/';
    size_t size = strlen(name);
    const char *end = real + length;
    bool same = (size_t)length > size && *(end - size - 1) == '/' && strcmp(end - size, name) == 0;
    free(real);
    return same ? 0 : -ENOENT;
}

int sley__web_file_open(sley__web_file *file, sley_web_request *req, const char *folder,
                        const char *name)
{
    if (!*folder || !sley__web_may_serve(name, true))
        return -ENOENT;
    size_t size = strlen(folder) + 1 + strlen(name) + 1;
    char *path = sley_web_alloc(req, size);
    if (!path)
        return -ENOMEM;
    (void)snprintf(path, size, "%s/%s", folder, name);

    sley_file_info found, opened;
    sley_file *f = NULL;
    ssize_t result = walk(&found, path, path + strlen(folder));
    if (result == 0)
        result = check_spelling(path, name);
    if (result == 0)
        result = sley_await(sley_file_open(&f, path, O_RDONLY, 0));
    if (result == 0)
        result = sley_await(sley_file_stat(f, &opened));
    if (result == 0 && (opened.device != found.device || opened.inode != found.inode))
        result = -ENOENT; /* It was replaced after the walk, perhaps by a link. */
    if (result == 0)
        *file = (sley__web_file){f, opened.size, opened.modified};
    else
        (void)sley_await(sley_file_close(f));
    return (int)result;
}

int64_t sley__web_file_send(sley__web_file *file, sley_web_request *req, sley__web_range range)
{
    char *piece = sley_web_alloc(req, range.size < PIECE_BYTES ? (size_t)range.size : PIECE_BYTES);
    if (!piece)
        return -ENOMEM;
    for (uint64_t sent = 0;;) {
        size_t most = range.size - sent < PIECE_BYTES ? (size_t)(range.size - sent) : PIECE_BYTES;
        int64_t offset = (int64_t)(range.offset + sent);
        ssize_t size = sley_await(sley_file_read(file->contents, piece, most, offset));
        if (size > 0)
            size = sley_await(sley_web_write(req, piece, (size_t)size));
        if (size <= 0)
            return size < 0 ? size : (int64_t)sent;
        sent += (uint64_t)size;
    }
}

void sley__web_file_close(sley__web_file *file)
{
    (void)sley_await(sley_file_close(file->contents));
}
