/* Starts threads and puts them to sleep. */
#include "platform/host/thread.h"

#include "platform/host/fork.h"
#include "platform/host/thread_state.h"
#include "platform/linux/host/timespec.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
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

static int start(sley__thread *out, const sley__thread_main *main)
{
    /* Faults must reach the thread that makes them, and so must a profiler's samples. */
    static const int unblocked[] = {SIGSEGV, SIGBUS, SIGFPE,  SIGILL,
                                    SIGTRAP, SIGSYS, SIGPROF, SIGVTALRM};
    sigset_t blocked, earlier;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof unblocked / sizeof *unblocked; i++)
        sigdelset(&blocked, unblocked[i]);
    pthread_t thread;
    pthread_sigmask(SIG_SETMASK, &blocked, &earlier);
    int error = create(&thread, main->run, main->arg);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    if (error)
        return -error;
    pthread_setname_np(thread, main->name);
    if (out)
        *out = (sley__thread){&sley__host_threads, .host = thread};
    else
        pthread_detach(thread);
    return 0;
}

static void join(sley__thread thread) { pthread_join(thread.host, NULL); }
static void detach(sley__thread thread) { pthread_detach(thread.host); }

static pthread_key_t slack_key; /* Holds the thread's timer slack in nanoseconds, plus one. */

__attribute__((constructor(101))) static void make_thread_key(void)
{
    pthread_key_create(&slack_key, NULL);
}

/* The kernel adds the thread's timer slack to a timeout, so ask for that much less. */
static sley_ns without_slack(sley_ns deadline)
{
    sley_ns slack = (intptr_t)pthread_getspecific(slack_key) - 1;
    if (slack < 0) {
        slack = prctl(PR_GET_TIMERSLACK);
        pthread_setspecific(slack_key, (void *)(intptr_t)(slack + 1)); /* NOLINT(*-int-to-ptr) */
    }
    return slack > 0 && deadline - slack > sley__clock_real() ? deadline - slack : deadline;
}

static void futex_wait(_Atomic uint32_t *word, uint32_t seen, sley_ns deadline)
{
    struct timespec until, *limit = NULL;
    if (deadline != SLEY_FOREVER) {
        until = sley__timespec(without_slack(deadline));
        limit = &until;
    }
    sley__tls.counters.calls++;
    syscall(SYS_futex, word, FUTEX_WAIT_UNTIL_OWN, seen, limit, NULL, UINT32_MAX);
}

static void futex_wake(_Atomic uint32_t *word, int count)
{
    sley__tls.counters.calls++;
    syscall(SYS_futex, word, FUTEX_WAKE_OWN, count);
}

const sley__threads sley__host_threads = {.start = start,
                                          .join = join,
                                          .detach = detach,
                                          .wait = futex_wait,
                                          .wake = futex_wake,
                                          .cpus = sley__usable_cpus,
                                          .id = sley__thread_id,
                                          .name = sley__thread_name};

void sley__thread_yield(bool nap)
{
    if (nap)
        nanosleep(&(struct timespec){.tv_nsec = SLEY_US(50)}, NULL);
    else
        sched_yield();
}

sley_ns sley__clock_real(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return SLEY_S(now.tv_sec) + now.tv_nsec;
}

void sley__thread_key_create(sley__thread_key *key, void (*at_thread_end)(void *value))
{
    pthread_key_create(key, at_thread_end);
}

void *sley__thread_key_get(sley__thread_key key) { return pthread_getspecific(key); }

int sley__thread_key_set(sley__thread_key key, const void *value)
{
    return -pthread_setspecific(key, value);
}

void sley__at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    (void)pthread_atfork(before, in_parent, in_child);
}
