/* Matching replies to their waits by sequence number, over UDP. */
#include "support/datagrams.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct message {
    uint64_t seq;
    uint64_t body;
};

static struct fixture {
    struct udp_pair *pair;
    sley_demux *demux;
    size_t unmatched;
    void (*on_unmatched)(void);
} f;

static bool seq_of(const void *message, size_t size, uint64_t *seq, void *arg)
{
    check(arg == &f);
    if (size >= sizeof *seq)
        memcpy(seq, message, sizeof *seq);
    return size >= sizeof *seq;
}

static void count_unmatched(const void *message, size_t size, void *arg)
{
    check(message && size <= sizeof(struct message) && arg == &f);
    f.unmatched++;
    if (f.on_unmatched)
        f.on_unmatched();
}

static const sley_demux_options counting = {
    .seq_of = seq_of, .unmatched = count_unmatched, .arg = &f};

static int set_up(void **state)
{
    udp_pair_set_up(state);
    f = (struct fixture){.pair = *state};
    assert_int_equal(sley_udp_connect(f.pair->u, &f.pair->peer_addr), 0);
    return sley_demux_udp(&f.demux, f.pair->u, &counting);
}

static void destroy_demux(void)
{
    sley_demux_destroy(f.demux);
    f.demux = NULL;
}

static void close_socket(void)
{
    sley_udp_close(f.pair->u);
    f.pair->u = NULL;
}

static int tear_down(void **state)
{
    destroy_demux();
    return udp_pair_tear_down(state);
}

static void reply(uint64_t seq, uint64_t body)
{
    plain_udp_send(f.pair->peer, &(struct message){seq, body}, sizeof(struct message));
}

static sley_op *expect(uint64_t seq, struct message *m)
{
    return sley_recv_by_seq(f.demux, seq, m, sizeof *m);
}

static sley_op *request(struct message *m) { return sley_udp_send(f.pair->u, m, sizeof *m, NULL); }

static ssize_t await_own_reply(void *arg)
{
    uint64_t seq = *(uint64_t *)arg;
    struct message m;
    check_equal(sley_await(expect(seq, &m)), sizeof m);
    check_equal(m.body, 100 + seq);
    trace("%d", (int)seq);
    return 0;
}

static void each_task_gets_its_own_reply(void **state)
{
    (void)state;
    for (uint64_t seq = 0; seq < 10; seq++)
        assert_int_equal(sley_start(sley_task(await_own_reply, &seq)), 0);
    for (uint64_t seq = 10; seq-- > 0;)
        reply(seq, 100 + seq);
    sley_run();
    assert_trace("9 8 7 6 5 4 3 2 1 0");
}

static ssize_t receive_three(void *arg)
{
    (void)arg;
    struct message m;
    for (int i = 0; i < 3; i++)
        trace("%zd", sley_await(sley_udp_recv(f.pair->u, &m, sizeof m, NULL)));
    return 0;
}

static void a_receive_gets_what_no_wait_matches(void **state)
{
    (void)state;
    struct message m;
    assert_int_equal(sley_start(sley_task(receive_three, NULL)), 0);
    plain_udp_send(f.pair->peer, "runt", 4);
    reply(1, 11);
    reply(2, 22);
    plain_udp_send(f.pair->peer, "", 0);
    assert_int_equal(sley_await(expect(1, &m)), sizeof m);
    assert_int_equal(m.body, 11);
    sley_run();
    assert_trace("4 16 0");
    assert_int_equal(f.unmatched, 0);
}

static void the_hook_gets_the_rest_but_is_not_work(void **state)
{
    (void)state;
    assert_int_equal(sley_run(), 0);
    reply(1, 0);
    reply(2, 0);
    for (size_t size = 0; size < 3; size++)
        plain_udp_send(f.pair->peer, "abc", size);
    run_until(f.unmatched >= 5);
    let_others_run();
    assert_int_equal(f.unmatched, 5);
}

static void late_replies_disturb_no_other_wait(void **state)
{
    (void)state;
    struct message five = {0}, six;
    ssize_t result;
    start_into(&result, expect(6, &six));
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(1), expect(5, &five))), -ETIMEDOUT);
    reply(5, 55);
    reply(5, 55);
    run_until(f.unmatched == 2);
    assert_true(result == PENDING && five.body == 0);
    reply(6, 66);
    sley_run();
    assert_int_equal(six.body, 66);
}

