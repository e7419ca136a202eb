/* DNS queries against dnsmasq, and against servers that are silent or wrong. Every query that is
 * sent names a server on loopback. */
#include "support/daemon.h"

#include <sley/dns.h>

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MANY_ADDRESSES = 200, BURST = 5000 };

static struct daemon dnsmasq;
static struct port silent;
static sley_dns_answer answer;
static sley_dns_options real, mute;

static int set_up(void **state)
{
    (void)state;
    daemon_open(&dnsmasq, "dnsmasq");
    daemon_configure(&dnsmasq, "local=/test/\nlocal=/arpa/\n"
                               "host-record=one.test,127.0.0.7,::1,300\n"
                               "host-record=four.test,127.0.0.8\n"
                               "cname=alias.test,one.test\n"
                               "address=/any.test/127.0.0.9\n"
                               "mx-host=mail.test,second.test,20\n"
                               "mx-host=mail.test,first.test,10\n"
                               "mx-host=mail.test,third.test,30\n"
                               "srv-host=_db._tcp.test,one.test,5432,1,60\n"
                               "ptr-record=both.test,a.test\nptr-record=both.test,b.test\n"
                               "dns-rr=_ipp.test,12,0a4d79205072696e746572047465737400\n"
                               "dns-rr=_ipp.test,12,06c3a92e2b5c7a047465737400\n"
                               "cname=brief.test,one.test,20\n"
                               "txt-record=note.test,\"in two \",\"parts\"\n"
                               "txt-record=notes.test,same\ntxt-record=notes.test,size\n"
                               "dns-rr=zero.test,16,03610062");
    for (int i = 0; i < MANY_ADDRESSES; i++)
        daemon_configure(&dnsmasq, "host-record=many.test,127.0.1.%d", i);
    daemon_start(&dnsmasq);

    sley_addr addr;
    assert_int_equal(sley_addr_parse(&addr, LOOPBACK4), 0);
    silent.fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(silent.fd, (struct sockaddr *)&addr.storage, addr.length), 0);
    raw_local_addr(silent.fd, &addr);
    real = (sley_dns_options){.servers = dnsmasq.ports[0].address, .timeout = SLEY_S(20)};
    mute = (sley_dns_options){.servers = sley_addr_format(&addr, silent.address), .timeout = AGES};
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    sley_dns_answer_free(&answer);
    close(silent.fd);
    daemon_close(&dnsmasq);
    return 0;
}

static ssize_t ask(const sley_dns_options *options, const char *name, sley_dns_type type)
{
    sley_dns_answer_free(&answer);
    return sley_await(sley_dns_query(name, type, &answer, options));
}

static void addresses_come_as_text_and_as_values(void **state)
{
    (void)state;
    char text[SLEY_ADDR_TEXT];
    assert_int_equal(ask(&real, "one.test", SLEY_DNS_A), 1);
    assert_string_equal(answer.records[0].text, "127.0.0.7");
    assert_string_equal(sley_addr_format(&answer.records[0].addr, text), "127.0.0.7:0");
    assert_int_equal(answer.records[0].ttl, SLEY_S(300));
    assert_true(answer.sent);
    assert_string_equal(answer.why, "");
    assert_int_equal(ask(&real, "ALIAS.test.", SLEY_DNS_AAAA), 1);
    assert_string_equal(sley_addr_format(&answer.records[0].addr, text), "[::1]:0");
}

static void a_query_keeps_its_own_name_and_servers(void **state)
{
    (void)state;
    char name[] = "one.test", servers[SLEY_ADDR_TEXT];
    (void)snprintf(servers, sizeof servers, "%s", real.servers);
    sley_op *query =
        sley_dns_query(name, SLEY_DNS_A, &answer, &(sley_dns_options){.servers = servers});
    name[0] = servers[0] = '\0';
    assert_int_equal(sley_await(query), 1);
}

