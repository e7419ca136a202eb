/* Lists a directory, or makes one with its parents. */
#include "platform/linux/io/directory.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Each entry is a byte for its type, and then its name with the zero. */
typedef struct listing {
    char *text;
    size_t size, capacity, count;
} listing;

static int add(listing *list, unsigned char type, const char *name)
{
    size_t size = strlen(name) + 2;
    if (list->capacity - list->size < size) {
        size_t capacity = 2 * list->capacity + size;
        char *text = realloc(list->text, capacity);
        if (!text)
            return -ENOMEM;
        list->text = text;
        list->capacity = capacity;
    }
    list->text[list->size] = (char)type;
    memcpy(list->text + list->size + 1, name, size - 1);
    list->size += size;
    list->count++;
    return 0;
}

/* Some file systems do not keep types in their directories. */
static unsigned char type_of(DIR *dir, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN ||
        fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return entry->d_type;
    return (unsigned char)IFTODT(status.st_mode);
}

static int read_all(listing *list, DIR *dir)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry)
            return -errno;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        int status = add(list, type_of(dir, entry), entry->d_name);
        if (status < 0)
            return status;
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const sley_dir_entry *)a)->name, ((const sley_dir_entry *)b)->name);
}

static ssize_t pack(sley_dir_entry **out, const listing *list)
{
    sley_dir_entry *entries = malloc((list->count + 1) * sizeof *entries + list->size);
    if (!entries)
        return -ENOMEM;
    char *text = (char *)(entries + list->count + 1);
    if (list->text)
        memcpy(text, list->text, list->size);
    for (size_t i = 0; i < list->count; i++) {
        entries[i] = (sley_dir_entry){text + 1, DTTOIF((mode_t)text[0])};
        text += strlen(text + 1) + 2;
    }
    entries[list->count] = (sley_dir_entry){0};
    qsort(entries, list->count, sizeof *entries, by_name);
    *out = entries;
    return (ssize_t)list->count;
}

ssize_t sley__directory_list(sley_dir_entry **out, const char *path)
{
    DIR *dir = opendir(path);
    if (!dir)
        return -errno;
    listing list = {0};
    ssize_t result = read_all(&list, dir);
    closedir(dir);
    if (result == 0)
        result = pack(out, &list);
    free(list.text);
    return result;
}

static int make_unless_there(const char *path, mode_t mode)
{
    struct stat status;
    int error = mkdir(path, mode) < 0 ? -errno : 0;
    return error && stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? 0 : error;
}

/* Parents must let their owner in, whatever `mode` says. */
int sley__directory_make_all(const char *path, mode_t mode)
{
    char parent[PATH_MAX];
    int status = make_unless_there(path, mode);
    if (status != -ENOENT || strlen(path) >= sizeof parent)
        return status;
    for (size_t end = strspn(path, "/");;) {
        end += strcspn(path + end, "/");
        size_t next = end + strspn(path + end, "/");
        if (path[next] == '\0')
            return make_unless_there(path, mode);
        memcpy(parent, path, end);
        parent[end] = '\0';
        status = make_unless_there(parent, mode | S_IWUSR | S_IXUSR);
        if (status < 0)
            return status;
        end = next;
    }
}
