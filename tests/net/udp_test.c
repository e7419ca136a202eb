/* UDP sockets. */
#include "kernel_sends.h"
#include "support/datagrams.h"
#include "support/net.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_IPV4 = 65507, LARGEST_IPV6 = 65527 };

static char big[2][65536];

static sley_op *send_text(struct udp_pair *p, const char *text)
{
    return sley_udp_send(p->u, text, strlen(text), &p->peer_addr);
}

/* Queues a datagram, and lets no tick pass. */
static void queue(sley_op *send) { assert_int_equal(sley_start(send), 0); }

static void assert_receives(sley_udp *u, const char *text)
{
    char got[64] = "";
    assert_int_equal(sley_await(sley_udp_recv(u, got, sizeof got - 1, NULL)), strlen(text));
    assert_string_equal(got, text);
}

/* ---- Receiving ---- */

static void receives_give_sizes_and_senders_in_both_families(void **state)
{
    (void)state;
    const char *locals[] = {"127.0.0.1:0", "[::1]:0"};
    for (size_t i = 0; i < COUNT_OF(locals); i++) {
        struct udp_pair p;
        udp_pair_open(&p, locals[i]);
        for (size_t size = 1; size <= 10; size++)
            plain_udp_send(p.peer, "0123456789", size);
        for (size_t size = 1; size <= 10; size++) {
            char got[16];
            sley_addr from;
            assert_int_equal(sley_await(sley_udp_recv(p.u, got, sizeof got, &from)), size);
            assert_memory_equal(got, "0123456789", size);
            assert_true(sley_addr_equal(&from, &p.peer_addr));
        }
        udp_pair_close(&p);
    }
}

static void a_socket_on_every_interface_speaks_both_families(void **state)
{
    (void)state;
    sley_udp *u;
    assert_int_equal(sley_udp_open(&u, ":0", NULL), 0);
    const char *locals[] = {"127.0.0.1:0", "[::1]:0"};
    for (size_t i = 0; i < COUNT_OF(locals); i++) {
        sley_addr peer_addr, from;
        int peer = plain_udp_open(locals[i], &peer_addr);
        assert_int_equal(sley_await(sley_udp_send(u, "hi", 2, &peer_addr)), 2);
        from.length = sizeof from.storage;
        assert_int_equal(recvfrom(peer, big, 9, 0, (void *)&from.storage, &from.length), 2);
        plain_udp_connect(peer, &from);
        plain_udp_send(peer, "ho", 2);
        assert_int_equal(sley_await(sley_udp_recv(u, big, 9, &from)), 2);
        assert_int_equal(from.length, peer_addr.length);
        assert_memory_equal(&from.storage, &peer_addr.storage, from.length);
        close(peer);
    }
    sley_udp_close(u);
}

static void the_address_of_every_interface_is_a_destination_too(void **state)
{
    struct udp_pair *p = *state;
    sley_udp *everywhere;
    sley_addr addr;
    assert_int_equal(sley_udp_open(&everywhere, NULL, NULL), 0);
    assert_int_equal(sley_udp_addr(everywhere, &addr), 0);
    assert_int_equal(sley_await(sley_udp_send(p->u, "hi", 2, &addr)), 2);
    assert_receives(everywhere, "hi");
    sley_udp_close(everywhere);
}

static void waiting_receives_are_served_oldest_first(void **state)
{
    struct udp_pair *p = *state;
    char got[4] = "";
    ssize_t results[3];
    for (int i = 0; i < 3; i++)
        start_into(&results[i], sley_udp_recv(p->u, &got[i], 1, NULL));
    for (int i = 0; i < 3; i++)
        plain_udp_send(p->peer, &"abc"[i], 1);
    sley_run();
    assert_string_equal(got, "abc");
    for (int i = 0; i < 3; i++)
        assert_int_equal(results[i], 1);
}

