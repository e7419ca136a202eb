/* The mode and the size of the process's console, of which Windows allows one. */
#include "platform/io/terminal.h"

#include "platform/windows/io/descriptor.h"

struct sley__raw_mode {
    HANDLE input; /* Its own, because a holder may have the console's output only. */
    size_t holders;
    DWORD earlier;
};

static SRWLOCK lock;
static sley__raw_mode console;

static HANDLE open_console(const wchar_t *side)
{
    return CreateFileW(side, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL,
                       OPEN_EXISTING, 0, NULL);
}

/* ---- Raw mode ---- */

/* Keys such as the arrows then give the escape sequences that they give elsewhere. */
static int make_raw(void)
{
    const DWORD cooked = ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT | ENABLE_PROCESSED_INPUT;
    console.input = open_console(L"CONIN$");
    if (console.input == INVALID_HANDLE_VALUE)
        return sley__last_error();
    if (GetConsoleMode(console.input, &console.earlier) &&
        SetConsoleMode(console.input, (console.earlier & ~cooked) | ENABLE_VIRTUAL_TERMINAL_INPUT))
        return 0;
    int error = sley__last_error();
    CloseHandle(console.input);
    return error;
}

int sley__raw_mode_enter(sley__raw_mode **out, int fd)
{
    (void)fd;
    AcquireSRWLockExclusive(&lock);
    int status = console.holders == 0 ? make_raw() : 0;
    if (status == 0) {
        console.holders++;
        *out = &console;
    }
    ReleaseSRWLockExclusive(&lock);
    return status;
}

void sley__raw_mode_leave(sley__raw_mode *mode)
{
    AcquireSRWLockExclusive(&lock);
    if (--mode->holders == 0) {
        (void)SetConsoleMode(mode->input, mode->earlier);
        CloseHandle(mode->input);
    }
    ReleaseSRWLockExclusive(&lock);
}

__attribute__((destructor(101))) static void restore_at_exit(void)
{
    AcquireSRWLockExclusive(&lock);
    if (console.holders != 0)
        (void)SetConsoleMode(console.input, console.earlier);
    ReleaseSRWLockExclusive(&lock);
}

/* ---- The window ---- */

int sley__terminal_size(int fd, int *columns, int *rows)
{
    (void)fd;
    HANDLE screen = open_console(L"CONOUT$");
    if (screen == INVALID_HANDLE_VALUE)
        return sley__last_error();
    CONSOLE_SCREEN_BUFFER_INFO info;
    int status = GetConsoleScreenBufferInfo(screen, &info) ? 0 : sley__last_error();
    CloseHandle(screen);
    if (status != 0)
        return status;
    *columns = info.srWindow.Right - info.srWindow.Left + 1;
    *rows = info.srWindow.Bottom - info.srWindow.Top + 1;
    return 0;
}
