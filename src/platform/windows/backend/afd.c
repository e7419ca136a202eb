/* Polls a socket through AFD, the driver behind Winsock. */
#include "platform/windows/backend/afd.h"

#include "platform/io/counters.h"
#include "platform/windows/host/error.h"
#include "platform/windows/io/file_time.h"
#include "platform/windows/io/socket.h"

#include <sley/watch.h>

#include <mswsock.h>

enum { IOCTL_AFD_POLL = 0x12024 };
#define CANCELLED ((NTSTATUS)0xC0000120)

enum {
    AFD_RECEIVE = 0x1,
    AFD_RECEIVE_URGENT = 0x2,
    AFD_SEND = 0x4,
    AFD_DISCONNECT = 0x8, /* The peer has ended its output. */
    AFD_ABORT = 0x10,
    AFD_LOCAL_CLOSE = 0x20,
    AFD_ACCEPT = 0x80,
    AFD_CONNECT_FAIL = 0x100,
};

/* What each of the driver's events means to a poll. */
static const struct {
    ULONG afd;
    int events;
} meanings[] = {
    {AFD_RECEIVE | AFD_ACCEPT, POLLIN},
    {AFD_RECEIVE_URGENT, POLLPRI},
    {AFD_SEND, POLLOUT},
    {AFD_DISCONNECT, POLLIN | POLLRDHUP},
    {AFD_ABORT | AFD_CONNECT_FAIL, POLLIN | POLLOUT | POLLRDHUP | POLLERR | POLLHUP},
};

int sley__afd_open(HANDLE *out, HANDLE port, ULONG_PTR key)
{
    static wchar_t path[] = L"\\Device\\Afd\\sley"; /* Any name below the device will do. */
    UNICODE_STRING name = {sizeof path - sizeof *path, sizeof path, path};
    OBJECT_ATTRIBUTES attributes = {.Length = sizeof attributes, .ObjectName = &name};
    IO_STATUS_BLOCK result;
    HANDLE afd;
    NTSTATUS status = NtCreateFile(&afd, SYNCHRONIZE, &attributes, &result, NULL, 0,
                                   FILE_SHARE_READ | FILE_SHARE_WRITE, FILE_OPEN, 0, NULL, 0);
    if (status < 0)
        return sley__errno_of_status(status);
    if (!CreateIoCompletionPort(afd, port, key, 0)) {
        int error = sley__last_error();
        CloseHandle(afd);
        return error;
    }
    (void)SetFileCompletionNotificationModes(afd, FILE_SKIP_SET_EVENT_ON_HANDLE);
    *out = afd;
    return 0;
}

static bool ask_for_socket(SOCKET *out, SOCKET socket, DWORD question)
{
    DWORD size;
    sley__tls.counters.calls++;
    return WSAIoctl(socket, question, NULL, 0, out, sizeof *out, &size, NULL, NULL) == 0;
}

/* Some providers refuse the first question, although they must not. The others then lead one layer
 * down, where it is asked again. */
int sley__afd_base_socket(SOCKET *out, SOCKET socket)
{
    static const DWORD detours[] = {SIO_BSP_HANDLE_POLL, SIO_BSP_HANDLE_SELECT, SIO_BSP_HANDLE};
    for (int layer = 0; layer < MAX_PROTOCOL_CHAIN; layer++) {
        if (ask_for_socket(out, socket, SIO_BASE_HANDLE))
            return 0;
        int error = sley__last_error();
        SOCKET below = socket;
        for (size_t i = 0; i < ARRAYSIZE(detours) && below == socket; i++)
            if (!ask_for_socket(&below, socket, detours[i]))
                below = socket;
        if (below == socket)
            return error;
        socket = below;
    }
    return -ELOOP;
}

/* Wine 10 stops watching a connected UDP socket for good once an ICMP error has reached it, and
 * keeps that error. It still looks at the socket as each poll starts, so those polls are short. */
static int64_t timeout_for(sley__afd_poll *poll, SOCKET base)
{
    if (!poll->socket_type && sley__is_under_wine())
        poll->socket_type = sley__getsockopt((int)base, SOL_SOCKET, SO_TYPE);
    bool is_unwatched =
        poll->socket_type == SOCK_DGRAM && sley__getsockopt((int)base, SOL_SOCKET, SO_ERROR) > 0;
    return is_unwatched ? -SLEY_MS(5) / SLEY__FILE_TIME_NS : INT64_MAX;
}

int sley__afd_start(sley__afd_poll *poll, HANDLE afd, SOCKET base, int events)
{
    int64_t timeout = timeout_for(poll, base);
    *poll = (sley__afd_poll){.status.Status = (NTSTATUS)STATUS_PENDING,
                             .query = {.timeout.QuadPart = timeout,
                                       .count = 1,
                                       .socket = (HANDLE)base,
                                       .events = AFD_LOCAL_CLOSE},
                             .socket_type = poll->socket_type};
    for (size_t i = 0; i < ARRAYSIZE(meanings); i++)
        if (meanings[i].events & (events | POLLERR))
            poll->query.events |= meanings[i].afd;
    sley__tls.counters.calls++;
    NTSTATUS status =
        NtDeviceIoControlFile(afd, NULL, NULL, poll, &poll->status, IOCTL_AFD_POLL, &poll->query,
                              sizeof poll->query, &poll->query, sizeof poll->query);
    return status < 0 ? sley__errno_of_status(status) : 0;
}

void sley__afd_cancel(sley__afd_poll *poll, HANDLE afd)
{
    sley__tls.counters.calls++;
    (void)CancelIoEx(afd, (OVERLAPPED *)&poll->status);
}

int sley__afd_result(const sley__afd_poll *poll)
{
    if (poll->status.Status < 0)
        return poll->status.Status == CANCELLED ? 0 : sley__errno_of_status(poll->status.Status);
    ULONG found = poll->query.count == 0 ? 0 : poll->query.events;
    int events = 0;
    for (size_t i = 0; i < ARRAYSIZE(meanings); i++)
        if (found & meanings[i].afd)
            events |= meanings[i].events;
    return found & AFD_LOCAL_CLOSE ? -EBADF : events;
}
