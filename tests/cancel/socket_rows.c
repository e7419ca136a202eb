/* Rows for connections, datagrams, demuxes and handshakes. */
#include "stream_scenes.h"

#include "support/framing.h"
#include "support/net.h"
#include "support/pattern.h"
#include "support/streams.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Messages have four bytes, of which the first is their number. */
#define MESSAGE "1abc"
#define MARKER "2end"
enum { LENGTH = 4 };

static struct scene {
    struct server server;
    struct port silent;
    int filler;
    sley_stream *near, *far;
    sley_udp *sender, *receiver;
    sley_demux *demux;
    sley_future *helper;
    char got[LENGTH], line[16];
    void *copy;
    sley_addr addrs[2];
    size_t count;
} s;

/* ---- Connections ---- */

static void open_tcp(void) { s = (struct scene){.server = server_open(LOOPBACK4, NULL)}; }

static void open_unix(void)
{
    static unsigned serial;
    char name[64];
    (void)snprintf(name, sizeof name, "unix:@sley-cancel-%d-%u", getpid(), serial++);
    s = (struct scene){.server = server_open(name, NULL)};
}

static void dial(void) { s.helper = sley_spawn(sley_connect(&s.far, s.server.address, NULL)); }
static bool dialled(void) { return join_and_release(s.helper) == 0 || !check(loop_was_closed()); }
MAKER(make_accept,
      sley_accept(s.server.listener, (sley_stream **)lend((void *)&s.near, sizeof(void *))))
#define FAR_END ((sley_stream **)lend((void *)&s.far, sizeof(void *)))
MAKER(make_connect, sley_connect(FAR_END, s.server.address, NULL))

static sley_op *make_connect_by_name(void)
{
    char address[SLEY_ADDR_TEXT];
    (void)snprintf(address, sizeof address, "localhost%s", strchr(s.server.address, ':'));
    return sley_connect(FAR_END, address, NULL);
}

static void close_connection(void)
{
    drop_streams(s.near, s.far);
    server_close(&s.server);
}

static void use_connection(void)
{
    if (!s.near)
        check_equal(sley_await(sley_accept(s.server.listener, &s.near)), 0);
    send_text(s.far, MESSAGE);
    check(receives(s.near, MESSAGE));
}

static void audit_accept(ssize_t result)
{
    check_equal(s.near != NULL, took_effect(result, 0));
    if (dialled())
        use_connection();
    close_connection();
}

/* The server may have seen a cancelled connect come, but then also sees it go. */
static void audit_connect(ssize_t result)
{
    check_equal(s.far != NULL, took_effect(result, 0));
    if (s.far)
        use_connection();
    else if (sley_await(sley_timeout(0, sley_accept(s.server.listener, &s.near))) == 0)
        check(read_end(s.near) == 0 || read_end(s.near) == -ECONNRESET);
    close_connection();
}

static void open_deaf(void)
{
    s = (struct scene){0};
    s.silent = silent_port(&s.filler);
}

MAKER(make_stuck_connect, sley_connect(FAR_END, s.silent.address, NULL))

static void audit_stuck_connect(ssize_t result)
{
    check(result == -ECANCELED && !s.far);
    raw_reset(s.filler);
    close(s.silent.fd);
}

static ssize_t greet(sley_stream *stream, void *unused)
{
    (void)unused;
    s.count++;
    check_equal(sley_try_write(stream, MESSAGE, LENGTH), LENGTH);
    (void)read_end(stream);
    return 0;
}

MAKER(make_serve, sley_serve(s.server.listener, greet, NULL, NULL))
MAKER(make_serve_elsewhere,
      sley_serve(s.server.listener, greet, NULL, &(sley_serve_options){.executor = elsewhere()}))

static sley_op *greet_until_draining(sley_stream *stream, void *unused)
{
    (void)unused;
    s.count++;
    check_equal(sley_try_write(stream, MESSAGE, LENGTH), LENGTH);
    return sley_draining();
}

MAKER(make_serve_ops, sley_serve_ops(s.server.listener, greet_until_draining, NULL,
                                     &(sley_serve_options){.grace = AGES}))

/* The client has been served, or is still in the queue. */
static void audit_serve(ssize_t result)
{
    check_equal(result, -ECANCELED);
    if (dialled() && s.count == 0)
        use_connection();
    else if (s.far)
        check(s.count == 1 && receives(s.far, MESSAGE) && read_end(s.far) == 0);
    close_connection();
}

MAKER(make_draining, sley_draining())
static void audit_draining(ssize_t result) { check_equal(result, -ECANCELED); }

static void open_unread(void)
{
    s = (struct scene){0};
    check_equal(sley_stream_pair(&s.near, &s.far), 0);
    send_text(s.far, MESSAGE);
}

