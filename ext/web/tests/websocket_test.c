/* WebSocket's frames, handshakes and closing, mostly against a raw peer. */
#include "ws_fixture.h"

static struct ws_site site;

static int set_up(void **state)
{
    (void)state;
    site = (struct ws_site){.options.close_timeout = AGES};
    ws_site_open(&site);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    ws_site_close(&site);
    return 0;
}

#define SITE_TEST(name)            \
    static void name##_body(void); \
    static void name(void **state) \
    {                              \
        (void)state;               \
        name##_body();             \
    }                              \
    static void name##_body(void)
#define site_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static sley_stream *open_held(void)
{
    site.fn = ws_hold;
    return ws_raw_open(&site);
}

static void assert_hangs_up(sley_stream *s, int code, ssize_t result)
{
    assert_true(ws_gets_close(s, code));
    assert_int_equal(read_end(s), 0);
    sley_stream_close(s);
    assert_int_equal(ws_site_result(&site), result);
}

/* The pong shows that the server has decoded all that was sent before. */
static void synchronize(sley_stream *s)
{
    ws_put_text(s, PING, "sync");
    assert_true(ws_gets_text(s, PONG, "sync"));
}

/* ---- Frames ---- */

SITE_TEST(messages_of_each_length_form_come_back)
{
    static const size_t sizes[] = {0, 1, 125, 126, 127, 65535, 65536, KIB(300), 3};
    sley_stream *s = ws_raw_open(&site);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        ws_put(s, WHOLE_BINARY, pattern_at(i), sizes[i]);
        assert_true(ws_gets(s, WHOLE_BINARY, pattern_at(i), sizes[i]));
    }
    ws_put(s, CLOSE, "\x03\xe8", 2);
    assert_hangs_up(s, 1000, 0);
}

SITE_TEST(fragments_join_around_control_frames_in_any_split)
{
    char bytes[256];
    size_t size = ws_frame(bytes, TEXT_BEGINS, "caf\xc3", 4);
    size += ws_frame(bytes + size, PING, "\xff ping", 6);
    size += ws_frame(bytes + size, MORE, "", 0);
    size += ws_frame(bytes + size, PONG, "unasked", 7);
    size += ws_frame(bytes + size, MORE, "\xa9 \xf0\x9f", 4);
    size += ws_frame(bytes + size, LAST, "\x98\x80", 2);
    sley_stream *s = ws_raw_open(&site);
    for (size_t step = 1; step < 12; step++) {
        for (size_t at = 0; at < size; at += step) {
            send_bytes(s, bytes + at, size - at < step ? size - at : step);
            assert_int_equal(sley_await(sley_sequence(sley_yield(), sley_yield())), 0);
        }
        assert_true(ws_gets_text(s, PONG, "\xff ping"));
        assert_true(ws_gets_text(s, WHOLE_TEXT, "caf\xc3\xa9 \xf0\x9f\x98\x80"));
    }
    sley_stream_close(s);
    assert_int_equal(ws_site_result(&site), -ECONNRESET);
}

#define NO_MASK "\0\0\0\0"
#define BYTES(text) text, sizeof(text) - 1

