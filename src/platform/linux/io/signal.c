/* Catches signals with a handler, which counts each arrival and wakes each catcher's eventfd. */
#include "platform/io/signal.h"

#include "platform/host/fork.h"
#include "platform/host/lock.h"
#include "platform/io/descriptor.h"

#include <sley/library.h>

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The handler takes the lock too, so it is only ever held with every signal blocked. */
static struct {
    sley__lock lock;
    sley__list catchers;
    size_t wanted[SLEY__LAST_SIGNAL]; /* By how many catchers. */
    struct sigaction earlier[SLEY__LAST_SIGNAL];
    sigset_t holders_mask;
} process;

static uint64_t bit_of(int signo) { return UINT64_C(1) << (signo - 1); }

static int lowest_of(uint64_t signals) { return __builtin_ctzll(signals) + 1; }

static void lock(void)
{
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask);
    sley__lock_acquire(&process.lock);
    process.holders_mask = mask;
}

static void unlock(void)
{
    sigset_t mask = process.holders_mask;
    sley__lock_release(&process.lock, 0);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void on_signal(int signo)
{
    int interrupted_errno = errno;
    bool caught = false;
    sley__lock_acquire(&process.lock);
    sley__list_for_each (link, &process.catchers) {
        sley__catcher *catcher = sley__container_of(link, sley__catcher, link);
        if (catcher->signals & bit_of(signo)) {
            catcher->held[signo - 1]++;
            (void)eventfd_write(catcher->handle, 1);
            caught = true;
        }
    }
    sley__lock_release(&process.lock, 0);
    struct sigaction now;
    /* If the last catcher has just stopped, this arrival belongs to the earlier action. */
    if (!caught && sigaction(signo, NULL, &now) == 0 && now.sa_handler != on_signal)
        (void)raise(signo);
    errno = interrupted_errno;
}

/* Under the lock. */
static void unregister(sley__catcher *catcher)
{
    for (; catcher->signals; catcher->signals &= catcher->signals - 1) {
        int signo = lowest_of(catcher->signals);
        if (--process.wanted[signo - 1] == 0)
            (void)sigaction(signo, &process.earlier[signo - 1], NULL);
    }
    sley__list_remove(&process.catchers, &catcher->link);
}

/* Under the lock. Gives 0, or the signal that was refused. */
static int register_for(sley__catcher *catcher, uint64_t signals)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    sley__list_push(&process.catchers, &catcher->link);
    for (; signals; signals &= signals - 1) {
        int signo = lowest_of(signals);
        if (!process.wanted[signo - 1] && sigaction(signo, &action, &process.earlier[signo - 1])) {
            unregister(catcher);
            return signo;
        }
        process.wanted[signo - 1]++;
        catcher->signals |= bit_of(signo);
    }
    return 0;
}

static void unlock_in_child(void)
{
    while (!sley__list_empty(&process.catchers))
        unregister(sley__container_of(process.catchers.first, sley__catcher, link));
    unlock();
}

SLEY__AT_FORK(lock, unlock, unlock_in_child)

/* Returning from the handler of a fault would only repeat it. */
static bool is_fault(int signo)
{
    return signo == SIGSEGV || signo == SIGBUS || signo == SIGFPE || signo == SIGILL;
}

static int refuse(int signo)
{
    sley_log("cannot wait for signal %d: %s", signo,
             is_fault(signo) ? "it reports a fault" : "there is no such signal to catch");
    return -EINVAL;
}

int sley__signal_mask(uint64_t *out, const int signos[], size_t count)
{
    *out = 0;
    for (size_t i = 0; i < count; i++) {
        int signo = signos[i];
        if (signo < 1 || signo > SLEY__LAST_SIGNAL || signo == SIGKILL || signo == SIGSTOP ||
            is_fault(signo))
            return refuse(signo);
        *out |= bit_of(signo);
    }
    return 0;
}

static int start(sley__catcher *catcher, const int signos[], size_t count)
{
    uint64_t signals;
    int status = sley__signal_mask(&signals, signos, count);
    if (status < 0)
        return status;
    *catcher = (sley__catcher){.handle = sley__fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))};
    if (catcher->handle < 0)
        return catcher->handle;
    lock();
    int refused = register_for(catcher, signals);
    unlock();
    if (!refused)
        return catcher->handle;
    sley__fd_close(catcher->handle);
    return refuse(refused);
}

static void stop(sley__catcher *catcher)
{
    lock();
    if (catcher->signals)
        unregister(catcher);
    unlock();
}

/* The handler counts an arrival and then writes to the eventfd. So one whose write is cleared here
 * is found by the second look. */
static int take(sley__catcher *catcher)
{
    eventfd_t arrivals;
    int signo = sley__catcher_take_held(catcher);
    return signo < 0 && eventfd_read(catcher->handle, &arrivals) == 0
               ? sley__catcher_take_held(catcher)
               : signo;
}

static bool wait_for_arrival(sley__catcher *catcher)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    for (uint64_t signals = catcher->signals; signals; signals &= signals - 1)
        sigaddset(&wanted, lowest_of(signals));
    pthread_sigmask(SIG_UNBLOCK, &wanted, NULL);
    while (take(catcher) < 0) {
        struct pollfd query = {.fd = catcher->handle, .events = POLLIN};
        if (poll(&query, 1, -1) > 0 && query.revents & POLLNVAL)
            return false;
    }
    while (sley__catcher_take_held(catcher) > 0)
        continue;
    return true;
}

const sley__signals sley__host_signals = {
    .start = start, .stop = stop, .take = take, .wait = wait_for_arrival};
