/* Layers, watched from the wire: handshakes, ends, errors, bounds, threads and exit. */
#include "support/conformance/conformance.h"
#include "support/framing.h"
#include "support/net.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HELLO "H\0\0"
#define END "E\0\0"

#define wire_send(fd, bytes) check_equal(write(fd, bytes, sizeof(bytes) - 1), sizeof(bytes) - 1)
#define wire_shows(fd, bytes) wire_has(fd, bytes, sizeof(bytes) - 1)

static bool wire_has(int fd, const char *bytes, size_t size)
{
    char buf[64];
    for (size_t got = 0; got < size;) {
        run_until(raw_ready(fd, POLLIN));
        ssize_t n = raw_recv(fd, buf + got, size - got);
        if (!check(n > 0))
            return false;
        got += (size_t)n;
    }
    return check(memcmp(buf, bytes, size) == 0);
}

static ssize_t wire_end(int fd)
{
    run_until(raw_ready(fd, POLLIN));
    return raw_end(fd);
}

static struct framing *shake_hands(const struct connection *c)
{
    struct framing *f = push_framing(c->stream, 0);
    wire_send(c->peer, HELLO);
    assert_int_equal(sley_await(sley_handshake(c->stream)), 0);
    assert_true(wire_shows(c->peer, HELLO));
    return f;
}

/* ---- Pushing, and handshakes ---- */

static void layer_takes_unread_input_and_leaves_earlier_writes(void **state)
{
    struct connection *c = *state;
    sley_addr before, after;
    int fd = sley_stream_fd(c->stream);
    assert_int_equal(sley_stream_peer_addr(c->stream, &before), 0);
    wire_send(c->peer, "switch" HELLO "D\0\2hi");
    assert_true(receives(c->stream, "switch"));
    assert_int_equal(sley_try_write(c->stream, "ok", 2), 2);
    assert_null(sley_stream_layer(c->stream, &framing_class));
    struct framing *f = push_framing(c->stream, 0);
    assert_true(receives(c->stream, "hi"));
    send_text(c->stream, "ho");
    assert_true(wire_shows(c->peer, "ok" HELLO "D\0\2ho"));
    assert_ptr_equal(sley_stream_layer(c->stream, &framing_class), f);
    assert_null(sley_stream_layer(c->stream, &(sley_layer_class){0}));
    assert_int_equal(sley_stream_fd(c->stream), fd);
    assert_int_equal(sley_stream_peer_addr(c->stream, &after), 0);
    assert_true(sley_addr_equal(&before, &after));
}

static void push_is_refused_while_an_op_waits(void **state)
{
    struct connection *c = *state;
    char byte;
    sley_future *reading = sley_spawn(sley_read(c->stream, &byte, 1));
    assert_int_equal(sley_stream_push_layer(c->stream, &framing_class, NULL), -EBUSY);
    assert_logged_once("ops wait");
    raw_send(c->peer, "x");
    assert_int_equal(join_and_release(reading), 1);
}

static void writes_wait_for_a_handshake_that_survives_cancelling(void **state)
{
    struct connection *c = *state;
    (void)push_framing(c->stream, 0);
    wire_send(c->peer, "H");
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(5), sley_handshake(c->stream))), -ETIMEDOUT);
    assert_int_equal(sley_try_write(c->stream, "early", 5), -EAGAIN);
    assert_int_equal(park_then_cancel(write_text(c->stream, "cancelled")), -ECANCELED);
    sley_future *writing = sley_spawn(write_text(c->stream, "kept"));
    assert_loop_idles();
    wire_send(c->peer, "\0\0");
    assert_int_equal(join_and_release(writing), 4);
    assert_true(wire_shows(c->peer, HELLO "D\0\4kept"));
}

static void failed_handshake_fails_every_op_and_its_alert_is_sent(void **state)
{
    struct connection *c = *state;
    char byte;
    (void)push_framing(c->stream, 0);
    sley_future *ops[] = {sley_spawn(sley_read(c->stream, &byte, 1)),
                          sley_spawn(write_text(c->stream, "secret")),
                          sley_spawn(sley_handshake(c->stream))};
    wire_send(c->peer, "GET");
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        assert_int_equal(join_and_release(ops[i]), -EBADMSG);
    close_stream(&c->stream);
    assert_true(wire_shows(c->peer, HELLO "A\0\0"));
    assert_int_equal(wire_end(c->peer), -ECONNRESET);
}

static void peer_that_leaves_fails_the_handshake(void **state)
{
    struct connection *c = *state;
    (void)push_framing(c->stream, 0);
    sley_future *shaking = sley_spawn(sley_handshake(c->stream));
    assert_int_equal(shutdown(c->peer, SHUT_WR), 0);
    assert_int_equal(join_and_release(shaking), -ECONNRESET);
}

/* ---- Ends and errors ---- */