SITE_TEST(each_fault_gets_its_code_after_the_messages_before_it)
{
    static const struct {
        const char *bytes;
        size_t size;
        int code;
    } faults[] = {
        {BYTES("\x81\x01x"), 1002}, /* It is not masked. */
        {BYTES("\xc1\x80"), 1002},  /* Reserved bits. */
        {BYTES("\xa9\x80"), 1002},
        {BYTES("\x92\x80"), 1002},
        {BYTES("\x83\x80"), 1002}, /* Reserved opcodes. */
        {BYTES("\x87\x80"), 1002},
        {BYTES("\x8b\x80"), 1002},
        {BYTES("\x09\x80"), 1002},                    /* A ping in fragments. */
        {BYTES("\x89\xfe"), 1002},                    /* A long ping. */
        {BYTES("\x80\x80"), 1002},                    /* There is nothing to continue. */
        {BYTES("\x01\x80" NO_MASK "\x81\x80"), 1002}, /* A message inside a message. */
        {BYTES("\x82\xfe\0\x7d" NO_MASK), 1002},      /* Lengths in too long a form. */
        {BYTES("\x82\xff\0\0\0\0\0\0\xff\xff" NO_MASK), 1002},
        {BYTES("\x82\xff\x80\0\0\0\0\0\0\0" NO_MASK), 1002}, /* A negative length. */
        {BYTES("\x82\xff\x7f\0\0\0\0\0\0\0" NO_MASK), 1009},
        {BYTES("\x88\x81" NO_MASK "\x03"), 1002},         /* Half a code. */
        {BYTES("\x88\x83" NO_MASK "\x03\xe8\xc3"), 1007}, /* A reason that is cut short. */
        {BYTES("\x81\x81" NO_MASK "\xc3"), 1007},         /* Text that is. */
        /* These frames never end, so the text has to be refused at its bad byte. */
        {BYTES("\x81\xa0" NO_MASK "\x80"), 1007},
        {BYTES("\x81\xa0" NO_MASK "\xc1"), 1007},
        {BYTES("\x81\xa0" NO_MASK "\xe0\x9f"), 1007},
        {BYTES("\x81\xa0" NO_MASK "\xed\xa0"), 1007},
        {BYTES("\x81\xa0" NO_MASK "\xf0\x8f"), 1007},
        {BYTES("\x01\x81" NO_MASK "\xf4\0\xa0" NO_MASK "\x90"), 1007},
        {BYTES("\x81\xa0" NO_MASK "sixteen letters and \xf5"), 1007},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        char bytes[64];
        size_t size = ws_frame(bytes, WHOLE_TEXT, "before", 6);
        memcpy(bytes + size, faults[i].bytes, faults[i].size);
        sley_stream *s = ws_raw_open(&site);
        send_bytes(s, bytes, size + faults[i].size);
        assert_true(ws_gets_text(s, WHOLE_TEXT, "before"));
        int code = faults[i].code;
        assert_hangs_up(s, code, code == 1002 ? -EPROTO : code == 1007 ? -EILSEQ : -EMSGSIZE);
    }
}

/* ---- Closing ---- */

SITE_TEST(a_close_gets_its_own_code_back_if_that_may_be_sent)
{
    static const int good[] = {1000, 1001, 1003, 1007, 1011, 1014, 3000, 4999};
    static const int bad[] = {0, 999, 1004, 1005, 1006, 1015, 1016, 2999, 5000, 65535};
    for (size_t i = 0; i < COUNT_OF(good) + COUNT_OF(bad); i++) {
        bool is_good = i < COUNT_OF(good);
        int code = is_good ? good[i] : bad[i - COUNT_OF(good)];
        sley_stream *s = ws_raw_open(&site);
        ws_put(s, CLOSE, (char[]){(char)(code >> 8), (char)code, 'x'}, 3);
        assert_hangs_up(s, is_good ? code : 1002, is_good ? 0 : -EPROTO);
    }
}

SITE_TEST(replies_go_before_the_answer_to_a_close_and_nothing_after)
{
    char bytes[64];
    size_t size = ws_frame(bytes, WHOLE_TEXT, "last", 4);
    size += ws_frame(bytes + size, CLOSE, "", 0);
    size += ws_frame(bytes + size, PING, "late", 4);
    size += ws_frame(bytes + size, WHOLE_TEXT, "late", 4);
    sley_stream *s = ws_raw_open(&site);
    send_bytes(s, bytes, size);
    assert_true(ws_gets_text(s, WHOLE_TEXT, "last") && ws_gets_text(s, CLOSE, ""));
    assert_int_equal(read_end(s), 0);
    sley_stream_close(s);
}

