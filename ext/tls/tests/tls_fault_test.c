/* TLS with peers that stall, vanish or garble, and with callers that give up. */
#include "fixture.h"

#include "support/steps.h"

#include <malloc.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Records ---- */

static void a_large_record_is_read_in_small_pieces_with_no_more_traffic(void **state)
{
    struct fixture *f = *state;
    link_well(f);
    send_bytes(f->server.s, pattern_at(0), KIB(16));
    for (size_t offset = 0; offset < KIB(16);) {
        char piece[100];
        ssize_t n = sley_await(sley_timeout(SLACK, sley_read(f->client.s, piece, sizeof piece)));
        assert_true(n > 0 && pattern_matches(piece, (size_t)n, offset));
        offset += (size_t)n;
    }
}

static void a_cut_gives_the_whole_records_and_then_an_error(void **state)
{
    struct fixture *f = *state;
    static const char *const tails[] = {"", "\x17\x03", "\x17\x03\x03\x01\x01half"};
    for (size_t i = 0; i < COUNT_OF(tails); i++) {
        link_well(f);
        send_text(f->server.s, "whole");
        raw_send(sley_stream_fd(f->server.s), tails[i]);
        assert_int_equal(shutdown(sley_stream_fd(f->server.s), SHUT_WR), 0);
        assert_true(receives(f->client.s, "whole"));
        assert_int_equal(read_end(f->client.s), -ECONNRESET);
        assert_int_equal(read_end(f->client.s), -ECONNRESET);
    }
}

static void a_forged_record_or_a_hostile_length_breaks_the_stream(void **state)
{
    struct fixture *f = *state;
    char forged[5 + 0x101 + 1] = "\x17\x03\x03\x01\x01";
    memset(forged + 5, 'x', 0x101);
    const char *const cases[][2] = {{forged, "bad record mac"},
                                    {"\x17\x03\x03\xff\xff", "too long"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        link_well(f);
        send_text(f->server.s, "whole");
        raw_send(sley_stream_fd(f->server.s), cases[i][0]);
        assert_true(receives(f->client.s, "whole"));
        assert_int_equal(read_end(f->client.s), -EPROTO);
        assert_says(sley_tls_why(f->client.s), cases[i][1]);
        assert_int_equal(read_end(f->server.s), -EPROTO);
        assert_says(sley_tls_why(f->server.s), "alert");
    }
}

static void other_failures_on_the_thread_are_not_blamed_on_a_connection(void **state)
{
    struct fixture *f = *state, other = {.listening = f->listening};
    link_well(f);
    sley_tls *server = server_with("expired", DEFAULTS);
    assert_int_equal(
        sley_tls_set_certificate(server, NULL, pem_of("good"), pem_of("good"), other.server.why),
        -EINVAL);
    assert_false(link_ends(&other, "localhost", client_with(NULL, DEFAULTS), server));
    close_stream(&other.client.s);
    close_stream(&other.server.s);
    assert_int_equal(ERR_peek_error(), 0);

    send_text(f->server.s, "healthy");
    raw_send(sley_stream_fd(f->server.s), "\x17\x03"); /* OpenSSL has to be asked what it wants. */
    assert_true(receives(f->client.s, "healthy"));
    raw_send(sley_stream_fd(f->server.s), "\x03");
    ERR_raise(ERR_LIB_SSL, SSL_R_BAD_LENGTH); /* Another library's leftover. */
    char byte;
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(20), sley_read(f->client.s, &byte, 1))),
                     -ETIMEDOUT);
    send_text(f->client.s, "healthy");
    assert_true(receives(f->server.s, "healthy"));
}