static void mx_and_srv_records_come_by_priority(void **state)
{
    (void)state;
    assert_int_equal(ask(&real, "mail.test", SLEY_DNS_MX), 3);
    for (size_t i = 0; i < answer.count; i++)
        trace("%d:%s", answer.records[i].priority, answer.records[i].text);
    assert_trace("10:first.test 20:second.test 30:third.test");
    assert_int_equal(ask(&real, "_db._tcp.test", SLEY_DNS_SRV), 1);
    const sley_dns_record *srv = answer.records;
    trace("%s %d %d %d", srv->text, srv->port, srv->priority, srv->weight);
    assert_trace("one.test 5432 1 60");
}

static void txt_strings_are_joined_within_each_record(void **state)
{
    (void)state;
    assert_int_equal(ask(&real, "note.test", SLEY_DNS_TXT), 1);
    assert_string_equal(answer.records[0].text, "in two parts");
    assert_int_equal(ask(&real, "notes.test", SLEY_DNS_TXT), 2);
    assert_int_equal(answer.records[1].size, 4);
    assert_int_equal(ask(&real, "zero.test", SLEY_DNS_TXT), 1);
    assert_int_equal(answer.records[0].size, 3);
    assert_memory_equal(answer.records[0].text, "a\0b", 4);
}

static void ptr_takes_an_address_or_a_name(void **state)
{
    (void)state;
    const char *names[] = {"127.0.0.7", "::1", "7.0.0.127.in-addr.arpa"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(ask(&real, names[i], SLEY_DNS_PTR), 1);
        assert_string_equal(answer.records[0].text, "one.test");
    }
    assert_int_equal(ask(&real, "both.test", SLEY_DNS_PTR), 2);
    assert_string_not_equal(answer.records[0].text, answer.records[1].text);
}

static void a_name_in_an_answer_need_not_be_a_host_name(void **state)
{
    (void)state;
    assert_int_equal(ask(&real, "_ipp.test", SLEY_DNS_PTR), 2);
    size_t printer = answer.records[0].text[0] != 'M';
    assert_string_equal(answer.records[printer].text, "My Printer.test");
    assert_string_equal(answer.records[!printer].text, "\\195\\169\\.+\\\\z.test");
}

static void a_name_is_asked_for_as_answers_write_it(void **state)
{
    (void)state;
    assert_int_equal(ask(&real, "\\111n\\e.t\\101st", SLEY_DNS_A), 1);
    assert_string_equal(answer.records[0].text, "127.0.0.7");
    assert_true(ask(&real, "one\\046test", SLEY_DNS_A) < 0); /* That is one label. */
}

static void an_address_lasts_no_longer_than_its_alias(void **state)
{
    (void)state;
    assert_int_equal(ask(&real, "brief.test", SLEY_DNS_A), 1);
    assert_int_equal(answer.records[0].ttl, SLEY_S(20));
}

static void an_answer_too_large_for_udp_comes_whole(void **state)
{
    (void)state;
    assert_int_equal(ask(&real, "many.test", SLEY_DNS_A), MANY_ADDRESSES);
}

static void each_kind_of_absence_has_its_error(void **state)
{
    (void)state;
    assert_int_equal(ask(&real, "absent.test", SLEY_DNS_A), -SLEY_ENONAME);
    assert_string_equal(answer.why, "there is no such name");
    assert_int_equal(ask(&real, "four.test", SLEY_DNS_AAAA), -ENODATA);
    assert_int_equal(ask(&real, "alias.test", SLEY_DNS_MX), -ENODATA);
    assert_int_equal(ask(&real, "outside.invalid", SLEY_DNS_A), -ECONNREFUSED);
    daemon_kill(&dnsmasq);
    assert_int_equal(ask(&real, "one.test", SLEY_DNS_A), -ECONNREFUSED);
    assert_null(answer.records);
}