static void an_empty_datagram_has_size_zero(void **state)
{
    struct udp_pair *p = *state;
    plain_udp_send(p->peer, "", 0);
    assert_int_equal(sley_await(sley_udp_recv(p->u, NULL, 0, NULL)), 0);
    const char *texts[] = {"", "", "a", "", "b"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        queue(send_text(p, texts[i]));
    sley_poll();
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_datagram(p->peer, texts[i]);
}

static void a_cut_datagram_is_reported_and_the_next_is_whole(void **state)
{
    struct udp_pair *p = *state;
    char got[101] = "";
    sley_addr from;
    random_fill(big[0], 2000);
    plain_udp_send(p->peer, big[0], 2000);
    plain_udp_send(p->peer, "next", 4);
    assert_int_equal(sley_await(sley_udp_recv(p->u, got, 100, &from)), -EMSGSIZE);
    assert_memory_equal(got, big[0], 100);
    assert_int_equal(got[100], 0);
    assert_true(sley_addr_equal(&from, &p->peer_addr));
    assert_receives(p->u, "next");
}

static void the_largest_datagrams_pass_and_larger_ones_are_refused(void **state)
{
    (void)state;
    for (int ipv6 = 0; ipv6 < 2; ipv6++) {
        size_t size = ipv6 ? LARGEST_IPV6 : LARGEST_IPV4;
        struct udp_pair p;
        udp_pair_open(&p, ipv6 ? "[::1]:0" : "127.0.0.1:0");
        random_fill(big[0], size);
        assert_int_equal(sley_await(sley_udp_send(p.u, big[0], size + 1, &p.addr)), -EMSGSIZE);
        assert_int_equal(sley_await(sley_udp_send(p.u, big[0], size, &p.addr)), size);
        assert_int_equal(sley_await(sley_udp_recv(p.u, big[1], sizeof big[1], NULL)), size);
        assert_memory_equal(big[0], big[1], size);
        udp_pair_close(&p);
    }
}

static void only_the_winning_receive_takes_a_datagram(void **state)
{
    struct udp_pair *p = *state;
    char first = 0, second = 0;
    ssize_t winner;
    start_into(&winner, sley_any_of(sley_udp_recv(p->u, &first, 1, NULL),
                                    sley_udp_recv(p->u, &second, 1, NULL)));
    plain_udp_send(p->peer, "a", 1);
    plain_udp_send(p->peer, "b", 1);
    sley_run();
    assert_true(winner == 0 && first == 'a' && second == 0);
    assert_receives(p->u, "b");
}

enum { RACED = HAS_POSIX ? 100000 : 2000, WINDOW = 100 };

/* Sends a window of numbers for each datagram that it gets. */
static void *send_numbers(void *arg)
{
    struct udp_pair *p = arg;
    for (uint32_t n = 0; n < RACED; n++) {
        if (n % WINDOW == 0 && !check_equal(recv(p->peer, NULL, 0, 0), 0))
            break;
        plain_udp_send(p->peer, &n, sizeof n);
    }
    return NULL;
}

static void racing_a_short_timer_loses_no_datagram(void **state)
{
    struct udp_pair *p = *state;
    pthread_t sender = thread_start(send_numbers, p);
    for (uint32_t expected = 0; expected < RACED; expected++) {
        if (expected % WINDOW == 0)
            assert_int_equal(sley_await(send_text(p, "")), 0);
        uint32_t n = UINT32_MAX;
        while (sley_await(sley_any_of(sley_udp_recv(p->u, &n, sizeof n, NULL),
                                      sley_sleep((sley_ns)random_below(3000)))) == 1)
            assert_int_equal(n, UINT32_MAX);
        assert_int_equal(n, expected);
    }
    thread_join(sender);
}

static void a_burst_beyond_one_batch_arrives_with_no_more_traffic(void **state)
{
    struct udp_pair *p = *state;
    const uint32_t bursts[] = {1, 63, 64, 65, 255, 256, 257, 400};
    for (size_t i = 0; i < COUNT_OF(bursts); i++) {
        assert_int_equal(park_then_cancel(sley_udp_recv(p->u, NULL, 0, NULL)), -ECANCELED);
        for (uint32_t n = 0; n < bursts[i]; n++)
            plain_udp_send(p->peer, &n, sizeof n);
        for (uint32_t expected = 0, n; expected < bursts[i]; expected++) {
            assert_int_equal(sley_await(sley_udp_recv(p->u, &n, sizeof n, NULL)), sizeof n);
            assert_int_equal(n, expected);
        }
    }
}

static void a_socket_costs_little_memory(void **state)
{
    (void)state;
    if (UNDER_SANITIZER)
        skip();
    enum { SOCKETS = 300 };
    static struct udp_pair pairs[SOCKETS];
    size_t before = resident_bytes();
    for (size_t i = 0; i < SOCKETS; i++) {
        udp_pair_open(&pairs[i], "127.0.0.1:0");
        assert_int_equal(sley_await(sley_udp_send(pairs[i].u, "hi", 2, &pairs[i].addr)), 2);
        assert_receives(pairs[i].u, "hi");
    }
    assert_in_range(resident_bytes(), 0, before + SOCKETS * 4096);
    for (size_t i = 0; i < SOCKETS; i++)
        udp_pair_close(&pairs[i]);
}

/* ---- Sending ---- */

static void sends_leave_when_the_tick_ends(void **state)
{
    struct udp_pair *p = *state;
    char text[] = "one";
    queue(send_text(p, text));
    text[0] = '-';
    assert_no_datagram(p->peer);
    sley_run();
    assert_datagram(p->peer, "one");
}

static void a_plain_threads_send_is_with_the_kernel_when_it_returns(void **state)
{
    struct udp_pair *p = *state;
    for (size_t refusals = 0; refusals < 3; refusals++) {
        kernel.refusals = refusals;
        assert_int_equal(sley_await(send_text(p, "now")), 3);
        assert_datagram(p->peer, "now");
    }
}

static void parts_make_one_datagram(void **state)
{
    struct udp_pair *p = *state;
    struct iovec parts[] = {{"ab", 2}, {NULL, 0}, {"c", 1}};
    assert_int_equal(sley_await(sley_udp_sendv(p->u, parts, 3, &p->peer_addr)), 3);
    assert_datagram(p->peer, "abc");
}

static void a_datagram_may_have_more_parts_than_a_system_call(void **state)
{
    struct udp_pair *p = *state;
    enum { PARTS = 70000, SIZE = PARTS / 2 };
    static struct iovec parts[PARTS];
    random_fill(big[0], SIZE);
    for (size_t i = 0; i < PARTS; i++)
        parts[i] = (struct iovec){big[0] + i / 2, i % 2};
    sley_udp *ends[2];
    assert_int_equal(sley_udp_pair(&ends[0], &ends[1]), 0);
    for (int is_unix = 0; is_unix < 2; is_unix++) {
        sley_udp *from = is_unix ? ends[0] : p->u, *to = is_unix ? ends[1] : p->u;
        memset(big[1], 0, SIZE);
        assert_int_equal(sley_await(sley_udp_sendv(from, parts, PARTS, is_unix ? NULL : &p->addr)),
                         SIZE);
        assert_int_equal(sley_await(sley_udp_recv(to, big[1], sizeof big[1], NULL)), SIZE);
        assert_memory_equal(big[1], big[0], SIZE);
    }
    sley_udp_close(ends[0]);
    sley_udp_close(ends[1]);
}

static void equal_datagrams_share_a_send_despite_others_between_them(void **state)
{
    struct udp_pair *p = *state;
    enum { PEERS = 20, EACH = 30 };
    int peers[PEERS];
    sley_addr addrs[PEERS];
    char text[32];
    for (int i = 0; i < PEERS; i++)
        peers[i] = plain_udp_open("127.0.0.1:0", &addrs[i]);
    for (int n = 0; n < PEERS * EACH; n++)
        queue(sley_udp_send(p->u, text, (size_t)sprintf(text, "%04d", n), &addrs[n % PEERS]));
    kernel.calls = kernel.parcels = 0;
    sley_poll();
    assert_int_equal(kernel.calls, 1);
    assert_int_equal(kernel.parcels, PEERS);
    for (int n = 0; n < PEERS * EACH; n++) {
        (void)sprintf(text, "%04d", n);
        assert_datagram(peers[n % PEERS], text);
    }
    for (int i = 0; i < PEERS; i++)
        close(peers[i]);
}

/* Linux does not segment for a socket that sends without checksums, and Windows for none. */
static void refuse_segmenting(sley_udp *u, bool refuse)
{
    int on = refuse;
    if (HAS_POSIX)
        assert_int_equal(setsockopt(sley_udp_fd(u), SOL_SOCKET, SO_NO_CHECK, &on, sizeof on), 0);
}

static void where_segmenting_is_refused_they_go_one_by_one(void **state)
{
    struct udp_pair *p = *state;
    refuse_segmenting(p->u, true);
    const char *texts[] = {"aa", "bb", "c", "dd", "ee"};
    for (int connected = 0; connected < 2; connected++) {
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            queue(send_text(p, texts[i]));
        kernel.parcels = 0;
        assert_int_equal(sley_await(sley_udp_flush(p->u)), 0);
        assert_int_equal(kernel.parcels, COUNT_OF(texts));
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            assert_datagram(p->peer, texts[i]);
        assert_int_equal(sley_udp_connect(p->u, &p->peer_addr), 0);
    }
}

static void any_mix_of_sends_arrives_whole_and_in_order(void **state)
{
    struct udp_pair *p = *state;
    enum { PEERS = 5, MOST = 250, BUDGET = 100000 };
    int peers[PEERS];
    sley_addr addrs[PEERS];
    for (int i = 0; i < PEERS; i++)
        peers[i] = plain_udp_open("127.0.0.1:0", &addrs[i]);
    random_fill(big[0], sizeof big[0]);
    for (int round = 0; round < FEWER_IF_SLOW(200); round++) {
        struct {
            size_t peer, size;
        } sends[MOST];
        const size_t sizes[] = {random_below(40), random_below(40), random_below(3000),
                                random_below(40000)};
        size_t kinds = 1 + random_below(COUNT_OF(sizes)), spread = 1 + random_below(PEERS);
        size_t count = 0;
        kernel.fickle = random_below(2);
        refuse_segmenting(p->u, random_below(4) == 0);
        for (size_t bytes = 0; count < MOST && bytes < BUDGET; bytes += sends[count++].size) {
            sends[count].peer = random_below(spread);
            sends[count].size = sizes[random_below(kinds)];
            queue(
                sley_udp_send(p->u, big[0] + count, sends[count].size, &addrs[sends[count].peer]));
            if (random_below(100) == 0)
                sley_poll();
        }
        assert_int_equal(sley_await(sley_udp_flush(p->u)), 0);
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(recv(peers[sends[i].peer], big[1], sizeof big[1], 0), sends[i].size);
            assert_memory_equal(big[1], big[0] + i, sends[i].size);
        }
    }
    kernel.fickle = false;
    for (int i = 0; i < PEERS; i++) {
        assert_no_datagram(peers[i]);
        close(peers[i]);
    }
}

