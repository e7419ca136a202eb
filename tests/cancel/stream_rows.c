/* Rows for the streams of libsley. */
#include "stream_scenes.h"

#include "support/conformance/conformance.h"
#include "support/framing.h"

static int pipe_pair(sley_stream **writer, sley_stream **reader)
{
    return sley_pipe(reader, writer);
}

static int layered_pair(sley_stream **writer, sley_stream **reader)
{
    int status = sley_stream_pair(writer, reader);
    return status < 0 ? status : frame_pair(*writer, *reader, 1);
}

static int pair_for_fds(sley_stream **writer, sley_stream **reader)
{
    int status = sley_stream_pair(writer, reader);
    return status < 0 ? status : sley_stream_expect_fds(*reader, 4);
}

static const struct row rows[] = {
    ROWS_OF_STREAM("_on_unix", sley_stream_pair, 0, 1, 2),
    ROWS_OF_STREAM("_on_tcp", open_tcp_pair, 0, 2, 8),
    ROWS_OF_STREAM("_on_pipe", pipe_pair, REAL, 2, 8),
    ROWS_OF_STREAM("_on_layer", layered_pair, 0, 2, 16),
    ROW(sley_copy_n, "_from_a_file", WRITING(open_file_copy, make_copy_n, audit_copy, REAL | WORKS),
        4, .pair = sley_stream_pair),
    ROW(sley_write_fds, "", WRITING(open_narrow, make_write_fds, audit_write_fds, REAL), 4,
        .pair = pair_for_fds),
    ROW(sley_write_fds, "_behind_others",
        WRITING(open_stalled, make_write_fds, audit_write_fds, REAL), 4, .pair = pair_for_fds),
};

RUN_ROWS(rows, NULL, NULL)
