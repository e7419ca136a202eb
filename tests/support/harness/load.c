/* Keeps a test's loop busy, as a real server's is. SLEY_TEST_BUSY turns it on.
 *
 * The load comes in bursts. In each, thousands of socket descriptors turn readable at once, and
 * every tick has a long turn. Besides, a signal now and then stalls the thread wherever it is, as
 * SIGSTOP and SIGCONT would. Between bursts nothing is outstanding, so sley_run() still returns. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* A large burst has more descriptors than the back end io_uring keeps in its ring. */
enum { SMALL_CROWD = 2000, LARGE_CROWD = 4500, BURSTS_PER_LARGE = 8 };
/* Tests keep the low numbers, and with them their own limit on descriptors. */
enum { FIRST_FD = 2048 };
enum { STALL_MS = 60, STALL_PERIOD_MS = 400 };
#define LONG_TURN SLEY_MS(2)
#define LONGEST_PAUSE SLEY_MS(50)

/* Duplicates of one socket, so that a single byte makes them all ready. */
static int crowd[LARGE_CROWD], sender;
static size_t crowd_size;
static timer_t stall_timer;
static uint64_t random_state;

struct load {
    sley_alarm alarm;
    sley_watch *watches[LARGE_CROWD];
    size_t watched, reported;
};

static _Thread_local struct load *running;
static _Thread_local ssize_t load_turns;

static void on_ready(int fd, int events, void *watch)
{
    (void)fd;
    load_turns++;
    check_equal(events, POLLIN);
    running->reported++;
    check_equal(sley_watch_modify(*(sley_watch **)watch, 0), 0);
}

static void begin_burst(void *unused);

static void begin_burst_within(sley_ns most)
{
    sley_ns pause = (sley_ns)random_below_from(&random_state, (size_t)most);
    check_equal(sley_alarm_set(&running->alarm, sley_now() + pause, begin_burst, NULL), 0);
}

static void take_byte(void)
{
    char byte;
    (void)recv(crowd[0], &byte, 1, MSG_DONTWAIT);
}

/* It runs two ticks after the byte was sent. A tick reports all that is ready when it begins. */
static void end_burst(void *unused)
{
    (void)unused;
    load_turns++;
    check_equal(running->reported, running->watched);
    take_byte();
    begin_burst_within(LONGEST_PAUSE);
}

static void long_turn_then(sley_fn *next)
{
    block_for(LONG_TURN);
    check_equal(sley_alarm_set(&running->alarm, 0, next, NULL), 0);
}

static void serve_crowd(void *unused)
{
    (void)unused;
    load_turns++;
    long_turn_then(end_burst);
}

static void wake_crowd(void *unused)
{
    (void)unused;
    load_turns++;
    check_equal(send(sender, "x", 1, MSG_DONTWAIT), 1);
    long_turn_then(serve_crowd);
}

static void begin_burst(void *unused)
{
    (void)unused;
    load_turns++;
    bool large = random_below_from(&random_state, BURSTS_PER_LARGE) == 0;
    running->watched = large || crowd_size < SMALL_CROWD ? crowd_size : SMALL_CROWD;
    running->reported = 0;
    for (size_t i = 0; i < running->watched; i++) {
        sley_watch **watch = &running->watches[i];
        check_equal(*watch ? sley_watch_modify(*watch, POLLIN)
                           : sley_watch_create(watch, crowd[i], POLLIN, on_ready, (void *)watch),
                    0);
    }
    long_turn_then(wake_crowd);
}

static void stall(int signo)
{
    (void)signo;
    int saved = errno;
    (void)poll(NULL, 0, STALL_MS);
    errno = saved;
}

static void set_stalls(long first_ms)
{
    struct itimerspec when = {.it_value.tv_nsec = SLEY_MS(first_ms),
                              .it_interval.tv_nsec = SLEY_MS(STALL_PERIOD_MS)};
    check_equal(timer_settime(stall_timer, 0, &when, NULL), 0);
}

static void open_crowd(void)
{
    struct rlimit limit;
    check_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    check_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    int ends[2];
    check_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    sender = ends[0];
    for (int fd; crowd_size < LARGE_CROWD; crowd[crowd_size++] = fd)
        if ((fd = fcntl(ends[1], F_DUPFD_CLOEXEC, FIRST_FD)) < 0)
            break;
    close(ends[1]);
}

size_t load_prepare(void)
{
    const char *text = getenv("SLEY_TEST_BUSY");
    size_t one_in = text ? strtoul(text, NULL, 10) : 0;
    if (one_in == 0)
        return 1;
    open_crowd();
    if (crowd_size < SMALL_CROWD / 2) {
        printf("skipped: the limit on descriptors is too low\n");
        exit(EXIT_SKIPPED);
    }
    random_state = random_next();
    struct sigaction action = {.sa_handler = stall, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPWR};
    check_equal(sigaction(SIGPWR, &action, NULL), 0);
    check_equal(timer_create(CLOCK_MONOTONIC, &event, &stall_timer), 0);
    return one_in;
}

void load_stop(void)
{
    if (!running)
        return;
    set_stalls(0);
    sley_alarm_clear(&running->alarm);
    for (size_t i = 0; i < crowd_size; i++)
        sley_watch_destroy(running->watches[i]);
    take_byte();
    running = NULL;
}

static void on_loop_close(void *state)
{
    (void)state;
    load_stop();
}

void load_start(void)
{
    static const sley_local_class cls = {.size = sizeof(struct load), .close = on_loop_close};
    if (crowd_size == 0 || !check((running = sley_loop_local(&cls)) != NULL))
        return;
    set_stalls(1 + (long)random_below_from(&random_state, STALL_PERIOD_MS));
    begin_burst_within(SLEY_US(500)); /* Most tests are over in a millisecond. */
}

/* ---- Counting the test's own turns ---- */

ssize_t own_turns(ssize_t (*run)(void))
{
    ssize_t before = load_turns, turns = run();
    return turns - (load_turns - before);
}

ssize_t own_turn(ssize_t (*run_one)(void))
{
    ssize_t before, turns;
    do {
        before = load_turns;
        turns = run_one();
    } while (load_turns != before);
    return turns;
}

ssize_t own_turns_within(sley_ns limit)
{
    ssize_t before = load_turns, turns = (sley_run_for)(limit);
    return turns - (load_turns - before);
}