SITE_TEST(shutdown_sends_its_reason_and_still_receives)
{
    char reason[201] = "", expected[124] = "\x0f\xa0";
    for (size_t i = 0; i < sizeof reason - 1; i++)
        reason[i] = "\xc3\xa9"[i % 2];
    memcpy(expected + 2, reason, 122);
    sley_stream *s = open_held();
    assert_int_equal(sley_await(sley_ws_shutdown(site.ws, 1005, NULL)), -EINVAL);
    assert_int_equal(sley_await(sley_ws_shutdown(site.ws, 1000, "\xff")), -EINVAL);
    assert_int_equal(log_take("sley_ws_shutdown needs a code"), 2);

    sley_future *closing = sley_spawn(sley_ws_shutdown(site.ws, 4000, reason));
    assert_int_equal(sley_await(sley_ws_send_text(site.ws, "late")), -EPIPE);
    assert_true(ws_gets(s, CLOSE, expected, sizeof expected));
    assert_int_equal(sley_ws_close_code(site.ws, NULL), 0);
    ws_put_text(s, WHOLE_TEXT, "on its way");
    ws_put_text(s, CLOSE, "\x0f\xa1goodbye");
    assert_int_equal(join_and_release(closing), 0);

    const char *words;
    assert_true(ws_receives(site.ws, "on its way"));
    assert_int_equal(sley_await(sley_ws_receive(site.ws, &(sley_ws_message){0})), 0);
    assert_int_equal(sley_ws_close_code(site.ws, &words), 4001);
    assert_string_equal(words, "goodbye");
    assert_int_equal(read_end(s), 0);
    sley_stream_close(s);
}

SITE_TEST(a_lost_peer_is_no_close_and_its_messages_are_kept)
{
    sley_stream *s = open_held();
    ws_put_text(s, WHOLE_TEXT, "whole");
    ws_put_text(s, TEXT_BEGINS, "part");
    sley_stream_close(s);
    assert_int_equal(sley_await(sley_ws_ended(site.ws)), -ECONNRESET);
    assert_int_equal(sley_await(sley_ws_send_text(site.ws, "x")), -ECONNRESET);
    assert_true(ws_receives(site.ws, "whole"));
    assert_int_equal(sley_await(sley_ws_receive(site.ws, &(sley_ws_message){0})), -ECONNRESET);
    assert_int_equal(sley_ws_close_code(site.ws, NULL), SLEY_WS_ABNORMAL);
}

SITE_TEST(the_functions_result_decides_the_code)
{
    for (ssize_t result = 0; result >= -EIO; result -= EIO) {
        sley_event_reset(&site.release);
        sley_stream *s = open_held();
        sley_event_set(&site.release, result);
        assert_true(ws_gets_close(s, result == 0 ? 1000 : 1011));
        ws_put(s, WHOLE_BINARY, pattern_at(0), KIB(200)); /* Nobody receives it. */
        ws_put(s, CLOSE, "\x03\xe8", 2);
        assert_int_equal(read_end(s), 0);
        sley_stream_close(s);
        assert_int_equal(ws_site_result(&site), result);
    }
}

SITE_TEST(draining_closes_with_1001_after_the_reply_under_way)
{
    ws_site_close(&site);
    site.web.grace = AGES;
    ws_site_open(&site);
    sley_stream *idle = ws_raw_open(&site), *busy = open_held();
    ws_put_text(busy, WHOLE_TEXT, "question");
    assert_true(ws_receives(site.ws, "question"));
    sley_future_cancel(site.serving);
    assert_int_equal(sley_await(sley_sequence(sley_yield(), sley_yield())), 0);
    assert_int_equal(sley_await(sley_ws_send_text(site.ws, "answer")), 0);
    sley_future *next = sley_spawn(sley_ws_receive(site.ws, &(sley_ws_message){0}));

    assert_true(ws_gets_close(idle, 1001));
    assert_true(ws_gets_text(busy, WHOLE_TEXT, "answer") && ws_gets_close(busy, 1001));
    ws_put(idle, CLOSE, "\x03\xe9", 2);
    ws_put(busy, CLOSE, "\x03\xe9", 2);
    assert_int_equal(join_and_release(next), 0);
    sley_event_set(&site.release, 0);
    sley_stream_close(idle);
    sley_stream_close(busy);
    assert_int_equal(sley_await(sley_join(site.serving)), -ECANCELED);
}

