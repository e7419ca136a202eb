/* Whole servers on the simulation: each unchanged main serves clients, and stops at a signal. */
#include "support/streams.h"

#include <sley/tls.h>

#include <signal.h>
#include <stdio.h>
#include <string.h>

#define SERVER "10.0.0.1:80"

typedef int main_fn(int argc, char **argv);
main_fn web_main, secure_main, aggregator_main, cache_main, chat_main, proxy_main;

enum { CLIENTS = 4, MOST_WORDS = 6 };

struct trial {
    main_fn *main;
    char *argv[MOST_WORDS];
    /* It ends with stop(), and then checks what the server does for clients that are left. */
    void (*clients)(void);
    bool keeps_statics;
};

static ssize_t run_main(void *arg)
{
    struct trial *trial = arg;
    int argc = 0;
    while (trial->argv[argc])
        argc++;
    int status = trial->main(argc, trial->argv);
    check_equal(sley_loop_close(), 0);
    return status;
}

static void stop(void) { check_equal(sley_sim_raise(sley_sim_random(2) ? SIGINT : SIGTERM), 0); }

static void pause_for(sley_ns duration) { check_equal(sley_await(sley_sleep(duration)), 0); }

static ssize_t run_trial(void *arg)
{
    const struct trial *trial = arg;
    sley_sim_faults faults = {.delay = SLEY_MS(1), .jitter = SLEY_MS(10)};
    check_equal(sley_sim_set_faults(NULL, NULL, &faults), 0);
    sley_future *server = sley_spawn(sley_blocking(run_main, arg));
    pause_for(SLEY_S(1));
    trial->clients();
    return join_and_release(server);
}

static void assert_serves(struct trial trial)
{
    sley_sim_search_options options = {
        .seeds = 100, .limit = SLEY_S(60), .no_repeats = trial.keeps_statics};
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_sim_search(run_trial, &trial, &options), 0);
}

static sley_stream *connect_to(const char *address)
{
    sley_stream *s;
    check_equal(sley_await(sley_connect(&s, address, NULL)), 0);
    return s;
}