static void waits_on_one_number_are_served_oldest_first(void **state)
{
    (void)state;
    struct message m[3] = {0};
    sley_future *waits[3];
    for (int i = 0; i < 3; i++)
        waits[i] = sley_spawn(expect(7, &m[i]));
    sley_future_cancel(waits[0]);
    reply(7, 1);
    reply(7, 2);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(join_and_release(waits[i]), i ? (ssize_t)sizeof m[i] : -ECANCELED);
        assert_int_equal(m[i].body, i);
    }
}

static void *echo_until_empty(void *arg)
{
    int fd = *(int *)arg;
    struct message m;
    while (recv(fd, &m, sizeof m, 0) == sizeof m)
        plain_udp_send(fd, &m, sizeof m);
    return NULL;
}

static ssize_t send_send_then_wait_for_both(void *arg)
{
    (void)arg;
    for (uint64_t seq = 0; seq < FEWER_IF_SLOW(10000); seq += 2) {
        struct message a = {seq, 0}, b = {seq + 1, 0};
        sley_await(request(&a));
        sley_await(request(&b));
        ssize_t result =
            sley_await(sley_timeout(SLACK, sley_all_of(expect(seq, &a), expect(seq + 1, &b))));
        if (result < 0)
            return result;
    }
    return 0;
}

static void instant_replies_are_never_missed(void **state)
{
    (void)state;
    pthread_t echo = thread_start(echo_until_empty, &f.pair->peer);
    assert_int_equal(run_in_task(sley_task(send_send_then_wait_for_both, NULL)), 0);
    assert_int_equal(send_send_then_wait_for_both(NULL), 0);
    assert_int_equal(sley_await(sley_udp_send(f.pair->u, "", 0, NULL)), 0);
    thread_join(echo);
    assert_int_equal(f.unmatched, 0);
}

static ssize_t yield_while_the_reply_arrives(void *arg)
{
    uint64_t seq = *(uint64_t *)arg;
    struct message m;
    reply(seq, 0);
    sley_await(sley_yield());
    return sley_await(sley_timeout(SLACK, expect(seq, &m)));
}

static void a_task_that_was_ready_gets_its_turn_before_a_reply_is_given_up(void **state)
{
    (void)state;
    for (uint64_t seq = 0; seq < 100; seq += 2) {
        uint64_t next = seq + 1;
        assert_int_equal(sley_await(sley_all_of(sley_task(yield_while_the_reply_arrives, &seq),
                                                sley_task(yield_while_the_reply_arrives, &next))),
                         0);
    }
    assert_int_equal(f.unmatched, 0);
}

static void a_reply_that_came_in_time_wins_although_the_loop_was_busy(void **state)
{
    (void)state;
    struct message m;
    ssize_t result;
    start_into(&result, sley_timeout(SLEY_MS(1), expect(1, &m)));
    reply(1, 0);
    block_for(SLEY_MS(20));
    sley_run();
    assert_int_equal(result, sizeof m);
}

static void an_oversized_reply_fails_its_own_wait_only(void **state)
{
    (void)state;
    destroy_demux();
    sley_demux_options limited = counting;
    limited.max_size = sizeof(struct message);
    assert_int_equal(sley_demux_udp(&f.demux, f.pair->u, &limited), 0);

    uint64_t small, large[3] = {2};
    void *copy = &copy;
    struct message fits;
    ssize_t results[4];
    start_into(&results[0], sley_recv_by_seq(f.demux, 1, &small, sizeof small));
    start_into(&results[1], sley_recv_by_seq(f.demux, 2, large, sizeof large));
    start_into(&results[2], sley_recv_by_seq_alloc(f.demux, 2, &copy));
    start_into(&results[3], expect(3, &fits));
    reply(1, 11);
    plain_udp_send(f.pair->peer, large, sizeof large);
    plain_udp_send(f.pair->peer, large, sizeof large);
    reply(3, 33);
    sley_run();
    for (int i = 0; i < 3; i++)
        assert_int_equal(results[i], -EMSGSIZE);
    assert_true(small == 1 && !copy && fits.body == 33);
}

static void a_wait_can_allocate_its_reply(void **state)
{
    (void)state;
    void *copy = &copy;
    assert_int_equal(park_then_cancel(sley_recv_by_seq_alloc(f.demux, 4, &copy)), -ECANCELED);
    assert_null(copy);
    reply(4, 44);
    assert_int_equal(sley_await(sley_recv_by_seq_alloc(f.demux, 4, &copy)), sizeof(struct message));
    assert_int_equal(((struct message *)copy)->body, 44);
    free(copy);
}

