/* Windows' calls on files and paths. */
#include "platform/windows/io/file.h"

#include "platform/io/directory.h"
#include "platform/io/file_copy.h"
#include "platform/io/file_transfer.h"

#include <stdlib.h>

enum { MOST_IN_A_CALL = 16 << 20 };

static int checked(BOOL succeeded) { return succeeded ? 0 : sley__last_error(); }

/* ---- Opening ---- */

/* A handle that may only append writes at the end, whatever the offset. */
static DWORD access_for(int flags)
{
    DWORD writing = FILE_GENERIC_WRITE | FILE_READ_ATTRIBUTES;
    if (flags & O_APPEND)
        writing &= ~(DWORD)FILE_WRITE_DATA;
    if (flags & O_RDWR)
        return FILE_GENERIC_READ | writing;
    return flags & O_WRONLY ? writing : FILE_GENERIC_READ;
}

/* CREATE_ALWAYS would reset an old file's attributes, and refuse a hidden one. */
static DWORD disposition_for(int flags)
{
    if (!(flags & O_CREAT))
        return OPEN_EXISTING;
    return flags & O_EXCL ? CREATE_NEW : OPEN_ALWAYS;
}

/* Opens the same file again with a right that `handle` may lack, for one call. */
static int reopen(HANDLE handle, DWORD access)
{
    return sley__own_handle(
        ReOpenFile(handle, access, SLEY__SHARE_ALL, FILE_FLAG_BACKUP_SEMANTICS));
}

static int set_size(HANDLE handle, int64_t size)
{
    FILE_END_OF_FILE_INFO info = {.EndOfFile.QuadPart = size};
    return checked(SetFileInformationByHandle(handle, FileEndOfFileInfo, &info, sizeof info));
}

static int truncate_to(HANDLE handle, int64_t size)
{
    ACCESS_MASK access = sley__access_of(handle);
    if (size < 0 || !(access & FILE_APPEND_DATA))
        return -EINVAL;
    if (access & FILE_WRITE_DATA)
        return set_size(handle, size);
    int fd = reopen(handle, GENERIC_WRITE);
    int status = fd < 0 ? fd : set_size(sley__handle_of(fd), size);
    if (fd >= 0)
        sley__close_handle(fd);
    return status;
}

static int check_opened(HANDLE handle, int flags)
{
    DWORD type = GetFileType(handle);
    if (type != FILE_TYPE_DISK)
        return type == FILE_TYPE_PIPE || GetConsoleMode(handle, &(DWORD){0}) ? -ESPIPE : 0;
    bool writes = flags & (O_WRONLY | O_RDWR);
    if ((writes || flags & O_CREAT) && sley__is_directory(handle))
        return -EISDIR;
    return writes && flags & O_TRUNC ? truncate_to(handle, 0) : 0;
}

static int failure_to_open(const wchar_t *path, int flags)
{
    int error = sley__path_error(path);
    DWORD attributes = error == -EACCES ? GetFileAttributesW(path) : INVALID_FILE_ATTRIBUTES;
    if (attributes == INVALID_FILE_ATTRIBUTES || !(attributes & FILE_ATTRIBUTE_DIRECTORY) ||
        !(flags & (O_WRONLY | O_RDWR | O_CREAT)))
        return error;
    return disposition_for(flags) == CREATE_NEW ? -EEXIST : -EISDIR;
}

static int open_file(const wchar_t *path, int flags, mode_t mode)
{
    const int known = O_WRONLY | O_RDWR | O_APPEND | O_CREAT | O_TRUNC | O_EXCL | O_BINARY |
                      O_NOINHERIT | O_SEQUENTIAL | O_RANDOM;
    if (flags & ~known)
        return sley__lacks("a file's flag beyond O_CREAT, O_EXCL, O_TRUNC and O_APPEND");
    DWORD options = FILE_FLAG_BACKUP_SEMANTICS;
    if (flags & O_CREAT && !(mode & S_IWUSR))
        options |= FILE_ATTRIBUTE_READONLY;
    if (disposition_for(flags) == CREATE_NEW) /* A link that leads nowhere takes the name too. */
        options |= FILE_FLAG_OPEN_REPARSE_POINT;
    HANDLE handle = CreateFileW(path, access_for(flags), SLEY__SHARE_ALL, NULL,
                                disposition_for(flags), options, NULL);
    if (handle == INVALID_HANDLE_VALUE)
        return failure_to_open(path, flags);
    bool is_new = flags & O_CREAT && GetLastError() != ERROR_ALREADY_EXISTS;
    int status = check_opened(handle, is_new ? flags & ~O_TRUNC : flags);
    if (status < 0)
        CloseHandle(handle);
    return status < 0 ? status : sley__own_handle(handle);
}

