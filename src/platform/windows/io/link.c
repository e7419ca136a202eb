/* Makes and reads symbolic links. */
#include "platform/windows/host/text.h"
#include "platform/windows/io/file.h"

#include <stdlib.h>
#include <wchar.h>
#include <winioctl.h>

enum { ALLOW_IN_DEVELOPER_MODE = 2 };

/* ---- Making ---- */

/* A link is either to a directory or to a file. One that leads nowhere yet is to a file. */
static bool leads_to_directory(const wchar_t *target, const wchar_t *link)
{
    bool is_relative = target[0] != L'\\' && target[1] != L':';
    const wchar_t *slash = wcsrchr(link, L'\\');
    size_t base = is_relative && slash ? (size_t)(slash - link) + 1 : 0, size = wcslen(target) + 1;
    wchar_t *joined = malloc((base + size) * sizeof *joined), *path = NULL;
    if (joined) {
        wmemcpy(wmemcpy(joined, link, base) + base, target, size);
        (void)sley__path_absolute(&path, joined);
    }
    DWORD attributes = path ? GetFileAttributesW(path) : INVALID_FILE_ATTRIBUTES;
    free(joined);
    free(path);
    return attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
}

static bool exists(const wchar_t *path)
{
    return GetFileAttributesW(path) != INVALID_FILE_ATTRIBUTES;
}

/* Versions of Windows 10 before 1703 refuse the flag. Wine reports a success and makes nothing. */
static int make_link(const wchar_t *target, const wchar_t *path)
{
    if (exists(path))
        return -EEXIST;
    DWORD kind = leads_to_directory(target, path) ? SYMBOLIC_LINK_FLAG_DIRECTORY : 0;
    if (!CreateSymbolicLinkW(path, target, kind | ALLOW_IN_DEVELOPER_MODE) &&
        (GetLastError() != ERROR_INVALID_PARAMETER || !CreateSymbolicLinkW(path, target, kind)))
        return sley__path_error(path);
    return exists(path) ? 0 : sley__lacks("a symbolic link on this file system");
}

/* The kernel follows no forward slash in a link. */
int sley__path_make_symlink(const char *target, const wchar_t *path)
{
    wchar_t *text;
    int length = *target ? sley__widen(&text, target) : -ENOENT;
    if (length < 0)
        return length;
    for (wchar_t *slash = text; (slash = wcschr(slash, L'/'));)
        *slash = L'\\';
    int status = make_link(text, path);
    free(text);
    return status;
}

/* ---- Reading ---- */

/* How the data of both a link and a junction begin. A link has a word of flags before its names. */
typedef struct reparse_data {
    ULONG tag;
    USHORT size, reserved;
    USHORT target_offset, target_size, shown_offset, shown_size;
    wchar_t names[];
} reparse_data;

static int read_target(char **out, reparse_data *data, DWORD size)
{
    if (size < sizeof *data || sley__file_type(FILE_ATTRIBUTE_REPARSE_POINT, data->tag) != S_IFLNK)
        return -EINVAL;
    size_t offset = data->target_offset + (data->tag == IO_REPARSE_TAG_SYMLINK ? sizeof(ULONG) : 0);
    if (sizeof *data + offset + data->target_size > size)
        return -EIO;
    wchar_t *target = data->names + offset / sizeof(wchar_t);
    size_t length = data->target_size / sizeof(wchar_t);
    if (length >= 4 && wmemcmp(target, L"\\??\\", 4) == 0) /* The kernel's form of "\\?\". */
        target[1] = L'\\';
    return sley__path_narrow(out, target, length);
}

int sley__link_read(char **out, HANDLE link)
{
    FILE_BASIC_INFO info;
    if (GetFileInformationByHandleEx(link, FileBasicInfo, &info, sizeof info) &&
        !(info.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT))
        return -EINVAL;
    reparse_data *data = malloc(MAXIMUM_REPARSE_DATA_BUFFER_SIZE);
    if (!data)
        return -ENOMEM;
    DWORD size;
    int result = DeviceIoControl(link, FSCTL_GET_REPARSE_POINT, NULL, 0, data,
                                 MAXIMUM_REPARSE_DATA_BUFFER_SIZE, &size, NULL)
                     ? read_target(out, data, size)
                     : sley__last_error();
    free(data);
    return result;
}
