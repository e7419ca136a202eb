/* Keeps SIGPIPE away from calls that have no flag for it. */
#ifndef SLEY_PLATFORM_LINUX_HOST_SIGPIPE_H
#define SLEY_PLATFORM_LINUX_HOST_SIGPIPE_H

#include <signal.h>
#include <stdbool.h>
#include <time.h>

typedef struct sley__sigpipe_guard {
    sigset_t signal;
    bool was_blocked;
    bool was_pending; /* The signal is then the program's, and stays. */
} sley__sigpipe_guard;

static inline void sley__sigpipe_block(sley__sigpipe_guard *guard)
{
    sigset_t set;
    sigemptyset(&guard->signal);
    sigaddset(&guard->signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &guard->signal, &set);
    guard->was_blocked = sigismember(&set, SIGPIPE);
    guard->was_pending = guard->was_blocked && sigpending(&set) == 0 && sigismember(&set, SIGPIPE);
}

/* Discards the signal if the call in between may have raised it. */
static inline void sley__sigpipe_restore(const sley__sigpipe_guard *guard, bool maybe_raised)
{
    if (maybe_raised && !guard->was_pending)
        (void)sigtimedwait(&guard->signal, NULL, &(struct timespec){0});
    if (!guard->was_blocked)
        pthread_sigmask(SIG_UNBLOCK, &guard->signal, NULL);
}

#endif
