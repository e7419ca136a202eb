/* Work of every kind, for a loop that another main loop drives through sley_loop_fd(). */
#include "hosted.h"

#include "net.h"
#include "streams.h"
#include "workers.h"

static const struct host *current;
static size_t polls;
static struct server server;
static sley_stream *client;
static sley_pool *pool;

void hosted_poll(void)
{
    polls++;
    check(sley_poll() >= 0);
}

static void run_host(const struct host *host, void (*first)(void))
{
    current = host;
    polls = 0;
    int fd = sley_loop_fd(sley_this_loop());
    assert_true(fd >= 0);
    host->later(1, first);
    host->run(fd);
}

static void write_from_the_host(void) { check_equal(sley_try_write(client, "host", 4), 4); }

static void set_event(void *event) { sley_event_set(event, 7); }

static sley_event posted;

static void post_from_the_host(void)
{
    check_equal(sley_post(sley_loop_executor(sley_this_loop()), set_event, &posted), 0);
}

static ssize_t converse(void *arg)
{
    (void)arg;
    check_equal(sley_await(sley_connect(&client, server.address, NULL)), 0);
    for (int round = 0; round < 100; round++) {
        check_equal(sley_await(write_text(client, "ping")), 4);
        check(receives(client, "ping"));
        check_equal(sley_await(sley_on(sley_pool_executor(pool), sley_yield())), 0);
        check_equal(sley_await(sley_sleep(SLEY_US(100))), 0);
    }
    current->later(5, write_from_the_host);
    check(receives(client, "host"));
    current->later(5, post_from_the_host);
    check_equal(sley_await(sley_event_wait(&posted)), 7);
    close_stream(&client);
    server_close(&server);
    return 0;
}

static void quit(ssize_t result, void *arg)
{
    (void)arg;
    trace(result == -ETIMEDOUT ? "timed_out" : "ended:%zd", result);
    current->quit();
}

static void start_conversation(void)
{
    sley_op *serve = sley_serve(server.listener, echo_until_end, NULL, NULL);
    check_equal(sley_start(sley_then(sley_all_of(serve, sley_task(converse, NULL)), quit, NULL)),
                0);
}

void assert_host_drives_a_conversation(const struct host *host)
{
    posted = (sley_event){0};
    pool = pool_of(1);
    server = server_open(LOOPBACK4, NULL);
    run_host(host, start_conversation);
    assert_trace("ended:0");
    pool_finish(pool);
}

static void start_waiting(void)
{
    sley_op *wait = sley_timeout(SLEY_MS(100), sley_accept(server.listener, &client));
    check_equal(sley_start(sley_then(wait, quit, NULL)), 0);
}

void assert_host_sleeps_while_nothing_happens(const struct host *host)
{
    server = server_open(LOOPBACK4, NULL);
    sley_ns start = steady_now();
    run_host(host, start_waiting);
    assert_elapsed(start, SLEY_MS(100));
    assert_trace("timed_out");
    assert_in_range(polls, 1, 3);
    server_close(&server);
}