/* ---- Open files ---- */

static unsigned traits(int fd)
{
    HANDLE handle = sley__handle_of(fd);
    ACCESS_MASK access = sley__access_of(handle);
    if (!(access & (FILE_WRITE_DATA | FILE_APPEND_DATA)))
        return 0;
    bool two_way = access & FILE_READ_DATA && GetFileType(handle) == FILE_TYPE_DISK;
    return SLEY__FILE_WRITABLE | (two_way ? SLEY__FILE_TWO_WAY : 0);
}

/* Only the file system could tell, and that may be a file server. */
static bool is_removed(int fd)
{
    (void)fd;
    return false;
}

static ssize_t transfer_once(const sley__file_call *call)
{
    HANDLE handle = sley__handle_of(call->fd);
    struct iovec rest = sley__transfer_rest(call);
    int64_t offset = sley__transfer_offset(call);
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)((uint64_t)offset >> 32)};
    OVERLAPPED *at = offset == SLEY__FILE_HERE ? NULL : &place;
    DWORD size = rest.iov_len < MOST_IN_A_CALL ? (DWORD)rest.iov_len : MOST_IN_A_CALL, count = 0;
    bool reads = call->verb == SLEY__FILE_READ;
    if (reads ? ReadFile(handle, rest.iov_base, size, &count, at)
              : WriteFile(handle, rest.iov_base, size, &count, at))
        return count;
    if (GetLastError() == ERROR_HANDLE_EOF)
        return 0;
    int error = sley__last_error();
    if (sley__is_directory(handle))
        return reads ? -EISDIR : -EBADF;
    return error == -EACCES ? -EBADF : error;
}

static ssize_t transfer(sley__file_call *call)
{
    ssize_t count;
    do {
        if ((count = transfer_once(call)) < 0)
            return count;
    } while (sley__transfer_goes_on(call, count));
    return sley__transfer_result(call);
}

/* Windows flushes only through a handle that may write, and a directory's never may. */
static int sync_file(HANDLE handle)
{
    if (sley__access_of(handle) & FILE_APPEND_DATA)
        return checked(FlushFileBuffers(handle));
    int fd = reopen(handle, FILE_APPEND_DATA);
    int status = fd < 0 ? fd : checked(FlushFileBuffers(sley__handle_of(fd)));
    if (fd >= 0)
        sley__close_handle(fd);
    return status;
}

static int real_path(char **out, HANDLE handle)
{
    wchar_t *path;
    int length = sley__path_of_handle(&path, handle);
    if (length < 0)
        return length;
    length = sley__path_narrow(out, path, (size_t)length);
    free(path);
    return length;
}

static ssize_t call_on_handle(const sley__file_call *call, HANDLE handle)
{
    switch (call->verb) {
    case SLEY__FILE_STAT:
    case SLEY__FILE_STAT_LINK:
        return sley__file_describe(handle, call->verb == SLEY__FILE_STAT_LINK, call->data);
    case SLEY__FILE_SET_MODE:
        return sley__file_set_mode(handle, call->mode);
    case SLEY__FILE_SET_TIMES:
        return sley__file_set_times(handle, call->data);
    case SLEY__FILE_READ_LINK:
        return sley__link_read(call->data, handle);
    case SLEY__FILE_REAL_PATH:
        return real_path(call->data, handle);
    case SLEY__FILE_TRUNCATE:
        return truncate_to(handle, call->offset);
    default:
        return sync_file(handle);
    }
}

/* Closes `fd`, which may be the failure to open it. */
static ssize_t call_and_close(const sley__file_call *call, int fd)
{
    if (fd < 0)
        return fd;
    ssize_t result = call_on_handle(call, sley__handle_of(fd));
    sley__close_handle(fd);
    return result;
}

static DWORD access_needed(const sley__file_call *call)
{
    bool sets = call->verb == SLEY__FILE_SET_MODE || call->verb == SLEY__FILE_SET_TIMES;
    return FILE_READ_ATTRIBUTES | (sets ? FILE_WRITE_ATTRIBUTES : 0);
}

