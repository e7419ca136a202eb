/* The tests that every kind of stream must pass. A kind's test program opens a pair and no more:
 *
 *     int main(int argc, char **argv)
 *     {
 *         static const struct stream_kind pipes = {.open_pair = open_pipe};
 *         return run_stream_conformance(&pipes, argc, argv);
 *     } */
#ifndef SLEY_TESTS_CONFORMANCE_H
#define SLEY_TESTS_CONFORMANCE_H

#include "support/streams.h"

struct stream_kind {
    /* Connects two streams on this thread's loop, and gives 0 or a negative errno. What lies
     * between them must hold at least 32 KiB and at most 768 KiB while nobody reads. */
    int (*open_pair)(sley_stream **writer, sley_stream **reader);
    bool duplex;      /* The reader can write too. */
    bool shows_reset; /* The reader can tell a reset from a clean end. */
    /* Only a close ends the input, and what lies between the two holds a few KiB. */
    bool is_terminal;
    /* If it is not NULL, only the tests with these names apply. It ends with NULL. */
    const char *const *only;
};

int run_stream_conformance(const struct stream_kind *kind, int argc, char **argv);

/* An `open_pair` for TCP, on IPv4's loopback address unless the next call says otherwise. */
int open_tcp_pair(sley_stream **writer, sley_stream **reader);

/* Runs it over TCP on a loopback address. */
int run_tcp_conformance(const char *local, int argc, char **argv);

/* Stream pairs of other kinds. */
int open_stream_pair(sley_stream **writer, sley_stream **reader);
int open_unix_pair(sley_stream **writer, sley_stream **reader);   /* Or what Windows has for one. */
int open_framed_pair(sley_stream **writer, sley_stream **reader); /* One layer over TCP. */
int open_pipe_pair(sley_stream **writer, sley_stream **reader);

/* ---- For the parts of the suite ---- */

/* Each test's *state. An end that the test has closed is NULL. */
struct stream_pair {
    const struct stream_kind *kind;
    sley_stream *writer;
    sley_stream *reader;
};

struct stream_pair stream_pair_open(void);
void stream_pair_close(struct stream_pair *pair);
/* Shuts the writer down. A terminal's is flushed and closed instead. */
sley_op *end_of_output(struct stream_pair *pair);
/* Ends the writer's side, and expects the pattern from `offset` up to `size`, then a clean end. */
void assert_rest_arrives(struct stream_pair *pair, size_t offset, size_t size);

/* Each table ends with a zeroed entry. */
extern const struct CMUnitTest stream_read_tests[];
extern const struct CMUnitTest stream_write_tests[];
extern const struct CMUnitTest stream_frame_tests[];
extern const struct CMUnitTest stream_property_tests[];

#endif
