/* The POSIX calls that tests make, on Windows. A name in parentheses is the system's own call. */
#include "support/harness.h"

#include "platform/host/libc.h"
#include "platform/windows/host/error.h"
#include "platform/windows/host/handle.h"
#include "platform/windows/io/file_time.h"

#include <string.h>

static int failure(void)
{
    errno = -sley__last_error();
    return -1;
}

int posix_result(int result) { return result < 0 ? failure() : result; }

__attribute__((constructor)) static void start_winsock(void)
{
    (void)WSAStartup(MAKEWORD(2, 2), &(WSADATA){0});
}

const wchar_t *wide_text(const char *text)
{
    enum { KEPT = 4, LONGEST = 1024 };
    static _Thread_local wchar_t texts[KEPT][LONGEST];
    static _Thread_local unsigned calls;
    wchar_t *wide = texts[calls++ % KEPT];
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide, LONGEST))
        *wide = L'\0';
    return wide;
}

/* ---- Descriptors ---- */

static int descriptor_of(HANDLE handle, bool inherited)
{
    if (handle == INVALID_HANDLE_VALUE)
        return failure();
    (void)SetHandleInformation(handle, HANDLE_FLAG_INHERIT, inherited);
    return sley__fd_of(handle);
}

static bool is_socket(int fd)
{
    int type;
    return GetFileType(sley__handle_of(fd)) == FILE_TYPE_PIPE &&
           getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0;
}

int posix_open(const char *path, int flags, ...)
{
    DWORD access = flags & O_WRONLY ? 0 : GENERIC_READ;
    if (flags & (O_WRONLY | O_RDWR))
        access |= flags & O_APPEND ? FILE_APPEND_DATA : GENERIC_WRITE;
    DWORD disposition = flags & O_TRUNC ? TRUNCATE_EXISTING : OPEN_EXISTING;
    if (flags & O_CREAT)
        disposition = flags & O_EXCL ? CREATE_NEW : flags & O_TRUNC ? CREATE_ALWAYS : OPEN_ALWAYS;
    return descriptor_of(CreateFileW(strcmp(path, "/dev/null") == 0 ? L"NUL" : wide_text(path),
                                     access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                     NULL, disposition, FILE_FLAG_BACKUP_SEMANTICS, NULL),
                         !(flags & O_CLOEXEC));
}

int posix_close(int fd)
{
    bool closed = (is_socket(fd) && closesocket(sley__socket_of(fd)) == 0) ||
                  CloseHandle(sley__handle_of(fd));
    if (closed && fd <= STDERR_FILENO)
        (void)SetStdHandle(STD_INPUT_HANDLE - (DWORD)fd, NULL);
    return closed ? 0 : failure();
}

ssize_t posix_read(int fd, void *buffer, size_t capacity)
{
    DWORD count = 0;
    if (is_socket(fd))
        return recv(fd, buffer, capacity, 0);
    if (ReadFile(sley__handle_of(fd), buffer, (DWORD)capacity, &count, NULL))
        return count;
    return GetLastError() == ERROR_BROKEN_PIPE ? 0 : failure();
}

ssize_t posix_write(int fd, const void *data, size_t size)
{
    DWORD count = 0;
    if (is_socket(fd))
        return send(fd, data, size, 0);
    return WriteFile(sley__handle_of(fd), data, (DWORD)size, &count, NULL) ? (ssize_t)count
                                                                           : failure();
}

/* Windows moves the offset in a transfer at a place too, so it is put back. */
static ssize_t transfer_at(ssize_t (*transfer)(), int fd, const void *data, size_t size, int64_t at)
{
    int64_t before = lseek(fd, 0, SEEK_CUR);
    ssize_t count = lseek(fd, at, SEEK_SET) < 0 ? -1 : transfer(fd, data, size);
    (void)lseek(fd, before, SEEK_SET);
    return count;
}

ssize_t pread(int fd, void *buffer, size_t capacity, int64_t offset)
{
    return transfer_at(posix_read, fd, buffer, capacity, offset);
}

ssize_t pwrite(int fd, const void *data, size_t size, int64_t offset)
{
    return transfer_at(posix_write, fd, data, size, offset);
}

