/* Guards a run of tests against hangs and crashes. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <setjmp.h>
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

/* Without fork() the simulated tests share a process, so one that meets the real world is skipped.
 * cmocka cannot skip from a fixture, so the fixture is left by a jump, and the test then skips. */
static const struct CMUnitTest *running;
static jmp_buf after_fixture;
static enum { SETTING_UP, SET_UP, GIVEN_UP } stage;

static int set_up_or_give_up(void **state)
{
    running = *state;
    *state = running->initial_state;
    stage = SETTING_UP;
    if (setjmp(after_fixture)) {
        stage = GIVEN_UP;
        return sley_loop_close();
    }
    int result = running->setup_func(state);
    stage = SET_UP;
    return result;
}

static void run_or_skip(void **state)
{
    if (stage == GIVEN_UP)
        skip();
    running->test_func(state);
}

static int tear_down_if_set_up(void **state)
{
    return stage == GIVEN_UP ? 0 : running->teardown_func(state);
}

int run_simulated(const char *program, const struct CMUnitTest tests[], size_t n)
{
    struct CMUnitTest *wrapped = calloc(n + 1, sizeof *wrapped);
    if (!wrapped)
        return 1;
    for (size_t i = 0; i < n; i++)
        wrapped[i] = (struct CMUnitTest){tests[i].name, run_or_skip, set_up_or_give_up,
                                         tear_down_if_set_up, (void *)&tests[i]};
    int failed = _cmocka_run_group_tests(program, wrapped, n, NULL, NULL);
    free(wrapped);
    return failed;
}

void leave_simulated_test(const void *entry)
{
    (void)entry;
    if (stage == SETTING_UP)
        longjmp(after_fixture, 1);
    skip();
}

const char *const system_left_out = SLEY_TEST_SUPPORT "/../windows/left_out.txt";
