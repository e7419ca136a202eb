/* Catches Ctrl-C as SIGINT, and Ctrl-Break and the console's closing as SIGTERM. Windows calls the
 * handler on a new thread. The C runtime's raise() is caught too. */
#include "platform/io/signal.h"

#include "platform/windows/io/descriptor.h"

#include <sley/library.h>

static const int catchable[] = {SIGINT, SIGTERM};

static struct {
    SRWLOCK lock;
    sley__list catchers;
    bool has_handler;
    size_t wanted[SLEY__LAST_SIGNAL]; /* By how many catchers. */
    void (*earlier[SLEY__LAST_SIGNAL])(int signo);
} process;

static uint64_t bit_of(int signo) { return UINT64_C(1) << (signo - 1); }

/* ---- Arrivals ---- */

static void on_raise(int signo);

static bool deliver(int signo)
{
    AcquireSRWLockExclusive(&process.lock);
    bool caught = process.wanted[signo - 1] != 0;
    if (caught) /* The C runtime forgets a handler as it calls it. */
        (void)signal(signo, on_raise);
    sley__list_for_each (link, &process.catchers) {
        sley__catcher *catcher = sley__container_of(link, sley__catcher, link);
        if (catcher->signals & bit_of(signo)) {
            catcher->held[signo - 1]++;
            SetEvent(sley__handle_of(catcher->handle));
        }
    }
    ReleaseSRWLockExclusive(&process.lock);
    return caught;
}

/* If the last catcher has just stopped, this arrival belongs to the earlier action. */
static void on_raise(int signo)
{
    if (!deliver(signo))
        (void)raise(signo);
}

static BOOL WINAPI on_console_event(DWORD event)
{
    if (event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT)
        return deliver(event == CTRL_C_EVENT ? SIGINT : SIGTERM);
    /* The process would end as this returns. So it stays, and the program has the 5 s that Windows
     * allows to end by itself. */
    if (event == CTRL_CLOSE_EVENT && deliver(SIGTERM))
        Sleep(INFINITE);
    return FALSE;
}

/* ---- Catchers ---- */

static bool can_never_be_caught(int signo)
{
    return signo < 1 || signo > SLEY__LAST_SIGNAL || signo == SIGKILL || signo == SIGSEGV ||
           signo == SIGFPE || signo == SIGILL;
}

int sley__signal_mask(uint64_t *out, const int signos[], size_t count)
{
    *out = 0;
    for (size_t i = 0; i < count; i++) {
        int signo = signos[i];
        if (signo != SIGINT && signo != SIGTERM) {
            sley_log("cannot wait for signal %d: Windows has only SIGINT and SIGTERM", signo);
            return can_never_be_caught(signo) ? -EINVAL : -ENOTSUP;
        }
        *out |= bit_of(signo);
    }
    return 0;
}

/* Under the lock. The handler stays for good, because removing it waits for calls under way. */
static int register_catcher(sley__catcher *catcher)
{
    if (!process.has_handler && !(process.has_handler = SetConsoleCtrlHandler(on_console_event, 1)))
        return sley__last_error();
    sley__list_push(&process.catchers, &catcher->link);
    for (size_t i = 0; i < ARRAYSIZE(catchable); i++) {
        int signo = catchable[i];
        if (catcher->signals & bit_of(signo) && process.wanted[signo - 1]++ == 0)
            process.earlier[signo - 1] = signal(signo, on_raise);
    }
    return 0;
}

static int start(sley__catcher *catcher, const int signos[], size_t count)
{
    uint64_t signals;
    int status = sley__signal_mask(&signals, signos, count);
    int handle = status < 0 ? status : sley__own_handle(CreateEventW(NULL, TRUE, FALSE, NULL));
    if (handle < 0)
        return handle;
    *catcher = (sley__catcher){.signals = signals, .handle = handle};
    AcquireSRWLockExclusive(&process.lock);
    status = register_catcher(catcher);
    ReleaseSRWLockExclusive(&process.lock);
    if (status < 0)
        sley__close_handle(handle);
    return status < 0 ? status : handle;
}

static void stop(sley__catcher *catcher)
{
    AcquireSRWLockExclusive(&process.lock);
    for (size_t i = 0; i < ARRAYSIZE(catchable); i++) {
        int signo = catchable[i];
        if (catcher->signals & bit_of(signo) && --process.wanted[signo - 1] == 0)
            (void)signal(signo, process.earlier[signo - 1]);
    }
    if (catcher->signals)
        sley__list_remove(&process.catchers, &catcher->link);
    catcher->signals = 0;
    ReleaseSRWLockExclusive(&process.lock);
}

/* An arrival is counted and then signalled. So one whose signal is cleared here is found by the
 * second look. */
static int take(sley__catcher *catcher)
{
    int signo = sley__catcher_take_held(catcher);
    if (signo > 0)
        return signo;
    ResetEvent(sley__handle_of(catcher->handle));
    return sley__catcher_take_held(catcher);
}

static bool wait_for_arrival(sley__catcher *catcher)
{
    while (take(catcher) < 0)
        if (WaitForSingleObject(sley__handle_of(catcher->handle), INFINITE) == WAIT_FAILED)
            return false;
    while (sley__catcher_take_held(catcher) > 0)
        continue;
    return true;
}

const sley__signals sley__host_signals = {
    .start = start, .stop = stop, .take = take, .wait = wait_for_arrival};