int64_t posix_lseek(int fd, int64_t offset, int from)
{
    LARGE_INTEGER place = {.QuadPart = offset};
    return SetFilePointerEx(sley__handle_of(fd), place, &place, (DWORD)from) ? place.QuadPart
                                                                             : failure();
}

int posix_dup(int fd)
{
    HANDLE self = GetCurrentProcess(), copy;
    WSAPROTOCOL_INFOW info;
    if (is_socket(fd) &&
        WSADuplicateSocketW(sley__socket_of(fd), GetCurrentProcessId(), &info) == 0)
        return descriptor_of((HANDLE)WSASocketW(FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO,
                                                FROM_PROTOCOL_INFO, &info, 0, WSA_FLAG_OVERLAPPED),
                             true);
    if (!DuplicateHandle(self, sley__handle_of(fd), self, &copy, 0, TRUE, DUPLICATE_SAME_ACCESS))
        return failure();
    return descriptor_of(copy, true);
}

/* The first handle belongs to the C runtime too, so that one stays open. */
int posix_dup2(int fd, int standard)
{
    int copy = dup(fd);
    if (copy < 0)
        return -1;
    if ((intptr_t)sley__handle_of(standard) != _get_osfhandle(standard))
        (void)close(standard);
    return SetStdHandle(STD_INPUT_HANDLE - (DWORD)standard, sley__handle_of(copy)) ? standard
                                                                                   : failure();
}

int posix_pipe2(int ends[2], int flags)
{
    HANDLE handles[2];
    if (!CreatePipe(&handles[0], &handles[1], NULL, 64 * 1024))
        return failure();
    for (int i = 0; i < 2; i++)
        ends[i] = descriptor_of(handles[i], !(flags & O_CLOEXEC));
    return 0;
}

int posix_fcntl(int fd, int command, ...)
{
    DWORD flags;
    if (!GetHandleInformation(sley__handle_of(fd), &flags))
        return failure();
    if (command == F_GETFD)
        return flags & HANDLE_FLAG_INHERIT ? 0 : FD_CLOEXEC;
    if (command == F_DUPFD_CLOEXEC)
        return descriptor_of(sley__handle_of(dup(fd)), false);
    if (command == F_SETFD) {
        va_list rest;
        va_start(rest, command);
        (void)descriptor_of(sley__handle_of(fd), !(va_arg(rest, int) & FD_CLOEXEC));
        va_end(rest);
    }
    errno = EINVAL;
    return command == F_SETFD || command == F_GETFL ? 0 : -1;
}

static int poll_pipe(struct pollfd *entry, int timeout_ms)
{
    for (ULONGLONG start = GetTickCount64();; Sleep(1)) {
        DWORD count = 0;
        bool is_open = PeekNamedPipe(sley__handle_of((int)entry->fd), NULL, 0, NULL, &count, NULL);
        entry->revents = (short)(!is_open ? POLLHUP : count != 0 ? entry->events & POLLIN : 0);
        if (entry->revents || (timeout_ms >= 0 && GetTickCount64() - start >= (DWORD)timeout_ms))
            return entry->revents != 0;
    }
}

/* WSAPoll() refuses the events that it reports unasked. */
int posix_poll(struct pollfd *entry, unsigned count, int timeout_ms)
{
    if (count == 0) {
        Sleep((DWORD)timeout_ms);
        return 0;
    }
    if (!is_socket((int)entry->fd))
        return poll_pipe(entry, timeout_ms);
    WSAPOLLFD query = {sley__socket_of((int)entry->fd), entry->events & (POLLRDNORM | POLLOUT), 0};
    int result = posix_result(WSAPoll(&query, 1, timeout_ms));
    entry->revents = query.revents;
    return result;
}

/* ---- Sockets ---- */

static void set_blocking(int fd, bool blocks)
{
    (void)ioctlsocket(sley__socket_of(fd), (long)FIONBIO, &(u_long){!blocks});
}

static int with_flags(SOCKET socket, int flags)
{
    int fd = descriptor_of((HANDLE)socket, !(flags & SOCK_CLOEXEC));
    if (fd >= 0)
        set_blocking(fd, !(flags & SOCK_NONBLOCK));
    return fd;
}

int posix_socket(int family, int type, int protocol)
{
    return with_flags((socket)(family, type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK), protocol), type);
}

