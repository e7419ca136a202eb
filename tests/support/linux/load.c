/* The crowd of sockets and the stalls of harness/load.c. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <stdio.h>
#include <time.h>

/* Tests keep the low numbers, and with them their own limit on descriptors. */
enum { FIRST_FD = 2048 };
enum { SMALLEST_CROWD = 1000 };

/* The crowd is duplicates of one socket, so that a single byte makes them all ready. */
static int sender, receiver;
static timer_t stall_timer;

size_t crowd_open(int crowd[], size_t most)
{
    struct rlimit limit;
    check_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    check_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    int ends[2];
    check_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    size_t size = 0;
    while (size < most && (crowd[size] = fcntl(ends[1], F_DUPFD_CLOEXEC, FIRST_FD)) >= 0)
        size++;
    close(ends[1]);
    if (size < SMALLEST_CROWD) {
        printf("skipped: the limit on descriptors is too low\n");
        exit(EXIT_SKIPPED);
    }
    sender = ends[0];
    receiver = crowd[0];
    return size;
}

void crowd_wake(void) { check_equal(send(sender, "x", 1, MSG_DONTWAIT), 1); }
void crowd_calm(void) { (void)recv(receiver, &(char){0}, 1, MSG_DONTWAIT); }

static void stall(int signo)
{
    (void)signo;
    int saved = errno;
    (void)poll(NULL, 0, STALL_MS);
    errno = saved;
}

void stalls_set(long first_ms)
{
    struct itimerspec when = {.it_value.tv_nsec = SLEY_MS(first_ms),
                              .it_interval.tv_nsec = SLEY_MS(STALL_PERIOD_MS)};
    check_equal(timer_settime(stall_timer, 0, &when, NULL), 0);
}

void stalls_prepare(void)
{
    struct sigaction action = {.sa_handler = stall, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPWR};
    check_equal(sigaction(SIGPWR, &action, NULL), 0);
    check_equal(timer_create(CLOCK_MONOTONIC, &event, &stall_timer), 0);
}
