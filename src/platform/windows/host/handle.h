/* Converts between descriptors and Windows' handles. Only the low 32 bits of a handle matter. */
#ifndef SLEY_PLATFORM_WINDOWS_HOST_HANDLE_H
#define SLEY_PLATFORM_WINDOWS_HOST_HANDLE_H

#include <sley/base.h>

#include <winsock2.h>

#include <windows.h>

/* Descriptors 0 to 2 stand for the standard handles. A negative one gives NULL, because -1 and -2
 * would be the handles of this process and this thread. */
static inline HANDLE sley__handle_of(int fd)
{
    if (fd > 2)
        return (HANDLE)(intptr_t)fd;
    HANDLE standard = fd < 0 ? NULL : GetStdHandle(STD_INPUT_HANDLE - (DWORD)fd);
    return standard == INVALID_HANDLE_VALUE ? NULL : standard;
}

static inline SOCKET sley__socket_of(int fd) { return (SOCKET)sley__handle_of(fd); }

static inline int sley__fd_of(HANDLE handle) { return (int)(intptr_t)handle; }

#endif