MAKER(make_peer_gone, sley_peer_gone(s.near))
static void hang_up(void) { close_stream(&s.far); }

static void audit_peer_gone(ssize_t result)
{
    (void)took_effect(result, 0);
    check_equal(sley_await(make_peer_gone()), 0);
    check(receives(s.near, MESSAGE) && read_end(s.near) == 0);
    close_stream(&s.near);
}

static void open_names(void) { s = (struct scene){0}; }
MAKER(make_resolve, sley_resolve("localhost:80", LEND(s.addrs), 1))

static void audit_resolve(ssize_t result)
{
    check_equal(s.addrs[0].length != 0, took_effect(result, 1));
    check_equal(s.addrs[1].length, 0);
}

MAKER(make_resolve_family, sley_resolve_family("localhost:80", AF_INET, LEND(s.addrs), 1))

static char host_name[SLEY_HOST_TEXT];

static void open_loopback(void)
{
    open_names();
    memset(host_name, 0, sizeof host_name);
    check_equal(sley_addr_parse(&s.addrs[0], "127.0.0.1:0"), 0);
}

MAKER(make_reverse, sley_resolve_reverse(&s.addrs[0], LEND(host_name), sizeof host_name))

static void audit_reverse(ssize_t result)
{
    check_equal(*host_name != '\0', took_effect(result, strlen(host_name)));
}

/* ---- Handshakes ---- */

static void open_streams(void)
{
    s = (struct scene){0};
    check_equal(sley_stream_pair(&s.near, &s.far), 0);
}

static void open_layered(void)
{
    open_streams();
    check(push_framing(s.near, 1) && push_framing(s.far, 1));
}

static void shake_far(void) { s.helper = sley_spawn(sley_handshake(s.far)); }
MAKER(make_handshake, sley_handshake(s.near))

static void audit_handshake(ssize_t result)
{
    const struct framing *layer = sley_stream_layer(s.near, &framing_class);
    check(!took_effect(result, 0) || layer->greeted);
    check_equal(sley_await(sley_all_ok(sley_handshake(s.near), write_text(s.far, MESSAGE))), 0);
    check(receives(s.near, MESSAGE));
    (void)dialled();
    drop_streams(s.near, s.far);
}

/* ---- Text ---- */

static void open_half_a_line(void)
{
    open_streams();
    send_text(s.far, "ab\r");
}

static void end_line(void) { check_equal(sley_try_write(s.far, "\n", 1), 1); }
MAKER(make_read_line, sley_read_line(s.near, LEND(s.line), sizeof s.line))

static void audit_line(ssize_t result)
{
    check_equal(strcmp(s.line, "ab") == 0, took_effect(result, 4));
    close_stream(&s.far);
    check(result == 4 || receives(s.near, "ab\r\n"));
    check_equal(read_end(s.near), 0);
    close_stream(&s.near);
}

/* The layer's handshake is what makes it wait. */
MAKER(make_printf, sley_printf(s.near, "%d%s", 1, (const char *)lend_bytes("abc", 4)))

static void audit_printf(ssize_t result)
{
    sley_future *marking = sley_spawn(write_text(s.near, MARKER));
    check(receives(s.far, took_effect(result, LENGTH) ? MESSAGE MARKER : MARKER));
    check_equal(join_and_release(marking), LENGTH);
    (void)dialled();
    drop_streams(s.near, s.far);
}

/* ---- Datagrams ---- */

static void open_udp(void)
{
    s = (struct scene){0};
    sley_addr addr;
    check_equal(sley_udp_open(&s.sender, LOOPBACK4, NULL), 0);
    check_equal(sley_udp_open(&s.receiver, LOOPBACK4, NULL), 0);
    check(sley_udp_addr(s.receiver, &addr) == 0 && sley_udp_connect(s.sender, &addr) == 0);
}

static void open_datagram_pair(void)
{
    s = (struct scene){0};
    check_equal(sley_udp_pair(&s.sender, &s.receiver), 0);
}

static sley_op *send_op(const char *message)
{
    return s.far ? write_text(s.far, message) : sley_udp_send(s.sender, message, LENGTH, NULL);
}

static void send_message(void) { check_equal(sley_start(send_op(MESSAGE)), 0); }

static void open_queued(void)
{
    open_udp();
    send_message();
}

/* The socket sends to itself until a send has to wait. Larger datagrams would skip the queue. */
static void open_full_queue(void)
{
    open_udp();
    sley_addr self;
    check_equal(sley_udp_addr(s.sender, &self), 0);
    for (ssize_t result = 0; result >= 0;) {
        sley_future *sending = sley_spawn(sley_udp_send(s.sender, pattern_at(0), KIB(30), &self));
        sley_future_cancel(sending);
        check(sley_future_done(sending, &result));
        sley_future_release(sending);
    }
}

