/* Windows' calls on a handle of any kind. */
#include "platform/windows/io/descriptor.h"

#include "platform/windows/backend/handle_waits.h"
#include "platform/windows/io/handle_kind.h"
#include "platform/windows/io/pipe_end.h"
#include "platform/windows/io/socket.h"

#include <winternl.h>

int sley__own_handle(HANDLE handle)
{
    if (handle && handle != INVALID_HANDLE_VALUE)
        return sley__fd_own(sley__fd_of(handle));
    sley__tls.counters.calls++;
    return sley__last_error();
}

void sley__close_handle(int fd)
{
    sley__fd_disown(fd);
    sley__tls.counters.calls++;
    CloseHandle(sley__handle_of(fd));
}

static void close_fd(int fd)
{
    if (sley__pipe_end_close(fd))
        return;
    if (!sley__is_socket(fd)) {
        sley__close_handle(fd);
        return;
    }
    sley__fd_disown(fd);
    (void)sley__winsock_call(closesocket(sley__socket_of(fd)));
}

/* Windows ignores the two lowest bits of a handle, but no descriptor has them set. */
static bool is_open(int fd)
{
    return (sley__fd_is_standard(fd) || fd % 4 == 0) &&
           GetHandleInformation(sley__handle_of(fd), &(DWORD){0});
}

static int events_of(int fd, int events)
{
    sley__pipe_end *end = sley__pipe_end_find(fd);
    if (!end)
        return sley__socket_events(fd, events);
    int found = sley__pipe_end_events(end, events);
    sley__pipe_end_unref(end);
    return found;
}

/* All zeros on failure. */
static PUBLIC_OBJECT_BASIC_INFORMATION object_of(HANDLE handle)
{
    PUBLIC_OBJECT_BASIC_INFORMATION info;
    NTSTATUS status = NtQueryObject(handle, ObjectBasicInformation, &info, sizeof info, NULL);
    return status < 0 ? (PUBLIC_OBJECT_BASIC_INFORMATION){0} : info;
}

ACCESS_MASK sley__access_of(HANDLE handle) { return object_of(handle).GrantedAccess; }

bool sley__has_one_direction(HANDLE handle)
{
    ACCESS_MASK access = sley__access_of(handle) & (FILE_READ_DATA | FILE_WRITE_DATA);
    return access == FILE_READ_DATA || access == FILE_WRITE_DATA;
}

bool sley__is_last_handle(int fd) { return object_of(sley__handle_of(fd)).HandleCount == 1; }

bool sley__is_directory(HANDLE handle)
{
    FILE_STANDARD_INFO info;
    return GetFileInformationByHandleEx(handle, FileStandardInfo, &info, sizeof info) &&
           info.Directory;
}

static int examine(int fd, sley__fd_info *out)
{
    HANDLE handle = sley__handle_of(fd);
    DWORD type = is_open(fd) ? GetFileType(handle) : FILE_TYPE_UNKNOWN;
    if (type == FILE_TYPE_UNKNOWN)
        return -EBADF;
    if (type == FILE_TYPE_DISK && sley__is_directory(handle))
        return -EISDIR;
    ACCESS_MASK access = sley__access_of(handle);
    *out = (sley__fd_info){.type = SLEY__FD_FILE,
                           .readable = access & FILE_READ_DATA,
                           .writable = access & (FILE_WRITE_DATA | FILE_APPEND_DATA)};
    if (type == FILE_TYPE_PIPE) {
        out->type = sley__is_foreign_socket(fd) ? SLEY__FD_SOCKET : SLEY__FD_PIPE;
    } else if (type == FILE_TYPE_CHAR && GetConsoleMode(handle, &(DWORD){0})) {
        out->type = SLEY__FD_TERMINAL;
        out->readable = GetNumberOfConsoleInputEvents(handle, &(DWORD){0});
        out->writable = !out->readable;
    }
    return 0;
}

/* A pipe has its record by then. */
static void stop_blocking(int fd)
{
    if (!sley__is_pipe_end(fd) && sley__is_socket(fd))
        (void)sley__socket_prepare(fd);
}

static HANDLE duplicate_socket(SOCKET socket)
{
    WSAPROTOCOL_INFOW info;
    if (WSADuplicateSocketW(socket, GetCurrentProcessId(), &info) != 0)
        return NULL;
    return (HANDLE)WSASocketW(FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, FROM_PROTOCOL_INFO, &info, 0,
                              WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
}

/* Winsock has no call that skips the wait just once, so even a standard socket changes its mode. */
static int duplicate(int fd)
{
    HANDLE self = GetCurrentProcess(), copy = NULL;
    bool is_socket = sley__is_foreign_socket(fd);
    if (is_socket)
        copy = duplicate_socket(sley__socket_of(fd));
    else
        (void)DuplicateHandle(self, sley__handle_of(fd), self, &copy, 0, 0, DUPLICATE_SAME_ACCESS);
    int own = sley__own_handle(copy);
    if (own >= 0 && is_socket)
        (void)sley__socket_prepare(own);
    return own;
}

static void take_over(int fd)
{
    if (SetHandleInformation(sley__handle_of(fd), HANDLE_FLAG_INHERIT, 0))
        stop_blocking(sley__fd_own(fd));
}

/* Each handle is a process, or an event that is reset by hand. */
static int await_handle(sley__backend *backend, sley__request *request, int handle,
                        sley__done_fn *done)
{
    return sley__backend_poll(backend, request, handle, SLEY__POLL_SIGNALLED, done);
}

const sley__descriptors sley__host_descriptors = {
    .close = close_fd,
    .is_open = is_open,
    .events = events_of,
    .examine = examine,
    .duplicate = duplicate,
    .take_over = take_over,
    .stop_blocking = stop_blocking,
    .await_handle = await_handle,
    .prepare_exit = sley__pipe_ends_finish_writes,
};