static void closing_message_is_a_clean_end(void **state)
{
    struct connection *c = *state;
    (void)shake_hands(c);
    wire_send(c->peer, "D\0\3all" END "rubbish");
    assert_true(receives(c->stream, "all"));
    assert_int_equal(read_end(c->stream), 0);
    send_text(c->stream, "bye");
    assert_int_equal(sley_await(sley_stream_shutdown(c->stream)), 0);
    close_stream(&c->stream);
    assert_true(wire_shows(c->peer, "D\0\3bye" END));
    assert_int_equal(wire_end(c->peer), 0);
}

static void end_without_a_closing_message_is_a_reset(void **state)
{
    struct connection *c = *state;
    (void)shake_hands(c);
    wire_send(c->peer, "D\0\4some");
    assert_int_equal(shutdown(c->peer, SHUT_WR), 0);
    assert_true(receives(c->stream, "some"));
    assert_int_equal(read_end(c->stream), -ECONNRESET);
    assert_int_equal(read_end(c->stream), -ECONNRESET);
}

static void decoding_error_follows_the_bytes_before_it(void **state)
{
    struct connection *c = *state;
    char buf[KIB(4)];
    (void)shake_hands(c);
    wire_send(c->peer, "D\0\4good???D\0\3bad");
    assert_int_equal(sley_await(sley_read(c->stream, buf, sizeof buf)), 4);
    assert_int_equal(read_end(c->stream), -EBADMSG);
    assert_int_equal(sley_try_write(c->stream, "x", 1), -EBADMSG);
    assert_true(wire_shows(c->peer, "A\0\0"));
}

static void encoding_error_reaches_the_waiting_read_and_the_next_write(void **state)
{
    struct connection *c = *state;
    char byte;
    shake_hands(c)->encode_error = -EILSEQ;
    sley_future *reading = sley_spawn(sley_read(c->stream, &byte, 1));
    assert_int_equal(run_in_task(sley_sequence(sley_yield(), in_task(write_text(c->stream, "x")))),
                     1);
    assert_int_equal(join_and_release(reading), -EILSEQ);
    assert_int_equal(sley_await(write_text(c->stream, "y")), -EILSEQ);
    close_stream(&c->stream);
    assert_int_equal(wire_end(c->peer), -ECONNRESET);
}

static void layer_without_a_hook_refuses_that_direction(void **state)
{
    struct connection *c = *state;
    static const sley_layer_class nothing;
    assert_int_equal(sley_stream_push_layer(c->stream, &nothing, NULL), 0);
    assert_int_equal(read_end(c->stream), -ENOTSUP);
    assert_int_equal(sley_await(write_text(c->stream, "x")), -ENOTSUP);
    assert_int_equal(sley_await(sley_stream_shutdown(c->stream)), 0);
}

static int emit_a_lot(sley_layer *layer, void *state)
{
    (void)state;
    return sley_layer_emit(layer, pattern_at(0), MIB(8));
}

static void shutdown_that_is_cancelled_after_its_closing_message_succeeds(void **state)
{
    (void)state;
    static const sley_layer_class verbose = {.finish = emit_a_lot};
    struct stream_pair p;
    assert_int_equal(open_tcp_pair(&p.writer, &p.reader), 0);
    assert_int_equal(sley_stream_push_layer(p.writer, &verbose, NULL), 0);
    assert_int_equal(park_then_cancel(sley_stream_shutdown(p.writer)), 0);
    size_t size = 0;
    assert_int_equal(read_pattern_to_end(p.reader, &size), 0);
    assert_int_equal(size, MIB(8));
    stream_pair_close(&p);
}

static ssize_t answer_through_a_layer(sley_stream *s, void *result)
{
    (void)push_framing(s, 0);
    check_equal(sley_await(write_text(s, "hi")), 2);
    return *(ssize_t *)result;
}

static void served_connection_gets_a_closing_message_unless_its_task_fails(void **state)
{
    struct server *server = *state;
    ssize_t result;
    sley_future *serving =
        sley_spawn(sley_serve(server->listener, answer_through_a_layer, &result, NULL));
    for (result = 0; result >= -1; result--) {
        int fd = raw_connect(server->address);
        wire_send(fd, HELLO);
        assert_true(wire_shows(fd, HELLO "D\0\2hi"));
        assert_true(result < 0 || wire_shows(fd, END));
        assert_int_equal(wire_end(fd), result < 0 ? -ECONNRESET : 0);
        close(fd);
    }
    server_close(server);
    assert_int_equal(join_and_release(serving), 0);
}

/* ---- Joining and bounds ---- */

static ssize_t write_sixteen_letters(void *s)
{
    for (const char *letter = "abcdefghijklmnop"; *letter; letter++)
        check_equal(sley_try_write(s, letter, 1), 1);
    return 0;
}