SITE_TEST(a_server_with_no_grace_still_says_1001)
{
    sley_stream *s = ws_raw_open(&site);
    sley_future_cancel(site.serving);
    assert_hangs_up(s, 1001, -ECANCELED);
}

/* ---- Cancelling and sharing ---- */

SITE_TEST(a_receive_that_is_cancelled_between_fragments_loses_nothing)
{
    sley_ws_message m;
    sley_stream *s = open_held();
    sley_future *first = sley_spawn(sley_ws_receive(site.ws, &m));
    assert_int_equal(sley_await(sley_ws_receive(site.ws, &m)), -EBUSY);
    assert_logged_once("let one task receive");
    ws_put_text(s, TEXT_BEGINS, "one, ");
    synchronize(s);
    assert_int_equal(sley_future_stop(first), -ECANCELED);
    sley_future_release(first);
    ws_put_text(s, MORE, "two, ");
    assert_int_equal(park_then_cancel(sley_ws_receive(site.ws, &m)), -ECANCELED);
    ws_put_text(s, LAST, "three");
    assert_true(ws_receives(site.ws, "one, two, three"));
    sley_stream_close(s);
}

SITE_TEST(pings_are_answered_while_a_message_is_on_loan)
{
    sley_ws_message m;
    sley_stream *s = open_held();
    ws_put_text(s, WHOLE_TEXT, "held");
    assert_int_equal(sley_await(sley_ws_receive(site.ws, &m)), 1);
    for (size_t i = 0; i < 40; i++)
        ws_put(s, WHOLE_BINARY, pattern_at(i), 50 * i);
    synchronize(s);
    assert_string_equal(m.data, "held");
    for (size_t i = 0; i < 40; i++) {
        assert_int_equal(sley_await(sley_ws_receive(site.ws, &m)), 1);
        assert_true(m.size == 50 * i && pattern_matches(m.data, m.size, i));
    }
    sley_stream_close(s);
}

SITE_TEST(sends_keep_their_order_and_a_cancelled_one_leaves_nothing)
{
    sley_stream *s = open_held();
    size_t queued = 0;
    while (sley_ws_try_send(site.ws, SLEY_WS_BINARY, pattern_at(queued), KIB(100)) == 0)
        queued++;
    sley_future *sends[4];
    for (size_t i = 0; i < COUNT_OF(sends); i++)
        sends[i] = sley_spawn(sley_ws_send(site.ws, SLEY_WS_BINARY, pattern_at(i), MIB(2)));
    sley_future *closing = sley_spawn(sley_ws_shutdown(site.ws, 1000, NULL));
    assert_int_equal(sley_future_stop(sends[1]), -ECANCELED);
    assert_int_equal(sley_future_stop(closing), -ECANCELED);

    for (size_t i = 0; i < queued; i++)
        assert_true(ws_gets(s, WHOLE_BINARY, pattern_at(i), KIB(100)));
    for (size_t i = 0; i < COUNT_OF(sends); i++) {
        assert_true(i == 1 || ws_gets(s, WHOLE_BINARY, pattern_at(i), MIB(2)));
        assert_int_equal(join_and_release(sends[i]), i == 1 ? -ECANCELED : 0);
    }
    assert_true(ws_gets_close(s, 1000));
    sley_future_release(closing);
    sley_stream_close(s);
}

SITE_TEST(misuse_is_refused_and_sends_nothing)
{
    sley_pool *pool;
    sley_stream *s = open_held();
    assert_int_equal(sley_await(sley_ws_send_text(site.ws, "\xff")), -EILSEQ);
    assert_logged_once("not UTF-8");
    assert_int_equal(sley_await(sley_ws_send_text(site.ws, NULL)), -EINVAL);
    assert_int_equal(sley_ws_try_send(site.ws, (sley_ws_kind)0, "", 0), -EINVAL);
    assert_int_equal(log_take("needs the kind"), 2);
    assert_int_equal(sley_await(sley_ws_receive(site.ws, NULL)), -EINVAL);
    assert_logged_once("needs a place");
    assert_int_equal(sley_await(sley_ws_send_text(NULL, "x")), -EBADF);
    sley_ws_close(site.ws);
    assert_logged_once("is for clients");

    assert_int_equal(sley_pool_create(&pool, 1), 0);
    sley_executor *away = sley_pool_executor(pool), *home = sley_loop_executor(sley_this_loop());
    assert_int_equal(sley_await(sley_on(away, sley_ws_send_text(site.ws, "x"))), -EXDEV);
    assert_int_equal(sley_await(sley_on(away, sley_on(home, sley_ws_send_text(site.ws, "y")))), 0);
    sley_pool_destroy(pool);
    assert_true(ws_gets_text(s, WHOLE_TEXT, "y"));
    sley_stream_close(s);
}

