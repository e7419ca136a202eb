/* Runs the examples' aggregator, proxy and HTTP server together, on one pool. From a SIGUSR1 until
 * a SIGUSR2, each worker also has a task that takes long turns. */
#include "../../examples/aggregator/server.h"
#include "../../examples/http_server/routes.h"

#define main proxy_main
#include "../../examples/proxy.c" /* NOLINT(bugprone-suspicious-include): it is one file. */
#undef main

#include <sley/tls.h>

#include <signal.h>
#include <unistd.h>

enum { FOLDER = 1, CERTIFICATE, KEY, TARGET, BACKEND_0, BACKEND_1, IDLE, TIMEOUT, ARGUMENTS };
enum { PROXY, HTTPS, HTTP, LISTENERS };
enum { WORKERS = 4, SKIPPED = 77, LONG_TURN_US = 2000 };

static const char loopback[] = "127.0.0.1:0";
static sley_web_router *router;
static sley_tls *tls;

static void must(ssize_t result, const char *what)
{
    if (result >= 0)
        return;
    fprintf(stderr, "%s: %s\n", what, sley_strerror(result));
    _exit(1);
}

static sley_event busy;

/* It blocks rather than computes, which holds the loop up just as well and needs no CPU. */
static ssize_t take_long_turns(void *arg)
{
    (void)arg;
    while (sley_await(sley_sequence(sley_event_wait(&busy), sley_yield())) == 0)
        usleep(LONG_TURN_US);
    return 0;
}

/* Gives the calling worker that task, unless it has it. */
static void note_worker(void)
{
    static _Thread_local bool noted;
    if (!noted)
        must(sley_start_on(sley_loop_executor(sley_this_loop()), sley_task(take_long_turns, NULL)),
             "a task with long turns");
    noted = true;
}

static ssize_t obey_signals(void *signals)
{
    for (;;) {
        ssize_t signo = sley_await(sley_signals_wait(signals));
        if (signo == SIGUSR1)
            sley_event_set(&busy, 0);
        else if (signo == SIGUSR2)
            sley_event_reset(&busy);
        else
            return signo;
    }
}

static ssize_t serve_proxy(sley_stream *s, void *arg)
{
    note_worker();
    return relay(s, arg);
}

static ssize_t serve_request(sley_web_request *req, void *arg)
{
    (void)arg;
    note_worker();
    return sley_web_dispatch(req, router);
}

static sley_op *serve_web(sley_listener *listener, sley_pool *pool, sley_tls *secure, sley_ns idle)
{
    sley_web_options options = {.executor = sley_pool_executor(pool),
                                .tls = secure,
                                .head_timeout = idle,
                                .body_timeout = idle,
                                .send_timeout = idle,
                                .idle_timeout = idle};
    return sley_web_serve(listener, serve_request, NULL, &options);
}

static void open_site(char **argv)
{
    must(routes_create(&router, argv[FOLDER]), "the routes");
    sley_tls_options options = {.cert_file = argv[CERTIFICATE],
                                .key_file = argv[KEY],
                                .alpn = sley_web_alpn(),
                                .handshake_timeout = idle_limit};
    char why[SLEY_TLS_WHY] = "";
    must(sley_tls_server_create(&tls, &options, why), why);
}

static void open_aggregator(struct aggregator *a, char **argv, sley_ns timeout)
{
    sley_addr backends[2], bound;
    char text[SLEY_ADDR_TEXT];
    must(sley_addr_parse(&backends[0], argv[BACKEND_0]), argv[BACKEND_0]);
    must(sley_addr_parse(&backends[1], argv[BACKEND_1]), argv[BACKEND_1]);
    must(aggregator_open(a, loopback, backends, timeout), "the aggregator");
    must(sley_udp_addr(a->socket, &bound), "the aggregator's address");
    printf("listening on %s\n", sley_addr_format(&bound, text));
}

struct aggregating {
    char **argv;
    sley_ns timeout;
    sley_event open;
};

/* Its sockets stay with the worker that opens them. */
static ssize_t aggregate(void *arg)
{
    struct aggregating *job = arg;
    struct aggregator a;
    note_worker();
    open_aggregator(&a, job->argv, job->timeout);
    sley_event_set(&job->open, 0);
    ssize_t result = sley_await(aggregator_serve(&a));
    aggregator_close(&a);
    return result;
}

int main(int argc, char **argv)
{
    if (!sley_loop_backend(sley_this_loop()))
        return SKIPPED;
    struct aggregating job = {.argv = argv};
    if (argc != ARGUMENTS || !parse_seconds(argv[IDLE], &idle_limit) ||
        !parse_seconds(argv[TIMEOUT], &job.timeout))
        must(-EINVAL, "usage: FOLDER CERTIFICATE KEY TARGET BACKEND0 BACKEND1 IDLE_S TIMEOUT_S");
    target_address = argv[TARGET];
    open_site(argv);
    sley_signals *signals;
    sley_pool *pool;
    must(sley_signals_create(&signals, (int[]){SIGINT, SIGTERM, SIGUSR1, SIGUSR2}, 4), "signals");
    must(sley_pool_create(&pool, WORKERS), "the pool");
    sley_serve_options options = {.executor = sley_pool_executor(pool)};
    sley_future *aggregator = sley_spawn_on(options.executor, sley_task(aggregate, &job));
    must(sley_await(sley_event_wait(&job.open)), "waiting for the aggregator");

    sley_listener *listeners[LISTENERS];
    sley_op *ops[LISTENERS + 2] = {sley_task(obey_signals, signals), sley_join(aggregator)};
    for (int i = 0; i < LISTENERS; i++) {
        must(sley_listen(&listeners[i], loopback, NULL), "listening");
        must(announce(stdout, listeners[i]), "a listener's address");
    }
    ops[2 + PROXY] = sley_serve(listeners[PROXY], serve_proxy, NULL, &options);
    ops[2 + HTTPS] = serve_web(listeners[HTTPS], pool, tls, idle_limit);
    ops[2 + HTTP] = serve_web(listeners[HTTP], pool, NULL, SLEY_S(3600));
    if (sley_await(sley_any_of_n(ops, LISTENERS + 2)) != 0)
        must(-EIO, "a server has stopped by itself");

    (void)sley_future_stop(aggregator);
    sley_future_release(aggregator);
    for (int i = 0; i < LISTENERS; i++)
        sley_listener_close(listeners[i]);
    sley_pool_destroy(pool);
    sley_signals_destroy(signals);
    sley_tls_destroy(tls);
    sley_web_router_destroy(router);
    return 0;
}
