/* Starts threads and puts them to sleep. */
#include "platform/host/thread.h"

#include "base/compiler.h"
#include "platform/io/clock.h"
#include "platform/io/counters.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From <linux/futex.h>, which a C library need not bring. */
enum { FUTEX_WAKE_OWN = 1 | 128, FUTEX_WAIT_UNTIL_OWN = 9 | 128 };

/* These threads run the program's code. glibc gives them a stack like the first thread's, but musl
 * only 128 KiB, which is less than a task has. */
static int create(pthread_t *thread, void *(*fn)(void *), void *arg)
{
#ifdef __GLIBC__
    return pthread_create(thread, NULL, fn, arg);
#else
    enum { STACK_SIZE = 8 << 20 };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int error = pthread_create(thread, &attributes, fn, arg);
    pthread_attr_destroy(&attributes);
    return error;
#endif
}

int sley__thread_start(pthread_t *thread, const char *name, void *(*fn)(void *), void *arg)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked, earlier;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &earlier);
    int error = create(thread, fn, arg);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    if (!error)
        pthread_setname_np(*thread, name);
    return -error;
}

/* The kernel adds the thread's timer slack to a timeout, so ask for that much less. */
static sley_ns without_slack(sley_ns deadline)
{
    static SLEY__THREAD_LOCAL sley_ns slack = -1;
    if (slack < 0)
        slack = prctl(PR_GET_TIMERSLACK);
    return slack > 0 && deadline - slack > sley__clock_real() ? deadline - slack : deadline;
}

void sley__futex_wait(_Atomic uint32_t *word, uint32_t seen, sley_ns deadline)
{
    struct timespec until, *limit = NULL;
    if (deadline != SLEY_FOREVER) {
        until = sley__timespec(without_slack(deadline));
        limit = &until;
    }
    sley__io_counts.calls++;
    syscall(SYS_futex, word, FUTEX_WAIT_UNTIL_OWN, seen, limit, NULL, UINT32_MAX);
}

void sley__futex_wake(_Atomic uint32_t *word)
{
    sley__io_counts.calls++;
    syscall(SYS_futex, word, FUTEX_WAKE_OWN, 1);
}
