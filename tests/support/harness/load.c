/* Keeps a test's loop busy, as a real server's is. SLEY_TEST_BUSY turns it on.
 *
 * The load comes in bursts. In each, thousands of socket descriptors turn readable at once, and
 * every tick has a long turn. Besides, the thread is now and then stalled wherever it is, as
 * by SIGSTOP and SIGCONT. Between bursts nothing is outstanding, so sley_run() still returns. */
#include "support/harness.h"
#include "support/harness/parts.h"

#include <stdlib.h>

/* A large burst has more descriptors than the back end io_uring keeps in its ring. */
enum { SMALL_CROWD = 2000, LARGE_CROWD = 4500, BURSTS_PER_LARGE = 8 };
#define LONG_TURN SLEY_MS(2)
#define LONGEST_PAUSE SLEY_MS(50)

static int crowd[LARGE_CROWD];
static size_t crowd_size;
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
    check(events && !(events & ~POLLIN));
    running->reported++;
    check_equal(sley_watch_modify(*(sley_watch **)watch, 0), 0);
}

static void begin_burst(void *unused);

static void begin_burst_within(sley_ns most)
{
    sley_ns pause = (sley_ns)random_below_from(&random_state, (size_t)most);
    check_equal(sley_alarm_set(&running->alarm, sley_now() + pause, begin_burst, NULL), 0);
}

/* It runs two ticks after the crowd was woken. A tick reports all that is ready when it begins. */
static void end_burst(void *unused)
{
    (void)unused;
    load_turns++;
    check_equal(running->reported, running->watched);
    crowd_calm();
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
    crowd_wake();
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

size_t load_prepare(void)
{
    const char *text = getenv("SLEY_TEST_BUSY");
    size_t one_in = text ? strtoul(text, NULL, 10) : 0;
    if (one_in == 0)
        return 1;
    crowd_size = crowd_open(crowd, LARGE_CROWD);
    random_state = random_next();
    stalls_prepare();
    return one_in;
}

void load_stop(void)
{
    if (!running)
        return;
    stalls_set(0);
    sley_alarm_clear(&running->alarm);
    for (size_t i = 0; i < crowd_size; i++)
        sley_watch_destroy(running->watches[i]);
    crowd_calm();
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
    stalls_set(1 + (long)random_below_from(&random_state, STALL_PERIOD_MS));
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