/* Runs `client` several times side by side, each with its number. */
static void run_clients(sley_task_fn *client)
{
    sley_op *ops[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        ops[i] = sley_task_copy(client, &i, sizeof i);
    check_equal(sley_await(sley_all_ok_n(ops, CLIENTS)), 0);
}

/* ---- The tutorial ---- */

static void finish_request(sley_stream *s, int number)
{
    char echo[64];
    (void)snprintf(echo, sizeof echo, "You said GET /%d HTTP/1.0\n", number);
    send_text(s, "\r\n");
    check(receives(s, "HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n"));
    check(receives(s, echo));
    check_equal(read_end(s), 0);
    sley_stream_close(s);
}

static sley_tls *trust; /* NULL for a server without TLS. */

static sley_stream *begin_request(int number)
{
    sley_stream *s;
    check_equal(sley_await(trust ? sley_tls_connect(&s, "secure.test:80", trust, NULL)
                                 : sley_connect(&s, SERVER, NULL)),
                0);
    check(sley_await(sley_printf(s, "GET /%d HTTP/1.0\r\n", number)) > 0);
    return s;
}

static ssize_t get_page(void *number)
{
    finish_request(begin_request(*(int *)number), *(int *)number);
    return 0;
}

static void web_clients(void)
{
    run_clients(get_page);
    sley_stream *late = begin_request(8), *silent = begin_request(9);
    pause_for(SLEY_MS(100));
    sley_ns stopped = sley_now();
    stop();
    pause_for(SLEY_S(1));
    finish_request(late, 8);
    check(read_end(silent) <= 0);
    check(sley_now() - stopped >= SLEY_S(2) && sley_now() - stopped < SLEY_S(3));
    sley_stream_close(silent);
}

static void tutorial_server_answers_and_gives_its_grace(void **state)
{
    (void)state;
    assert_serves((struct trial){web_main, {"web", SERVER}, .clients = web_clients});
}

static void secure_clients(void)
{
    sley_tls_options options = {.ca_file = "cert.pem"};
    check_equal(sley_sim_set_host("secure.test", &(sley_sim_host){.addresses = "10.0.0.1"}), 0);
    check_equal(sley_tls_client_create(&trust, &options, NULL), 0);
    web_clients();
    sley_tls_destroy(trust);
    trust = NULL;
}

static void tutorial_server_with_tls_and_a_pool_does_the_same(void **state)
{
    (void)state;
    assert_serves((struct trial){secure_main, {"secure", SERVER}, .clients = secure_clients});
}

/* ---- The aggregator ---- */

static ssize_t echo_datagrams(void *socket)
{
    char datagram[64];
    sley_addr from;
    ssize_t size;
    while ((size = sley_await(sley_udp_recv(socket, datagram, sizeof datagram, &from))) >= 0)
        (void)sley_await(sley_udp_send(socket, datagram, (size_t)size, &from));
    return size;
}

static void check_aggregates(const char *request, const char *expected)
{
    char reply[64] = "";
    sley_addr server;
    sley_udp *u;
    check_equal(sley_addr_parse(&server, SERVER), 0);
    check_equal(sley_udp_open_to(&u, &server), 0);
    check(sley_await(sley_udp_send(u, request, strlen(request), NULL)) > 0);
    check(sley_await(sley_udp_recv(u, reply, sizeof reply - 1, NULL)) > 0);
    check(strcmp(reply, expected) == 0);
    sley_udp_close(u);
}

static ssize_t ask_aggregator(void *number)
{
    char request[32], expected[32];
    int n = *(int *)number;
    (void)snprintf(request, sizeof request, "same id <%d>", n);
    (void)snprintf(expected, sizeof expected, "same id <%d><%d>", n, n);
    check_aggregates(request, expected);
    return 0;
}

static void aggregator_clients(void)
{
    sley_udp *backends[2];
    check_equal(sley_udp_open(&backends[0], "10.0.0.2:80", NULL), 0);
    check_equal(sley_udp_open(&backends[1], "10.0.0.3:80", NULL), 0);
    sley_future *echoing = sley_spawn(sley_all_of(sley_task(echo_datagrams, backends[0]),
                                                  sley_task(echo_datagrams, backends[1])));
    run_clients(ask_aggregator);
    check_equal(sley_sim_partition("10.0.0.3", NULL), 0);
    check_aggregates("12345678anyone?", "12345678timeout");
    stop();
    sley_udp_close(backends[0]);
    sley_udp_close(backends[1]);
    (void)join_and_release(echoing);
}

static void aggregator_joins_replies_and_times_out(void **state)
{
    (void)state;
    assert_serves((struct trial){aggregator_main,
                                 {"aggregator", SERVER, "10.0.0.2:80", "10.0.0.3:80"},
                                 .clients = aggregator_clients});
}

/* ---- The cache ---- */

static ssize_t count_up(void *unused)
{
    (void)unused;
    sley_stream *s = connect_to(SERVER);
    for (int i = 0; i < 5; i++) {
        char line[32];
        send_text(s, "incr hits 1\r\n");
        check(sley_await(sley_read_line(s, line, sizeof line)) > 0);
    }
    sley_stream_close(s);
    return 0;
}

static void cache_clients(void)
{
    sley_stream *s = connect_to(SERVER);
    send_text(s, "set hits 0 30 1\r\n0\r\n");
    check(receives(s, "STORED\r\n"));
    run_clients(count_up);
    send_text(s, "get hits\r\n");
    check(receives(s, "VALUE hits 0 2\r\n20\r\nEND\r\n"));
    pause_for(SLEY_S(30));
    send_text(s, "get hits\r\n");
    check(receives(s, "END\r\n"));
    stop();
    check(read_end(s) <= 0);
    sley_stream_close(s);
}

static void cache_counts_for_all_clients_and_lets_items_expire(void **state)
{
    (void)state;
    assert_serves((struct trial){cache_main, {"cache", SERVER}, .clients = cache_clients});
}

/* ---- The chat room ---- */

struct guest {
    sley_stream *s;
    char name[32];
};

static struct guest join_room(void)
{
    struct guest guest = {.s = connect_to(SERVER)};
    check(receives(guest.s, "* you are "));
    check(sley_await(sley_read_line(guest.s, guest.name, sizeof guest.name)) > 0);
    return guest;
}

static bool hears(const struct guest *g, const char *before, const struct guest *other,
                  const char *after)
{
    char line[80];
    (void)snprintf(line, sizeof line, "%s%s%s\n", before, other->name, after);
    return receives(g->s, line);
}

static void chat_clients(void)
{
    struct guest a = join_room(), b = join_room(), c = join_room();
    check(hears(&a, "* ", &b, " has joined") && hears(&a, "* ", &c, " has joined"));
    check(hears(&b, "* ", &c, " has joined"));
    send_text(b.s, "hello\n");
    check(hears(&a, "", &b, ": hello") && hears(&c, "", &b, ": hello"));
    sley_stream_close(c.s);
    check(hears(&a, "* ", &c, " has left") && hears(&b, "* ", &c, " has left"));
    stop();
    check_equal(read_end(a.s), 0);
    check_equal(read_end(b.s), 0);
    sley_stream_close(a.s);
    sley_stream_close(b.s);
}

static void chat_tells_each_guest_of_the_others(void **state)
{
    (void)state;
    assert_serves((struct trial){chat_main, {"chat", SERVER}, chat_clients, .keeps_statics = true});
}

/* ---- The proxy ---- */

static ssize_t send_through_proxy(void *number)
{
    size_t first = KIB(1) * (size_t) * (int *)number, offset = first;
    sley_stream *s = connect_to(SERVER);
    send_bytes(s, pattern_at(first), KIB(100));
    check_equal(sley_await(sley_stream_shutdown(s)), 0);
    check_equal(read_pattern_to_end(s, &offset), 0);
    check_equal(offset - first, KIB(100));
    sley_stream_close(s);
    return 0;
}

static void proxy_clients(void)
{
    sley_stream *refused = connect_to(SERVER);
    check_equal(read_end(refused), -ECONNRESET);
    sley_stream_close(refused);
    check_equal(log_take("\"target.test\" cannot be simulated"), 1);

    /* Nothing listens at the first address, so the proxy has to go on to the second. */
    sley_sim_host host = {.addresses = "10.0.0.2 10.0.0.3", .jitter = SLEY_MS(300)};
    sley_listener *listener;
    check_equal(sley_sim_set_host("target.test", &host), 0);
    check_equal(sley_listen(&listener, "10.0.0.3:80", NULL), 0);
    sley_future *target = sley_spawn(sley_serve(listener, echo_until_end, NULL, NULL));
    run_clients(send_through_proxy);

    sley_stream *s = connect_to(SERVER);
    send_text(s, "before");
    check(receives(s, "before"));
    stop();
    pause_for(SLEY_S(4));
    send_text(s, "in the grace");
    check(receives(s, "in the grace"));
    check_equal(read_end(s), -ECONNRESET);
    sley_stream_close(s);
    (void)sley_future_stop(target);
    sley_future_release(target);
    sley_listener_close(listener);
}

static void proxy_finds_its_target_by_name_and_gives_its_grace(void **state)
{
    (void)state;
    assert_serves(
        (struct trial){proxy_main, {"proxy", SERVER, "target.test:80"}, .clients = proxy_clients});
}

RUN_TESTS(cmocka_unit_test(tutorial_server_answers_and_gives_its_grace),
          cmocka_unit_test(tutorial_server_with_tls_and_a_pool_does_the_same),
          cmocka_unit_test(aggregator_joins_replies_and_times_out),
          cmocka_unit_test(cache_counts_for_all_clients_and_lets_items_expire),
          cmocka_unit_test(chat_tells_each_guest_of_the_others),
          cmocka_unit_test(proxy_finds_its_target_by_name_and_gives_its_grace))
