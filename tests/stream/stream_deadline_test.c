/* What has reached a stream beats a deadline or a ready rival, on every route, and retries are
 * cheap.
 *
 * The bytes are put in the kernel first, and the op then runs under a deadline that has passed.
 * That is how a tick finds them after a long turn. */
#include "support/conformance/conformance.h"
#include "support/framing.h"
#include "support/net.h"
#include "support/terminal.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static ssize_t await_overdue(sley_op *op) { return sley_await(sley_deadline(0, op)); }

/* Races `op` against a rival that is always ready, and gives its result, or -ECANCELED. */
static ssize_t race_once(sley_op *op)
{
    ssize_t result = PENDING;
    check(sley_await(sley_any_of(sley_into(&result, op), sley_all_of_n(NULL, 0))) >= 0);
    return result;
}

enum { MOST_RACES = 20000 }; /* A tick passes in every 256. */

/* Blocks the loop until a TCP peer's kernel has all that was sent. Other kinds have no delay, and
 * Windows does not tell. */
static void wait_until_delivered(sley_stream *writer)
{
    sley_addr peer;
    if (!HAS_POSIX || sley_stream_peer_addr(writer, &peer) < 0 || peer.storage.ss_family == AF_UNIX)
        return;
    for (int left; ioctl(sley_stream_fd(writer), SIOCOUTQ, &left) == 0 && left != 0;)
        block_for(SLEY_US(200));
}

/* ---- Reads ---- */

enum read_kind { EXACT, EXACT_IN_A_RACE, PEEK, LINE, LAST_LINE, READ_KINDS };

static char message[KIB(150)], received[sizeof message + 1];

static sley_op *read_message(sley_stream *s, enum read_kind kind, size_t size)
{
    static const void *lent;
    if (kind == PEEK)
        return sley_peek(s, &lent, size);
    if (kind == LINE || kind == LAST_LINE)
        return sley_read_line(s, received, sizeof received);
    sley_op *read = sley_read_exact(s, received, size);
    return kind == EXACT ? read : sley_any_of(read, sley_sleep(AGES));
}

typedef int open_pair_fn(sley_stream **writer, sley_stream **reader);

enum {
    PRIMED = 1 << 0, /* An earlier small read has left a receive or a poll under way. */
    RACED = 1 << 1,  /* It has to beat a rival that is always ready, instead of a deadline. */
    SETTINGS = 1 << 2,
};

static void assert_read_wins(open_pair_fn *open_pair, size_t size, enum read_kind kind, int setting)
{
    struct stream_pair p = {0};
    assert_int_equal(open_pair(&p.writer, &p.reader), 0);
    if (setting & PRIMED)
        assert_int_equal(await_overdue(sley_read(p.reader, received, 1)), -ETIMEDOUT);
    memset(message, 'm', size);
    message[size - 1] = kind == LINE ? '\n' : 'm';
    send_bytes(p.writer, message, size);
    if (kind == LAST_LINE)
        assert_int_equal(sley_await(sley_stream_shutdown(p.writer)), 0);
    wait_until_delivered(p.writer);
    ssize_t result =
        setting & RACED ? -ECANCELED : await_overdue(read_message(p.reader, kind, size));
    for (int races = 0; result == -ECANCELED && races < MOST_RACES; races++)
        result = race_once(read_message(p.reader, kind, size));
    if (!check_equal(result, kind == EXACT_IN_A_RACE ? 0 : size))
        print_error("read kind %d, %zu bytes, setting %d\n", kind, size, setting);
    stream_pair_close(&p);
}

static void assert_reads_win(open_pair_fn *open_pair, size_t large)
{
    skip_if_emulated("lacks SIOCOUTQ");
    for (enum read_kind kind = 0; kind < READ_KINDS; kind++) {
        for (int setting = 0; setting < SETTINGS; setting++) {
            assert_read_wins(open_pair, 10, kind, setting);
            assert_read_wins(open_pair, large, kind, setting);
        }
    }
}

static void reads_of_tcp_beat_a_deadline_or_a_ready_rival(void **state)
{
    (void)state;
    assert_reads_win(open_tcp_pair, sizeof message);
}

static void reads_through_a_layer_beat_a_deadline_or_a_ready_rival(void **state)
{
    (void)state;
    assert_reads_win(open_framed_pair, sizeof message);
}

static void reads_of_a_unix_socket_beat_a_deadline_or_a_ready_rival(void **state)
{
    (void)state;
    assert_reads_win(open_unix_pair, sizeof message);
}

static void reads_of_a_pipe_beat_a_deadline_or_a_ready_rival(void **state)
{
    (void)state;
    assert_reads_win(open_pipe_pair, KIB(32));
}

