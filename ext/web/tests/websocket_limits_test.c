/* WebSocket's default limits, each passed on the simulation under a cap on memory and CPU time. */
#include "support/capped.h"
#include "ws_fixture.h"

static struct ws_site site;
static sley_stream *raw;
static sley_ns began;

static void open_site(sley_ws_fn *fn)
{
    check_equal(sley_loop_open(&(sley_loop_options){.backend = "sim"}), 0);
    check_equal(sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.whole_reads = true}), 0);
    site.fn = fn;
    ws_site_open(&site);
    raw = ws_raw_open(&site);
    began = sley_now();
}

static void close_site(void)
{
    sley_stream_reset(raw);
    sley_stream_close(raw);
    ws_site_close(&site);
}

static bool took(int seconds) { return (sley_now() - began + SLEY_MS(50)) / SLEY_S(1) == seconds; }

static void pause_for(int seconds) { check_equal(sley_await(sley_sleep(SLEY_S(seconds))), 0); }

/* ---- Sizes ---- */

CAPPED_TEST(a_message_has_16_mib_in_any_number_of_fragments)
{
    sley_ws_message m;
    open_site(ws_hold);
    for (int round = 0; round < 2; round++) {
        for (size_t at = 0; at < MIB(16); at += KIB(16))
            ws_put(raw, at == 0 ? BINARY_BEGINS : MORE, pattern_at(at), KIB(16));
        ws_put(raw, LAST, "x", (size_t)round);
        ssize_t result = sley_await(sley_ws_receive(site.ws, &m));
        if (check_equal(result, round == 0 ? 1 : -EMSGSIZE) && round == 0)
            check(m.size == MIB(16) && pattern_matches(m.data, m.size, 0));
    }
    check(ws_gets_close(raw, 1009));
    close_site();
}

/* Their claims add up to 3 GiB, which is far over the cap. */
CAPPED_TEST(memory_follows_the_bytes_and_not_the_claims)
{
    static const char claim[] = "\x82\xff\0\0\0\0\x01\0\0\0mask and a few bytes";
    sley_stream *others[200];
    open_site(NULL);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        send_bytes(others[i] = ws_raw_open(&site), claim, sizeof claim);
    pause_for(1);
    check(!sley_event_is_set(&site.served, NULL));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        sley_stream_close(others[i]);
    close_site();
}

/* Repeats a frame until the server takes no more, or 8 MiB have gone. Gives how many went. */
static size_t flood(int first, size_t size)
{
    static char frames[KIB(32)];
    size_t each = ws_frame(frames, first, pattern_at(0), size), batch = sizeof frames / each,
           sent = 0;
    for (size_t i = 1; i < batch; i++)
        memcpy(frames + i * each, frames, each);
    while (sent * each < MIB(8) &&
           sley_await(sley_timeout(SLEY_S(1), sley_write(raw, frames, batch * each))) > 0)
        sent += batch;
    return sent;
}

CAPPED_TEST(unreceived_messages_hold_the_peer_back_and_are_all_kept)
{
    sley_ws_message m;
    open_site(ws_hold);
    size_t count = flood(WHOLE_BINARY, 94);
    check(count * 100 < MIB(2));
    pause_for(3600); /* No limit counts against a peer that is not being read. */
    while (count > 0 && sley_await(sley_ws_receive(site.ws, &m)) == 1 && m.size == 94)
        count--;
    check_equal(count, 0);
    close_site();
}

CAPPED_TEST(pongs_that_are_not_read_are_replaced_by_the_latest)
{
    char frame[127];
    size_t answered = 0;
    open_site(NULL);
    check(flood(PING, 125) * 131 >= MIB(8));
    ws_put(raw, PING, pattern_at(1), 125);
    pause_for(1);
    while (sley_await(sley_read_exact(raw, frame, sizeof frame)) > 0 &&
           pattern_matches(frame + 2, 125, 0))
        answered++;
    check(pattern_matches(frame + 2, 125, 1) && answered * sizeof frame < MIB(2));
    close_site();
}

/* ---- Times ---- */

CAPPED_TEST(a_silent_peer_is_pinged_at_30_s_and_dropped_at_60)
{
    open_site(NULL);
    for (int i = 1; i <= 10; i++) {
        check(ws_gets_text(raw, PING, "") && took(30 * i));
        ws_put_text(raw, PONG, "");
    }
    began = sley_now();
    check(ws_gets_text(raw, PING, ""));
    check(ws_gets_close(raw, 1001) && took(60));
    check_equal(ws_site_result(&site), -ETIMEDOUT);
    close_site();
}

