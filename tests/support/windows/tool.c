/* What the tool and its tests ask of Windows. */
#include "support/tool.h"

#include <string.h>
#include <tlhelp32.h>

static char *narrow(const wchar_t *text)
{
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *result = malloc((size_t)size);
    check(WideCharToMultiByte(CP_UTF8, 0, text, -1, result, size, NULL, NULL) > 0);
    return result;
}

const char *own_program(void)
{
    static const char *program;
    wchar_t path[1024];
    if (!program && check(GetModuleFileNameW(NULL, path, COUNT_OF(path)) > 0))
        program = narrow(path);
    return program;
}

/* The C runtime splits the line, as it does for a program that has wmain(). */
char **own_arguments(char **argv)
{
    int __wgetmainargs(int *count, wchar_t ***words, wchar_t ***env, int expands, int *mode);
    wchar_t **words, **env;
    check_equal(__wgetmainargs(&(int){0}, &words, &env, 0, &(int){0}), 0);
    for (int i = 0; argv[i]; i++)
        argv[i] = narrow(words[i]);
    return argv;
}

char **own_environment(void)
{
    static char *entries[1024];
    size_t count = 0;
    for (const wchar_t *at = GetEnvironmentStringsW(); *at; at += wcslen(at) + 1) {
        bool is_added = _wcsnicmp(at, L"System", 6) == 0 || wcsncmp(at, L"WINE", 4) == 0 ||
                        wcsncmp(at, L"PROCESSOR_", 10) == 0;
        if (!is_added && count + 1 < COUNT_OF(entries))
            entries[count++] = narrow(at);
    }
    return entries;
}

/* Gives 0 if it has ended. */
static uint64_t start_time_of(DWORD id)
{
    FILETIME start = {0}, unused;
    HANDLE process = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, id);
    if (process) {
        check(GetProcessTimes(process, &start, &unused, &unused, &unused));
        CloseHandle(process);
    }
    return (uint64_t)start.dwHighDateTime << 32 | start.dwLowDateTime;
}

/* Ids are reused, so an orphan that is older than this process may name it as its parent. */
static bool is_own_child(const PROCESSENTRY32W *entry)
{
    DWORD self = GetCurrentProcessId();
    return entry->th32ParentProcessID == self &&
           start_time_of(entry->th32ProcessID) >= start_time_of(self);
}

/* Gives 0 if there is none. A console's own process does not count. */
static DWORD any_child(void)
{
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    PROCESSENTRY32W entry = {.dwSize = sizeof entry};
    DWORD found = 0;
    for (BOOL more = Process32FirstW(snapshot, &entry); more;
         more = Process32NextW(snapshot, &entry))
        if (is_own_child(&entry) && _wcsicmp(entry.szExeFile, L"conhost.exe") != 0)
            found = entry.th32ProcessID;
    CloseHandle(snapshot);
    return found;
}

bool has_children(void) { return any_child() != 0; }

/* A process that cannot be opened has ended. */
void await_end_of(pid_t pid)
{
    HANDLE process = OpenProcess(SYNCHRONIZE, FALSE, pid ? (DWORD)pid : any_child());
    if (process) {
        check_equal(WaitForSingleObject(process, INFINITE), WAIT_OBJECT_0);
        CloseHandle(process);
    }
}
