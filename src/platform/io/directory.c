/* The steps of listing and making directories that are the same on every system. */
#include "platform/io/directory.h"

#include "platform/io/file.h"

#include <stdlib.h>
#include <string.h>

enum { TYPE_SHIFT = 12 }; /* Where a mode has its type. */

/* ---- Listing ---- */

int sley__listing_add(sley__listing *list, mode_t type, const char *name)
{
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return 0;
    size_t size = strlen(name) + 2;
    if (list->capacity - list->size < size) {
        size_t capacity = 2 * list->capacity + size;
        char *text = realloc(list->text, capacity);
        if (!text)
            return -ENOMEM;
        list->text = text;
        list->capacity = capacity;
    }
    list->text[list->size] = (char)(type >> TYPE_SHIFT);
    memcpy(list->text + list->size + 1, name, size - 1);
    list->size += size;
    list->count++;
    return 0;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const sley_dir_entry *)a)->name, ((const sley_dir_entry *)b)->name);
}

static ssize_t pack(sley_dir_entry **out, const sley__listing *list)
{
    sley_dir_entry *entries = malloc((list->count + 1) * sizeof *entries + list->size);
    if (!entries)
        return -ENOMEM;
    char *text = (char *)(entries + list->count + 1);
    if (list->text)
        memcpy(text, list->text, list->size);
    for (size_t i = 0; i < list->count; i++) {
        entries[i] = (sley_dir_entry){text + 1, (mode_t)(text[0] << TYPE_SHIFT)};
        text += strlen(text + 1) + 2;
    }
    entries[list->count] = (sley_dir_entry){0};
    qsort(entries, list->count, sizeof *entries, by_name);
    *out = entries;
    return (ssize_t)list->count;
}

ssize_t sley__listing_finish(sley__listing *list, int status, sley_dir_entry **out)
{
    ssize_t result = status < 0 ? status : pack(out, list);
    free(list->text);
    return result;
}

/* ---- Making a directory with its parents ---- */

static int make_unless_there(const char *path, mode_t mode)
{
    sley_file_info info;
    int status = (int)sley__file_do(SLEY__FILE_MAKE_DIR, .path = path, .mode = mode);
    bool is_there = status < 0 && sley__file_do(SLEY__FILE_STAT, .path = path, .data = &info) == 0;
    return is_there && (info.mode & S_IFMT) == S_IFDIR ? 0 : status;
}

/* Parents must let their owner in, whatever `mode` says. One that is missing and cannot be made may
 * be no directory at all, as the server in \\server\share is not. The last step then tells. */
static int make_parents(char *path, mode_t mode)
{
    const char *slashes = sley__path_separators;
    for (size_t end = strspn(path, slashes);;) {
        end += strcspn(path + end, slashes);
        size_t next = end + strspn(path + end, slashes);
        if (path[next] == '\0')
            return 0;
        char slash = path[end];
        path[end] = '\0';
        int status = make_unless_there(path, mode | S_IWUSR | S_IXUSR);
        path[end] = slash;
        if (status < 0 && status != -ENOENT)
            return status;
        end = next;
    }
}

int sley__directory_make_all(const char *path, mode_t mode)
{
    int status = make_unless_there(path, mode);
    if (status != -ENOENT)
        return status;
    size_t size = strlen(path) + 1;
    char *copy = malloc(size);
    status = copy ? make_parents(memcpy(copy, path, size), mode) : -ENOMEM;
    free(copy);
    return status < 0 ? status : make_unless_there(path, mode);
}
