/* Finds the file that a request's path names, never outside one folder. */
#include "folder.h"

#include "request.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_PATH_BYTES = 1024 };
static const char index_name[] = "index.html";

struct search {
    int folder;
    char path[MOST_PATH_BYTES + sizeof index_name];
    struct stat facts;
};

/* Returns 0, or a status. */
static int decode(char *out, const char *in, const char *end)
{
    const char *limit = out + MOST_PATH_BYTES;
    for (; in < end; in++, out++) {
        if (out == limit)
            return 414;
        *out = *in;
        if (*in == '%') {
            if (end - in < 3 || !isxdigit((unsigned char)in[1]) || !isxdigit((unsigned char)in[2]))
                return 400;
            *out = (char)strtol((char[]){in[1], in[2], 0}, NULL, 16);
            in += 2;
        }
        if (*out == 0)
            return 400;
    }
    *out = 0;
    if (out[-1] == '/')
        memcpy(out, index_name, sizeof index_name);
    return 0;
}

static const char *type_of(const char *path)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".txt", "text/plain; charset=utf-8"},
        {".css", "text/css"},
        {".js", "text/javascript"},
        {".json", "application/json"},
        {".svg", "image/svg+xml"},
        {".png", "image/png"},
        {".jpg", "image/jpeg"},
    };
    const char *suffix = strrchr(path, '.');
    for (size_t i = 0; suffix && i < sizeof types / sizeof *types; i++)
        if (is_word(suffix, strlen(suffix), types[i][0]))
            return types[i][1];
    return "application/octet-stream";
}

/* Goes down one name at a time, through no symbolic link and no name that begins with a dot, so
 * that a link made meanwhile cannot lead out either. O_NONBLOCK keeps a FIFO from holding it up. */
static ssize_t open_beneath(void *arg)
{
    struct search *search = arg;
    char *rest = NULL;
    int at = search->folder;
    for (char *name = strtok_r(search->path, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
        int next = name[0] == '.' ? -1 : openat(at, name, flags);
        int error = name[0] == '.' ? ENOENT : errno;
        if (at != search->folder)
            close(at);
        if (next < 0)
            return -error;
        at = next;
    }
    if (fstat(at, &search->facts) == 0 && S_ISREG(search->facts.st_mode))
        return at;
    if (at != search->folder)
        close(at);
    return -ENOENT;
}

static int status_for(ssize_t error)
{
    switch (-error) {
    case ENOENT:
    case ENOTDIR:
    case ELOOP:
    case ENXIO:
    case ENAMETOOLONG:
        return 404;
    case EACCES:
        return 403;
    default:
        return 500;
    }
}

int folder_open(struct file *file, int folder, const char *path, size_t path_size)
{
    struct search search = {.folder = folder};
    int status = decode(search.path, path, path + path_size);
    if (status != 0)
        return status;
    file->type = type_of(search.path);
    ssize_t fd = sley_await(sley_blocking(open_beneath, &search));
    if (fd < 0)
        return status_for(fd);
    if (sley_stream_from_fd(&file->contents, (int)fd) < 0) {
        close((int)fd);
        return 500;
    }
    file->size = (uint64_t)search.facts.st_size;
    return 200;
}
