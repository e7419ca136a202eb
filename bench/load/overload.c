/* Floods an aggregator whose CPU is throttled, and measures what it still gets done.
 *
 * The throttle works as a container's CPU limit does: the server is stopped once it has used its
 * share of a period. That leaves this one thread the time to offer many times what it can serve.
 *
 * A closed loop first finds about what the server can serve. A little more than that is then
 * offered, since a server that never waits does better still. The higher of the two is its best
 * rate, and the flood is BENCH_TIMES that. Clients take turns, and every datagram is sent alone. */
#include "aggregator_parties.h"

#include <signal.h>

enum { PERIOD_NS = 10 * MILLION, QUOTA_NS = PERIOD_NS / 10, SENDS_IN_A_TURN = 16 };

#define JUST_OVER 1.5       /* times the closed loop's rate */
#define FLOOD_WARM_UP_S 0.2 /* Two timeouts, so that queues are full and timeouts show. */

static load l;
static double offered_rate; /* Requests a second, or 0 in the closed loop. */
static int64_t offer_began;
static long sent_before_offer, due; /* `due` is how many requests should have been sent by now. */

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
    due += offered_rate == 0;
}

static bool send_due(void)
{
    if (offered_rate > 0)
        due = sent_before_offer + (long)((double)(now_ns() - offer_began) * offered_rate / 1e9);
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

static void offer(double rate)
{
    offered_rate = rate;
    offer_began = now_ns();
    sent_before_offer = sent;
}

static double good_rate(double seconds)
{
    load_warm_up(turn);
    tally t = load_drive(turn, seconds);
    return each_second(t.requests, t);
}

int main(int argc, char **argv)
{
    l = load_from_arguments(argc, argv, MAX_CLIENTS, MAX_DEPTH);
    out.separate = true;
    open_parties(&l);

    due = (long)l.connections * l.depth;
    double closed = good_rate(l.seconds / 2);
    CHECK(closed > 0);
    offer(closed * JUST_OVER);
    double open = good_rate(l.seconds), best = open > closed ? open : closed;

    offer(best * setting("BENCH_TIMES", 2));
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