static void an_icmp_error_fails_no_numbered_wait(void **state)
{
    (void)state;
    struct message m = {1, 0};
    ssize_t result;
    start_into(&result, expect(1, &m));
    plain_udp_connect(f.pair->peer, &f.pair->peer_addr); /* It refuses everyone else. */
    assert_int_equal(sley_await(request(&m)), sizeof m);
    let_others_run();
    plain_udp_connect(f.pair->peer, &f.pair->addr);
    reply(1, 11);
    sley_run();
    assert_int_equal(result, sizeof m);
    assert_int_equal(sley_await(sley_udp_flush(f.pair->u)), -ECONNREFUSED);
}

/* ---- Both replies, or a timeout ---- */

static sley_op *both_or_timeout(uint64_t seq, struct message m[2], ssize_t sizes[2])
{
    return sley_any_of(sley_all_of(sley_into(&sizes[0], expect(seq, &m[0])),
                                   sley_into(&sizes[1], expect(seq + 1, &m[1]))),
                       sley_sleep(SLEY_MS(100)));
}

static void two_replies_win_and_one_is_still_readable_at_the_timeout(void **state)
{
    (void)state;
    struct message m[2];
    ssize_t sizes[2];
    reply(1, 11);
    reply(0, 10);
    assert_int_equal(sley_await(both_or_timeout(0, m, sizes)), 0);
    assert_true(m[0].body == 10 && m[1].body == 11);

    sley_ns start = steady_now();
    reply(3, 13);
    assert_int_equal(sley_await(both_or_timeout(2, m, sizes)), 1);
    assert_elapsed(start, SLEY_MS(100));
    assert_true(sizes[0] == -ECANCELED && sizes[1] == sizeof m[1] && m[1].body == 13);
}

static ssize_t answer_with_the_winner(void *arg)
{
    struct message answer = {*(uint64_t *)arg, 0}, m[2];
    ssize_t sizes[2];
    answer.body = (uint64_t)sley_await(both_or_timeout(2 * answer.seq, m, sizes));
    return sley_await(request(&answer));
}

static void a_hundred_requests_time_out_side_by_side(void **state)
{
    (void)state;
    sley_ns start = steady_now();
    for (uint64_t seq = 0; seq < 100; seq++)
        assert_int_equal(sley_start(sley_task(answer_with_the_winner, &seq)), 0);
    sley_run();
    assert_elapsed(start, SLEY_MS(100));
    for (uint64_t seq = 0; seq < 100; seq++) {
        struct message answer;
        assert_int_equal(recv(f.pair->peer, &answer, sizeof answer, 0), sizeof answer);
        assert_true(answer.seq == seq && answer.body == 1);
    }
}

/* The model: a reply goes to the oldest wait for its number that was not cancelled. */
static void random_waits_cancels_and_replies_follow_the_model(void **state)
{
    (void)state;
    enum { MOST = 200 };
    size_t unmatched = 0;
    for (int round = 0; round < 200; round++) {
        struct {
            sley_future *future;
            uint64_t seq, due;
            struct message got;
        } waits[MOST] = {0};
        const uint64_t cancelled = UINT64_MAX;
        size_t count = 1 + random_below(MOST), numbers = 1 + random_below(MOST);
        for (size_t i = 0; i < count; i++) {
            waits[i].seq = (uint64_t)random_below(numbers) << (round % 50);
            waits[i].future = sley_spawn(expect(waits[i].seq, &waits[i].got));
            size_t victim = random_below(4 * count);
            if (victim <= i) {
                sley_future_cancel(waits[victim].future);
                waits[victim].due = cancelled;
            }
        }
        for (uint64_t body = 1; body <= count; body++) {
            uint64_t seq = (uint64_t)random_below(numbers) << (round % 50);
            size_t i = 0;
            while (i < count && (waits[i].seq != seq || waits[i].due))
                i++;
            if (i < count)
                waits[i].due = body;
            else
                unmatched++;
            reply(seq, body);
        }
        struct message last;
        reply(UINT64_MAX, 0);
        assert_int_equal(sley_await(expect(UINT64_MAX, &last)), sizeof last);
        assert_int_equal(f.unmatched, unmatched);
        for (size_t i = 0; i < count; i++) {
            bool served = waits[i].due && waits[i].due != cancelled;
            sley_future_cancel(waits[i].future);
            assert_int_equal(join_and_release(waits[i].future),
                             served ? (ssize_t)sizeof last : -ECANCELED);
            assert_int_equal(waits[i].got.body, served ? waits[i].due : 0);
        }
    }
}

/* ---- Ending ---- */

static void assert_waits_end_with_ebadf(void (*end)(void))
{
    enum { WAITS = 100 };
    struct message m;
    ssize_t results[WAITS + 1];
    for (uint64_t i = 0; i < WAITS; i++)
        start_into(&results[i], expect(i / 2, &m));
    start_into(&results[WAITS], sley_all_ok(expect(1, &m), expect(70, &m)));
    sley_op *late = expect(0, &m);
    end();
    sley_run();
    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_int_equal(results[i], -EBADF);
    assert_int_equal(sley_await(late), -EBADF);
}

