/* Finds the file of a program that is to be run. */
#include "platform/windows/io/program.h"

#include "platform/windows/host/text.h"
#include "platform/windows/io/path.h"

#include <stdlib.h>
#include <wchar.h>

static const wchar_t extension[] = L".exe";

/* Gives -ENOENT if there is no such file. A directory is none. */
static int try_path(wchar_t **out, const wchar_t *path)
{
    wchar_t *full;
    int status = sley__path_absolute(&full, path);
    if (status < 0)
        return status == -ENOMEM ? status : -ENOENT;
    if (GetFileAttributesW(full) & FILE_ATTRIBUTE_DIRECTORY) { /* Or all bits, for a failure. */
        free(full);
        return -ENOENT;
    }
    *out = full;
    return 0;
}

/* The name with ".exe" comes first: a script for Unix may lie beside it, as ported tools have. */
static int try_in(wchar_t **out, const wchar_t *folder, size_t folder_length, const wchar_t *name)
{
    size_t start = folder_length + (folder_length != 0), end = start + wcslen(name);
    wchar_t *path = malloc((end + ARRAYSIZE(extension)) * sizeof *path);
    if (!path)
        return -ENOMEM;
    wmemcpy(path, folder, folder_length)[folder_length] = L'\\';
    wmemcpy(path + start, name, end - start);
    wmemcpy(path + end, extension, ARRAYSIZE(extension));
    int status = try_path(out, path);
    path[end] = L'\0';
    if (status == -ENOENT)
        status = try_path(out, path);
    free(path);
    return status;
}

/* A folder in the list may be quoted, and may then hold a semicolon. */
static int try_each(wchar_t **out, const wchar_t *folders, const wchar_t *name)
{
    int status = -ENOENT;
    while (*folders && status == -ENOENT) {
        bool quoted = *folders == L'"';
        folders += quoted;
        size_t length = wcscspn(folders, quoted ? L"\"" : L";");
        if (length != 0)
            status = try_in(out, folders, length, name);
        folders += length + (folders[length] != L'\0');
    }
    return status;
}

static int search_path(wchar_t **out, const wchar_t *name)
{
    enum { LONGEST_VARIABLE = 32767 };
    wchar_t *folders = calloc(LONGEST_VARIABLE + 1, sizeof *folders);
    if (!folders)
        return -ENOMEM;
    (void)GetEnvironmentVariableW(L"PATH", folders, LONGEST_VARIABLE);
    int status = try_each(out, folders, name);
    free(folders);
    return status;
}

int sley__program_find(wchar_t **out, const char *name, const wchar_t *folder)
{
    wchar_t *wide;
    int status = *name ? sley__widen(&wide, name) : -ENOENT;
    if (status < 0)
        return status;
    bool is_rooted = name[0] == '/' || name[0] == '\\' || name[1] == ':';
    if (!is_rooted && !strpbrk(name, "/\\"))
        status = search_path(out, wide);
    else
        status = folder && !is_rooted ? try_in(out, folder, wcslen(folder), wide)
                                      : try_in(out, L"", 0, wide);
    free(wide);
    return status;
}

/* Windows ignores dots and spaces at the end of a name. */
bool sley__is_batch_file(const wchar_t *path)
{
    size_t length = wcslen(path);
    while (length > 0 && (path[length - 1] == L'.' || path[length - 1] == L' '))
        length--;
    if (length < 4)
        return false;
    const wchar_t *end = path + length - 4;
    return CompareStringOrdinal(end, 4, L".bat", 4, TRUE) == CSTR_EQUAL ||
           CompareStringOrdinal(end, 4, L".cmd", 4, TRUE) == CSTR_EQUAL;
}
