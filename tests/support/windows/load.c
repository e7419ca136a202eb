/* The crowd of sockets and the stalls of harness/load.c. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <stdatomic.h>

/* Two polls of one socket would get each other's events, so each member is a socket of its own. */
enum { CROWD = 200 };
static SOCKET members[CROWD], sender;
static struct sockaddr_in addresses[CROWD];

size_t crowd_open(int crowd[], size_t most)
{
    assert_true(most >= CROWD);
    sender = (socket)(AF_INET, SOCK_DGRAM, 0);
    for (size_t i = 0; i < CROWD; i++) {
        struct sockaddr *address = (struct sockaddr *)&addresses[i];
        int size = sizeof addresses[i];
        addresses[i].sin_family = AF_INET;
        addresses[i].sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        members[i] = (socket)(AF_INET, SOCK_DGRAM, 0);
        check((bind)(members[i], address, size) == 0 &&
              (getsockname)(members[i], address, &size) == 0);
        check_equal(ioctlsocket(members[i], FIONBIO, &(u_long){1}), 0);
        crowd[i] = (int)members[i];
    }
    return CROWD;
}

void crowd_wake(void)
{
    for (size_t i = 0; i < CROWD; i++)
        check_equal(
            (sendto)(sender, "x", 1, 0, (struct sockaddr *)&addresses[i], sizeof *addresses), 1);
}

void crowd_calm(void)
{
    for (size_t i = 0; i < CROWD; i++)
        (void)(recv)(members[i], &(char){0}, 1, 0);
}

static _Atomic(sley_ns) next_stall = SLEY_FOREVER;

static DWORD WINAPI stall(void *thread)
{
    for (;; Sleep(10)) {
        sley_ns due = next_stall;
        if (system_now() >= due &&
            atomic_compare_exchange_strong(&next_stall, &due, due + SLEY_MS(STALL_PERIOD_MS))) {
            SuspendThread(thread);
            Sleep(STALL_MS);
            ResumeThread(thread);
        }
    }
}

void stalls_prepare(void)
{
    HANDLE self = OpenThread(THREAD_SUSPEND_RESUME, FALSE, GetCurrentThreadId());
    check(self && CloseHandle(CreateThread(NULL, 0, stall, self, 0, NULL)));
}

void stalls_set(long first_ms)
{
    next_stall = first_ms ? system_now() + SLEY_MS(first_ms) : SLEY_FOREVER;
}
