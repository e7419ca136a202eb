/* Reads and sets a file's attributes. Of a mode, Windows keeps only whether it may be written. */
#include "platform/windows/io/file.h"
#include "platform/windows/io/file_time.h"

/* Junctions count as links. Other reparse points, such as files in the cloud, do not. */
mode_t sley__file_type(DWORD attributes, DWORD tag)
{
    if (attributes & FILE_ATTRIBUTE_REPARSE_POINT &&
        (tag == IO_REPARSE_TAG_SYMLINK || tag == IO_REPARSE_TAG_MOUNT_POINT))
        return S_IFLNK;
    return attributes & FILE_ATTRIBUTE_DIRECTORY ? S_IFDIR : S_IFREG;
}

/* On a directory the read-only attribute forbids nothing. */
static mode_t mode_of(DWORD attributes, DWORD tag)
{
    mode_t type = sley__file_type(attributes, tag);
    if (type != S_IFREG)
        return type | 0777;
    return type | (attributes & FILE_ATTRIBUTE_READONLY ? 0444 : 0666);
}

int sley__file_describe(HANDLE handle, bool as_link, sley_file_info *out)
{
    DWORD type = GetFileType(handle);
    if (type == FILE_TYPE_CHAR || type == FILE_TYPE_PIPE) {
        *out = (sley_file_info){.mode = (type == FILE_TYPE_CHAR ? S_IFCHR : S_IFIFO) | 0666,
                                .links = 1};
        return 0;
    }
    BY_HANDLE_FILE_INFORMATION info;
    FILE_ATTRIBUTE_TAG_INFO link = {0};
    if (!GetFileInformationByHandle(handle, &info))
        return sley__last_error();
    if (as_link && info.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT)
        (void)GetFileInformationByHandleEx(handle, FileAttributeTagInfo, &link, sizeof link);
    *out = (sley_file_info){
        .size = (uint64_t)info.nFileSizeHigh << 32 | info.nFileSizeLow,
        .modified = sley__wall_time_of(info.ftLastWriteTime),
        .mode = mode_of(info.dwFileAttributes, link.ReparseTag),
        .links = info.nNumberOfLinks,
        .device = info.dwVolumeSerialNumber,
        .inode = (uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow,
        .accessed = sley__wall_time_of(info.ftLastAccessTime),
    };
    return 0;
}

/* A field that is 0 stays as it is. */
static int set_basics(HANDLE handle, FILE_BASIC_INFO info)
{
    return SetFileInformationByHandle(handle, FileBasicInfo, &info, sizeof info)
               ? 0
               : sley__last_error();
}

int sley__file_set_mode(HANDLE handle, mode_t mode)
{
    FILE_BASIC_INFO info;
    if (!GetFileInformationByHandleEx(handle, FileBasicInfo, &info, sizeof info))
        return sley__last_error();
    if (info.FileAttributes & FILE_ATTRIBUTE_DIRECTORY)
        return 0;
    DWORD attributes =
        info.FileAttributes & ~(DWORD)(FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_NORMAL);
    if (!(mode & S_IWUSR))
        attributes |= FILE_ATTRIBUTE_READONLY;
    return set_basics(
        handle,
        (FILE_BASIC_INFO){.FileAttributes = attributes ? attributes : FILE_ATTRIBUTE_NORMAL});
}

static LARGE_INTEGER time_to_set(sley_ns time)
{
    return (LARGE_INTEGER){.QuadPart = time == SLEY_KEEP_TIME ? 0 : sley__file_time_of(time)};
}

int sley__file_set_times(HANDLE handle, const sley__file_times *times)
{
    return set_basics(handle, (FILE_BASIC_INFO){.LastAccessTime = time_to_set(times->accessed),
                                                .LastWriteTime = time_to_set(times->modified)});
}