static void small_writes_of_one_tick_share_a_frame(void **state)
{
    struct connection *c = *state;
    struct framing *f = shake_hands(c);
    assert_int_equal(run_in_task(sley_task(write_sixteen_letters, c->stream)), 0);
    assert_true(wire_shows(c->peer, "D\0\20abcdefghijklmnop"));
    assert_int_equal(f->frames_encoded, 1);
}

static void bomb_is_decoded_only_as_far_as_it_is_read(void **state)
{
    struct connection *c = *state;
    char line[100];
    struct framing *f = shake_hands(c);
    for (int i = 0; i < 100; i++)
        wire_send(c->peer, "Z\377\377");
    assert_int_equal(sley_await(read_line(c->stream, line, sizeof line)), -EMSGSIZE);
    assert_loop_idles();
    assert_in_range(f->bytes_decoded, sizeof line, SLEY_LAYER_PIECE);
}

static ssize_t ask_for_more(sley_layer *layer, void *state, void *out, size_t cap)
{
    (void)layer, (void)state, (void)out, (void)cap;
    return -EAGAIN;
}

/* Holds everything back until no more can come. */
static ssize_t decode_at_the_end(sley_layer *layer, void *state, void *out, size_t cap)
{
    (void)state;
    const void *data;
    size_t size = sley_layer_peek(layer, &data);
    if (!sley_layer_ended(layer))
        return -EAGAIN;
    size = size < cap ? size : cap;
    memcpy(out, data, size);
    sley_layer_consume(layer, size);
    return (ssize_t)size;
}

static void layer_learns_that_the_stream_below_has_ended(void **state)
{
    (void)state;
    static const sley_layer_class patient = {.decode = decode_at_the_end};
    struct stream_pair p;
    char byte;
    assert_int_equal(open_tcp_pair(&p.writer, &p.reader), 0);
    assert_int_equal(sley_stream_push_layer(p.reader, &patient, NULL), 0);
    send_text(p.writer, "whole");
    assert_int_equal(park_then_cancel(sley_read(p.reader, &byte, 1)), -ECANCELED);
    assert_int_equal(sley_await(sley_stream_shutdown(p.writer)), 0);
    assert_true(receives(p.reader, "whole"));
    assert_int_equal(read_end(p.reader), 0);
    stream_pair_close(&p);
}

/* Gives what becomes of a read while the writer sends `size` bytes. */
static ssize_t read_during_flood(struct stream_pair *p, const char *bytes, size_t size)
{
    sley_future *flooding = sley_spawn(sley_write(p->writer, bytes, size));
    ssize_t result = read_end(p->reader);
    sley_stream_reset(p->reader);
    (void)join_and_release(flooding);
    stream_pair_close(p);
    return result;
}

static void input_that_a_layer_never_takes_is_bounded(void **state)
{
    (void)state;
    static const sley_layer_class insatiable = {.decode = ask_for_more};
    struct stream_pair p;
    assert_int_equal(open_tcp_pair(&p.writer, &p.reader), 0);
    assert_int_equal(sley_stream_push_layer(p.reader, &insatiable, NULL), 0);
    assert_int_equal(read_during_flood(&p, pattern_at(0), MIB(17)), -EMSGSIZE);
}

static void answers_that_the_peer_never_reads_are_bounded(void **state)
{
    (void)state;
    static char pings[8000][FRAME_HEADER] = {{FRAME_HELLO}};
    for (size_t i = 1; i < COUNT_OF(pings); i++)
        pings[i][0] = FRAME_PING;
    struct stream_pair p;
    assert_int_equal(open_tcp_pair(&p.writer, &p.reader), 0);
    (void)push_framing(p.reader, 0);
    assert_int_equal(read_during_flood(&p, pings[0], sizeof pings), -ENOBUFS);
}

static void answers_that_the_peer_reads_have_no_limit(void **state)
{
    (void)state;
    char byte, pong[FRAME_HEADER + KIB(1)];
    struct stream_pair p;
    assert_int_equal(open_tcp_pair(&p.writer, &p.reader), 0);
    (void)push_framing(p.reader, 0);
    sley_future *reading = sley_spawn(sley_read(p.reader, &byte, 1));
    send_bytes(p.writer, HELLO, FRAME_HEADER);
    for (int i = 0; i < FEWER_IF_SLOW(1500); i++) {
        send_bytes(p.writer, "P\0\0", FRAME_HEADER);
        assert_int_equal(sley_await(sley_read_exact(p.writer, pong, sizeof pong)), sizeof pong);
    }
    send_bytes(p.writer, END, FRAME_HEADER);
    assert_int_equal(join_and_release(reading), 0);
    stream_pair_close(&p);
}

/* ---- Threads and exit ---- */

static void *read_rest_and_unbind(void *s)
{
    check(receives(s, "cdef"));
    check_equal(sley_await(sley_stream_unbind(s)), 0);
    return NULL;
}