/* Sends to `sink` until a send has to wait, and gives that one. */
static sley_future *fill_queue(sley_udp *u, const sley_addr *sink)
{
    kernel.refusals = SIZE_MAX;
    for (int queued = 0;; queued++) {
        assert_in_range(queued, 0, 2000);
        sley_future *send = sley_spawn(sley_udp_send(u, big, 1000, sink));
        if (!sley_future_done(send, NULL))
            return send;
        sley_future_release(send);
    }
}

static void above_the_mark_sends_wait_in_order_and_cancel_cleanly(void **state)
{
    struct udp_pair *p = *state;
    sley_future *waiting = fill_queue(p->u, &p->addr);
    ssize_t first, flush, last;
    start_into(&first, send_text(p, "first"));
    assert_int_equal(park_then_cancel(send_text(p, "never")), -ECANCELED);
    assert_int_equal(park_then_cancel(sley_udp_flush(p->u)), -ECANCELED);
    start_into(&flush, sley_udp_flush(p->u));
    start_into(&last, send_text(p, "the last"));
    let_others_run();
    assert_true(first == PENDING && flush == PENDING && last == PENDING);

    kernel.refusals = 0;
    assert_int_equal(join_and_release(waiting), 1000);
    sley_run();
    assert_true(first == 5 && flush == 0 && last == 8);
    assert_datagram(p->peer, "first");
    assert_datagram(p->peer, "the last");
    assert_no_datagram(p->peer);
}