/* Leaves the client with all of a ticket but its last byte, which it gives, and with no read. */
static char send_most_of_a_ticket(struct fixture *f)
{
    sley_tls *server = server_with("good", OPTIONS(.ca_file = pem_of("ca")));
    assert_links(f, "localhost", client_with("client", DEFAULTS), server);
    /* With the client's certificate in it, a ticket needs two records of this size. */
    SSL *ssl = sley_tls_ssl(f->server.s);
    BIO *wire = SSL_get_wbio(ssl), *detour = BIO_new(BIO_s_mem());
    assert_true(SSL_set_max_send_fragment(ssl, 512) && BIO_up_ref(wire));
    SSL_set0_wbio(ssl, detour);
    assert_true(SSL_new_session_ticket(ssl) && SSL_do_handshake(ssl) == 1);
    char ticket[4096], byte;
    int size = BIO_read(detour, ticket, sizeof ticket), fd = sley_stream_fd(f->server.s);
    SSL_set0_wbio(ssl, wire);
    assert_true(size > 600);

    sley_future *reading = sley_spawn(sley_read(f->client.s, &byte, 1));
    assert_int_equal(send(fd, ticket, (size_t)size - 1, 0), size - 1);
    run_until(SSL_in_init(sley_tls_ssl(f->client.s)));
    sley_future_cancel(reading);
    assert_int_equal(join_and_release(reading), -ECANCELED);
    return ticket[size - 1];
}

static ssize_t write_flush_and_shut_down(void *s)
{
    ssize_t result = sley_await(sley_sequence(write_text(s, "one "), write_text(s, "two ")));
    return result < 0 ? result : sley_await(sley_sequence(sley_flush(s), sley_stream_shutdown(s)));
}

static void a_flush_waits_out_a_ticket_that_has_half_arrived(void **state)
{
    struct fixture *f = *state;
    char last = send_most_of_a_ticket(f);
    sley_future *writing = sley_spawn(sley_task(write_flush_and_shut_down, f->client.s));
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(20), sley_flush(f->client.s))), -ETIMEDOUT);
    assert_int_equal(send(sley_stream_fd(f->server.s), &last, 1, 0), 1);
    assert_int_equal(join_and_release(writing), 0);
    assert_true(receives(f->server.s, "one two "));
    assert_int_equal(read_end(f->server.s), 0);
    send_text(f->server.s, "!");
    assert_true(receives(f->client.s, "!"));
}

static void a_small_write_behind_half_a_ticket_leaves_by_itself(void **state)
{
    struct fixture *f = *state;
    char last = send_most_of_a_ticket(f);
    assert_int_equal(run_in_task(write_text(f->client.s, "alone")), 5);
    let_others_run();
    assert_int_equal(send(sley_stream_fd(f->server.s), &last, 1, 0), 1);
    assert_true(receives(f->server.s, "alone"));
}

static void unbinding_waits_out_a_ticket_that_has_half_arrived(void **state)
{
    struct fixture *f = *state;
    char last = send_most_of_a_ticket(f);
    assert_int_equal(sley_try_write(f->client.s, "held", 4), 4);
    sley_future *unbinding = sley_spawn(sley_stream_unbind(f->client.s));
    let_input_arrive();
    assert_false(sley_future_done(unbinding, NULL));
    assert_int_equal(send(sley_stream_fd(f->server.s), &last, 1, 0), 1);
    assert_int_equal(join_and_release(unbinding), 0);
    assert_true(receives(f->server.s, "held"));
}

static ssize_t write_much_and_shut_down(void *s)
{
    ssize_t result = 0;
    for (size_t at = 0; result >= 0 && at < MIB(4); at += KIB(128))
        result = sley_await(sley_write(s, pattern_at(at), KIB(128)));
    return result < 0 ? result : sley_await(sley_stream_shutdown(s));
}

static void half_a_ticket_holds_writers_back_and_loses_nothing(void **state)
{
    struct fixture *f = *state;
    char last = send_most_of_a_ticket(f);
    sley_future *writing = sley_spawn(sley_task(write_much_and_shut_down, f->client.s));
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(20), sley_flush(f->client.s))), -ETIMEDOUT);
    assert_int_equal(send(sley_stream_fd(f->server.s), &last, 1, 0), 1);
    size_t size = 0;
    assert_int_equal(read_pattern_to_end(f->server.s, &size), 0);
    assert_int_equal(size, MIB(4));
    assert_int_equal(join_and_release(writing), 0);
}

