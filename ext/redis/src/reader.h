/* Parses RESP2 and RESP3 into values, in bounded memory and linear time. */
#ifndef SLEY_REDIS_READER_H
#define SLEY_REDIS_READER_H

#include "value.h"

enum { REDIS_DEEPEST = 64 };

/* An array that lacks elements. It counts only those that have begun, so it can always be freed. */
typedef struct redis_frame {
    sley_redis_value *array;
    uint32_t expected;
    bool is_attribute; /* It describes the value that follows it, and is dropped. */
} redis_frame;

/* Ready when zeroed, with a `limit`. It must not move while a reply is unfinished. */
typedef struct redis_reader {
    const char *at, *end;   /* The input that is left. The caller sets both. */
    sley_redis_value reply; /* Being built, or finished. */
    bool is_push;           /* The reply is a RESP3 push, which answers no command. */
    size_t limit, used;     /* Bytes of memory for one reply. */
    const char *problem;    /* After a failure, its cause in words. */

    /* A bulk string is copied straight to its place, with its line end. */
    sley_redis_value *string;
    size_t missing;
    bool is_verbatim;

    /* The start of a line that the input has cut. */
    char *line;
    size_t line_size, line_capacity;

    size_t depth;
    redis_frame frames[REDIS_DEEPEST];
} redis_reader;

/* Gives 1 if `reply` is finished, which the caller then moves or clears; 0 if the input is used up;
 * otherwise -EPROTO, -EMSGSIZE or -ENOBUFS, after which the reader must be reset. */
int sley__redis_reader_next(redis_reader *reader);

/* Frees what the reader holds, and makes it ready for another connection. */
void sley__redis_reader_reset(redis_reader *reader);

#endif