CAPPED_TEST(a_peer_is_not_dropped_for_the_time_in_which_the_loop_was_held)
{
    open_site(NULL);
    check_equal(sley_sim_stall(SLEY_S(3600)), 0);
    began = sley_now();
    check(ws_gets_text(raw, PING, "") && took(0));
    check(ws_gets_close(raw, 1001) && took(30));
    close_site();
}

CAPPED_TEST(a_message_has_60_s)
{
    open_site(NULL);
    /* Each message has a time of its own, also where it begins in the packet that ends another. */
    ws_put_text(raw, TEXT_BEGINS, "");
    for (int i = 0; i < 5; i++) {
        char bytes[32];
        size_t size = ws_frame(bytes, LAST, "x", 1);
        pause_for(25);
        send_bytes(raw, bytes, size + ws_frame(bytes + size, TEXT_BEGINS, "", 0));
        check(ws_gets_text(raw, WHOLE_TEXT, "x"));
    }
    began = sley_now();
    for (int i = 0; i < 2; i++) {
        pause_for(25);
        ws_put_text(raw, MORE, "");
    }
    check(ws_gets_close(raw, 1008) && took(60));
    check_equal(ws_site_result(&site), -ETIMEDOUT);
    close_site();
}

static ssize_t send_for_ever(sley_ws *ws, void *arg)
{
    (void)arg;
    ssize_t result;
    while ((result = sley_await(sley_ws_send(ws, SLEY_WS_BINARY, pattern_at(0), MIB(1)))) == 0)
        continue;
    return result;
}

CAPPED_TEST(a_slow_reader_is_served_and_one_that_stops_has_30_s)
{
    static char piece[KIB(128)];
    open_site(send_for_ever);
    for (int i = 0; i < 30; i++) {
        pause_for(10);
        check_equal(sley_await(sley_read_exact(raw, piece, sizeof piece)), sizeof piece);
    }
    began = sley_now();
    check_equal(ws_site_result(&site), -ETIMEDOUT);
    check(sley_now() - began > SLEY_S(19) && sley_now() - began < SLEY_S(61));
    sley_stream_close(raw);

    raw = ws_raw_open(&site);
    began = sley_now();
    check(ws_site_result(&site) == -ETIMEDOUT && (took(30) || took(60)));
    close_site();
}

CAPPED_TEST(the_answer_to_a_close_has_5_s)
{
    open_site(ws_hold);
    check(sley_await(sley_ws_shutdown(site.ws, 1000, NULL)) == -ETIMEDOUT && took(5));
    check(ws_gets_close(raw, 1000) && read_end(raw) == 0);
    close_site();
}

CAPPED_TEST(a_user_who_never_receives_answers_a_close_after_1_s)
{
    open_site(ws_hold);
    ws_put_text(raw, WHOLE_TEXT, "unread");
    ws_put(raw, CLOSE, "\x03\xe8", 2);
    check(sley_await(sley_ws_ended(site.ws)) == 0 && took(1) && ws_gets_close(raw, 1000));
    close_site();
}

static ssize_t answer_without_end(sley_stream *s, void *arg)
{
    (void)arg;
    while (sley_await(write_text(s, "HTTP/1.1 100 Continue\r\n\r\n")) > 0)
        continue;
    return 0;
}

CAPPED_TEST(a_server_has_30_s_and_16_kib_for_its_answer)
{
    sley_ws *ws;
    ssize_t result;
    open_site(NULL);
    struct server mute = server_open(LOOPBACK4, NULL);
    check(sley_await(sley_ws_connect(&ws, mute.address, NULL, NULL)) == -ETIMEDOUT && took(30));
    sley_await(sley_any_of(sley_serve(mute.listener, answer_without_end, NULL, NULL),
                           sley_into(&result, sley_ws_connect(&ws, mute.address, NULL, NULL))));
    check_equal(result, -EPROTO);
    server_close(&mute);
    close_site();
}

