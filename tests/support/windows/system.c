/* Asks Windows directly for clocks and what this process holds. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include "platform/windows/host/handle.h"

#include <psapi.h>
#include <stdatomic.h>
#include <tlhelp32.h>
#include <wchar.h>

sley_ns system_now(void)
{
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return (sley_ns)((long double)now.QuadPart * SLEY_S(1) / rate.QuadPart);
}

static sley_ns from_file_time(FILETIME time)
{
    return ((sley_ns)time.dwHighDateTime << 32 | time.dwLowDateTime) * 100;
}

sley_ns process_cpu_time(void)
{
    load_stop();
    FILETIME created, exited, kernel, user;
    check(GetProcessTimes(GetCurrentProcess(), &created, &exited, &kernel, &user));
    return from_file_time(kernel) + from_file_time(user);
}

void system_sleep(sley_ns duration)
{
    for (sley_ns end = system_now() + duration; duration > 0; duration = end - system_now())
        Sleep((DWORD)((duration - 1) / SLEY_MS(1) + 1));
}

/* Windows opens handles of its own accord, so only those that sley records as its own are counted.
 * The linker leads its two calls here. Handles are multiples of four, and simulated descriptors lie
 * beyond the table. */
static atomic_bool owned[1 << 20];
static atomic_size_t owned_count;

int __wrap_sley__fd_own(int fd)
{
    if ((size_t)fd / 4 < COUNT_OF(owned) && !atomic_exchange(&owned[fd / 4], true))
        owned_count++;
    return fd;
}

void __wrap_sley__fd_disown(int fd)
{
    if ((size_t)fd / 4 < COUNT_OF(owned) && atomic_exchange(&owned[fd / 4], false))
        owned_count--;
}

size_t open_descriptor_count(void) { return owned_count; }

static bool is_sleys(DWORD id)
{
    HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION | SYNCHRONIZE, FALSE, id);
    if (!thread)
        return false;
    wchar_t *name = NULL;
    bool named = SUCCEEDED(GetThreadDescription(thread, &name)) && wcsncmp(name, L"sley", 4) == 0;
    bool running = WaitForSingleObject(thread, 0) == WAIT_TIMEOUT;
    LocalFree(name);
    CloseHandle(thread);
    return named && running;
}

/* Windows also starts threads of its own accord, so these are the first thread and sley's. */
size_t thread_count(void)
{
    size_t count = 1;
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 thread = {.dwSize = sizeof thread};
    for (bool more = check(Thread32First(snapshot, &thread)); more;
         more = Thread32Next(snapshot, &thread))
        count +=
            thread.th32OwnerProcessID == GetCurrentProcessId() && is_sleys(thread.th32ThreadID);
    CloseHandle(snapshot);
    return count;
}

size_t resident_bytes(void)
{
    load_stop();
    PROCESS_MEMORY_COUNTERS counters = {0};
    check(GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters));
    return counters.WorkingSetSize;
}

size_t address_space_bytes(void)
{
    size_t bytes = 0;
    MEMORY_BASIC_INFORMATION region;
    for (const char *at = NULL; VirtualQuery(at, &region, sizeof region); at += region.RegionSize)
        if (region.State == MEM_COMMIT || (region.State == MEM_RESERVE && region.AllocationBase))
            bytes += region.RegionSize;
    return bytes;
}

int temporary_file(void)
{
    wchar_t folder[MAX_PATH], path[MAX_PATH];
    check(GetTempPathW(MAX_PATH, folder) && GetTempFileNameW(folder, L"sley", 0, path));
    return sley__fd_of(CreateFileW(path, GENERIC_READ | GENERIC_WRITE,
                                   FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                                   CREATE_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, NULL));
}