static void a_close_behind_half_a_ticket_is_no_clean_end(void **state)
{
    struct fixture *f = *state;
    (void)send_most_of_a_ticket(f);
    assert_int_equal(sley_try_write(f->client.s, "lost", 4), 4);
    close_stream(&f->client.s);
    assert_int_equal(read_end(f->server.s), -ECONNRESET);
}

/* From 3.5 on, OpenSSL prefers a post-quantum group, whose keys are as large as a record buffer. */
static int use_small_keys(void *ctx, void *arg)
{
    (void)arg;
    return SSL_CTX_set1_groups_list(ctx, "X25519:P-256") == 1 ? 0 : -EINVAL;
}

static void an_idle_connection_holds_no_record_buffers(void **state)
{
    struct fixture *f = *state;
    if (UNDER_SANITIZER)
        skip();
    sley_tls *client = client_with(NULL, OPTIONS(.prepare = use_small_keys));
    sley_tls *server = server_with("good", DEFAULTS);
    sley_stream *ends[100];
    assert_links(f, "localhost", client, server);
    size_t before = mallinfo2().uordblks;
    for (size_t i = 0; i < COUNT_OF(ends); i += 2) {
        assert_links(f, "localhost", client, server);
        send_text(f->client.s, "?");
        assert_true(receives(f->server.s, "?"));
        ends[i] = f->client.s, ends[i + 1] = f->server.s;
        f->client.s = f->server.s = NULL;
    }
    size_t each = (mallinfo2().uordblks - before) / COUNT_OF(ends);
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        sley_stream_close(ends[i]);
    assert_in_range(each, KIB(1), KIB(24));
}

/* ---- Ending ---- */

static void a_peer_that_never_answers_the_goodbye_holds_nothing_up(void **state)
{
    struct fixture *f = *state;
    link_well(f);
    char byte;
    assert_int_equal(sley_await(sley_stream_shutdown(f->client.s)), 0);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(20), sley_read(f->client.s, &byte, 1))),
                     -ETIMEDOUT);
    assert_int_equal(park_then_cancel(sley_read(f->client.s, &byte, 1)), -ECANCELED);
    size_t descriptors = open_descriptor_count();
    sley_ns start = steady_now();
    close_stream(&f->client.s);
    run_until(open_descriptor_count() < descriptors);
    assert_prompt(start);
    assert_int_equal(read_end(f->server.s), 0);
}

