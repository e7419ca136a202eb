/* The contract of README.md in C and C++: the case that a program runs, and how it counts.
 *
 * A program sets its case up and then works for ever. The meter ends the process. */
#ifndef CASE_H
#define CASE_H

#include "bench.h"

#include <fcntl.h>

enum { UNSUPPORTED = 3 }; /* The exit status of a program that lacks the case. */

enum {
    BATCH = 1000, /* timers that are moved between two turns of the loop */
    PAGE = 4096,
    FAN_OUT = 10,            /* of skynet's tree */
    SHORT_SLEEP_US = 200,    /* of timer-late */
    PIECE = 64 * 1024,       /* bytes read at once where no size is given */
    CAPACITY = 64,           /* of a channel within a thread */
    SHARED_CAPACITY = 1024,  /* of a channel between threads */
    UNITS = 4,               /* of a semaphore */
    FILE_SPAN = 32 << 20,    /* the most of a file that is used */
    PAIRS_FOR_A_PORT = 4096, /* connections to one listener, so that ports do not run out */
};

#define PG_STATEMENT "SELECT repeat('x', $1::integer)"

typedef struct {
    const char *shape, *style;
    long count, size, threads;
} bench_case;

extern bench_case given;
extern __thread long ops_left; /* Until the thread's next end_lap(). */

void end_lap(void);

/* The program's own. It returns only if it has no such shape. */
void run_given_case(void);

static inline void count_ops(long n)
{
    if ((ops_left -= n) <= 0)
        end_lap();
}

static inline long next_number(char **text)
{
    CHECK(*text);
    return (long)parse_number(strsep(text, ","));
}

/* Takes SHAPE,STYLE,COUNT,SIZE,THREADS off the front of `*text`. */
static inline void parse_case(char **text)
{
    given.shape = strsep(text, ",");
    given.style = strsep(text, ",");
    given.count = next_number(text);
    given.size = next_number(text);
    given.threads = next_number(text);
}

static inline const char *variable(const char *name)
{
    const char *value = getenv(name);
    CHECK(value);
    return value;
}

/* Where a server listens, or where a client finds its server. */
static inline int server_port(void) { return (int)parse_number(variable("BENCH_PORT")); }

static inline void *zeroed(long count, size_t size)
{
    void *memory = calloc((size_t)count, size);
    CHECK(memory);
    return memory;
}

/* One line of the given size. A large one begins a page: on some processors, the kernel copies to
 * where malloc would put it up to eight times more slowly. */
static inline char *new_message(void)
{
    size_t size = (size_t)given.size, unit = size < PAGE ? 16 : PAGE;
    char *message = (char *)aligned_alloc(unit, (size + unit - 1) / unit * unit);
    CHECK(message);
    memset(message, 'x', size);
    message[given.size - 1] = '\n';
    return message;
}

/* Counts a message that has come into `buffer`, and spoils it so that it cannot count twice. */
static inline void count_message(char *buffer, long size)
{
    CHECK(size == given.size && buffer[size - 1] == '\n');
    buffer[size - 1] = 0;
    count_ops(1);
}

/* Timers that must not fire are 10 to 60 s ahead, and those that must are within 0.5 s. */
static inline long far_delay_us(void) { return 10L * MILLION + random_below(50 * MILLION); }
static inline long near_delay_us(void) { return random_below(MILLION / 2); }

static inline long random_timer(void) { return random_below((uint32_t)given.count); }

/* Takes a sleep that has just ended. After `count` of them, it ends the process. */
static inline void count_sleep(int64_t began, long asked_us)
{
    static double *late_us;
    static long taken;
    double us = (double)(now_ns() - began) / 1e3 - (double)asked_us;
    late_us = late_us ? late_us : (double *)zeroed(given.count, sizeof *late_us);
    late_us[taken++] = us;
    if (taken == given.count) {
        print_figure(median(late_us, taken), "us late");
        _exit(0);
    }
}

/* Ends the process with the memory that each of `count` parked tasks has taken. */
static inline void report_growth(long rss_before)
{
    print_figure(average(rss_bytes() - rss_before, given.count), "bytes");
    _exit(0);
}

/* Counts skynet's leaves, whose numbers must add up to `sum`. */
static inline void count_tree(long sum)
{
    CHECK(sum == given.count * (given.count - 1) / 2);
    count_ops(given.count);
}

/* Counts a callback of post-remote, which must run in the order of posting. */
static inline void count_in_order(long number)
{
    static __thread long next;
    CHECK(number == next++);
    count_ops(1);
}

/* One turn of the task beside loaded-echo's connections. It computes only once all of those have
 * been accepted, which would otherwise take some servers a turn for each. */
static inline void compute_for_a_turn(long accepted)
{
    for (int64_t end = now_ns() + 2L * MILLION; accepted >= given.count && now_ns() < end;)
        continue;
}

/* Thousands of closed connections would otherwise hold their ports for a minute. */
static inline void reset_on_close(int fd)
{
    struct linger none = {1, 0};
    CHECK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &none, sizeof none) == 0);
}

/* Pieces of the file "data" are taken in order, 1,024 at most, and then round again. */
static inline long next_offset(long offset)
{
    offset += given.size;
    return offset + given.size > FILE_SPAN || offset >= 1024 * given.size ? 0 : offset;
}

#endif
