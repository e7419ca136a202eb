/* What the system knows of this process and its threads. */
#include "platform/host/self.h"

#include "platform/host/symbols.h"
#include "platform/windows/host/shown_name.h"

#include <stdlib.h>
#include <wchar.h>
#include <winternl.h>

int sley__process_id(void) { return (int)GetCurrentProcessId(); }

static BOOL CALLBACK find_name(INIT_ONCE *once, void *place, void **unused)
{
    (void)once, (void)unused;
    sley__locate_code((uintptr_t)GetModuleHandleW(NULL), place);
    return TRUE;
}

const char *sley__process_name(void)
{
    static INIT_ONCE once;
    static sley__code_place program;
    InitOnceExecuteOnce(&once, find_name, &program, NULL);
    return program.module;
}

/* getenv() would give the text in the user's code page. The copy is never freed. */
const char *sley__trusted_variable(const char *name)
{
    wchar_t *wide_name;
    if (sley__widen(&wide_name, name) < 0)
        return NULL;
    const wchar_t *wide = _wgetenv(wide_name);
    free(wide_name);
    char *value = NULL;
    if (wide)
        (void)sley__narrow(&value, wide, wcslen(wide));
    return value;
}

bool sley__read_memory(void *to, const void *from, size_t size)
{
    return ReadProcessMemory(GetCurrentProcess(), from, to, size, NULL);
}

int sley__thread_id(void) { return (int)GetCurrentThreadId(); }

const char *sley__thread_name(int id, char text[SLEY__THREAD_NAME_SIZE])
{
    *text = '\0';
    HANDLE thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, (DWORD)id);
    if (!thread)
        return text;
    wchar_t *wide;
    if (SUCCEEDED(GetThreadDescription(thread, &wide))) {
        sley__narrow_to_fit(text, SLEY__THREAD_NAME_SIZE, wide);
        LocalFree(wide);
    }
    CloseHandle(thread);
    return text;
}

/* The system's own pool of threads may run the program's code, so its threads count as others. */
bool sley__thread_is_alone(int except)
{
    enum { AM_I_LAST_THREAD = 12 };
    (void)except; /* It would be the thread for dumps by signal, which Windows never has. */
    ULONG is_last = 0;
    NTSTATUS status = NtQueryInformationThread(
        GetCurrentThread(), (THREADINFOCLASS)AM_I_LAST_THREAD, &is_last, sizeof is_last, NULL);
    return status >= 0 && is_last;
}
