/* sley, through the public API of its installed shared library. */
#include "aggregator.h"
#include "bench.h"

#include "../examples/aggregator/server.h"

#include <sley/sley.h>

enum { REQUEST_KEY, EVENT_KEY, FAN_OUT = 10 };

static long count, sum;

static void *as_arg(long number) { return (void *)(intptr_t)number; }
static long as_number(void *arg) { return (long)(intptr_t)arg; }

static double timed_run(long n)
{
    int64_t t = now_ns();
    CHECK(sley_run() >= 0);
    return ns_per_op(t, n);
}

/* Times a task that does n operations, and everything that it starts. */
static double timed_task(sley_task_fn *body, long n)
{
    int64_t t = now_ns();
    CHECK(sley_start(sley_scope(sley_task(body, as_arg(n)))) == 0 && sley_run() >= 0);
    return ns_per_op(t, n);
}

static void post_next(void *executor)
{
    if (--count > 0)
        sley_post(executor, post_next, executor);
}

static double post(long n)
{
    sley_executor *here = sley_loop_executor(sley_this_loop());
    count = n;
    CHECK(sley_post(here, post_next, here) == 0);
    double ns = timed_run(n);
    CHECK(count == 0);
    return ns;
}

static ssize_t yielder(void *times)
{
    for (long i = 0; i < as_number(times); i++)
        count += sley_await(sley_yield()) == 0;
    return 0;
}

static ssize_t two_yielders(void *n)
{
    void *half = as_arg(as_number(n) / 2);
    return sley_await(sley_all_of(sley_task(yielder, half), sley_task(yielder, half)));
}

static double yield(long n)
{
    double ns = timed_task(two_yielders, n);
    CHECK(count == n);
    return ns;
}

static ssize_t identity(void *number) { return as_number(number); }

/* Awaiting the task itself would be a plain call, with no task to start. */
static ssize_t spawner(void *n)
{
    for (long i = 0; i < as_number(n); i++) {
        sley_future *child = sley_spawn(sley_task(identity, as_arg(i)));
        sum += sley_await(sley_join(child));
        sley_future_release(child);
    }
    return 0;
}

static double spawn(long n)
{
    double ns = timed_task(spawner, n);
    CHECK(sum == sum_below(n));
    return ns;
}

static ssize_t park_once(void *number)
{
    CHECK(sley_await(sley_key_wait(EVENT_KEY)) == 0);
    sum += as_number(number);
    return 0;
}

static ssize_t batch_spawner(void *n)
{
    for (long base = 0; base < as_number(n); base += BATCH) {
        for (long i = base; i < base + BATCH; i++)
            CHECK(sley_start(sley_task(park_once, as_arg(i))) == 0);
        CHECK(sley_key_notify(EVENT_KEY, 0) == BATCH);
        CHECK(sley_await(sley_scope_wait()) == 0 && sum == sum_below(base + BATCH));
    }
    return 0;
}

static double spawn_park(long n)
{
    double ns = timed_task(batch_spawner, n);
    CHECK(sum == sum_below(n));
    return ns;
}

typedef struct {
    long first, size, sum;
} subtree;

static ssize_t skynet_node(void *arg)
{
    subtree *tree = arg;
    if (tree->size == 1) {
        tree->sum = tree->first;
        return 0;
    }
    subtree parts[FAN_OUT];
    sley_op *children[FAN_OUT];
    long size = tree->size / FAN_OUT;
    for (int i = 0; i < FAN_OUT; i++) {
        parts[i] = (subtree){tree->first + i * size, size, 0};
        children[i] = sley_task(skynet_node, &parts[i]);
    }
    ssize_t result = sley_await(sley_all_of_n(children, FAN_OUT));
    for (int i = 0; i < FAN_OUT; i++)
        tree->sum += parts[i].sum;
    return result;
}

static double skynet(long n)
{
    subtree root = {0, n, 0};
    int64_t t = now_ns();
    CHECK(sley_await(sley_task(skynet_node, &root)) == 0 && root.sum == sum_below(n));
    return ns_per_op(t, 1) / 1e6;
}

static ssize_t signaller(void *n)
{
    for (; count < as_number(n); count++)
        sley_key_notify(EVENT_KEY, sley_await(sley_key_wait(REQUEST_KEY)));
    return 0;
}

static ssize_t wait_with_timeout(void *n)
{
    for (long i = 0; i < as_number(n); i++) {
        sley_key_notify(REQUEST_KEY, i);
        CHECK(sley_await(sley_timeout(SLEY_S(1), sley_key_wait(EVENT_KEY))) == i);
    }
    return 0;
}

static ssize_t wait_beside_sleep(void *n)
{
    for (long i = 0; i < as_number(n); i++) {
        sley_key_notify(REQUEST_KEY, i);
        CHECK(sley_await(sley_any_of(sley_key_wait(EVENT_KEY), sley_sleep(SLEY_S(1)))) == 0);
    }
    return 0;
}

static double timed_race(sley_task_fn *waiter, long n)
{
    CHECK(sley_start(sley_task(signaller, as_arg(n))) == 0);
    double ns = timed_task(waiter, n);
    CHECK(count == n);
    return ns;
}

static double race(long n) { return timed_race(wait_with_timeout, n); }
static double race_any(long n) { return timed_race(wait_beside_sleep, n); }

static void count_firing(ssize_t result, void *unused)
{
    (void)unused;
    CHECK(result == 0);
    count++;
}

static void start_handler(sley_op *wait)
{
    CHECK(sley_start(sley_then(wait, count_firing, NULL)) == 0);
}

