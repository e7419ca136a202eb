/* Starts threads and puts them to sleep. */
#include "platform/host/thread.h"

#include "platform/host/thread_state.h"
#include "platform/windows/host/text.h"
#include "platform/windows/host/thread_key.h"

#include <process.h>
#include <stdlib.h>

/* These threads run the program's code, so they get as much stack as they would on Linux. */
enum { STACK_SIZE = 8 << 20 };

static void set_name(HANDLE thread, const char *name)
{
    wchar_t *wide;
    if (sley__widen(&wide, name) < 0)
        return;
    (void)SetThreadDescription(thread, wide);
    free(wide);
}

/* The creator names the thread too, so that it has a name from the start. Wine passes a name on to
 * Linux only once the thread runs. */
static unsigned __stdcall run(void *arg)
{
    sley__thread_main main = *(sley__thread_main *)arg;
    free(arg);
    set_name(GetCurrentThread(), main.name);
    main.run(main.arg);
    sley__thread_keys_finish();
    return 0;
}

static int start(sley__thread *out, const sley__thread_main *main)
{
    sley__thread_main *copy = malloc(sizeof *copy);
    if (!copy)
        return -ENOMEM;
    *copy = *main;
    uintptr_t started =
        _beginthreadex(NULL, STACK_SIZE, run, copy, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    HANDLE thread = (HANDLE)started; /* NOLINT(*-int-to-ptr) */
    if (!thread) {
        free(copy);
        return -EAGAIN;
    }
    set_name(thread, main->name);
    if (out)
        *out = (sley__thread){&sley__host_threads, .host = thread};
    else
        CloseHandle(thread);
    return 0;
}

static void detach(sley__thread thread) { CloseHandle(thread.host); }

static void join(sley__thread thread)
{
    WaitForSingleObject(thread.host, INFINITE);
    detach(thread);
}

typedef UINT WINAPI period_call(UINT period_ms);

/* kernel32 has had these calls since Windows 8, which spares loading winmm. Wine's lacks them, and
 * has no use for them. */
static void request_period(const char *name)
{
    period_call *call =
        (period_call *)(void (*)(void))GetProcAddress(GetModuleHandleW(L"kernel32"), name);
    if (call)
        (void)call(1);
}

/* A timeout counts ticks of 15.6 ms. So a long wait returns early, as any wait may, and ticks of
 * 1 ms are asked for only during a short one. */
static void wait_on_word(_Atomic uint32_t *word, uint32_t seen, sley_ns deadline)
{
    enum { TICK_MS = 16 };
    DWORD limit_ms = INFINITE;
    if (deadline != SLEY_FOREVER) {
        sley_ns now = sley__clock_real();
        sley_ns left_ms = deadline > now ? (deadline - now - 1) / SLEY_MS(1) + 1 : 0;
        limit_ms = left_ms < INFINITE ? (DWORD)left_ms : INFINITE - 1;
    }
    bool is_short = limit_ms <= 2 * TICK_MS;
    if (is_short)
        request_period("timeBeginPeriod");
    else if (limit_ms != INFINITE)
        limit_ms -= TICK_MS;
    sley__tls.counters.calls++;
    WaitOnAddress((void *)word, &seen, sizeof seen, limit_ms);
    if (is_short)
        request_period("timeEndPeriod");
}

static void wake_on_word(_Atomic uint32_t *word, int count)
{
    sley__tls.counters.calls++;
    if (count == 1)
        WakeByAddressSingle((void *)word);
    else
        WakeByAddressAll((void *)word);
}

const sley__threads sley__host_threads = {.start = start,
                                          .join = join,
                                          .detach = detach,
                                          .wait = wait_on_word,
                                          .wake = wake_on_word,
                                          .cpus = sley__usable_cpus,
                                          .id = sley__thread_id,
                                          .name = sley__thread_name};

void sley__thread_yield(bool nap)
{
    if (nap)
        Sleep(1);
    else
        SwitchToThread();
}

int sley__usable_cpus(void)
{
    GROUP_AFFINITY affinity;
    if (!GetThreadGroupAffinity(GetCurrentThread(), &affinity) || !affinity.Mask)
        return 1;
    return __builtin_popcountll(affinity.Mask);
}

sley_ns sley__clock_real(void)
{
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return SLEY_S(now.QuadPart / rate.QuadPart) +
           SLEY_S(now.QuadPart % rate.QuadPart) / rate.QuadPart;
}
