/* What a process pays for its first use of the library. */
#include "cases.h"

static ssize_t yield_once(void *unused)
{
    (void)unused;
    return sley_await(sley_yield());
}

static double first_await(long n)
{
    int64_t t = now_ns();
    CHECK(sley_await(sley_task(yield_once, NULL)) == 0);
    return ns_per_op(t, n) / 1e3;
}

/* The receive starts first, so that the back end has to report the datagram. */
static double first_socket(long n)
{
    sley_udp *udp;
    sley_addr self;
    char byte = 0;
    int64_t t = now_ns();
    CHECK(sley_udp_open(&udp, "127.0.0.1:0", NULL) == 0 && sley_udp_addr(udp, &self) == 0);
    sley_op *receive = sley_udp_recv(udp, &byte, 1, NULL);
    CHECK(sley_await(sley_all_ok(receive, sley_udp_send(udp, "x", 1, &self))) >= 0 && byte == 'x');
    return ns_per_op(t, n) / 1e3;
}

const bench_case start_cases[] = {
    {"first-await", .measure = first_await},
    {"first-socket", .measure = first_socket},
    {0},
};