static void *close_there(void *s)
{
    sley_stream_close(s);
    return NULL;
}

static void layers_move_with_their_stream_and_close_it_while_unbound(void **state)
{
    struct connection *c = *state;
    (void)shake_hands(c);
    wire_send(c->peer, "D\0\3abcD\0\3def");
    assert_true(receives(c->stream, "ab"));
    assert_int_equal(sley_await(sley_stream_unbind(c->stream)), 0);
    (void)thread_join(thread_start(read_rest_and_unbind, c->stream));
    close_stream(&c->stream);
    assert_true(wire_shows(c->peer, END));
    assert_int_equal(wire_end(c->peer), 0);
}

static void close_from_another_thread_sends_the_closing_message(void **state)
{
    struct connection *c = *state;
    (void)shake_hands(c);
    (void)thread_join(thread_start(close_there, c->stream));
    c->stream = NULL;
    assert_true(wire_shows(c->peer, END));
    assert_int_equal(wire_end(c->peer), 0);
}

static void tear_library_down(void) { framing_torn_down = true; }

static _Atomic bool has_written;

static ssize_t write_last_words(void *arg)
{
    const char *how = arg;
    static sley_stream *s;
    check_equal(sley_await(sley_connect(&s, strchr(how, ' ') + 1, NULL)), 0);
    (void)push_framing(s, 0);
    check_equal(sley_await(write_text(s, "last")), 4);
    check_equal(sley_try_write(s, "!", 1), 1);
    if (*how == 'h')
        exit(0);
    has_written = true;
    block_for(SLEY_MS(50)); /* The exit begins within this turn. */
    return 0;
}

static int exit_after_writing(const char *how)
{
    static sley_pool *pool;
    check_equal(atexit(tear_library_down), 0);
    sley_op *task = sley_task(write_last_words, (void *)how);
    if (*how == 'h')
        return (int)sley_await(in_task(task)) + 1;
    check_equal(sley_pool_create(&pool, 1), 0);
    sley_future_release(sley_spawn_on(sley_pool_executor(pool), task));
    while (!has_written)
        block_for(SLEY_MS(1));
    return 0;
}

static void exit_sends_joined_writes_and_calls_no_library_that_is_gone(void **state)
{
    (void)state;
    const char *const places[] = {"here", "pool"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct port port = listening_port(LOOPBACK4);
        char how[2 * SLEY_ADDR_TEXT];
        (void)snprintf(how, sizeof how, "%s %s", places[i], port.address);
        struct child child;
        child_start(&child, exit_after_writing, how);
        int fd = raw_accept(port.fd);
        assert_true(wire_shows(fd, HELLO));
        wire_send(fd, HELLO);
        char wire[32];
        ssize_t size = recv(fd, wire, sizeof wire, MSG_WAITALL);
        assert_in_range(size, FRAME_HEADER + 5, (2 * FRAME_HEADER) + 5);
        assert_memory_equal(wire + FRAME_HEADER, "last", 4);
        assert_int_equal(wire[size - 1], '!');
        close(fd);
        child_wait(&child);
        assert_int_equal(child.exit_code, 0);
        close(port.fd);
    }
}

RUN_TESTS(connection_test(layer_takes_unread_input_and_leaves_earlier_writes),
          connection_test(push_is_refused_while_an_op_waits),
          connection_test(writes_wait_for_a_handshake_that_survives_cancelling),
          connection_test(failed_handshake_fails_every_op_and_its_alert_is_sent),
          connection_test(peer_that_leaves_fails_the_handshake),
          connection_test(closing_message_is_a_clean_end),
          connection_test(end_without_a_closing_message_is_a_reset),
          connection_test(decoding_error_follows_the_bytes_before_it),
          connection_test(encoding_error_reaches_the_waiting_read_and_the_next_write),
          connection_test(layer_without_a_hook_refuses_that_direction),
          cmocka_unit_test(shutdown_that_is_cancelled_after_its_closing_message_succeeds),
          server_test(served_connection_gets_a_closing_message_unless_its_task_fails),
          connection_test(small_writes_of_one_tick_share_a_frame),
          connection_test(bomb_is_decoded_only_as_far_as_it_is_read),
          cmocka_unit_test(layer_learns_that_the_stream_below_has_ended),
          cmocka_unit_test(input_that_a_layer_never_takes_is_bounded),
          cmocka_unit_test(answers_that_the_peer_never_reads_are_bounded),
          cmocka_unit_test(answers_that_the_peer_reads_have_no_limit),
          connection_test(layers_move_with_their_stream_and_close_it_while_unbound),
          connection_test(close_from_another_thread_sends_the_closing_message),
          cmocka_unit_test(exit_sends_joined_writes_and_calls_no_library_that_is_gone))
