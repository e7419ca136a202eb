/* The sender of a datagram that a demux delivers. */
#include "support/harness.h"

static struct scene {
    sley_udp *server, *clients[2];
    sley_addr to, senders[2], shown;
    sley_demux *demux;
} s;

static bool first_byte(const void *message, size_t size, uint64_t *seq, void *arg)
{
    (void)arg;
    *seq = size > 0 ? *(const uint8_t *)message : 0;
    return size > 0;
}

static void note_sender(const void *message, size_t size, const sley_addr *from, void *shown)
{
    check(size == 1 && *(const char *)message == 'z');
    *(sley_addr *)shown = *from;
}

static void ignore(const void *message, size_t size, void *arg)
{
    (void)message, (void)size, (void)arg;
}

static int open_sockets(void **state)
{
    (void)state;
    s = (struct scene){0};
    check(sley_udp_open(&s.server, "127.0.0.1:0", NULL) == 0 &&
          sley_udp_addr(s.server, &s.to) == 0);
    for (size_t i = 0; i < 2; i++)
        check(sley_udp_open(&s.clients[i], "127.0.0.1:0", NULL) == 0 &&
              sley_udp_addr(s.clients[i], &s.senders[i]) == 0);
    sley_demux_options options = {
        .seq_of = first_byte, .unmatched_from = note_sender, .arg = &s.shown};
    return sley_demux_udp(&s.demux, s.server, &options);
}

static int close_sockets(void **state)
{
    (void)state;
    sley_demux_destroy(s.demux);
    sley_udp_close(s.server);
    sley_udp_close(s.clients[0]);
    sley_udp_close(s.clients[1]);
    return 0;
}

#define sender_test(test) cmocka_unit_test_setup_teardown(test, open_sockets, close_sockets)

static sley_op *send_from(size_t client, const char *byte)
{
    return sley_udp_send(s.clients[client], byte, 1, &s.to);
}

static void each_wait_gets_the_sender_of_its_own_datagram(void **state)
{
    (void)state;
    char got[2];
    sley_addr from[2];
    assert_int_equal(
        sley_await(sley_all_ok(sley_recv_by_seq_from(s.demux, 'a', &got[0], 1, &from[0]),
                               sley_recv_by_seq_from(s.demux, 'b', &got[1], 1, &from[1]),
                               send_from(1, "b"), send_from(0, "a"))),
        0);
    assert_true(sley_addr_equal(&from[0], &s.senders[0]));
    assert_true(sley_addr_equal(&from[1], &s.senders[1]));
}

static ssize_t take_in_turn(void *from)
{
    char got;
    return sley_await(sley_sequence(sley_recv_by_seq(s.demux, 'a', &got, 1),
                                    sley_recv_by_seq_from(s.demux, 'b', &got, 1, from)));
}

/* The second datagram comes in the same batch as the first, before its wait has started. */
static void held_datagram_keeps_its_sender(void **state)
{
    (void)state;
    sley_addr from;
    assert_int_equal(
        sley_await(sley_all_ok(sley_task(take_in_turn, &from),
                               sley_sequence(sley_yield(), send_from(1, "a"), send_from(1, "b")))),
        0);
    assert_true(sley_addr_equal(&from, &s.senders[1]));
}

static void hook_is_shown_the_sender(void **state)
{
    (void)state;
    assert_int_equal(sley_await(send_from(1, "z")), 1);
    run_until(s.shown.length != 0);
    assert_true(sley_addr_equal(&s.shown, &s.senders[1]));
}

static void two_hooks_are_refused(void **state)
{
    (void)state;
    sley_demux *d;
    sley_demux_options both = {
        .seq_of = first_byte, .unmatched = ignore, .unmatched_from = note_sender};
    assert_int_equal(sley_demux_udp(&d, s.clients[0], &both), -EINVAL);
    assert_logged_once("not both");
}

RUN_TESTS(sender_test(each_wait_gets_the_sender_of_its_own_datagram),
          sender_test(held_datagram_keeps_its_sender), sender_test(hook_is_shown_the_sender),
          sender_test(two_hooks_are_refused))
