/* Stands in for Winsock's call that sends a datagram. */
#ifndef SLEY_TESTS_WINDOWS_KERNEL_SENDS_H
#define SLEY_TESTS_WINDOWS_KERNEL_SENDS_H

#include "support/staged_sends.h"

typedef int send_call(SOCKET socket, WSAMSG *message, DWORD flags, DWORD *sent, void *overlapped,
                      void *done);

/* A call into a DLL goes through a pointer of this name. */
extern send_call *__imp_WSASendMsg;
static send_call *real_send;

static int staged_send(SOCKET socket, WSAMSG *message, DWORD flags, DWORD *sent, void *overlapped,
                       void *done)
{
    if (kernel_admits(1) == 0) {
        SetLastError(WSAEWOULDBLOCK);
        return SOCKET_ERROR;
    }
    int result = real_send(socket, message, flags, sent, overlapped, done);
    kernel.calls++;
    kernel.parcels += result == 0;
    return result;
}

__attribute__((constructor)) static void stage_sends(void)
{
    (void)VirtualProtect((void *)&__imp_WSASendMsg, sizeof real_send, PAGE_READWRITE, &(DWORD){0});
    real_send = __imp_WSASendMsg;
    __imp_WSASendMsg = staged_send;
}

#endif
