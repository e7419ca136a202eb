/* The rows that hold for every kind of stream, and their scenes. */
#ifndef SLEY_TESTS_CANCEL_STREAM_SCENES_H
#define SLEY_TESTS_CANCEL_STREAM_SCENES_H

#include "driver.h"

void open_silent(void), open_half_sent(void), open_flooded(void), send_rest(void);
sley_op *make_read(void), *make_large_read(void), *make_rival_reads(void), *make_read_exact(void);
sley_op *make_read_until(void), *make_peek(void);
void audit_read(ssize_t result), audit_rival_reads(ssize_t result), audit_peek(ssize_t result);

void open_narrow(void), open_stalled(void), open_copy(void), open_file_copy(void),
    start_draining(void);
sley_op *make_write(void), *make_large_write(void), *make_huge_write(void), *make_writev(void);
sley_op *make_write_fds(void), *make_flush(void), *make_shutdown(void), *make_unbind(void);
sley_op *make_copy(void), *make_copy_n(void);
void audit_write(ssize_t result), audit_write_fds(ssize_t result), audit_flush(ssize_t result);
void audit_shutdown(ssize_t result), audit_unbind(ssize_t result), audit_copy(ssize_t result);

ssize_t peek_behind(void *unused), flush_behind(void *unused);

/* Drops both ends with a reset, which leaves no port in TIME_WAIT. Either may be NULL. */
void drop_streams(sley_stream *first, sley_stream *second);

#define READING(open, make, audit, traits) open, make, send_rest, audit, traits
#define WRITING(open, make, audit, traits) \
    open, make, start_draining, audit, LINGERS | LOOSE | (traits)

/* `fn` makes a pair of this kind. Reads run one in `few` trials, and writes one in `fewer`. */
#define ROWS_OF_STREAM(kind, fn, traits, few, fewer)                                               \
    ROW(sley_read, kind, READING(open_silent, make_read, audit_read, EXCLUSIVE | (traits)), few,   \
        .pair = (fn)),                                                                             \
        ROW(sley_read, "_large" kind,                                                              \
            READING(open_flooded, make_large_read, audit_read, EXCLUSIVE | LOOSE | (traits)),      \
            fewer, .pair = (fn)),                                                                  \
        ROW(sley_read, "_against_another" kind,                                                    \
            READING(open_silent, make_rival_reads, audit_rival_reads, traits), fewer,              \
            .pair = (fn)),                                                                         \
        ROW(sley_read_exact, kind,                                                                 \
            READING(open_half_sent, make_read_exact, audit_read, EXCLUSIVE | (traits)), few,       \
            .pair = (fn)),                                                                         \
        ROW(sley_read_until, kind,                                                                 \
            READING(open_half_sent, make_read_until, audit_read, EXCLUSIVE | (traits)), few,       \
            .pair = (fn)),                                                                         \
        ROW(sley_read_exact, "_with_another_behind" kind, open_half_sent, make_read_exact, NULL,   \
            audit_read, ENDLESS | (traits), fewer, peek_behind, fn),                               \
        ROW(sley_write, "_with_another_behind" kind,                                               \
            WRITING(open_narrow, make_large_write, audit_write, traits), fewer, flush_behind, fn), \
        ROW(sley_peek, kind, READING(open_half_sent, make_peek, audit_peek, traits), few,          \
            .pair = (fn)),                                                                         \
        ROW(sley_write, kind, WRITING(open_stalled, make_write, audit_write, traits), fewer,       \
            .pair = (fn)),                                                                         \
        ROW(sley_write, "_large" kind,                                                             \
            WRITING(open_narrow, make_large_write, audit_write, traits), fewer, .pair = (fn)),     \
        ROW(sley_write, "_huge" kind, WRITING(open_narrow, make_huge_write, audit_write, traits),  \
            (size_t)(fewer)*4, .pair = (fn)),                                                      \
        ROW(sley_writev, kind, WRITING(open_narrow, make_writev, audit_write, traits), fewer,      \
            .pair = (fn)),                                                                         \
        ROW(sley_flush, kind, WRITING(open_stalled, make_flush, audit_flush, traits), fewer,       \
            .pair = (fn)),                                                                         \
        ROW(sley_stream_shutdown, kind,                                                            \
            WRITING(open_stalled, make_shutdown, audit_shutdown, traits), fewer, .pair = (fn)),    \
        ROW(sley_stream_unbind, kind,                                                              \
            WRITING(open_stalled, make_unbind, audit_unbind, WORKS | (traits)), fewer,             \
            .pair = (fn)),                                                                         \
        ROW(sley_copy, kind, WRITING(open_copy, make_copy, audit_copy, WORKS | (traits)),          \
            (size_t)(fewer)*2, .pair = (fn)),                                                      \
        ROW(sley_copy_n, kind, WRITING(open_copy, make_copy_n, audit_copy, WORKS | (traits)),      \
            fewer, .pair = (fn))

#endif
