/* Steps that tests take on a stream of any kind.
 * Only what is named assert_* needs the test's own stack. */
#ifndef SLEY_TESTS_STREAMS_H
#define SLEY_TESTS_STREAMS_H

#include "harness.h"
#include "pattern.h"

sley_op *write_text(sley_stream *s, const char *text);
sley_op *read_line(sley_stream *s, void *buf, size_t cap);

/* These two return once the kernel has the bytes. */
void send_bytes(sley_stream *s, const void *bytes, size_t size);
void send_text(sley_stream *s, const char *text);

/* Whether exactly this text comes next. */
bool receives(sley_stream *s, const char *text);
/* Gives what ends the input: 0 or a negative errno. A byte count means that it has not ended. */
ssize_t read_end(sley_stream *s);
/* Reads the pattern until the input ends, and gives what ended it. *offset moves along. */
ssize_t read_pattern_to_end(sley_stream *s, size_t *offset);

/* Writes the pattern, to a peer that does not read, until neither the kernel nor the stream takes
 * any more. Gives how much was written. */
size_t write_until_stalled(sley_stream *s);

/* A task that keeps writing, and gives the error that stops it. */
sley_op *write_until_failure(sley_stream *s);
bool is_broken_connection(ssize_t result);

/* A handler for sley_serve. It ignores `arg`. */
ssize_t echo_until_end(sley_stream *s, void *arg);

/* Lets the loop take in what the kernel holds for it. */
void let_input_arrive(void);
/* Lets the loop run for a while, in which it must use next to no processor time. */
void assert_loop_idles(void);

#endif
