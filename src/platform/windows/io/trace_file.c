/* The file that a trace goes to. */
#include "platform/io/trace_file.h"

#include "platform/windows/io/path.h"

#include <stdio.h>
#include <stdlib.h>

/* No other writer is let in, so a second one gets -EBUSY, before it has cut the file. */
static int claim(const char *path)
{
    wchar_t *wide;
    int status = sley__path_widen(&wide, path);
    if (status < 0)
        return status;
    int fd = sley__own_handle(CreateFileW(wide, GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                          NULL, CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, NULL));
    free(wide);
    return fd;
}

int sley__trace_file_open(const char *path, bool forked)
{
    int fd = forked ? -EBUSY : claim(path);
    if (fd != -EBUSY)
        return fd;
    size_t size = strlen(path) + sizeof ".4294967295";
    char *own = malloc(size);
    if (!own)
        return -ENOMEM;
    (void)snprintf(own, size, "%s.%lu", path, GetCurrentProcessId());
    fd = claim(own);
    free(own);
    return fd;
}

int sley__trace_file_write(int fd, const char *data, size_t size, const char *ending, bool last)
{
    HANDLE file = sley__handle_of(fd);
    int error = sley__write_whole(fd, data, size);
    if (error || (!last && GetFileType(file) != FILE_TYPE_DISK))
        return error;
    error = sley__write_whole(fd, ending, strlen(ending));
    LARGE_INTEGER back = {.QuadPart = -(int64_t)strlen(ending)};
    if (error || last || SetFilePointerEx(file, back, NULL, FILE_CURRENT))
        return error;
    return sley__last_error();
}