static void queued_datagrams_keep_their_peer_through_a_new_connect(void **state)
{
    struct udp_pair *p = *state;
    assert_int_equal(sley_udp_connect(p->u, &p->peer_addr), 0);
    queue(sley_udp_send(p->u, "old", 3, NULL));
    assert_int_equal(sley_udp_connect(p->u, &p->addr), 0);
    queue(sley_udp_send(p->u, "new", 3, NULL));
    assert_receives(p->u, "new");
    assert_datagram(p->peer, "old");
}

/* ---- Failures ---- */

static void a_refused_datagram_is_told_to_a_flush_or_else_logged(void **state)
{
    struct udp_pair *p = *state;
    sley_addr broadcast; /* Loopback's, which needs a socket option. */
    assert_int_equal(sley_addr_parse(&broadcast, "127.255.255.255:9"), 0);
    for (int flush_waits = 1; flush_waits >= 0; flush_waits--) {
        queue(send_text(p, "before"));
        queue(sley_udp_send(p->u, "x", 1, &broadcast));
        queue(sley_udp_send(p->u, "y", 1, &broadcast));
        queue(send_text(p, "and after"));
        if (!flush_waits)
            sley_poll();
        assert_int_equal(sley_await(sley_udp_flush(p->u)), -EACCES);
        assert_int_equal(sley_await(sley_udp_flush(p->u)), 0);
        assert_int_equal(log_take("dropped 2 datagram(s), the first for 127.255.255.255:9"),
                         !flush_waits);
        assert_datagram(p->peer, "before");
        assert_datagram(p->peer, "and after");
    }
}

static void take_peer_down(struct udp_pair *p)
{
    assert_int_equal(sley_udp_connect(p->u, &p->peer_addr), 0);
    plain_udp_connect(p->peer, &p->peer_addr); /* Keeps the port, but refuses everyone else. */
}

static void bring_peer_back(struct udp_pair *p)
{
    block_for(SLEY_US(100)); /* What was sent to it meanwhile is refused first. */
    plain_udp_connect(p->peer, &p->addr);
}

static void an_icmp_error_fails_one_receive_and_is_gone(void **state)
{
    struct udp_pair *p = *state;
    take_peer_down(p);
    ssize_t first, second;
    start_into(&first, sley_udp_recv(p->u, big[0], 9, NULL));
    start_into(&second, sley_udp_recv(p->u, big[1], 9, NULL));
    queue(send_text(p, "anyone?"));
    run_until(first != PENDING);
    assert_int_equal(first, -ECONNREFUSED);

    sley_ns cpu = process_cpu_time();
    sley_run_for(SLEY_MS(100));
    assert_in_range(process_cpu_time() - cpu, 0, SLEY_MS(50));
    assert_int_equal(second, PENDING);
    plain_udp_connect(p->peer, &p->addr);
    plain_udp_send(p->peer, "back", 4);
    sley_run();
    assert_int_equal(second, 4);
}

static void an_icmp_error_costs_no_later_datagram(void **state)
{
    struct udp_pair *p = *state;
    for (int receiving = 0; receiving < 2; receiving++) {
        ssize_t received = -ECONNREFUSED;
        take_peer_down(p);
        if (receiving)
            start_into(&received, sley_udp_recv(p->u, big, 9, NULL));
        assert_int_equal(sley_await(send_text(p, "lost")), 4);
        bring_peer_back(p);
        assert_int_equal(sley_await(send_text(p, "found")), 5);
        assert_datagram(p->peer, "found");
        assert_int_equal(sley_await(sley_udp_flush(p->u)), receiving ? 0 : -ECONNREFUSED);
        sley_run();
        assert_int_equal(received, -ECONNREFUSED);
        assert_int_equal(sley_await(sley_udp_flush(p->u)), 0);
    }
}

static void ask_for_error_reports(sley_udp *u)
{
    assert_int_equal(setsockopt(sley_udp_fd(u), IPPROTO_IP, IP_RECVERR, &(int){1}, sizeof(int)), 0);
}

static void an_error_report_can_be_read_and_an_unread_one_causes_no_spin(void **state)
{
    struct udp_pair *p = *state;
    skip_if_emulated("lacks the error queue");
    take_peer_down(p);
    ask_for_error_reports(p->u);
    for (int reads_it = 1; reads_it >= 0; reads_it--) {
        assert_int_equal(sley_await(send_text(p, "anyone?")), 7);
        assert_int_equal(sley_await(sley_udp_recv(p->u, big, 9, NULL)), -ECONNREFUSED);
        if (reads_it)
            assert_int_equal(recv(sley_udp_fd(p->u), big, 9, MSG_ERRQUEUE), 7);
    }
    sley_ns cpu = process_cpu_time();
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(200), sley_udp_recv(p->u, big, 9, NULL))),
                     -ETIMEDOUT);
    assert_in_range(process_cpu_time() - cpu, 0, SLEY_MS(20));
}