/* A terminal gives one line for each system call. */
static void read_of_several_lines_of_a_terminal_beats_its_deadline(void **state)
{
    (void)state;
    struct terminal terminal = terminal_open(false);
    sley_stream *s;
    assert_int_equal(sley_stream_from_fd(&s, terminal.device), 0);
    assert_int_equal(write(terminal.master, "a\nb\nc\n", 6), 6);
    for (int size = 0; ioctl(terminal.device, FIONREAD, &size) == 0 && size < 6;)
        block_for(SLEY_US(200));
    assert_int_equal(await_overdue(sley_read_exact(s, received, 6)), 6);
    sley_stream_close(s);
    close(terminal.master);
}

/* ---- Handshakes and writes ---- */

/* Both ends have a layer, and the writer's greeting has reached the reader's kernel. */
static struct stream_pair greeted_pair(open_pair_fn *open_pair)
{
    struct stream_pair p = {0};
    assert_int_equal(open_pair(&p.writer, &p.reader), 0);
    assert_non_null(push_framing(p.writer, 1));
    assert_non_null(push_framing(p.reader, 1));
    assert_int_equal(await_overdue(sley_handshake(p.writer)), -ETIMEDOUT);
    raw_wait(sley_stream_fd(p.reader), POLLIN);
    return p;
}

static open_pair_fn *const socket_kinds[] = {open_tcp_pair, open_unix_pair};

static void handshake_whose_answer_has_arrived_beats_its_deadline(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(socket_kinds); i++) {
        struct stream_pair p = greeted_pair(socket_kinds[i]);
        assert_int_equal(await_overdue(sley_handshake(p.reader)), 0);
        stream_pair_close(&p);
    }
}

static void handshake_whose_answer_has_arrived_beats_a_rival_that_is_always_ready(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(socket_kinds); i++) {
        struct stream_pair p = greeted_pair(socket_kinds[i]);
        ssize_t result = -ECANCELED;
        for (int races = 0; result == -ECANCELED && races < MOST_RACES; races++)
            result = race_once(sley_handshake(p.reader));
        assert_int_equal(result, 0);
        stream_pair_close(&p);
    }
}

static void write_for_which_room_was_made_beats_its_deadline(void **state)
{
    struct connection *c = *state;
    size_t in_kernel = write_until_stalled(c->stream);
    in_kernel -= sley_stream_unsent(c->stream);
    for (ssize_t n; in_kernel != 0; in_kernel -= (size_t)n)
        assert_true((n = raw_recv(c->peer, received, sizeof received)) > 0);
    wait_until_delivered(c->stream);
    sley_op *reply = sley_all_ok(write_text(c->stream, "reply"), sley_flush(c->stream));
    assert_int_equal(await_overdue(reply), 0);
}

/* ---- Retrying ---- */

/* Gives the processor time for reading 1 MiB that arrives in small pieces, with a timeout after
 * each, by exact reads of `size`. */
static sley_ns time_to_retry_reads_of(size_t size)
{
    enum { PIECE = 512, PIECES = FEWER_IF_SLOW(2048) };
    struct connection c = connection_open();
    char *buffer = malloc(size);
    sley_ns start = process_cpu_time();
    for (size_t i = 0; i < PIECES; i++) {
        check_equal(raw_send_pattern(c.peer, i * PIECE, PIECE), PIECE);
        ssize_t result = await_overdue(sley_read_exact(c.stream, buffer, size));
        check(result == -ETIMEDOUT || result == (ssize_t)size);
    }
    sley_ns time = process_cpu_time() - start;
    free(buffer);
    connection_close(&c);
    return time;
}

static void exact_read_that_is_retried_takes_time_in_proportion_to_its_input(void **state)
{
    (void)state;
    sley_ns small_reads = time_to_retry_reads_of(KIB(64));
    assert_in_range(time_to_retry_reads_of(MIB(32)), 0, (3 * small_reads) + SLEY_MS(20));
}

RUN_TESTS(cmocka_unit_test(reads_of_tcp_beat_a_deadline_or_a_ready_rival),
          cmocka_unit_test(reads_through_a_layer_beat_a_deadline_or_a_ready_rival),
          cmocka_unit_test(reads_of_a_unix_socket_beat_a_deadline_or_a_ready_rival),
          cmocka_unit_test(reads_of_a_pipe_beat_a_deadline_or_a_ready_rival),
          cmocka_unit_test(read_of_several_lines_of_a_terminal_beats_its_deadline),
          cmocka_unit_test(handshake_whose_answer_has_arrived_beats_its_deadline),
          cmocka_unit_test(handshake_whose_answer_has_arrived_beats_a_rival_that_is_always_ready),
          connection_test(write_for_which_room_was_made_beats_its_deadline),
          cmocka_unit_test(exact_read_that_is_retried_takes_time_in_proportion_to_its_input))