static ssize_t call_on_descriptor(const sley__file_call *call)
{
    HANDLE handle = sley__handle_of(call->fd);
    DWORD needed = access_needed(call);
    if (needed & FILE_WRITE_ATTRIBUTES & ~sley__access_of(handle))
        return call_and_close(call, reopen(handle, needed));
    return call_on_handle(call, handle);
}

/* ---- Paths ---- */

static int call_on_two_paths(const sley__file_call *call, const wchar_t *path)
{
    wchar_t *new_path;
    int status = sley__path_widen(&new_path, call->new_path);
    if (status < 0)
        return status;
    if (call->verb == SLEY__FILE_LINK)
        status = checked(CreateHardLinkW(new_path, path, NULL));
    else
        status = call->flags & O_EXCL ? checked(MoveFileExW(path, new_path, 0))
                                      : sley__path_rename(path, new_path);
    free(new_path);
    return status;
}

static ssize_t call_on_wide_path(const sley__file_call *call, const wchar_t *path)
{
    switch (call->verb) {
    case SLEY__FILE_OPEN:
        return open_file(path, call->flags, call->mode);
    case SLEY__FILE_RENAME:
    case SLEY__FILE_LINK:
        return call_on_two_paths(call, path);
    case SLEY__FILE_SYMLINK:
        return sley__path_make_symlink(call->path, path);
    case SLEY__FILE_REMOVE:
        return sley__path_remove(path);
    case SLEY__FILE_MAKE_DIR:
        return CreateDirectoryW(path, NULL) ? 0 : sley__path_error(path);
    case SLEY__FILE_LIST:
        return sley__directory_list(call->data, path);
    case SLEY__FILE_STAT_LINK:
    case SLEY__FILE_READ_LINK:
        return call_and_close(
            call, sley__path_open(path, FILE_READ_ATTRIBUTES, FILE_FLAG_OPEN_REPARSE_POINT));
    default:
        return call_and_close(call, sley__path_open(path, access_needed(call), 0));
    }
}

static ssize_t call_on_path(const sley__file_call *call)
{
    wchar_t *path;
    int status =
        sley__path_widen(&path, call->verb == SLEY__FILE_SYMLINK ? call->new_path : call->path);
    if (status < 0)
        return status;
    ssize_t result = call_on_wide_path(call, path);
    free(path);
    return result;
}

/* ---- Any call ---- */

static ssize_t make_call(sley__file_call *call)
{
    switch (call->verb) {
    case SLEY__FILE_CLOSE:
        sley__close_handle(call->fd);
        return 0;
    case SLEY__FILE_READ:
    case SLEY__FILE_WRITE:
        return transfer(call);
    case SLEY__FILE_MAKE_DIRS:
        return sley__directory_make_all(call->path, call->mode);
    case SLEY__FILE_COPY:
        return sley__copy_file(call->path, call->new_path, call->flags, call->data);
    case SLEY__FILE_MAKE_TEMP_DIR:
    case SLEY__FILE_OPEN_TEMP:
        return sley__make_temporary(call);
    default:
        return call->path ? call_on_path(call) : call_on_descriptor(call);
    }
}

ssize_t sley__copy_in_kernel(int in, int out, size_t most)
{
    (void)in, (void)out, (void)most;
    return -ENOTSUP;
}

int sley__rename_exclusively(const char *from, const char *to)
{
    return (int)sley__file_do(SLEY__FILE_RENAME, .path = from, .new_path = to, .flags = O_EXCL);
}

static void unread(int fd, size_t count)
{
    LARGE_INTEGER back = {.QuadPart = -(int64_t)count};
    if (count != 0)
        (void)SetFilePointerEx(sley__handle_of(fd), back, NULL, FILE_CURRENT);
}

/* Windows has no signal for a file that grows too large. */
static void block_size_signal(void) {}

/* Closing a handle reports no failed write. */
static int close_error(int fd)
{
    (void)fd;
    return 0;
}

/* No read can be told not to wait for the disk, so no file is SLEY__FILE_CACHED. */
const sley__files sley__host_files = {
    .call = make_call,
    .block_size_signal = block_size_signal,
    .traits = traits,
    .is_removed = is_removed,
    .unread = unread,
    .close_error = close_error,
};