static void an_icmp_error_from_one_peer_costs_another_no_datagram(void **state)
{
    struct udp_pair *p = *state;
    skip_if_emulated("lacks the error queue");
    ask_for_error_reports(p->u);
    plain_udp_connect(p->peer, &p->peer_addr);
    assert_int_equal(sley_await(send_text(p, "lost")), 4);
    assert_int_equal(sley_await(sley_udp_send(p->u, "found", 5, &p->addr)), 5);
    assert_int_equal(sley_await(sley_udp_flush(p->u)), -ECONNREFUSED);
    assert_receives(p->u, "found");
}

static void a_large_datagram_skips_only_an_empty_queue(void **state)
{
    enum { LARGE = 40000 };
    struct udp_pair *p = *state;
    for (int way = 0; way < 3; way++) {
        kernel.calls = 0;
        kernel.refusals = way == 1;
        if (way == 2)
            queue(send_text(p, "before"));
        random_fill(big[0], LARGE);
        queue(sley_udp_send(p->u, big[0], LARGE, &p->peer_addr));
        assert_int_equal(kernel.calls, way == 0);
        assert_int_equal(sley_await(send_text(p, "after")), 5);
        if (way == 2)
            assert_datagram(p->peer, "before");
        assert_int_equal(recv(p->peer, big[1], sizeof big[1], 0), LARGE);
        assert_memory_equal(big[0], big[1], LARGE);
        assert_datagram(p->peer, "after");
    }
}

static void an_icmp_error_that_a_large_datagram_meets_is_kept(void **state)
{
    struct udp_pair *p = *state;
    take_peer_down(p);
    assert_int_equal(sley_await(send_text(p, "lost")), 4);
    bring_peer_back(p);
    assert_int_equal(sley_await(sley_udp_send(p->u, big[0], LARGEST_IPV4, NULL)), LARGEST_IPV4);
    assert_int_equal(recv(p->peer, big[1], sizeof big[1], 0), LARGEST_IPV4);
    assert_int_equal(sley_await(sley_udp_flush(p->u)), -ECONNREFUSED);
}

static void a_socket_opened_to_a_peer_has_its_family_and_is_connected(void **state)
{
    (void)state;
    const char *locals[] = {"127.0.0.1:0", "[::1]:0", ":0", "unix:"};
    const int families[] = {AF_INET, AF_INET6, AF_INET, AF_UNIX};
    sley_udp *server, *client;
    sley_addr addr, from;
    for (size_t i = 0; i < COUNT_OF(locals) - !HAS_POSIX; i++) {
        assert_int_equal(sley_udp_open(&server, locals[i], NULL), 0);
        assert_int_equal(sley_udp_addr(server, &addr), 0);
        assert_int_equal(sley_udp_open_to(&client, &addr), 0);
        assert_int_equal(sley_udp_addr(client, &addr), 0);
        assert_int_equal(addr.storage.ss_family, families[i]);
        assert_int_equal(sley_await(sley_udp_send(client, "hi", 2, NULL)), 2);
        assert_int_equal(sley_await(sley_udp_recv(server, big, 9, &from)), 2);
        assert_int_equal(sley_await(sley_udp_send(server, "ho", 2, &from)), 2);
        assert_receives(client, "ho");
        sley_udp_close(client);
        sley_udp_close(server);
    }
    assert_int_equal(sley_addr_parse(&addr, "127.0.0.1:0"), 0);
    assert_int_equal(sley_udp_open_to(&client, &addr), -EINVAL);
    assert_logged_once("port 0");
    assert_null(client);
    assert_int_equal(sley_udp_open_to(&client, NULL), -EINVAL);
    assert_int_equal(sley_udp_open_to(NULL, &addr), -EINVAL);
}

static void opening_says_what_is_wrong(void **state)
{
    struct udp_pair *p = *state;
    sley_udp *u = p->u;
    char taken[SLEY_ADDR_TEXT];
    assert_int_equal(sley_udp_open(&u, sley_addr_format(&p->addr, taken), NULL), -EADDRINUSE);
    assert_null(u);
    assert_int_equal(sley_udp_open(&u, "127.0.0.1", NULL), -EINVAL);
    assert_logged_once("no port");
}

static void sockets_can_share_a_port(void **state)
{
    (void)state;
    sley_socket_options shared = {.reuse_port = true};
    sley_udp *first, *second;
    sley_addr addr;
    char text[SLEY_ADDR_TEXT];
    assert_int_equal(sley_udp_open(&first, "127.0.0.1:0", &shared), 0);
    assert_int_equal(sley_udp_addr(first, &addr), 0);
    assert_int_equal(sley_udp_open(&second, sley_addr_format(&addr, text), &shared), 0);
    sley_udp_close(first);
    sley_udp_close(second);
}