static double timer_rearm(long n)
{
    static sley_timer timers[MILLION];
    sley_ns now = sley_now();
    for (long i = 0; i < MILLION; i++) {
        sley_timer_expires_at(&timers[i], now + SLEY_US(far_delay_us()));
        start_handler(sley_timer_wait(&timers[i]));
    }
    int64_t t = now_ns();
    for (long i = 0; i < n; i += BATCH) {
        now = sley_now();
        for (int j = 0; j < BATCH; j++) {
            sley_timer *timer = &timers[random_below(MILLION)];
            sley_timer_move(timer, now + SLEY_US(far_delay_us()));
        }
        CHECK(sley_poll() >= 0);
    }
    double ns = ns_per_op(t, n);
    CHECK(count == 0);
    for (long i = 0; i < MILLION; i++)
        CHECK(sley_timer_cancel(&timers[i]) == 1);
    return ns;
}

static double timer_fire(long n)
{
    int64_t t = cpu_ns();
    sley_ns now = sley_now();
    for (long i = 0; i < n; i++)
        start_handler(sley_sleep_until(now + SLEY_US(near_delay_us())));
    CHECK(sley_run() >= 0 && count == n);
    return average(cpu_ns() - t, n);
}

static double timer_late(long n)
{
    double *late = calloc((size_t)n, sizeof *late);
    CHECK(late);
    for (long i = 0; i < n; i++) {
        int64_t t = now_ns();
        CHECK(sley_await(sley_sleep(SLEY_US(200))) == 0);
        late[i] = ns_per_op(t, 1) / 1e3 - 200;
        CHECK(late[i] >= 0);
    }
    double us = median(late, n);
    free(late);
    return us;
}

static ssize_t sleeper(void *unused)
{
    count_firing(sley_await(sley_sleep(SLEY_S(3600))), unused);
    return 0;
}

static void park_task(void) { CHECK(sley_start(sley_task(sleeper, NULL)) == 0); }
static void park_handler(void) { start_handler(sley_sleep(SLEY_S(3600))); }

static double bytes_for_each(void (*park)(void), long n)
{
    long before = rss_bytes();
    for (long i = 0; i < n; i++)
        park();
    CHECK(sley_poll() >= 0 && count == 0);
    return average(rss_bytes() - before, n);
}

static double idle_task(long n) { return bytes_for_each(park_task, n); }
static double idle_handler(long n) { return bytes_for_each(park_handler, n); }

static ssize_t echo_bytes(sley_stream *s, void *unused)
{
    (void)unused;
    char data[BUFFER];
    ssize_t size;
    while ((size = sley_await(sley_read(s, data, sizeof data))) > 0)
        if ((size = sley_await(sley_write(s, data, (size_t)size))) < 0)
            break;
    return size;
}

static ssize_t echo_lines(sley_stream *s, void *unused)
{
    (void)unused;
    char line[BUFFER];
    ssize_t size;
    while ((size = sley_await(sley_read_until(s, line, sizeof line, "\n", 1))) > 0)
        if ((size = sley_await(sley_write(s, line, (size_t)size))) < 0)
            break;
    return size;
}

static const char *local_address(int port)
{
    static char text[SLEY_ADDR_TEXT];
    snprintf(text, sizeof text, "127.0.0.1:%d", port);
    return text;
}

static void serve(int port, sley_serve_fn *session)
{
    sley_listener *listener;
    sley_socket_options options = {.backlog = 4096};
    CHECK(sley_listen(&listener, local_address(port), &options) == 0);
    announce_ready();
    CHECK(sley_await(sley_serve(listener, session, NULL, NULL)) >= 0);
}

static void tcp_echo(int port) { serve(port, echo_bytes); }
static void line_echo(int port) { serve(port, echo_lines); }

static ssize_t echo_datagrams(void *udp)
{
    char data[BUFFER];
    for (sley_addr from;;) {
        ssize_t size = sley_await(sley_udp_recv(udp, data, sizeof data, &from));
        if (size >= 0)
            size = sley_await(sley_udp_send(udp, data, (size_t)size, &from));
        if (size < 0 && size != -ECONNREFUSED)
            return size;
    }
}

static void udp_echo(int port)
{
    sley_udp *udp;
    CHECK(sley_udp_open(&udp, local_address(port), NULL) == 0);
    announce_ready();
    CHECK(sley_await(sley_task(echo_datagrams, udp)) >= 0);
}

/* The example's own server. */
static void aggregator(int port)
{
    struct aggregator server;
    sley_addr backends[2] = {0};
    for (int i = 0; i < 2; i++) {
        struct sockaddr_in address = backend_address(i, port);
        memcpy(&backends[i].storage, &address, backends[i].length = sizeof address);
    }
    sley_ns timeout = SLEY_MS(AGGREGATOR_TIMEOUT_MS);
    CHECK(aggregator_open(&server, local_address(port), backends, timeout) == 0);
    announce_ready();
    CHECK(sley_await(aggregator_serve(&server)) >= 0);
}

int main(int argc, char **argv)
{
    static const bench_case cases[] = {
        {"post", .measure = post},
        {"yield", .measure = yield},
        {"spawn", .measure = spawn},
        {"spawn-park", .measure = spawn_park},
        {"skynet", .measure = skynet},
        {"race", .measure = race},
        {"race-any", .measure = race_any},
        {"timer-rearm", .measure = timer_rearm},
        {"timer-fire", .measure = timer_fire},
        {"timer-late", .measure = timer_late},
        {"idle-task", .measure = idle_task},
        {"idle-handler", .measure = idle_handler},
        {"tcp-echo", .serve = tcp_echo},
        {"line-echo", .serve = line_echo},
        {"udp-echo", .serve = udp_echo},
        {"aggregator", .serve = aggregator},
        {0},
    };
    return bench_main(argc, argv, cases);
}
