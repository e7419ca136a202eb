/* Runs the stream conformance suite, each test on a fresh pair. */
#include "support/conformance/conformance.h"
#include "support/framing.h"
#include "support/net.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct stream_kind *current_kind;

struct stream_pair stream_pair_open(void)
{
    struct stream_pair pair = {.kind = current_kind};
    assert_int_equal(current_kind->open_pair(&pair.writer, &pair.reader), 0);
    return pair;
}

void stream_pair_close(struct stream_pair *pair)
{
    /* With the reader gone first, unsent output cannot keep the writer's close waiting. */
    close_stream(&pair->reader);
    close_stream(&pair->writer);
}

static ssize_t flush_and_close(void *arg)
{
    struct stream_pair *pair = arg;
    ssize_t result = sley_await(sley_flush(pair->writer));
    close_stream(&pair->writer);
    return result;
}

sley_op *end_of_output(struct stream_pair *pair)
{
    if (pair->kind->is_terminal)
        return sley_task(flush_and_close, pair);
    return sley_stream_shutdown(pair->writer);
}

void assert_rest_arrives(struct stream_pair *pair, size_t offset, size_t size)
{
    sley_future *shutdown = sley_spawn(end_of_output(pair));
    assert_int_equal(read_pattern_to_end(pair->reader, &offset), 0);
    assert_int_equal(join_and_release(shutdown), 0);
    assert_int_equal(offset, size);
}

static int set_up(void **state)
{
    static struct stream_pair pair;
    pair = stream_pair_open();
    *state = &pair;
    return 0;
}

static int tear_down(void **state)
{
    stream_pair_close(*state);
    return 0;
}

static bool applies(const struct stream_kind *kind, const char *name)
{
    for (const char *const *only = kind->only; only && *only; only++)
        if (strcmp(*only, name) == 0)
            return true;
    return !kind->only;
}

int run_stream_conformance(const struct stream_kind *kind, int argc, char **argv)
{
    const struct CMUnitTest *tables[] = {stream_read_tests, stream_write_tests, stream_frame_tests,
                                         stream_property_tests};
    static struct CMUnitTest tests[128];
    size_t n = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct CMUnitTest *test = tables[i]; test->name; test++) {
            if (!applies(kind, test->name))
                continue;
            assert_true(n < COUNT_OF(tests));
            tests[n++] = (struct CMUnitTest){test->name, test->test_func, set_up, tear_down, NULL};
        }
    }
    assert_true(!kind->only || !kind->only[n]); /* Each name has found its test. */
    current_kind = kind;
    return run_table(tests, n, argc, argv);
}

static const char *tcp_local = LOOPBACK4;

static int connect_pair(const char *local, sley_stream **writer, sley_stream **reader)
{
    struct server server = server_open(local, NULL);
    ssize_t result = sley_await(sley_all_ok(sley_connect(writer, server.address, NULL),
                                            sley_accept(server.listener, reader)));
    server_close(&server);
    if (result < 0)
        return (int)result;
    limit_kernel_buffers(sley_stream_fd(*writer));
    limit_kernel_buffers(sley_stream_fd(*reader));
    return 0;
}

int open_tcp_pair(sley_stream **writer, sley_stream **reader)
{
    return connect_pair(tcp_local, writer, reader);
}

int open_stream_pair(sley_stream **writer, sley_stream **reader)
{
    int status = sley_stream_pair(writer, reader);
    if (status == 0 && !HAS_POSIX) { /* The pair is TCP, whose buffers grow. */
        limit_kernel_buffers(sley_stream_fd(*writer));
        limit_kernel_buffers(sley_stream_fd(*reader));
    }
    return status;
}

int open_unix_pair(sley_stream **writer, sley_stream **reader)
{
    if (!HAS_POSIX)
        return open_stream_pair(writer, reader);
    char local[SLEY_ADDR_TEXT];
    (void)snprintf(local, sizeof local, "unix:@sley-conformance-%d", (int)getpid());
    return connect_pair(local, writer, reader);
}

int open_framed_pair(sley_stream **writer, sley_stream **reader)
{
    int status = open_tcp_pair(writer, reader);
    return status < 0 ? status : frame_pair(*writer, *reader, 1);
}

int open_pipe_pair(sley_stream **writer, sley_stream **reader) { return sley_pipe(reader, writer); }

int run_tcp_conformance(const char *local, int argc, char **argv)
{
    static const struct stream_kind tcp = {open_tcp_pair, .duplex = true, .shows_reset = true};
    tcp_local = local;
    return run_stream_conformance(&tcp, argc, argv);
}
