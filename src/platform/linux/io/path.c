/* The calls that give a path: a link's text, a real path, and a new temporary name. */
#include "platform/linux/io/path.h"

#include "platform/linux/host/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static ssize_t store_copy(char **out, const char *text, size_t length)
{
    char *copy = malloc(length + 1);
    if (!copy)
        return -ENOMEM;
    memcpy(copy, text, length);
    copy[length] = '\0';
    *out = copy;
    return (ssize_t)length;
}

ssize_t sley__path_read_link(char **out, const char *path)
{
    char text[PATH_MAX];
    ssize_t length = readlink(path, text, sizeof text);
    if (length < 0)
        return -errno;
    return length < PATH_MAX ? store_copy(out, text, (size_t)length) : -ENAMETOOLONG;
}

ssize_t sley__path_real(char **out, const char *path)
{
    char text[PATH_MAX];
    return realpath(path, text) ? store_copy(out, text, strlen(text)) : -errno;
}

/* ---- Temporary names ---- */

/* A set-user-ID program must not let its caller choose the folder. */
static const char *default_folder(void)
{
    const char *folder = secure_getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

/* Gives what mkstemp() and mkdtemp() fill in, for free(); or NULL if there is no memory. An empty
 * folder is the working directory. */
static char *new_template(const char *folder, const char *prefix)
{
    if (!folder)
        folder = default_folder();
    size_t length = strlen(folder), size = length + strlen(prefix) + sizeof "/XXXXXX";
    const char *slash = length == 0 || folder[length - 1] == '/' ? "" : "/";
    char *path = malloc(size);
    if (path)
        (void)snprintf(path, size, "%s%s%sXXXXXX", folder, slash, prefix);
    return path;
}

static ssize_t keep_unless_failed(char **out, char *path, ssize_t result)
{
    if (result < 0)
        free(path);
    else
        *out = path;
    return result;
}

ssize_t sley__path_make_temp_dir(char **out, const char *folder, const char *prefix)
{
    char *path = new_template(folder, prefix);
    if (!path)
        return -ENOMEM;
    return keep_unless_failed(out, path, mkdtemp(path) ? (ssize_t)strlen(path) : -errno);
}

int sley__path_open_temp(char **out, const char *folder, const char *prefix)
{
    char *path = new_template(folder, prefix);
    if (!path)
        return -ENOMEM;
    return (int)keep_unless_failed(out, path, sley__fd_own(mkostemp(path, O_CLOEXEC)));
}
