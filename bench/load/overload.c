/* Floods an aggregator whose CPU is throttled, and measures what it still gets done.
 *
 * The throttle works as a container's CPU limit does: the server is stopped once it has used its
 * share of a period. That leaves this one thread the time to offer many times what it can serve.
 *
 * A closed loop first finds the server's best rate. Requests then come at BENCH_TIMES that rate,
 * whether or not they are answered. Clients take turns, and every datagram is sent on its own. */
#include "aggregator_parties.h"

#include <signal.h>

enum { PERIOD_NS = 10 * MILLION, QUOTA_NS = PERIOD_NS / 20, SENDS_IN_A_TURN = 16 };

#define FLOOD_WARM_UP_S 0.2 /* Two timeouts, so that queues are full and timeouts show. */

static load l;
static double flood_rate; /* Requests a second, or 0 in the closed loop. */
static int64_t flood_start;
static long due; /* How many requests should have been sent by now. */

/* Time that the server overruns is taken from later periods. Time that it leaves is not kept. */
static void throttle(void)
{
    static int64_t period_end, allowed;
    static bool stopped;
    int64_t now = now_ns(), used = clock_ns(l.server_clock);
    if (!period_end)
        period_end = now, allowed = used;
    for (; period_end <= now; period_end += PERIOD_NS)
        allowed = (allowed < used ? allowed : used) + QUOTA_NS;
    if (stopped != (used >= allowed)) {
        stopped = !stopped;
        CHECK(kill(l.server, stopped ? SIGSTOP : SIGCONT) == 0);
    }
}

static void on_answer(client *c)
{
    (void)c;
    due += flood_rate == 0;
}

static bool send_due(void)
{
    static long sent_before_flood;
    if (flood_rate == 0)
        sent_before_flood = sent;
    else
        due = sent_before_flood + (long)((double)(now_ns() - flood_start) * flood_rate / 1e9);
    int sends = 0;
    for (; sent < due && sends < SENDS_IN_A_TURN; sends++) {
        client *c = &clients[sent % l.connections];
        out.fd = c->fd;
        ask(c);
        outbox_flush(&out);
    }
    return sends > 0;
}

static bool turn(long *good_answers)
{
    long before = answered - stalled;
    bool busy = send_due();
    throttle();
    busy |= serve_parties(throttle);
    *good_answers += answered - stalled - before;
    return busy;
}

static double each_second(long count, tally t) { return 1e9 * average(count, t.wall_ns); }

int main(int argc, char **argv)
{
    l = load_from_arguments(argc, argv, MAX_CLIENTS, MAX_DEPTH);
    out.separate = true;
    open_parties(&l);

    due = (long)l.connections * l.depth;
    load_warm_up(turn);
    tally calm = load_drive(turn, l.seconds);
    double best = each_second(calm.requests, calm);
    CHECK(best > 0);

    flood_rate = best * setting("BENCH_TIMES", 2);
    flood_start = now_ns();
    load_drive(turn, FLOOD_WARM_UP_S);
    long sent_before = sent, stalled_before = stalled;
    tally flood = load_drive(turn, l.seconds);
    long timeouts = stalled - stalled_before, ended = timeouts + flood.requests;
    CHECK(kill(l.server, SIGCONT) == 0);

    double good = each_second(flood.requests, flood);
    print_figure(100 * good / best, "% of best");
    print_figure(ended ? 100 * average(timeouts, ended) : 100, "% timeouts");
    print_figure(good, "good/s");
    print_figure(best, "best/s");
    print_figure(each_second(sent - sent_before, flood) / best, "times offered");
    return 0;
}
