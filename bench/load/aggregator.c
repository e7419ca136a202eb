/* Closed-loop load for the aggregator.
 *
 * Each client keeps DEPTH requests in flight, and sends a new one for each answer. Requests that a
 * back end ignores come on top of DEPTH, so that the wait for them does not set the pace. */
#include "aggregator_parties.h"

static bool draining;

static void on_answer(client *c)
{
    if (!draining)
        ask(c);
}

static bool turn(long *requests)
{
    long before = answered;
    bool busy = serve_parties(NULL);
    *requests += answered - before;
    return busy;
}

int main(int argc, char **argv)
{
    load l = load_from_arguments(argc, argv, MAX_CLIENTS, MAX_DEPTH);
    open_parties(&l);
    for (int i = 0; i < l.connections; i++) {
        out.fd = clients[i].fd;
        for (int place = 0; place < l.depth; place++)
            ask(&clients[i]);
        outbox_flush(&out);
    }

    load_warm_up(turn);
    load_measure(&l, turn);
    draining = true;
    for (int ms = 0; answered < sent && ms < 2000; ms++)
        load_drive(turn, 1e-3);
    CHECK(answered == sent);
    /* With a short timeout, a stall of the machine can end all that is in flight. */
    CHECK(stalled <= (ignored_percent ? answered / 50 : 0));
    return 0;
}