int posix_accept4(int fd, struct sockaddr *peer, socklen_t *length, int flags)
{
    return with_flags(accept(sley__socket_of(fd), peer, length), flags);
}

int posix_socketpair(int family, int type, int protocol, int ends[2])
{
    (void)family;
    struct sockaddr_in addr = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *any = (struct sockaddr *)&addr;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, protocol);
    ends[0] = socket(AF_INET, type & ~SOCK_NONBLOCK, protocol);
    ends[1] = -1;
    if (bind(listener, any, sizeof addr) == 0 && listen(listener, 1) == 0 &&
        getsockname(listener, any, &(socklen_t){sizeof addr}) == 0 &&
        connect(ends[0], any, sizeof addr) == 0)
        ends[1] = accept4(listener, NULL, NULL, type);
    set_blocking(ends[0], !(type & SOCK_NONBLOCK));
    for (int i = 0; i < 2; i++)
        (void)setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)close(listener);
    return ends[1] < 0 ? -1 : 0;
}

/* With MSG_DONTWAIT, the socket is taken to be one that blocks. */
ssize_t posix_sendto(int fd, const void *data, size_t size, int flags, const struct sockaddr *to,
                     socklen_t length)
{
    if (flags & MSG_DONTWAIT)
        set_blocking(fd, false);
    int result = posix_result(
        (sendto)(sley__socket_of(fd), data, (int)size, flags & ~MSG_DONTWAIT, to, length));
    if (flags & MSG_DONTWAIT)
        set_blocking(fd, true);
    return result;
}

ssize_t posix_recvfrom(int fd, void *buffer, size_t capacity, int flags, struct sockaddr *from,
                       socklen_t *length)
{
    if (flags & MSG_DONTWAIT &&
        WSAPoll(&(WSAPOLLFD){sley__socket_of(fd), POLLRDNORM, 0}, 1, 0) == 0) {
        errno = EAGAIN;
        return -1;
    }
    int size =
        (recvfrom)(sley__socket_of(fd), buffer, (int)capacity, flags & ~MSG_DONTWAIT, from, length);
    return size < 0 && GetLastError() == WSAEMSGSIZE ? (ssize_t)capacity : posix_result(size);
}

int posix_setsockopt(int fd, int level, int name, const void *value, socklen_t size)
{
    DWORD ms = 0;
    if (level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO)) {
        const struct timeval *limit = value;
        ms = (DWORD)(limit->tv_sec * 1000 + limit->tv_usec / 1000);
        value = &ms;
        size = sizeof ms;
    }
    return posix_result((setsockopt)(sley__socket_of(fd), level, name, value, size));
}

/* Some options that are flags fill one byte only. */
int posix_getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
    memset(value, 0, (size_t)*size);
    return posix_result((getsockopt)(sley__socket_of(fd), level, name, value, size));
}

/* ---- Paths ---- */

static struct timespec time_of(FILETIME time)
{
    int64_t steps = sley__file_time_steps(time) - SLEY__FILE_TIME_OF_1970;
    return (struct timespec){steps / 10000000, (long)(steps % 10000000 * 100)};
}

int stat(const char *path, struct stat *out)
{
    BY_HANDLE_FILE_INFORMATION info;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    check(GetFileInformationByHandle(sley__handle_of(fd), &info));
    (void)close(fd);
    mode_t file_mode = S_IFREG | (info.dwFileAttributes & FILE_ATTRIBUTE_READONLY ? 0444 : 0666);
    *out = (struct stat){
        .st_mode = info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? S_IFDIR | 0777 : file_mode,
        .st_dev = info.dwVolumeSerialNumber,
        .st_ino = (uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow,
        .st_nlink = info.nNumberOfLinks,
        .st_size = (int64_t)info.nFileSizeHigh << 32 | info.nFileSizeLow,
        .st_atim = time_of(info.ftLastAccessTime),
        .st_mtim = time_of(info.ftLastWriteTime),
    };
    return 0;
}

/* ---- The environment and strings ---- */

/* An empty value removes the variable. */
int setenv(const char *name, const char *value, int overwrite)
{
    return (!overwrite && getenv(name)) || _wputenv_s(wide_text(name), wide_text(value)) == 0 ? 0
                                                                                              : -1;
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