/* ---- The server's handshake ---- */

static void assert_answers(const char *request, const char *part)
{
    char head[1024];
    sley_stream_close(ws_raw_ask(&site, request, head));
    if (!strstr(head, part))
        fail_msg("%s was answered with %s", request, head);
}

SITE_TEST(bad_handshakes_get_their_status)
{
#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define VERSION "Sec-WebSocket-Version: 13\r\n"
    assert_answers(GET "\r\n", " 426 ");
    assert_answers("GET / HTTP/1.0\r\n" WS_UPGRADE WS_KEY "\r\n", " 426 ");
    assert_answers(GET "Upgrade: websocket\r\nConnection: upgrade\r\n" WS_KEY
                       "Sec-WebSocket-Version: 8\r\n\r\n",
                   VERSION);
    assert_answers("POST / HTTP/1.1\r\nHost: a\r\n" WS_UPGRADE WS_KEY "\r\n", " 400 ");
    assert_answers(GET WS_UPGRADE "\r\n", " 400 ");
    assert_answers(GET WS_UPGRADE "Sec-WebSocket-Key: c2hvcnQ=\r\n\r\n", " 400 ");
    assert_answers(WS_REQUEST WS_KEY "\r\n", " 400 ");
    assert_answers(WS_REQUEST "Content-Length: 1\r\n\r\nx", " 400 ");
    assert_answers(GET "Upgrade: websocket\r\n" VERSION WS_KEY "\r\n", " 400 ");
    assert_false(sley_event_is_set(&site.opened, NULL));
    assert_answers(GET "upgrade: WebSocket\r\nconnection: keep-alive, Upgrade\r\n" VERSION WS_KEY
                       "Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n",
                   " 101 ");
}

SITE_TEST(a_foreign_origin_is_refused_unless_it_is_listed)
{
#define FROM(origin) WS_REQUEST "Origin: " origin "\r\n\r\n"
    assert_answers(FROM("https://evil.example"), " 403 ");
    assert_answers(FROM("http://example.org.evil.example"), " 403 ");
    assert_answers(FROM("http://example.or"), " 403 ");
    assert_answers(FROM("http://example.org:8080"), " 403 ");
    assert_answers(FROM("null"), " 403 ");
    assert_answers(FROM(""), " 403 ");
    assert_answers(FROM("http://example.org\r\nOrigin: http://evil.example"), " 403 ");
    assert_false(sley_event_is_set(&site.opened, NULL));
    assert_answers(FROM("http://Example.org"), " 101 ");
    assert_answers(FROM("https://example.org"), " 101 ");
    site.options.origins = WORDS("https://friend.example");
    assert_answers(FROM("https://friend.example"), " 101 ");
    assert_answers(FROM("http://friend.example"), " 403 ");
    site.options.origins = WORDS("*");
    assert_answers(FROM("null"), " 101 ");
}

SITE_TEST(a_frame_right_behind_the_handshake_is_kept)
{
    static const char bytes[] = WS_REQUEST "\r\n\x81\x82" NO_MASK "hi";
    char head[1024];
    sley_stream *s;
    assert_int_equal(sley_await(sley_connect(&s, site.listening.address, NULL)), 0);
    send_bytes(s, BYTES(bytes));
    assert_true(sley_await(sley_read_until(s, head, sizeof head, "\r\n\r\n", 4)) > 0);
    assert_true(ws_gets_text(s, WHOLE_TEXT, "hi"));
    sley_stream_close(s);
}

/* ---- The client ---- */