static void open_full(void)
{
    open_datagram_pair();
    int fd = sley_udp_fd(s.sender);
    check_equal(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int)), 0);
    while (send(fd, "fill", LENGTH, MSG_DONTWAIT) == LENGTH)
        s.count++;
}

static void take_fillers(void)
{
    for (char filler[LENGTH]; s.count != 0; s.count--)
        check_equal(recv(sley_udp_fd(s.receiver), filler, LENGTH, MSG_DONTWAIT), LENGTH);
}

MAKER(make_udp_recv, sley_udp_recv(s.receiver, LEND(s.got), LENGTH, LEND(s.addrs)))
MAKER(make_udp_send, sley_udp_send(s.sender, lend_bytes(MESSAGE, LENGTH), LENGTH, NULL))
MAKER(make_udp_flush, sley_udp_flush(s.sender))

static sley_op *make_udp_sendv(void)
{
    char *bytes = (char *)lend_bytes(MESSAGE, LENGTH);
    return sley_udp_sendv(s.sender, (struct iovec[]){{bytes, 1}, {bytes + 1, LENGTH - 1}}, 2, NULL);
}

static void close_datagrams(void)
{
    sley_udp_close(s.sender);
    sley_udp_close(s.receiver);
}

static void check_arrivals(size_t expected)
{
    size_t count = 0;
    check_equal(sley_await(send_op(MARKER)), LENGTH);
    while (sley_await(sley_udp_recv(s.receiver, s.got, LENGTH, NULL)) == LENGTH &&
           memcmp(s.got, MESSAGE, LENGTH) == 0)
        count++;
    check(memcmp(s.got, MARKER, LENGTH) == 0);
    check_equal(count, expected);
    close_datagrams();
}

static bool took_message(ssize_t result)
{
    bool took = took_effect(result, LENGTH);
    check_equal(memcmp(s.got, MESSAGE, LENGTH) == 0, took);
    return took;
}

static void audit_udp_recv(ssize_t result) { check_arrivals(!took_message(result)); }
static void audit_udp_send(ssize_t result) { check_arrivals(took_effect(result, LENGTH)); }

static void audit_udp_flush(ssize_t result)
{
    (void)took_effect(result, 0);
    check_arrivals(1);
}

/* ---- Demuxes ---- */

static bool seq_of(const void *message, size_t size, uint64_t *seq, void *unused)
{
    (void)unused;
    *seq = *(const unsigned char *)message;
    return size == LENGTH;
}

static ssize_t frame_size(const void *data, size_t size, void *unused)
{
    (void)data, (void)size, (void)unused;
    return LENGTH;
}

static void count_unmatched(const void *message, size_t size, void *unused)
{
    (void)unused;
    s.count += check(size == LENGTH && memcmp(message, MESSAGE, LENGTH) == 0);
}

static const sley_demux_options sorting = {
    .seq_of = seq_of, .frame_size = frame_size, .unmatched = count_unmatched};

static void open_udp_demux(void)
{
    open_udp();
    check_equal(sley_demux_udp(&s.demux, s.receiver, &sorting), 0);
}

static void open_stream_demux(void)
{
    open_streams();
    check_equal(sley_demux_stream(&s.demux, s.near, &sorting), 0);
}

MAKER(make_by_seq, sley_recv_by_seq(s.demux, '1', LEND(s.got), LENGTH))
MAKER(make_by_seq_alloc,
      sley_recv_by_seq_alloc(s.demux, '1', (void **)lend((void *)&s.copy, sizeof s.copy)))
MAKER(make_by_seq_from, sley_recv_by_seq_from(s.demux, '1', LEND(s.got), LENGTH, LEND(s.addrs)))
MAKER(make_wait_closed, sley_demux_wait_closed(s.demux))

static void close_demux(void)
{
    sley_demux_destroy(s.demux);
    drop_streams(s.near, s.far);
    close_datagrams();
}

/* The message has gone to the op or to the hook, and not to both. */
static void audit_by_seq(ssize_t result)
{
    if (s.copy)
        memcpy(s.got, s.copy, LENGTH);
    free(s.copy);
    bool took = took_message(result);
    if (this_row->make == make_by_seq_from)
        check_equal(s.addrs[0].length != 0, took);
    sley_op *marker = sley_recv_by_seq(s.demux, '2', s.got, LENGTH);
    check_equal(sley_await(sley_all_ok(marker, send_op(MARKER))), 0);
    for (int i = 0; i < 3; i++) /* The hook's turn comes after that of a wait. */
        (void)sley_poll();
    check_equal(s.count, !took);
    close_demux();
}