static void literals_and_bad_input_ask_no_server(void **state)
{
    (void)state;
    assert_int_equal(ask(&mute, "127.0.0.3", SLEY_DNS_A), 1);
    assert_string_equal(answer.records[0].text, "127.0.0.3");
    assert_int_equal(ask(&mute, "0::1", SLEY_DNS_AAAA), 1);
    assert_string_equal(answer.records[0].text, "::1");
    assert_int_equal(ask(&mute, "::1", SLEY_DNS_A), -ENODATA);

    char long_label[80] = "";
    memset(long_label, 'a', sizeof long_label - 1);
    const char *names[] = {NULL, "", "a..test", long_label};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(ask(&mute, names[i], SLEY_DNS_A), -EINVAL);
        assert_true(strstr(answer.why, "name") && !answer.sent);
    }
    assert_int_equal(ask(&mute, "one.test", (sley_dns_type)2), -EINVAL);
    sley_dns_options newer = mute;
    newer.reserved[3] = 1;
    assert_int_equal(ask(&newer, "one.test", SLEY_DNS_A), -EINVAL);
    assert_non_null(strstr(answer.why, "reserved"));
    const char *lists[] = {"",
                           " , ",
                           "localhost",
                           "127.0.0.1:99999",
                           "127.0.0.1:0",
                           "unix:x",
                           "::1 ::1 ::1 ::1 ::1 ::1 ::1 ::1 ::1"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        assert_int_equal(ask(&(sley_dns_options){.servers = lists[i]}, "one.test", SLEY_DNS_A),
                         -EINVAL);
        assert_non_null(strstr(answer.why, "server"));
    }
    assert_int_equal(log_take(""), 2);
    assert_int_equal(sley_await(sley_dns_query("one.test", SLEY_DNS_A, NULL, &mute)), -EINVAL);
    assert_logged_once("answer");
    assert_false(raw_ready(silent.fd, POLLIN));
}

static void a_silent_server_is_asked_again_until_the_timeout(void **state)
{
    (void)state;
    mute.timeout = SLEY_MS(500);
    sley_ns start = steady_now();
    assert_int_equal(ask(&mute, "one.test", SLEY_DNS_A), -ETIMEDOUT);
    assert_elapsed(start, mute.timeout);
    assert_true(answer.sent);
    int asked = 0;
    for (char query[512]; recv(silent.fd, query, sizeof query, MSG_DONTWAIT) > 0;)
        asked++;
    assert_in_range(asked, 2, 4);
}

static void the_next_server_stands_in_for_a_silent_one(void **state)
{
    (void)state;
    char both[2 * SLEY_ADDR_TEXT + 2];
    (void)snprintf(both, sizeof both, "%s, %s", mute.servers, real.servers);
    assert_int_equal(
        ask(&(sley_dns_options){.servers = both, .timeout = SLEY_S(2)}, "one.test", SLEY_DNS_A), 1);
    assert_true(raw_ready(silent.fd, POLLIN));
}

/* Sends the waiting query back as a reply that claims one record, made of `size` such bytes.
 * Gives the port that it came from. */
static uint16_t reply_with(const void *record, size_t size)
{
    enum { HEADER = 12, TYPE_AND_CLASS = 4 };
    char packet[512];
    sley_addr from = {.length = sizeof from.storage};
    struct sockaddr *address = (struct sockaddr *)&from.storage;
    run_until(raw_ready(silent.fd, POLLIN));
    assert_true(recvfrom(silent.fd, packet, sizeof packet, 0, address, &from.length) > HEADER);
    size_t question_end = HEADER + strlen(packet + HEADER) + 1 + TYPE_AND_CLASS;
    memcpy(packet + 2, (uint8_t[]){0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0}, HEADER - 2);
    memcpy(packet + question_end, record, size);
    assert_true(sendto(silent.fd, packet, question_end + size, 0, address, from.length) > 0);
    return ((const struct sockaddr_in *)address)->sin_port;
}

