/* Catches signals for any number of catchers, on any threads. */
#include "platform/io/signal.h"

#include "platform/host/fork.h"
#include "platform/host/lock.h"
#include "platform/io/descriptor.h"
#include "platform/sim/sim.h"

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
            (void)eventfd_write(catcher->fd, 1);
            caught = true;
        }
    }
    sley__lock_release(&process.lock, 0);
    struct sigaction now;
    if (!caught && sigaction(signo, NULL, &now) == 0 && now.sa_handler != on_signal)
        (void)raise(signo); /* The last catcher stopped just now, so it is the earlier action's. */
    errno = interrupted_errno;
}

/* Under the lock. */
static void let_go(sley__catcher *catcher)
{
    for (; catcher->signals; catcher->signals &= catcher->signals - 1) {
        int signo = lowest_of(catcher->signals);
        if (--process.wanted[signo - 1] == 0)
            (void)sigaction(signo, &process.earlier[signo - 1], NULL);
    }
    sley__list_remove(&process.catchers, &catcher->link);
}

/* Under the lock. Gives 0, or the signal that was refused. */
static int take_hold(sley__catcher *catcher, uint64_t signals)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    sley__list_push(&process.catchers, &catcher->link);
    for (; signals; signals &= signals - 1) {
        int signo = lowest_of(signals);
        if (!process.wanted[signo - 1] && sigaction(signo, &action, &process.earlier[signo - 1])) {
            let_go(catcher);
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
        let_go(sley__container_of(process.catchers.first, sley__catcher, link));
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

int sley__catcher_start(sley__catcher *catcher, const int signos[], size_t count)
{
    if (sley__simulated())
        return sley__sim_refuse("waiting for a signal");
    uint64_t signals = 0;
    for (size_t i = 0; i < count; i++) {
        if (signos[i] < 1 || signos[i] > SLEY__LAST_SIGNAL || is_fault(signos[i]))
            return refuse(signos[i]);
        signals |= bit_of(signos[i]);
    }
    *catcher = (sley__catcher){.fd = sley__fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))};
    if (catcher->fd < 0)
        return catcher->fd;
    lock();
    int refused = take_hold(catcher, signals);
    unlock();
    if (!refused)
        return catcher->fd;
    sley__fd_close(catcher->fd);
    return refuse(refused);
}

void sley__catcher_stop(sley__catcher *catcher)
{
    lock();
    if (catcher->signals)
        let_go(catcher);
    unlock();
}

int sley__catcher_take(sley__catcher *catcher)
{
    for (int i = 0; i < SLEY__LAST_SIGNAL; i++) {
        if (catcher->held[i] > 0) {
            catcher->held[i]--;
            return i + 1;
        }
    }
    return 0;
}

void sley__catcher_quieten(sley__catcher *catcher)
{
    eventfd_t arrivals;
    (void)eventfd_read(catcher->fd, &arrivals);
}

bool sley__catcher_wait(sley__catcher *catcher)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    for (uint64_t signals = catcher->signals; signals; signals &= signals - 1)
        sigaddset(&wanted, lowest_of(signals));
    pthread_sigmask(SIG_UNBLOCK, &wanted, NULL);
    while (!sley__catcher_take(catcher)) {
        struct pollfd query = {.fd = catcher->fd, .events = POLLIN};
        if (poll(&query, 1, -1) > 0 && query.revents & POLLNVAL)
            return false;
        sley__catcher_quieten(catcher);
    }
    while (sley__catcher_take(catcher)) {
    }
    return true;
}
