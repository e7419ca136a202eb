/* Lists a directory. */
#include "platform/linux/io/directory.h"

#include "platform/io/directory.h"

#include <dirent.h>
#include <sys/stat.h>

/* Some file systems do not keep types in their directories. */
static mode_t type_of(DIR *dir, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN ||
        fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return DTTOIF((mode_t)entry->d_type);
    return status.st_mode & S_IFMT;
}

static int read_all(sley__listing *list, DIR *dir)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry)
            return -errno;
        int status = sley__listing_add(list, type_of(dir, entry), entry->d_name);
        if (status < 0)
            return status;
    }
}

ssize_t sley__directory_list(sley_dir_entry **out, const char *path)
{
    DIR *dir = opendir(path);
    if (!dir)
        return -errno;
    sley__listing list = {0};
    int status = read_all(&list, dir);
    closedir(dir);
    return sley__listing_finish(&list, status, out);
}