static void each_query_of_a_row_is_sent_anew_from_a_new_socket(void **state)
{
    (void)state;
    uint16_t ports[4];
    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        uint8_t record[] = {0xc0, 12, 0, SLEY_DNS_A, 0, 1, 0, 0, 1, 0, 0, 4, 127, 0, 0, (uint8_t)i};
        sley_future *asking = sley_spawn(sley_dns_query("one.test", SLEY_DNS_A, &answer, &mute));
        ports[i] = reply_with(record, sizeof record);
        assert_int_equal(join_and_release(asking), 1);
        trace("%s", answer.records[0].text);
        sley_dns_answer_free(&answer);
    }
    assert_trace("127.0.0.0 127.0.0.1 127.0.0.2 127.0.0.3");
    assert_false(ports[0] == ports[1] && ports[1] == ports[2]);
    assert_int_equal(ask(&real, "four.test", SLEY_DNS_A), 1);
    assert_false(raw_ready(silent.fd, POLLIN));
}

static void a_record_that_overruns_its_reply_is_an_error(void **state)
{
    (void)state;
    const sley_dns_type types[] = {SLEY_DNS_A,   SLEY_DNS_AAAA, SLEY_DNS_MX,
                                   SLEY_DNS_PTR, SLEY_DNS_SRV,  SLEY_DNS_TXT};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        uint8_t record[] = {0xc0, 12, 0, (uint8_t)types[i], 0, 1, 0, 0, 0, 9, 0xff, 0xff, 1};
        sley_future *asking = sley_spawn(sley_dns_query("one.test", types[i], &answer, &mute));
        /* Newer releases of c-ares ask again a few times before they give up. */
        for (; !sley_future_done(asking, NULL); let_others_run())
            if (raw_ready(silent.fd, POLLIN))
                reply_with(record, sizeof record);
        assert_int_equal(join_and_release(asking), -EPROTO);
        assert_int_equal(answer.count, 0);
    }
}

enum refusal { QUOTING_THE_QUESTION, HEADER_ALONE, EVEN_WITHOUT_EDNS };

/* Answers the waiting query, if there is one, as a server that does not know EDNS. */
static void serve_without_edns(enum refusal how)
{
    enum { HEADER = 12, TYPE_AND_CLASS = 4 };
    static const uint8_t record[] = {0xc0, 12, 0, SLEY_DNS_A, 0, 1, 0, 0, 0, 9, 0, 4, 127, 0, 0, 5};
    char packet[512];
    sley_addr from = {.length = sizeof from.storage};
    struct sockaddr *address = (struct sockaddr *)&from.storage;
    if (recvfrom(silent.fd, packet, sizeof packet, MSG_DONTWAIT, address, &from.length) < 0)
        return;
    bool refuses = packet[HEADER - 1] != 0 || how == EVEN_WITHOUT_EDNS;
    bool quotes = !refuses || how != HEADER_ALONE;
    size_t size = quotes ? HEADER + strlen(packet + HEADER) + 1 + TYPE_AND_CLASS : HEADER;
    memcpy(packet + 2, (uint8_t[]){0x81, refuses ? 0x81 : 0x80, 0, quotes, 0, !refuses, 0, 0, 0, 0},
           HEADER - 2);
    memcpy(packet + size, record, sizeof record);
    size += refuses ? 0 : sizeof record;
    assert_true(sendto(silent.fd, packet, size, 0, address, from.length) > 0);
}

static void a_server_without_edns_answers_a_whole_batch(void **state)
{
    (void)state;
    for (enum refusal how = 0; how <= EVEN_WITHOUT_EDNS; how++) {
        sley_dns_answer answers[8];
        sley_future *asking[COUNT_OF(answers)];
        for (size_t i = 0; i < COUNT_OF(answers); i++)
            asking[i] = sley_spawn(sley_dns_query("one.test", SLEY_DNS_A, &answers[i], &mute));
        for (size_t i = 0; i < COUNT_OF(answers); i++) {
            run_until((serve_without_edns(how), sley_future_done(asking[i], NULL)));
            assert_int_equal(join_and_release(asking[i]), how == EVEN_WITHOUT_EDNS ? -EPROTO : 1);
            sley_dns_answer_free(&answers[i]);
        }
        sley_loop_close(); /* The next round's channel must not remember this one's server. */
    }
}