static void bad_ops_fail_at_once_and_lose_nothing(void **state)
{
    struct udp_pair *p = *state;
    sley_addr bad;
    queue(send_text(p, "kept"));
    plain_udp_send(p->peer, "held", 4);
    assert_int_equal(sley_await(sley_udp_send(p->u, "x", 1, NULL)), -EDESTADDRREQ);
    assert_int_equal(sley_await(sley_udp_send(p->u, NULL, 1, &p->addr)), -EINVAL);
    assert_int_equal(sley_await(sley_udp_send(p->u, "x", SIZE_MAX, &p->addr)), -EMSGSIZE);
    assert_int_equal(sley_await(sley_udp_recv(p->u, NULL, 1, NULL)), -EINVAL);
    assert_int_equal(sley_await(sley_udp_send(NULL, "x", 1, &p->addr)), -EBADF);
    assert_int_equal(sley_await(sley_udp_recv(NULL, big, 1, NULL)), -EBADF);
    assert_int_equal(sley_await(sley_udp_flush(NULL)), -EBADF);
    assert_int_equal(sley_addr_parse(&bad, "127.0.0.1:0"), 0);
    assert_int_equal(sley_udp_connect(p->u, &bad), -EINVAL);
    assert_logged_once("port 0");
    assert_int_equal(sley_addr_parse(&bad, "[::1]:9"), 0);
    assert_int_equal(sley_await(sley_udp_send(p->u, "x", 1, &bad)), -EAFNOSUPPORT);
    assert_logged_once("another family");
    assert_int_equal(sley_await(sley_udp_flush(p->u)), 0);
    assert_datagram(p->peer, "kept");
    assert_receives(p->u, "held");
}

/* ---- Ending ---- */

static void closing_fails_waiting_ops_and_still_sends_what_is_queued(void **state)
{
    struct udp_pair *p = *state;
    ssize_t received;
    start_into(&received, sley_udp_recv(p->u, big, 9, NULL));
    queue(send_text(p, "farewell"));
    sley_future *waiting = fill_queue(p->u, &p->addr);
    sley_op *late = send_text(p, "late");
    sley_udp_close(p->u);
    p->u = NULL;
    assert_int_equal(join_and_release(waiting), -EBADF);
    assert_int_equal(sley_await(late), -EBADF);
    assert_no_datagram(p->peer);

    kernel.refusals = 5;
    sley_run();
    assert_int_equal(received, -EBADF);
    assert_datagram(p->peer, "farewell");
    assert_no_datagram(p->peer);
}

static void closing_frees_the_port_at_once(void **state)
{
    struct udp_pair *p = *state;
    char text[SLEY_ADDR_TEXT];
    assert_int_equal(park_then_cancel(sley_udp_recv(p->u, big, 9, NULL)), -ECANCELED);
    queue(send_text(p, "bye"));
    sley_udp_close(p->u);
    assert_datagram(p->peer, "bye");
    assert_int_equal(sley_udp_open(&p->u, sley_addr_format(&p->addr, text), NULL), 0);
}

static void a_socket_outlives_its_loop_and_loses_nothing(void **state)
{
    struct udp_pair *p = *state;
    plain_udp_send(p->peer, "one", 3);
    plain_udp_send(p->peer, "two", 3);
    assert_receives(p->u, "one");
    assert_int_equal(sley_run(), 0);
    queue(send_text(p, "queued"));
    kernel.refusals = 3;
    assert_int_equal(sley_loop_close(), 0);
    assert_datagram(p->peer, "queued");
    assert_receives(p->u, "two");

    ssize_t received;
    start_into(&received, sley_udp_recv(p->u, big, 9, NULL));
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(received, -ECANCELED);
}

static ssize_t send_then_exit(void *send)
{
    kernel.refusals = 3;
    exit(sley_await(send) < 0);
}

static int child_that_exits_in_a_task(const char *address)
{
    static sley_udp *u;
    sley_addr to;
    if (sley_addr_parse(&to, address) < 0 || sley_udp_open(&u, "127.0.0.1:0", NULL) < 0)
        return 1;
    return (int)sley_await(sley_task(send_then_exit, sley_udp_send(u, "last words", 10, &to)));
}

static void exit_sends_what_is_queued(void **state)
{
    (void)state;
    sley_addr addr;
    char text[SLEY_ADDR_TEXT];
    int fd = plain_udp_open("127.0.0.1:0", &addr);
    assert_child_succeeds(child_that_exits_in_a_task, sley_addr_format(&addr, text));
    assert_datagram(fd, "last words");
    close(fd);
}

static int unix_receiver;

/* Runs before sley's own part of exit, which then finds room everywhere, after a few polls. */
static void make_room(void)
{
    while (recv(unix_receiver, NULL, 0, MSG_DONTWAIT) >= 0)
        continue;
    kernel.refusals = 3;
}