CAPPED_TEST(a_client_stays_up_while_idle_and_notices_a_partition)
{
    sley_ws *ws;
    open_site(NULL);
    check_equal(sley_sim_set_host("example.org", &(sley_sim_host){.addresses = "127.0.0.1"}), 0);
    sley_listener *standard;
    check_equal(sley_listen(&standard, "127.0.0.1:80", NULL), 0);
    sley_future *serving = sley_spawn(sley_web_serve(standard, ws_site_handle, &site, NULL));
    sley_ws_options options = {.idle_timeout = SLEY_S(10)};
    check_equal(sley_await(sley_ws_connect(&ws, "example.org/chat", &options, NULL)), 0);
    check(strcmp(site.seen, "/chat? example.org - -") == 0);
    pause_for(3600);
    check(sley_ws_try_send(ws, SLEY_WS_TEXT, "here", 4) == 0 && ws_receives(ws, "here"));
    began = sley_now();
    check_equal(sley_sim_partition(NULL, NULL), 0);
    check(sley_await(sley_ws_ended(ws)) == -ETIMEDOUT && took(10));
    check_equal(sley_sim_heal(NULL, NULL), 0);
    sley_ws_close(ws);
    (void)sley_future_stop(serving);
    sley_future_release(serving);
    sley_listener_close(standard);
    close_site();
}

/* ---- A search over seeds ---- */

/* The limit on each receive is shorter than the network's delays, so many are cancelled. */
static ssize_t exchange(sley_ws *ws, size_t offset, size_t size)
{
    sley_ws_message m = {0};
    ssize_t result = sley_await(sley_ws_send(ws, SLEY_WS_BINARY, pattern_at(offset), size));
    if (result < 0)
        return result;
    do
        result = sley_await(sley_timeout(SLEY_MS(7), sley_ws_receive(ws, &m)));
    while (result == -ETIMEDOUT && sley_ws_close_code(ws, NULL) == 0);
    if (result > 0)
        check(m.size == size && pattern_matches(m.data, size, offset));
    return result == 0 ? -EPIPE : result;
}

static ssize_t converse(void *address)
{
    sley_ws *ws;
    ssize_t result = sley_await(sley_ws_connect(&ws, address, NULL, NULL));
    for (size_t i = 0; i < 4 && result >= 0; i++)
        result = exchange(ws, i, (size_t)sley_sim_random(i == 2 ? KIB(100) : 200));
    if (result >= 0)
        result = sley_await(sley_ws_shutdown(ws, SLEY_WS_NORMAL, "done"));
    sley_ws_close(ws);
    return result;
}

static ssize_t run_trial(void *arg)
{
    struct ws_site own = {0};
    sley_listener *listener = NULL;
    ssize_t result = sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.jitter = SLEY_MS(10)});
    if (result == 0 && (result = sley_listen(&listener, arg, NULL)) == 0)
        sley_await(sley_any_of(sley_web_serve(listener, ws_site_handle, &own, NULL),
                               sley_into(&result, sley_task(converse, arg))));
    sley_listener_close(listener);
    return result;
}

static void nothing_is_lost_or_left_wherever_a_cancel_or_a_failure_falls(void **state)
{
    (void)state;
    sley_sim_search_options options = {
        .seeds = UNDER_SANITIZER ? 15 : 60, .cancel_anywhere = true, .fail_anywhere = true};
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_sim_search(run_trial, "127.0.0.1:80", &options), 0);
    (void)log_take("");
}

RUN_TESTS(cmocka_unit_test(a_message_has_16_mib_in_any_number_of_fragments),
          cmocka_unit_test(memory_follows_the_bytes_and_not_the_claims),
          cmocka_unit_test(unreceived_messages_hold_the_peer_back_and_are_all_kept),
          cmocka_unit_test(pongs_that_are_not_read_are_replaced_by_the_latest),
          cmocka_unit_test(a_silent_peer_is_pinged_at_30_s_and_dropped_at_60),
          cmocka_unit_test(a_peer_is_not_dropped_for_the_time_in_which_the_loop_was_held),
          cmocka_unit_test(a_message_has_60_s),
          cmocka_unit_test(a_slow_reader_is_served_and_one_that_stops_has_30_s),
          cmocka_unit_test(the_answer_to_a_close_has_5_s),
          cmocka_unit_test(a_user_who_never_receives_answers_a_close_after_1_s),
          cmocka_unit_test(a_server_has_30_s_and_16_kib_for_its_answer),
          cmocka_unit_test(a_client_stays_up_while_idle_and_notices_a_partition),
          cmocka_unit_test(nothing_is_lost_or_left_wherever_a_cancel_or_a_failure_falls))
