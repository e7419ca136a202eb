/* Guards a run of tests against hangs and crashes. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <stdatomic.h>
#include <stdio.h>

static _Atomic(sley_ns) deadline = SLEY_FOREVER;

static DWORD WINAPI watch(void *unused)
{
    (void)unused;
    while (system_now() < deadline)
        Sleep(500);
    static const char message[] = "watchdog: the test hangs\n";
    (void)write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

/* A child has no watchdog, so that it can be a process with one thread. It ends with its parent. */
void guard_begin(bool in_child)
{
    _fmode = _O_BINARY;
    (void)_setmode(_fileno(stdout), _O_BINARY);
    (void)_setmode(_fileno(stderr), _O_BINARY);
    (void)setvbuf(stderr, NULL, _IONBF, 0);
    SetErrorMode(SEM_NOGPFAULTERRORBOX);
    check_equal(WSAStartup(MAKEWORD(2, 2), &(WSADATA){0}), 0);
    if (!in_child)
        check(CloseHandle(CreateThread(NULL, 0, watch, NULL, 0, NULL)));
}

/* Under Wine, most calls of the system go through another process. */
void watchdog_arm(int seconds)
{
    enum { SLOWDOWN = 4 };
    deadline = seconds ? system_now() + SLEY_S(seconds) * SLOWDOWN : SLEY_FOREVER;
}

static const int crash_signals[] = {SIGSEGV, SIGILL, SIGFPE};
static void (*crash_actions[COUNT_OF(crash_signals)])(int signo);
static LPTOP_LEVEL_EXCEPTION_FILTER crash_filter;

void crash_actions_save(void)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        crash_actions[i] = signal(crash_signals[i], SIG_DFL);
    crash_filter = SetUnhandledExceptionFilter(NULL);
    crash_actions_restore();
}

void crash_actions_restore(void)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        (void)signal(crash_signals[i], crash_actions[i]);
    SetUnhandledExceptionFilter(crash_filter);
}

static void (*at_fault)(int signo);

static LONG WINAPI on_fault(EXCEPTION_POINTERS *fault)
{
    (void)fault;
    at_fault(SIGSEGV);
    return EXCEPTION_EXECUTE_HANDLER;
}

void call_at_fault(void (*fn)(int signo))
{
    at_fault = fn;
    SetUnhandledExceptionFilter(on_fault);
}

/* Without fork() the tests share a process, so one that meets the real world is skipped. */
int run_simulated(const char *program, const struct CMUnitTest tests[], size_t n)
{
    return _cmocka_run_group_tests(program, tests, n, NULL, NULL);
}

void leave_simulated_test(const void *entry)
{
    (void)entry;
    skip();
}

const char *const system_left_out = SLEY_TEST_SUPPORT "/../windows/left_out.txt";