/* `arg` has a Unix socket's descriptor, and the address of a UDP socket. */
static int child_that_exits_while_sends_wait(const char *arg)
{
    static sley_udp *udp, *local;
    static sley_future *waiting[2];
    char *address;
    sley_addr udp_peer, unix_peer, self;
    unix_receiver = (int)strtol(arg, &address, 10);
    raw_local_addr(unix_receiver, &unix_peer);
    if (sley_addr_parse(&udp_peer, address) < 0 || sley_udp_open(&udp, "127.0.0.1:0", NULL) < 0 ||
        sley_udp_addr(udp, &self) < 0 || sley_udp_open(&local, "unix:", NULL) < 0)
        return 1;
    waiting[0] = fill_queue(udp, &self);
    check_equal(sley_start(sley_udp_send(udp, "dead", 4, &udp_peer)), 0);
    do {
        sley_future_release(waiting[1]);
        waiting[1] = sley_spawn(sley_udp_send(local, "dead", 4, &unix_peer));
    } while (sley_future_done(waiting[1], NULL));
    return atexit(make_room);
}

/* What they borrow may have been on the stack of main(). */
static void exit_serves_no_send_that_waits(void **state)
{
    (void)state;
    sley_addr addr;
    char text[SLEY_ADDR_TEXT], arg[2 * SLEY_ADDR_TEXT];
    int udp = plain_udp_open("127.0.0.1:0", &addr), local = socket(AF_UNIX, SOCK_DGRAM, 0);
    assert_int_equal(bind(local, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)), 0);
    (void)snprintf(arg, sizeof arg, "%d %s", local, sley_addr_format(&addr, text));
    assert_child_succeeds(child_that_exits_while_sends_wait, arg);
    assert_no_datagram(udp);
    assert_no_datagram(local);
    close(udp);
    close(local);
}

static void *queue_and_end(void *pair)
{
    check_equal(sley_start(send_text(pair, "from a thread")), 0);
    return NULL;
}

static void *misuse_then_close(void *arg)
{
    struct udp_pair *p = arg;
    check_equal(sley_await(send_text(p, "no")), -EXDEV);
    check_equal(sley_udp_connect(p->u, &p->peer_addr), -EXDEV);
    sley_udp_close(p->u);
    return NULL;
}

static void a_socket_belongs_to_one_thread_at_a_time_but_any_may_close_it(void **state)
{
    struct udp_pair *p = *state;
    thread_join(thread_start(queue_and_end, p));
    assert_datagram(p->peer, "from a thread");

    ssize_t received;
    start_into(&received, sley_udp_recv(p->u, big, 9, NULL));
    thread_join(thread_start(misuse_then_close, p));
    p->u = NULL;
    assert_int_equal(log_take("thread"), 2);
    sley_run();
    assert_int_equal(received, -EBADF);
    assert_no_datagram(p->peer);
}

/* ---- Settings, and sockets that were opened elsewhere ---- */

static int option(const sley_udp *u, int name)
{
    int value = -1;
    assert_int_equal(
        getsockopt(sley_udp_fd(u), IPPROTO_IP, name, &value, &(socklen_t){sizeof value}), 0);
    return value;
}

static void multicast_settings_are_checked_and_applied(void **state)
{
    needs_the_real_world("socket options");
    skip_if_emulated("lacks the socket options for multicast");
    sley_udp *u = ((struct udp_pair *)*state)->u;
    assert_int_equal(sley_udp_join(u, "10.0.0.1", "lo"), -EINVAL);
    assert_logged_once("no multicast group");
    assert_int_equal(sley_udp_join(u, NULL, "lo"), -EINVAL);
    assert_logged_once("");
    assert_int_equal(sley_udp_join(u, "ff02::1", "lo"), -EAFNOSUPPORT);
    assert_logged_once("no IPv6 multicast");
    assert_int_equal(sley_udp_join(u, "239.1.2.3", "no-such"), -ENODEV);
    assert_logged_once("no network interface");
    assert_int_equal(sley_udp_set_multicast(u, &(sley_multicast_options){.hops = 256}), -EINVAL);
    assert_logged_once("256 hops");
    assert_int_equal(
        sley_udp_set_multicast(u, &(sley_multicast_options){.hops = 9, .no_loopback = true}), 0);
    assert_true(option(u, IP_MULTICAST_TTL) == 9 && option(u, IP_MULTICAST_LOOP) == 0);
    assert_int_equal(sley_udp_set_multicast(u, NULL), 0);
    assert_true(option(u, IP_MULTICAST_TTL) == 1 && option(u, IP_MULTICAST_LOOP) == 1);
}

static void group_is_joined_and_left_once(void **state)
{
    needs_the_real_world("socket options");
    skip_if_emulated("lacks the socket options for multicast");
    sley_udp *u = ((struct udp_pair *)*state)->u;
    assert_int_equal(sley_udp_set_multicast(u, &(sley_multicast_options){.device = "lo"}), 0);
    assert_int_equal(sley_udp_join(u, "239.1.2.3", "lo"), 0);
    assert_true(sley_udp_join(u, "239.1.2.3", "lo") < 0);
    assert_int_equal(sley_udp_leave(u, "239.1.2.3", "lo"), 0);
    assert_true(sley_udp_leave(u, "239.1.2.3", "lo") < 0);
}

