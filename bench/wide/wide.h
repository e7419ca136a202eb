/* What the programs of the sweep share: the case that they run, and the counting of operations.
 *
 * A program sets its case up and then works for ever. The meter ends the process. */
#ifndef WIDE_H
#define WIDE_H

#include "../bench.h"

#include <fcntl.h>

enum {
    PIECE = 64 * 1024,       /* bytes read at once where no size is given */
    CAPACITY = 64,           /* of a channel within a thread */
    SHARED_CAPACITY = 1024,  /* of a channel between threads */
    UNITS = 4,               /* of a semaphore */
    FILE_SPAN = 32 << 20,    /* the most of a file that is used */
    PAIRS_FOR_A_PORT = 4096, /* connections to one listener, so that ports do not run out */
};

typedef struct {
    const char *shape, *style;
    long count, size, threads;
} wide_case;

extern wide_case given;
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

static inline void *zeroed(long count, size_t size)
{
    void *memory = calloc((size_t)count, size);
    CHECK(memory);
    return memory;
}

/* One line of the given size. */
static inline char *new_message(void)
{
    char *message = (char *)memset(zeroed(given.size, 1), 'x', (size_t)given.size);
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

/* Spreads timers over 10 to 60 s from now. */
static inline long far_ns(long i) { return (10000000 + i * 7919 % 50000000) * 1000; }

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
