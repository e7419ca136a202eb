/* The POSIX calls that tests use most, on sley's descriptors. They replace the C runtime's. */
#include "support/harness.h"

#include "platform/host/libc.h"
#include "platform/windows/host/error.h"
#include "platform/windows/host/handle.h"

#include <string.h>

static int failure(void)
{
    errno = -sley__last_error();
    return -1;
}

static bool is_socket(int fd)
{
    int type, size = sizeof type;
    return getsockopt(sley__socket_of(fd), SOL_SOCKET, SO_TYPE, (char *)&type, &size) == 0;
}

int open(const char *path, int flags, ...)
{
    int runtime_fd = _open(strcmp(path, "/dev/null") == 0 ? "NUL" : path, flags | _O_BINARY,
                           _S_IREAD | _S_IWRITE);
    if (runtime_fd < 0)
        return -1;
    HANDLE self = GetCurrentProcess(), copy;
    check(DuplicateHandle(self, sley__handle_of((int)_get_osfhandle(runtime_fd)), self, &copy, 0,
                          FALSE, DUPLICATE_SAME_ACCESS));
    _close(runtime_fd);
    return sley__fd_of(copy);
}

int close(int fd)
{
    if (is_socket(fd))
        return closesocket(sley__socket_of(fd)) == 0 ? 0 : failure();
    return CloseHandle(sley__handle_of(fd)) ? 0 : failure();
}

ssize_t read(int fd, void *buffer, size_t size)
{
    if (is_socket(fd)) {
        int count = recv(sley__socket_of(fd), buffer, (int)size, 0);
        return count < 0 ? failure() : count;
    }
    DWORD count;
    if (ReadFile(sley__handle_of(fd), buffer, (DWORD)size, &count, NULL))
        return (int)count;
    return GetLastError() == ERROR_BROKEN_PIPE ? 0 : failure();
}

ssize_t write(int fd, const void *data, size_t size)
{
    if (is_socket(fd)) {
        int count = send(sley__socket_of(fd), data, (int)size, 0);
        return count < 0 ? failure() : count;
    }
    DWORD count;
    return WriteFile(sley__handle_of(fd), data, (DWORD)size, &count, NULL) ? (int)count : failure();
}

ssize_t pread(int fd, void *buffer, size_t size, int64_t offset)
{
    OVERLAPPED at = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    DWORD count;
    if (ReadFile(sley__handle_of(fd), buffer, (DWORD)size, &count, &at))
        return count;
    return GetLastError() == ERROR_HANDLE_EOF ? 0 : failure();
}

int pipe2(int ends[2], int flags)
{
    (void)flags;
    HANDLE reader, writer;
    if (!CreatePipe(&reader, &writer, NULL, 64 * 1024))
        return failure();
    ends[0] = sley__fd_of(reader);
    ends[1] = sley__fd_of(writer);
    return 0;
}

int poll(struct pollfd fds[], size_t n, int timeout_ms)
{
    int count = WSAPoll(fds, (ULONG)n, timeout_ms);
    return count < 0 ? failure() : count;
}

/* An empty value removes the variable. */
int setenv(const char *name, const char *value, int overwrite)
{
    return (!overwrite && getenv(name)) || _putenv_s(name, value) == 0 ? 0 : -1;
}

int unsetenv(const char *name) { return setenv(name, "", 1); }

char *stpcpy(char *to, const char *from)
{
    size_t length = strlen(from);
    return (char *)memcpy(to, from, length + 1) + length;
}

void *memmem(const void *data, size_t size, const void *part, size_t part_size)
{
    return (void *)(part_size ? sley__find_bytes(data, size, part, part_size) : data);
}
