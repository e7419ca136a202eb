/* Lists a directory, and removes and renames its entries. */
#include "platform/io/directory.h"

#include "platform/windows/host/text.h"
#include "platform/windows/io/file.h"

#include <stdlib.h>

/* Windows 10 can take a name from a file that is open, as other systems do. Older versions, FAT and
 * Wine refuse that, and get the plain call. MinGW's headers lack these numbers. */
enum { DISPOSITION_INFO_EX = 21, RENAME_INFO_EX = 22 };
enum { REMOVE_FLAGS = 0x13, RENAME_FLAGS = 0x43 }; /* Do it, as POSIX does, even if read-only. */

/* ---- Listing ---- */

/* For a reparse point, the size of the extended attributes is its tag. */
static int add_batch(sley__listing *list, const char *batch)
{
    for (;;) {
        const FILE_FULL_DIR_INFO *entry = (const FILE_FULL_DIR_INFO *)(const void *)batch;
        char name[3 * MAX_PATH];
        int status = sley__narrow_into(name, sizeof name, entry->FileName,
                                       entry->FileNameLength / sizeof(wchar_t));
        if (status >= 0)
            status = sley__listing_add(list, sley__file_type(entry->FileAttributes, entry->EaSize),
                                       name);
        if (status < 0 || entry->NextEntryOffset == 0)
            return status;
        batch += entry->NextEntryOffset;
    }
}

static int read_all(sley__listing *list, HANDLE directory)
{
    enum { BATCH_SIZE = 64 * 1024 };
    if (!sley__is_directory(directory))
        return -ENOTDIR;
    char *batch = malloc(BATCH_SIZE);
    int status = batch ? 0 : -ENOMEM;
    while (status == 0 &&
           GetFileInformationByHandleEx(directory, FileFullDirectoryInfo, batch, BATCH_SIZE))
        status = add_batch(list, batch);
    /* The root of a drive has no "." and "..", so its first batch can be empty. */
    if (status == 0 && GetLastError() != ERROR_NO_MORE_FILES &&
        GetLastError() != ERROR_FILE_NOT_FOUND)
        status = sley__last_error();
    free(batch);
    return status;
}

ssize_t sley__directory_list(sley_dir_entry **out, const wchar_t *path)
{
    int fd = sley__path_open(path, FILE_LIST_DIRECTORY, 0);
    if (fd < 0)
        return fd;
    sley__listing list = {0};
    int status = read_all(&list, sley__handle_of(fd));
    sley__close_handle(fd);
    return sley__listing_finish(&list, status, out);
}

/* ---- Removing and renaming ---- */

static bool set_info(int fd, int kind, void *info, size_t size)
{
    return SetFileInformationByHandle(sley__handle_of(fd), (FILE_INFO_BY_HANDLE_CLASS)kind, info,
                                      (DWORD)size);
}

static int remove_plainly(const wchar_t *path)
{
    DWORD attributes = GetFileAttributesW(path);
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return sley__path_error(path);
    bool is_read_only = attributes & FILE_ATTRIBUTE_READONLY;
    if (is_read_only)
        (void)SetFileAttributesW(path, attributes & ~(DWORD)FILE_ATTRIBUTE_READONLY);
    if (attributes & FILE_ATTRIBUTE_DIRECTORY ? RemoveDirectoryW(path) : DeleteFileW(path))
        return 0;
    int error = sley__last_error();
    if (is_read_only)
        (void)SetFileAttributesW(path, attributes);
    return error;
}

int sley__path_remove(const wchar_t *path)
{
    int fd = sley__path_open(path, DELETE, FILE_FLAG_OPEN_REPARSE_POINT);
    bool removed = fd >= 0 && set_info(fd, DISPOSITION_INFO_EX, &(DWORD){REMOVE_FLAGS}, 4);
    if (fd >= 0)
        sley__close_handle(fd);
    return removed ? 0 : remove_plainly(path);
}

/* Gives 0, -ENOMEM, or -EAGAIN if the plain call is to be tried. */
static int rename_like_posix(int fd, const wchar_t *to)
{
    size_t name_size = wcslen(to) * sizeof *to, size = sizeof(FILE_RENAME_INFO) + name_size;
    FILE_RENAME_INFO *info = calloc(1, size);
    if (!info)
        return -ENOMEM;
    memcpy(info, &(DWORD){RENAME_FLAGS}, sizeof(DWORD));
    info->FileNameLength = (DWORD)name_size;
    // NOLINTNEXTLINE(bugprone-not-null-terminated-result): the terminator is copied.
    memcpy((char *)info + offsetof(FILE_RENAME_INFO, FileName), to, name_size + sizeof *to);
    bool renamed = set_info(fd, RENAME_INFO_EX, info, size);
    free(info);
    return renamed ? 0 : -EAGAIN;
}

/* Windows would let a directory replace a file, and calls the reverse a lack of rights. */
static int check_kinds(int from, const wchar_t *to)
{
    DWORD attributes = GetFileAttributesW(to);
    if (attributes == INVALID_FILE_ATTRIBUTES || attributes & FILE_ATTRIBUTE_REPARSE_POINT)
        return 0;
    bool to_is_directory = attributes & FILE_ATTRIBUTE_DIRECTORY;
    if (to_is_directory == sley__is_directory(sley__handle_of(from)))
        return 0;
    return to_is_directory ? -EISDIR : -ENOTDIR;
}

int sley__path_rename(const wchar_t *from, const wchar_t *to)
{
    int fd = sley__path_open(from, DELETE, FILE_FLAG_OPEN_REPARSE_POINT);
    if (fd < 0)
        return fd;
    int status = check_kinds(fd, to);
    if (status == 0)
        status = rename_like_posix(fd, to);
    sley__close_handle(fd);
    if (status != -EAGAIN)
        return status;
    return MoveFileExW(from, to, MOVEFILE_REPLACE_EXISTING) ? 0 : sley__path_error(to);
}