static void replace_demux(void)
{
    destroy_demux();
    check_equal(sley_demux_udp(&f.demux, f.pair->u, &counting), 0);
}

static void destroying_fails_the_waits_and_leaves_the_socket_open(void **state)
{
    (void)state;
    struct message m;
    assert_waits_end_with_ebadf(replace_demux);
    assert_waits_end_with_ebadf(destroy_demux);
    reply(1, 11);
    let_others_run();
    assert_int_equal(sley_await(sley_udp_recv(f.pair->u, &m, sizeof m, NULL)), sizeof m);
}

static void closing_the_socket_fails_present_and_later_waits(void **state)
{
    (void)state;
    struct message m;
    assert_waits_end_with_ebadf(close_socket);
    assert_int_equal(sley_await(expect(1, &m)), -EBADF);
}

static void *destroy_on_thread(void *arg)
{
    struct message m;
    check_equal(sley_await(expect(1, &m)), -EXDEV);
    destroy_demux();
    return arg;
}

static void destroy_from_afar(void) { thread_join(thread_start(destroy_on_thread, NULL)); }

static void another_thread_may_destroy_it_but_not_wait(void **state)
{
    (void)state;
    assert_waits_end_with_ebadf(destroy_from_afar);
    assert_logged_once("thread");
}

static void end_everything(void)
{
    check_equal(sley_await(sley_sleep(0)), -EDEADLK);
    destroy_demux();
    close_socket();
}

static void the_hook_is_a_callback_that_may_end_everything(void **state)
{
    (void)state;
    f.on_unmatched = end_everything;
    reply(1, 0);
    reply(2, 0);
    run_until(f.unmatched > 0);
    let_others_run();
    assert_int_equal(f.unmatched, 1);
    assert_logged_once("callback");
}

static void a_demux_outlives_its_loop(void **state)
{
    (void)state;
    struct message m;
    ssize_t result;
    start_into(&result, expect(1, &m));
    reply(9, 0);
    sley_poll();
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(result, -ECANCELED);
    reply(1, 11);
    assert_int_equal(sley_await(expect(1, &m)), sizeof m);
    assert_int_equal(f.unmatched, 1);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    sley_demux *other = f.demux;
    assert_int_equal(sley_demux_udp(&other, f.pair->u, &counting), -EBUSY);
    assert_null(other);
    assert_int_equal(sley_demux_udp(&other, NULL, &counting), -EBADF);
    assert_int_equal(sley_demux_udp(&other, f.pair->u, NULL), -EINVAL);
    assert_logged_once("seq_of");
    assert_int_equal(sley_await(sley_recv_by_seq(NULL, 1, NULL, 0)), -EBADF);
    assert_int_equal(sley_await(sley_recv_by_seq(f.demux, 1, NULL, 1)), -EINVAL);
    assert_int_equal(sley_await(sley_recv_by_seq_alloc(f.demux, 1, NULL)), -EINVAL);
}

#define demux_test(fn) cmocka_unit_test_setup_teardown(fn, set_up, tear_down)

RUN_TESTS(demux_test(each_task_gets_its_own_reply), demux_test(a_receive_gets_what_no_wait_matches),
          demux_test(the_hook_gets_the_rest_but_is_not_work),
          demux_test(late_replies_disturb_no_other_wait),
          demux_test(waits_on_one_number_are_served_oldest_first),
          demux_test(instant_replies_are_never_missed),
          demux_test(a_task_that_was_ready_gets_its_turn_before_a_reply_is_given_up),
          demux_test(a_reply_that_came_in_time_wins_although_the_loop_was_busy),
          demux_test(an_oversized_reply_fails_its_own_wait_only),
          demux_test(a_wait_can_allocate_its_reply),
          demux_test(an_icmp_error_fails_no_numbered_wait),
          demux_test(two_replies_win_and_one_is_still_readable_at_the_timeout),
          demux_test(a_hundred_requests_time_out_side_by_side),
          demux_test(random_waits_cancels_and_replies_follow_the_model),
          demux_test(destroying_fails_the_waits_and_leaves_the_socket_open),
          demux_test(closing_the_socket_fails_present_and_later_waits),
          demux_test(another_thread_may_destroy_it_but_not_wait),
          demux_test(the_hook_is_a_callback_that_may_end_everything),
          demux_test(a_demux_outlives_its_loop), demux_test(bad_arguments_are_refused))
