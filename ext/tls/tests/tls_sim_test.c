/* TLS on the simulation: a seed gives one run, though keys and signatures are random. */
#include "fixture.h"

enum { SEEDS = UNDER_SANITIZER ? 4 : 12, CONNECTIONS = 3 };

struct trial {
    sley_tls *client, *server;
    int resumed;
    sley_ns took;
    ssize_t relayed;
};

static ssize_t ask(struct trial *t)
{
    sley_stream *s;
    sley_tls_info info = {0};
    char reply[4];
    ssize_t result = sley_await(sley_tls_connect(&s, "127.0.0.1:443", t->client, NULL));
    if (result == 0)
        result = sley_await(
            sley_sequence(sley_write(s, "ping", 4), sley_read_exact(s, reply, sizeof reply)));
    if (result >= 0)
        result = sley_tls_get_info(s, &info);
    t->resumed += info.resumed;
    sley_stream_close(s);
    return result;
}

/* The last pause outlasts the keys of the server's tickets. */
static ssize_t ask_in_turn(void *arg)
{
    ssize_t result = 0;
    for (int i = 0; i < CONNECTIONS && result >= 0; i++) {
        result = sley_await(sley_sleep(i == CONNECTIONS - 1 ? SLEY_S(5 * 3600) : 1));
        if (result == 0)
            result = ask(arg);
    }
    return result < 0 ? result : sley_await(sley_sleep(SLEY_S(1)));
}

/* A run depends on a length only now and then, so this counts the bytes themselves. */
static ssize_t relay(sley_stream *client, void *arg)
{
    struct trial *t = arg;
    sley_stream *server;
    ssize_t up = 0, down = 0;
    if (sley_await(sley_connect(&server, "127.0.0.1:444", NULL)) < 0)
        return 0;
    (void)sley_await(sley_all_ok(sley_into(&up, sley_copy(client, server)),
                                 sley_into(&down, sley_copy(server, client))));
    t->relayed += up + down;
    sley_stream_close(server);
    return 0;
}

static ssize_t run_trial(void *arg)
{
    struct trial *t = arg;
    sley_listener *front = NULL, *back = NULL;
    sley_ns began = sley_now();
    t->resumed = 0;
    t->relayed = 0;
    ssize_t result = sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.jitter = SLEY_MS(20)});
    if (result == 0 && (result = sley_listen(&front, ":443", NULL)) == 0 &&
        (result = sley_listen(&back, ":444", NULL)) == 0)
        sley_await(sley_any_of(sley_serve(front, relay, t, NULL),
                               sley_serve(back, echo_over_tls, t->server, NULL),
                               sley_into(&result, sley_task(ask_in_turn, t))));
    sley_listener_close(front);
    sley_listener_close(back);
    t->took = sley_now() - began;
    return result;
}

static ssize_t bytes_sent_by(struct trial *t, int64_t seed)
{
    sley_loop_close();
    assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = "sim", .seed = seed}), 0);
    assert_int_equal(run_in_task(sley_task(run_trial, t)), 0);
    assert_int_equal(t->resumed, 1);
    return t->relayed;
}

static void assert_replays(struct trial t)
{
    for (int64_t seed = 1; seed <= SEEDS; seed++) {
        ssize_t sent = bytes_sent_by(&t, seed);
        sley_ns took = t.took;
        assert_true(sent > 1000);
        assert_int_equal(bytes_sent_by(&t, seed), sent);
        assert_int_equal(t.took, took);
    }
    sley_loop_close();
}

static void seed_replays_with_signatures_and_tickets(void **state)
{
    (void)state;
    assert_replays((struct trial){.client = client_with(NULL, DEFAULTS),
                                  .server = server_with("good", DEFAULTS)});
}

static void seed_replays_with_a_client_certificate(void **state)
{
    (void)state;
    assert_replays((struct trial){.client = client_with("client", DEFAULTS),
                                  .server = server_with("good", OPTIONS(.ca_file = pem_of("ca")))});
}

/* The system does not trust the test's authority, so the handshake gets as far as that. */
static ssize_t be_rejected(void *trial) { return run_trial(trial) != -EKEYREJECTED; }

static void first_use_of_the_default_client_is_like_any_other(void **state)
{
    (void)state;
    struct trial t = {.server = server_with("good", DEFAULTS)};
    sley_loop_close();
    assert_int_equal(sley_sim_search(be_rejected, &t, &(sley_sim_search_options){.seeds = 1}), 0);
    log_take("TLS");
}

static void handshakes_survive_any_cancel_or_shortage(void **state)
{
    (void)state;
    struct trial t = {.client = client_with(NULL, DEFAULTS),
                      .server = server_with("good", DEFAULTS)};
    sley_sim_search_options options = {
        .seeds = SEEDS, .cancel_anywhere = true, .fail_anywhere = true};
    sley_loop_close();
    assert_int_equal(sley_sim_search(run_trial, &t, &options), 0);
    log_take("memory");
}

RUN_TESTS(tls_test(seed_replays_with_signatures_and_tickets),
          tls_test(seed_replays_with_a_client_certificate),
          tls_test_once(first_use_of_the_default_client_is_like_any_other),
          tls_test_once(handshakes_survive_any_cancel_or_shortage))
