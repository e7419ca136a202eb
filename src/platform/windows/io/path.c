/* Turns users' paths into those of Windows' wide calls, and opens them. */
#include "platform/windows/io/path.h"

#include "platform/io/file.h"
#include "platform/windows/host/text.h"

#include <stdlib.h>
#include <wchar.h>

const char sley__path_separators[] = "/\\";

/* A path with one of these goes to the kernel as it is, however long. */
static const wchar_t drive_prefix[] = L"\\\\?\\", share_prefix[] = L"\\\\?\\UNC\\";
enum { DRIVE_PREFIX = ARRAYSIZE(drive_prefix) - 1, SHARE_PREFIX = ARRAYSIZE(share_prefix) - 1 };

/* The path of a directory has to leave room for a name of the form 8.3. */
enum { LONGEST_PLAIN_PATH = MAX_PATH - 13 };

/* `path` has room for the prefix. */
static void add_prefix(wchar_t *path, size_t length)
{
    bool is_share = path[0] == L'\\';
    if (is_share && (path[2] == L'?' || path[2] == L'.'))
        return;
    size_t dropped = is_share ? 2 : 0, added = is_share ? SHARE_PREFIX : DRIVE_PREFIX;
    wmemmove(path + added, path + dropped, length - dropped + 1);
    wmemcpy(path, is_share ? share_prefix : drive_prefix, added);
}

int sley__path_absolute(wchar_t **out, const wchar_t *path)
{
    if (*path == L'\0')
        return -ENOENT;
    for (DWORD room = MAX_PATH;;) {
        wchar_t *full = malloc((room + SHARE_PREFIX) * sizeof *full);
        if (!full)
            return -ENOMEM;
        DWORD length = GetFullPathNameW(path, room, full, NULL);
        int error = length == 0 ? sley__last_error() : 0;
        if (length != 0 && length < room) {
            if (length > LONGEST_PLAIN_PATH)
                add_prefix(full, length);
            *out = full;
            return 0;
        }
        free(full);
        if (error)
            return error;
        room = length + 1;
    }
}

int sley__path_widen(wchar_t **out, const char *path)
{
    wchar_t *wide;
    int status = sley__widen(&wide, path);
    if (status < 0)
        return status;
    status = sley__path_absolute(out, wide);
    free(wide);
    return status;
}

int sley__path_narrow(char **out, wchar_t *path, size_t length)
{
    size_t skipped = 0;
    if (length > SHARE_PREFIX && wmemcmp(path, share_prefix, SHARE_PREFIX) == 0) {
        skipped = SHARE_PREFIX - 2;
        path[skipped] = L'\\';
    } else if (length > DRIVE_PREFIX + 1 && wmemcmp(path, drive_prefix, DRIVE_PREFIX) == 0 &&
               path[DRIVE_PREFIX + 1] == L':') {
        skipped = DRIVE_PREFIX;
    }
    return sley__narrow(out, path + skipped, length - skipped);
}

static bool lies_below_a_file(const wchar_t *path)
{
    wchar_t *parent = _wcsdup(path);
    DWORD attributes = INVALID_FILE_ATTRIBUTES;
    for (wchar_t *slash;
         parent && attributes == INVALID_FILE_ATTRIBUTES && (slash = wcsrchr(parent, L'\\'));) {
        *slash = L'\0';
        attributes = GetFileAttributesW(parent);
    }
    free(parent);
    return !(attributes & FILE_ATTRIBUTE_DIRECTORY);
}

static bool has_overlong_name(const wchar_t *path)
{
    enum { LONGEST_NAME = 255 };
    for (size_t length; *path; path += length + (path[length] != L'\0'))
        if ((length = wcscspn(path, L"\\")) > LONGEST_NAME)
            return true;
    return false;
}

int sley__path_error(const wchar_t *path)
{
    DWORD error = GetLastError();
    if (has_overlong_name(path))
        return -ENAMETOOLONG;
    bool may_be_below_a_file = error == ERROR_PATH_NOT_FOUND || error == ERROR_INVALID_NAME;
    return may_be_below_a_file && lies_below_a_file(path) ? -ENOTDIR : sley__errno_of(error);
}

int sley__path_open(const wchar_t *path, DWORD access, DWORD flags)
{
    HANDLE handle = CreateFileW(path, access, SLEY__SHARE_ALL, NULL, OPEN_EXISTING,
                                flags | FILE_FLAG_BACKUP_SEMANTICS, NULL);
    return handle == INVALID_HANDLE_VALUE ? sley__path_error(path) : sley__own_handle(handle);
}

int sley__path_of_handle(wchar_t **out, HANDLE handle)
{
    for (DWORD room = MAX_PATH;;) {
        wchar_t *path = malloc(room * sizeof *path);
        if (!path)
            return -ENOMEM;
        DWORD length = GetFinalPathNameByHandleW(handle, path, room, 0);
        int error = length == 0 ? sley__last_error() : 0;
        if (length != 0 && length < room) {
            *out = path;
            return (int)length;
        }
        free(path);
        if (error)
            return error;
        room = length + 1;
    }
}
