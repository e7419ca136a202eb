/* Keeps CONNECTIONS short connections going: each sends one request, checks the echo and resets. */
#include "../streams.h"
#include "load.h"

#include <errno.h>

enum { MOST_CONNECTIONS = 1024, REQUEST = 64 };

static load l;
static int fds[MOST_CONNECTIONS];
static char requests_sent[MOST_CONNECTIONS][REQUEST];

static void begin(int i)
{
    static long serial;
    fds[i] = connect_to(loopback(l.port));
    snprintf(requests_sent[i], REQUEST, "%ld", serial++);
    CHECK(send(fds[i], requests_sent[i], REQUEST, MSG_NOSIGNAL) == REQUEST);
}

static bool turn(long *requests)
{
    static int oldest;
    char reply[REQUEST];
    ssize_t size = recv(fds[oldest], reply, sizeof reply, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return false;
    CHECK(size == REQUEST && memcmp(reply, requests_sent[oldest], REQUEST) == 0);
    close(fds[oldest]);
    begin(oldest);
    oldest = (oldest + 1) % l.connections;
    ++*requests;
    return true;
}

int main(int argc, char **argv)
{
    l = load_from_arguments(argc, argv, MOST_CONNECTIONS, 1);
    for (int i = 0; i < l.connections; i++)
        begin(i);
    load_warm_up(turn);
    load_measure(&l, turn);
    return 0;
}