static void a_cancel_leaves_nothing_behind(void **state)
{
    (void)state;
    assert_true(sley_await(sley_fd_wait(silent.fd, POLLOUT)) > 0); /* The loop opens its own. */
    sley_dns_answer_free(&answer);
    size_t descriptors = open_descriptor_count();
    for (int sent = 0; sent < 2; sent++) {
        sley_future *asking = sley_spawn(sley_dns_query("one.test", SLEY_DNS_A, &answer, &mute));
        run_until(!sent || raw_ready(silent.fd, POLLIN));
        sley_future_cancel(asking);
        assert_int_equal(join_and_release(asking), -ECANCELED);
        assert_true(sley_run() >= 0);
        assert_int_equal(answer.sent, sent);
        assert_int_equal(raw_ready(silent.fd, POLLIN), sent);
        assert_int_equal(open_descriptor_count(), descriptors);
    }
    sley_start(sley_dns_query("one.test", SLEY_DNS_A, &answer, &mute));
    run_until(answer.sent);
    assert_int_equal(sley_loop_close(), 0);
}

static bool holds_socket_to(const char *address)
{
    for (int fd = 0; fd < 256; fd++) {
        char text[SLEY_ADDR_TEXT];
        sley_addr peer = {.length = sizeof peer.storage};
        if (getpeername(fd, (struct sockaddr *)&peer.storage, &peer.length) == 0 &&
            strcmp(sley_addr_format(&peer, text), address) == 0)
            return true;
    }
    return false;
}

static void a_forked_child_keeps_no_socket_of_a_query(void **state)
{
    (void)state;
    const uint8_t record[] = {0xc0, 12, 0, SLEY_DNS_A, 0, 1, 0, 0, 0, 9, 0, 4, 127, 0, 0, 5};
    sley_future *asking = sley_spawn(sley_dns_query("one.test", SLEY_DNS_A, &answer, &mute));
    run_until(answer.sent);
    assert_true(holds_socket_to(mute.servers));
    pid_t child = fork();
    if (child == 0)
        _exit(holds_socket_to(mute.servers));
    int status;
    assert_int_equal(uninterrupted(waitpid(child, &status, 0)), child);
    assert_int_equal(status, 0);
    reply_with(record, sizeof record);
    assert_int_equal(join_and_release(asking), 1);
}

static void queries_race_and_follow_each_other(void **state)
{
    (void)state;
    sley_dns_answer answers[4];
    sley_op *race = sley_any_of(sley_dns_query("one.test", SLEY_DNS_A, &answers[0], &mute),
                                sley_dns_query("one.test", SLEY_DNS_A, &answers[1], &real),
                                sley_dns_query("four.test", SLEY_DNS_A, &answers[2], &real));
    assert_int_equal(sley_await(sley_sequence(
                         race, sley_dns_query("mail.test", SLEY_DNS_MX, &answers[3], &real))),
                     3);
    assert_int_equal(answers[0].count + answers[1].count + answers[2].count, 1);
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        sley_dns_answer_free(&answers[i]);
}

static void running_out_of_descriptors_is_named(void **state)
{
    (void)state;
    assert_int_equal(ask(&real, "one.test", SLEY_DNS_A), 1);
    descriptors_use_up();
    ssize_t result = ask(&real, "one.test", SLEY_DNS_A);
    descriptors_restore();
    assert_int_equal(result, -EMFILE);
}

/* Starts them all at once, cancels some at random, and expects that result of the others. */
static void assert_burst_gives(const sley_dns_options *options, ssize_t expected)
{
    static struct {
        char name[32];
        sley_dns_answer answer;
        ssize_t result;
    } queries[BURST];
    for (size_t i = 0; i < BURST; i++) {
        (void)snprintf(queries[i].name, sizeof queries[i].name, "%zu.any.test", i);
        sley_op *op = sley_dns_query(queries[i].name, SLEY_DNS_A, &queries[i].answer, options);
        start_into(&queries[i].result,
                   i % 7 ? op : sley_timeout(SLEY_US((sley_ns)random_below(50000)), op));
    }
    assert_true(sley_run() >= 0);
    for (size_t i = 0; i < BURST; i++) {
        if (i % 7 || queries[i].result != -ETIMEDOUT)
            assert_int_equal(queries[i].result, expected);
        sley_dns_answer_free(&queries[i].answer);
    }
}