static sley_ws *connect_with(const char *before, const char *after, sley_ws_options options)
{
    char url[256], why[SLEY_WS_WHY];
    sley_ws *ws;
    (void)snprintf(url, sizeof url, "%s%s%s", before, site.listening.address, after);
    assert_int_equal(sley_await(sley_ws_connect(&ws, url, &options, why)), 0);
    assert_string_equal(why, "");
    return ws;
}

SITE_TEST(urls_are_read_as_people_type_them)
{
    static const struct {
        const char *before, *after, *target, *authorization;
    } urls[] = {
        {"", "", "/?", "-"},
        {" WS://", "?a=b#c\n", "/?a=b", "-"},
        {"http://", "/a b/%41%/caf\xc3\xa9?x=\r\nX: y", "/a%20b/%41%25/caf%C3%A9?x=%0D%0AX:%20y",
         "-"},
        {"ws://ann:p%40s@s@", "/a@b", "/a@b?", "Basic YW5uOnBAc0Bz"},
        {"ann@", "/", "/?", "Basic YW5uOg=="},
    };
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        char expected[512];
        sley_ws_close(connect_with(urls[i].before, urls[i].after, (sley_ws_options){0}));
        assert_int_equal(ws_site_result(&site), 0);
        (void)snprintf(expected, sizeof expected, "%s %s %s -", urls[i].target,
                       site.listening.address, urls[i].authorization);
        assert_string_equal(site.seen, expected);
    }
}

static void assert_invalid(const char *url, sley_ws_options options, const char *words)
{
    char why[SLEY_WS_WHY];
    sley_ws *ws;
    assert_int_equal(sley_await(sley_ws_connect(&ws, url, &options, why)), -EINVAL);
    assert_true(!ws && strstr(why, words));
}

SITE_TEST(bad_urls_and_options_are_explained)
{
    const sley_ws_options none = {0};
    const char *address = site.listening.address;
    assert_invalid("ftp://127.0.0.1/", none, "scheme");
    assert_invalid("", none, "host");
    assert_invalid("ws://127.0.0.1\r\nX: y/", none, "host");
    assert_invalid("ws://[::1/", none, "host");
    assert_invalid("ws://127.0.0.1:65536", none, "port");
    assert_invalid("[::1]x", none, "port");
    assert_invalid(NULL, none, "a URL");
    assert_invalid(address, (sley_ws_options){.idle_timeout = -1}, "negative");
    assert_invalid(address, (sley_ws_options){.headers = WORDS("A: b\r\nC: d")}, "'A'");
    assert_invalid(address, (sley_ws_options){.headers = WORDS("upgrade: h2c")}, "'upgrade'");
    assert_invalid(address, (sley_ws_options){.protocols = WORDS("a, b")}, "one word");
    assert_int_equal(sley_await(sley_ws_connect(NULL, address, NULL, NULL)), -EINVAL);
    assert_logged_once("sley_ws_connect: it needs a place");
    assert_string_equal(site.seen, "");
}

SITE_TEST(the_servers_choice_of_subprotocol_counts)
{
    site.options.protocols = WORDS("v3", "v2", "v1");
    sley_ws *ws = connect_with("ws://ann@", "",
                               (sley_ws_options){
                                   .protocols = WORDS("v1", "V3", "v2"),
                                   .headers = WORDS("X-Extra: 1", "host: b", "Authorization: c"),
                               });
    assert_string_equal(site.seen, "/? b c 1");
    assert_string_equal(sley_ws_protocol(ws), "v2");
    assert_string_equal(sley_ws_protocol(site.ws), "v2");
    sley_ws_close(ws);
    ws = connect_with("", "", (sley_ws_options){.protocols = WORDS("v")});
    assert_string_equal(sley_ws_protocol(ws), "");
    sley_ws_close(ws);
}

