/* Writes sley's own messages, dumps and traces. */
#include "platform/host/descriptor.h"
#include "platform/host/stderr.h"
#include "platform/windows/host/error.h"
#include "platform/windows/host/handle.h"

#include <stdio.h>

void sley__stderr_log(const char *line)
{
    (void)fprintf(stderr, "sley: %s\n", line);
    (void)fflush(stderr);
}

void sley__stderr_write(const char *text, size_t size)
{
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), text, (DWORD)size, &(DWORD){0}, NULL);
}

int sley__write_whole(int fd, const char *data, size_t size)
{
    enum { MOST_AT_ONCE = 1 << 20 };
    for (DWORD count; size > 0; data += count, size -= count) {
        DWORD piece = size < MOST_AT_ONCE ? (DWORD)size : MOST_AT_ONCE;
        if (!WriteFile(sley__handle_of(fd), data, piece, &count, NULL))
            return sley__last_error();
        if (count == 0) /* A pipe that does not block is full, and nothing tells when it is not. */
            Sleep(1);
    }
    return 0;
}