static void writing_to_a_peer_that_has_gone_raises_no_signal(void **state)
{
    struct fixture *f = *state;
    assert_true(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    link_well(f);
    close_stream(&f->server.s);
    assert_true(is_broken_connection(sley_await(write_until_failure(f->client.s))));
    assert_true(is_broken_connection(sley_await(write_text(f->client.s, "more"))));
    assert_true(signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

static ssize_t write_and_exit(void *s)
{
    check_equal(sley_await(sley_write(s, pattern_at(0), 80000)), 80000);
    /* An await could yield, and so send these: one whole record, and part of another. */
    for (size_t offset = 80000; offset < 100000; offset += 1000)
        check_equal(sley_try_write(s, pattern_at(offset), 1000), 1000);
    check(sley_stream_unsent(s) > 0);
    exit(0);
}

static int connect_write_and_exit(const char *address)
{
    sley_tls *client;
    sley_stream *s;
    if (sley_tls_client_create(&client, &OPTIONS(.insecure = true), NULL) < 0 ||
        sley_await(sley_tls_connect(&s, address, client, NULL)) < 0)
        return 2;
    sley_tls_destroy(client);
    return (int)run_in_task(sley_task(write_and_exit, s));
}

static void exit_sends_what_was_written_but_no_goodbye(void **state)
{
    struct fixture *f = *state;
    struct child child;
    sley_tls *server = server_with("good", DEFAULTS);
    child_start(&child, connect_write_and_exit, f->listening.address);
    assert_int_equal(sley_await(sley_accept(f->listening.listener, &f->server.s)), 0);
    assert_int_equal(sley_await(sley_tls_accept(f->server.s, server, NULL)), 0);
    size_t size = 0;
    assert_int_equal(read_pattern_to_end(f->server.s, &size), -ECONNRESET);
    assert_int_equal(size, 100000);
    child_wait(&child);
    assert_string_equal(child.output, "");
    assert_int_equal(child.exit_code, 0);
}

/* ---- Handshakes ---- */

static void a_server_gives_up_on_a_client_that_stalls(void **state)
{
    struct fixture *f = *state;
    sley_tls *server = server_with("good", OPTIONS(.handshake_timeout = SLEY_MS(50)));
    sley_future *serving =
        sley_spawn(sley_serve(f->listening.listener, echo_over_tls, server, NULL));
    sley_ns start = steady_now();
    assert_int_equal(sley_await(sley_connect(&f->client.s, f->listening.address, NULL)), 0);
    send_text(f->client.s, "\x16\x03\x01");
    assert_int_equal(read_end(f->client.s), -ECONNRESET);
    assert_elapsed(start, SLEY_MS(50));
    sley_future_cancel(serving);
    assert_int_equal(join_and_release(serving), -ECANCELED);

    connect_ends(f);
    f->server.result = sley_await(sley_tls_accept(f->server.s, server, f->server.why));
    assert_failed(&f->server, -ETIMEDOUT, "handshake timed out");
}

static void a_peer_that_is_absent_leaves_or_speaks_plainly_is_named(void **state)
{
    struct fixture *f = *state;
    struct end *c = &f->client;
    sley_tls *client = client_with(NULL, DEFAULTS);
    struct port closed = closed_port(LOOPBACK4);
    c->result = sley_await(sley_tls_connect(&c->s, closed.address, client, c->why));
    close(closed.fd);
    assert_failed(c, -ECONNREFUSED, closed.address);

    connect_ends(f);
    assert_int_equal(sley_await(sley_stream_shutdown(f->server.s)), 0);
    c->result = sley_await(sley_tls_start(c->s, "localhost", client, c->why));
    assert_failed(c, -ECONNRESET, "hung up");

    connect_ends(f);
    send_text(f->server.s, "HTTP/1.1 400 Bad Request\r\n\r\n");
    c->result = sley_await(sley_tls_start(c->s, "localhost", client, c->why));
    assert_failed(c, -EPROTO, "not TLS");
}

static void a_stream_switches_to_tls_midway_and_trusts_nothing_from_before(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, DEFAULTS), *server = server_with("good", DEFAULTS);
    for (int injected = 0; injected < 2; injected++) {
        connect_ends(f);
        send_text(f->client.s, injected ? "STARTTLS\nDELETE ALL\n" : "STARTTLS\n");
        assert_true(receives(f->server.s, "STARTTLS\n"));
        assert_null(sley_tls_ssl(f->server.s));
        if (!injected)
            assert_true(secure_ends(f, "localhost", client, server));
    }
    assert_int_equal(sley_await(sley_tls_accept(f->server.s, server, NULL)), -EPROTO);
    assert_int_equal(read_end(f->server.s), -EPROTO);
}

static void tls_runs_inside_tls(void **state)
{
    struct fixture *f = *state;
    link_well(f);
    assert_true(secure_ends(f, "elsewhere.test", client_with(NULL, DEFAULTS),
                            server_with("wrong-name", DEFAULTS)));
    assert_string_equal(f->client.info.peer, "CN=wrong-name");
    close_stream(&f->client.s);
    assert_int_equal(read_end(f->server.s), 0);
}

static ssize_t yield_times(void *count)
{
    ssize_t result = 0;
    for (int i = 0; result == 0 && i < *(int *)count; i++)
        result = sley_await(sley_yield());
    return result;
}

static void a_connect_that_loses_at_any_stage_leaves_nothing(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, DEFAULTS), *server = server_with("good", DEFAULTS);
    sley_future *serving =
        sley_spawn(sley_serve(f->listening.listener, echo_over_tls, server, NULL));
    int turns = 0;
    for (ssize_t winner = 1; winner != 0; turns++) {
        ssize_t result;
        sley_op *connect = sley_tls_connect(&f->client.s, f->listening.address, client, NULL);
        winner =
            sley_await(sley_any_of(sley_into(&result, connect), sley_task(yield_times, &turns)));
        assert_int_equal(result, winner == 0 ? 0 : -ECANCELED);
        assert_int_equal(f->client.s != NULL, winner == 0);
    }
    assert_true(turns > 3);
    sley_future_cancel(serving);
    assert_int_equal(join_and_release(serving), -ECANCELED);
}

static void handshakes_are_cancelled_or_closed_at_any_stage(void **state)
{
    struct fixture *f = *state;
    sley_tls *client = client_with(NULL, DEFAULTS), *server = server_with("good", DEFAULTS);
    for (int closing = 0; closing < 2; closing++) {
        int turns = 0;
        for (ssize_t result = -1; result != 0; turns++) {
            connect_ends(f);
            sley_future *both = sley_spawn(
                sley_all_of(sley_tls_start(f->client.s, "localhost", client, f->client.why),
                            sley_tls_accept(f->server.s, server, f->server.why)));
            assert_int_equal(yield_times(&turns), 0);
            if (closing) {
                close_stream(&f->client.s);
                close_stream(&f->server.s);
            } else {
                sley_future_cancel(both);
            }
            result = join_and_release(both);
            if (result != 0)
                assert_int_equal(result, closing ? -EBADF : -ECANCELED);
        }
        assert_true(turns > 2);
    }
}

static void an_op_outlives_its_settings_and_its_stream(void **state)
{
    struct fixture *f = *state;
    sley_tls *client;
    assert_int_equal(sley_tls_client_create(&client, &OPTIONS(.insecure = true), NULL), 0);
    connect_ends(f);
    sley_discard(sley_tls_start(f->client.s, "localhost", client, NULL));
    sley_op *late = sley_tls_start(f->client.s, "localhost", client, NULL);
    sley_tls_destroy(client);
    close_stream(&f->client.s);
    assert_int_equal(sley_await(late), -EBADF);
}

RUN_TESTS(tls_test(a_large_record_is_read_in_small_pieces_with_no_more_traffic),
          tls_test(a_cut_gives_the_whole_records_and_then_an_error),
          tls_test(a_forged_record_or_a_hostile_length_breaks_the_stream),
          tls_test(other_failures_on_the_thread_are_not_blamed_on_a_connection),
          tls_test_once(a_flush_waits_out_a_ticket_that_has_half_arrived),
          tls_test_once(a_small_write_behind_half_a_ticket_leaves_by_itself),
          tls_test_once(unbinding_waits_out_a_ticket_that_has_half_arrived),
          tls_test_once(half_a_ticket_holds_writers_back_and_loses_nothing),
          tls_test_once(a_close_behind_half_a_ticket_is_no_clean_end),
          tls_test(an_idle_connection_holds_no_record_buffers),
          tls_test(a_peer_that_never_answers_the_goodbye_holds_nothing_up),
          tls_test(writing_to_a_peer_that_has_gone_raises_no_signal),
          tls_test(exit_sends_what_was_written_but_no_goodbye),
          tls_test_once(a_server_gives_up_on_a_client_that_stalls),
          tls_test_once(a_peer_that_is_absent_leaves_or_speaks_plainly_is_named),
          tls_test(a_stream_switches_to_tls_midway_and_trusts_nothing_from_before),
          tls_test(tls_runs_inside_tls), tls_test(a_connect_that_loses_at_any_stage_leaves_nothing),
          tls_test(handshakes_are_cancelled_or_closed_at_any_stage),
          tls_test_once(an_op_outlives_its_settings_and_its_stream))