SITE_TEST(closing_a_client_ends_its_ops_and_delivers_what_it_sent)
{
    site.fn = ws_hold;
    sley_ws *ws = connect_with("", "", (sley_ws_options){0});
    sley_future *receive = sley_spawn(sley_ws_receive(ws, &(sley_ws_message){0}));
    sley_future *ended = sley_spawn(sley_ws_ended(ws));
    assert_int_equal(sley_ws_try_send(ws, SLEY_WS_BINARY, pattern_at(0), MIB(1)), 0);
    sley_ws_close(ws);
    assert_int_equal(join_and_release(receive), -EBADF);
    assert_int_equal(join_and_release(ended), -EBADF);

    sley_ws_message m;
    assert_int_equal(sley_await(sley_ws_receive(site.ws, &m)), 1);
    assert_true(m.size == MIB(1) && pattern_matches(m.data, m.size, 0));
    assert_int_equal(sley_await(sley_ws_receive(site.ws, &m)), 0);
    assert_int_equal(sley_ws_close_code(site.ws, NULL), 1000);
}

static ssize_t answer_with(sley_stream *s, void *text)
{
    char head[1024];
    check(sley_await(sley_read_until(s, head, sizeof head, "\r\n\r\n", 4)) > 0);
    return sley_await(write_text(s, text));
}

SITE_TEST(an_answer_that_is_no_handshake_is_explained)
{
#define SWITCHING "HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    static const struct {
        const char *text;
        int error;
        const char *words;
    } answers[] = {
        {"HTTP/1.1 103 Hints\r\nA: b\r\n\r\nHTTP/1.1 404 Not\x1b here\r\n", -EPROTO,
         "404 Not  here"},
        {"HTTP/1.1 403 Forbidden\r\n\r\n", -EACCES, "403"},
        {"SSH-2.0\r\n", -EPROTO, "SSH-2.0"},
        {"HTTP/1.1 101 OK\r\n\r\n", -EPROTO, "does not upgrade"},
        {SWITCHING "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n", -EPROTO, "Accept"},
        {SWITCHING "Sec-WebSocket-Protocol: chat\r\n\r\n", -EPROTO, "'chat'"},
        {SWITCHING "Sec-WebSocket-Extensions: zip\r\n\r\n", -EPROTO, "'zip'"},
        {SWITCHING, -ECONNRESET, "closed"},
    };
    struct server liar = server_open(LOOPBACK4, NULL);
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        char why[SLEY_WS_WHY];
        sley_ws *ws;
        ssize_t result;
        sley_await(
            sley_any_of(sley_serve(liar.listener, answer_with, (void *)answers[i].text, NULL),
                        sley_into(&result, sley_ws_connect(&ws, liar.address, NULL, why))));
        assert_int_equal(result, answers[i].error);
        assert_true(!ws && strstr(why, answers[i].words));
    }
    server_close(&liar);
}

RUN_TESTS(site_test(messages_of_each_length_form_come_back),
          site_test(fragments_join_around_control_frames_in_any_split),
          site_test(each_fault_gets_its_code_after_the_messages_before_it),
          site_test(a_close_gets_its_own_code_back_if_that_may_be_sent),
          site_test(replies_go_before_the_answer_to_a_close_and_nothing_after),
          site_test(shutdown_sends_its_reason_and_still_receives),
          site_test(a_lost_peer_is_no_close_and_its_messages_are_kept),
          site_test(the_functions_result_decides_the_code),
          site_test(draining_closes_with_1001_after_the_reply_under_way),
          site_test(a_server_with_no_grace_still_says_1001),
          site_test(a_receive_that_is_cancelled_between_fragments_loses_nothing),
          site_test(pings_are_answered_while_a_message_is_on_loan),
          site_test(sends_keep_their_order_and_a_cancelled_one_leaves_nothing),
          site_test(misuse_is_refused_and_sends_nothing),
          site_test(bad_handshakes_get_their_status),
          site_test(a_foreign_origin_is_refused_unless_it_is_listed),
          site_test(a_frame_right_behind_the_handshake_is_kept),
          site_test(urls_are_read_as_people_type_them),
          site_test(bad_urls_and_options_are_explained),
          site_test(the_servers_choice_of_subprotocol_counts),
          site_test(closing_a_client_ends_its_ops_and_delivers_what_it_sent),
          site_test(an_answer_that_is_no_handshake_is_explained))