static void socket_on_every_interface_tells_which_address_was_asked(void **state)
{
    struct udp_pair *p = *state;
    sley_udp *u;
    sley_addr to, from;
    assert_int_equal(sley_udp_open(&u, "0.0.0.0:0", NULL), 0);
    assert_int_equal(sley_udp_addr(u, &to), 0);
    ((struct sockaddr_in *)&to.storage)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    assert_int_equal(sley_await(sley_udp_send(p->u, "ask", 3, &to)), 3);
    assert_int_equal(sley_await(sley_udp_recv(u, big[0], 9, &from)), 3);
    assert_memory_equal(&from.local, ((char[16]){[10] = '\xff', '\xff', 127, 0, 0, 1}), 16);
    assert_int_equal(sley_await(sley_udp_send(u, "answer", 6, &from)), 6);
    assert_receives(p->u, "answer");
    sley_udp_close(u);
}

static void socket_from_a_descriptor_knows_its_peer(void **state)
{
    struct udp_pair *pair = *state;
    needs_the_real_world("descriptor");
    sley_udp *u;
    int fd = dup(pair->peer), flags = fcntl(fd, F_GETFL);
    assert_int_equal(sley_udp_from_fd(&u, fd), 0);
    assert_int_equal(park_then_cancel(sley_udp_recv(u, NULL, 0, NULL)), -ECANCELED);
    assert_int_equal(sley_await(sley_udp_send(u, "ask", 3, NULL)), 3);
    assert_receives(pair->u, "ask");
    assert_int_equal(sley_await(send_text(pair, "answer")), 6);
    assert_receives(u, "answer");
    assert_int_equal(fcntl(fd, F_GETFL), flags);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    sley_udp_close(u);
}

static void other_descriptors_are_refused_and_stay_open(void **state)
{
    (void)state;
    needs_the_real_world("descriptor");
    sley_udp *u;
    int stream = socket(AF_INET, SOCK_STREAM, 0), file = open("/dev/null", O_RDONLY);
    assert_int_equal(sley_udp_from_fd(&u, stream), -EPROTOTYPE);
    assert_logged_once("neither a UDP socket");
    assert_int_equal(sley_udp_from_fd(&u, file), -ENOTSOCK);
    assert_int_equal(sley_udp_from_fd(&u, -1), -EBADF);
    assert_null(u);
    assert_int_equal(close(stream) | close(file), 0);
}

RUN_TESTS(cmocka_unit_test(receives_give_sizes_and_senders_in_both_families),
          cmocka_unit_test(a_socket_on_every_interface_speaks_both_families),
          udp_pair_test(the_address_of_every_interface_is_a_destination_too),
          udp_pair_test(waiting_receives_are_served_oldest_first),
          udp_pair_test(an_empty_datagram_has_size_zero),
          udp_pair_test(a_cut_datagram_is_reported_and_the_next_is_whole),
          cmocka_unit_test(the_largest_datagrams_pass_and_larger_ones_are_refused),
          udp_pair_test(only_the_winning_receive_takes_a_datagram),
          udp_pair_test(racing_a_short_timer_loses_no_datagram),
          udp_pair_test(a_burst_beyond_one_batch_arrives_with_no_more_traffic),
          cmocka_unit_test(a_socket_costs_little_memory),
          udp_pair_test(sends_leave_when_the_tick_ends),
          udp_pair_test(a_plain_threads_send_is_with_the_kernel_when_it_returns),
          udp_pair_test(parts_make_one_datagram),
          udp_pair_test(a_datagram_may_have_more_parts_than_a_system_call),
          udp_pair_test(equal_datagrams_share_a_send_despite_others_between_them),
          udp_pair_test(where_segmenting_is_refused_they_go_one_by_one),
          udp_pair_test(any_mix_of_sends_arrives_whole_and_in_order),
          udp_pair_test(above_the_mark_sends_wait_in_order_and_cancel_cleanly),
          udp_pair_test(queued_datagrams_keep_their_peer_through_a_new_connect),
          udp_pair_test(a_refused_datagram_is_told_to_a_flush_or_else_logged),
          udp_pair_test(an_icmp_error_fails_one_receive_and_is_gone),
          udp_pair_test(an_icmp_error_costs_no_later_datagram),
          udp_pair_test(an_error_report_can_be_read_and_an_unread_one_causes_no_spin),
          udp_pair_test(an_icmp_error_from_one_peer_costs_another_no_datagram),
          udp_pair_test(a_large_datagram_skips_only_an_empty_queue),
          udp_pair_test(an_icmp_error_that_a_large_datagram_meets_is_kept),
          cmocka_unit_test(a_socket_opened_to_a_peer_has_its_family_and_is_connected),
          udp_pair_test(opening_says_what_is_wrong), cmocka_unit_test(sockets_can_share_a_port),
          udp_pair_test(multicast_settings_are_checked_and_applied),
          udp_pair_test(group_is_joined_and_left_once),
          udp_pair_test(socket_on_every_interface_tells_which_address_was_asked),
          udp_pair_test(socket_from_a_descriptor_knows_its_peer),
          cmocka_unit_test(other_descriptors_are_refused_and_stay_open),
          udp_pair_test(bad_ops_fail_at_once_and_lose_nothing),
          udp_pair_test(closing_fails_waiting_ops_and_still_sends_what_is_queued),
          udp_pair_test(closing_frees_the_port_at_once),
          udp_pair_test(a_socket_outlives_its_loop_and_loses_nothing),
          cmocka_unit_test(exit_sends_what_is_queued),
          cmocka_unit_test(exit_serves_no_send_that_waits),
          udp_pair_test(a_socket_belongs_to_one_thread_at_a_time_but_any_may_close_it))