static void thousands_in_flight_all_end_by_their_deadline(void **state)
{
    (void)state;
    assert_burst_gives(&real, 1);
    mute.timeout = SLEY_MS(1000);
    sley_ns start = steady_now();
    assert_burst_gives(&mute, -ETIMEDOUT);
    assert_elapsed(start, mute.timeout);
}

static void a_simulation_refuses_queries(void **state)
{
    (void)state;
    sley_dns_answer none;
    sley_loop_close();
    assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = "sim"}), 0);
    assert_int_equal(sley_await(sley_dns_query("one.test", SLEY_DNS_A, &none,
                                               &(sley_dns_options){.servers = "127.0.0.1:1"})),
                     -ENOTSUP);
    assert_logged_once("cannot be simulated");
}

#define dns_test(fn) cmocka_unit_test_setup_teardown(fn, set_up, tear_down)

static void a_late_answer_to_a_cancelled_query_touches_nothing(void **state)
{
    (void)state;
    const uint8_t record[] = {0xc0, 12, 0, SLEY_DNS_A, 0, 1, 0, 0, 0, 9, 0, 4, 127, 0, 0, 5};
    sley_dns_answer abandoned, untouched;
    sley_future *first = sley_spawn(sley_dns_query("one.test", SLEY_DNS_A, &abandoned, &mute));
    sley_future *second = sley_spawn(sley_dns_query("two.test", SLEY_DNS_A, &answer, &mute));
    run_until(abandoned.sent && answer.sent);
    sley_ns start = steady_now();
    sley_future_cancel(first);
    assert_int_equal(join_and_release(first), -ECANCELED);
    assert_prompt(start);

    memset(&abandoned, 'x', sizeof abandoned);
    memset(&untouched, 'x', sizeof untouched);
    reply_with(record, sizeof record);
    reply_with(record, sizeof record);
    assert_int_equal(join_and_release(second), 1);
    assert_string_equal(answer.records[0].text, "127.0.0.5");
    assert_memory_equal(&abandoned, &untouched, sizeof abandoned);
}

RUN_TESTS(dns_test(addresses_come_as_text_and_as_values),
          dns_test(a_query_keeps_its_own_name_and_servers),
          dns_test(mx_and_srv_records_come_by_priority),
          dns_test(txt_strings_are_joined_within_each_record),
          dns_test(ptr_takes_an_address_or_a_name),
          dns_test(a_name_in_an_answer_need_not_be_a_host_name),
          dns_test(a_name_is_asked_for_as_answers_write_it),
          dns_test(an_address_lasts_no_longer_than_its_alias),
          dns_test(a_server_without_edns_answers_a_whole_batch),
          dns_test(an_answer_too_large_for_udp_comes_whole),
          dns_test(each_kind_of_absence_has_its_error),
          dns_test(literals_and_bad_input_ask_no_server),
          dns_test(a_silent_server_is_asked_again_until_the_timeout),
          dns_test(the_next_server_stands_in_for_a_silent_one),
          dns_test(each_query_of_a_row_is_sent_anew_from_a_new_socket),
          dns_test(a_record_that_overruns_its_reply_is_an_error),
          dns_test(a_cancel_leaves_nothing_behind), dns_test(queries_race_and_follow_each_other),
          dns_test(a_forked_child_keeps_no_socket_of_a_query),
          dns_test(running_out_of_descriptors_is_named),
          dns_test(thousands_in_flight_all_end_by_their_deadline),
          cmocka_unit_test(a_simulation_refuses_queries),
          dns_test(a_late_answer_to_a_cancelled_query_touches_nothing))