static void send_and_close(void)
{
    send_message();
    close_stream(&s.far);
}

static void audit_wait_closed(ssize_t result)
{
    check(!took_effect(result, 0) || s.count == 1);
    check_equal(sley_await(make_wait_closed()), 0);
    check_equal(s.count, 1);
    close_demux();
}

static const struct row rows[] = {
    ROW(sley_accept, "_on_tcp", open_tcp, make_accept, dial, audit_accept, EXCLUSIVE),
    ROW(sley_accept, "_on_unix", open_unix, make_accept, dial, audit_accept, EXCLUSIVE),
    ROW(sley_connect, "_on_tcp", open_tcp, make_connect, NULL, audit_connect,
        EXCLUSIVE | ANY_THREAD | WORKS),
    ROW(sley_connect, "_on_unix", open_unix, make_connect, NULL, audit_connect,
        EXCLUSIVE | ANY_THREAD),
    ROW(sley_connect, "_by_name", open_tcp, make_connect_by_name, NULL, audit_connect,
        EXCLUSIVE | ANY_THREAD | WORKS),
    ROW(sley_connect, "_unanswered", open_deaf, make_stuck_connect, NULL, audit_stuck_connect,
        ENDLESS | REAL | ANY_THREAD, 4),
    ROW(sley_serve, "", open_tcp, make_serve, dial, audit_serve, ENDLESS, 3),
    ROW(sley_serve, "_on_a_pool", open_tcp, make_serve_elsewhere, dial, audit_serve, ENDLESS, 3),
    ROW(sley_serve_ops, "", open_tcp, make_serve_ops, dial, audit_serve, ENDLESS, 3),
    ROW(sley_draining, "", open_names, make_draining, NULL, audit_draining, ENDLESS | ANY_THREAD),
    ROW(sley_peer_gone, "", open_unread, make_peer_gone, hang_up, audit_peer_gone, 0),
    ROW(sley_resolve_family, "", open_names, make_resolve_family, NULL, audit_resolve,
        ANY_THREAD | WORKS, 2),
    ROW(sley_resolve_reverse, "", open_loopback, make_reverse, NULL, audit_reverse,
        ANY_THREAD | WORKS, 2),
    ROW(sley_resolve, "", open_names, make_resolve, NULL, audit_resolve, ANY_THREAD | WORKS),
    ROW(sley_handshake, "", open_layered, make_handshake, shake_far, audit_handshake),
    ROW(sley_read_line, "", open_half_a_line, make_read_line, end_line, audit_line, EXCLUSIVE),
    ROW(sley_printf, "", open_layered, make_printf, shake_far, audit_printf),
    ROW(sley_udp_send, "_to_a_full_queue", open_full_queue, make_udp_send, NULL, audit_udp_send, 0,
        2),
    ROW(sley_udp_recv, "", open_udp, make_udp_recv, send_message, audit_udp_recv, EXCLUSIVE),
    ROW(sley_udp_recv, "_on_unix", open_datagram_pair, make_udp_recv, send_message, audit_udp_recv,
        EXCLUSIVE),
    ROW(sley_udp_send, "", open_udp, make_udp_send, NULL, audit_udp_send, 0),
    ROW(sley_udp_send, "_to_a_full_socket", open_full, make_udp_send, take_fillers, audit_udp_send,
        REAL),
    ROW(sley_udp_sendv, "", open_udp, make_udp_sendv, NULL, audit_udp_send, 0),
    ROW(sley_udp_sendv, "_to_a_full_socket", open_full, make_udp_sendv, take_fillers,
        audit_udp_send, REAL),
    ROW(sley_udp_flush, "", open_queued, make_udp_flush, NULL, audit_udp_flush, 0),
    ROW(sley_recv_by_seq, "_on_udp", open_udp_demux, make_by_seq, send_message, audit_by_seq,
        EXCLUSIVE),
    ROW(sley_recv_by_seq, "_on_stream", open_stream_demux, make_by_seq, send_message, audit_by_seq,
        EXCLUSIVE),
    ROW(sley_recv_by_seq_from, "", open_udp_demux, make_by_seq_from, send_message, audit_by_seq,
        EXCLUSIVE),
    ROW(sley_recv_by_seq_alloc, "_on_udp", open_udp_demux, make_by_seq_alloc, send_message,
        audit_by_seq, EXCLUSIVE),
    ROW(sley_recv_by_seq_alloc, "_on_stream", open_stream_demux, make_by_seq_alloc, send_message,
        audit_by_seq, EXCLUSIVE),
    ROW(sley_demux_wait_closed, "", open_stream_demux, make_wait_closed, send_and_close,
        audit_wait_closed, 0),
};

RUN_ROWS(rows, NULL, NULL)
