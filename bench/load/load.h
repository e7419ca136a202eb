/* What the load generators share: their command line, and how they measure a server.
 *
 * A generator never sleeps, so no server pays for waking it. It prints requests/s, the server's CPU
 * microseconds per request, and the busy share of the server and of the generator. */
#ifndef LOAD_H
#define LOAD_H

#include "../bench.h"

#include <stdbool.h>

typedef struct {
    int type, port, connections, depth;
    double seconds;
    bool counts_bytes; /* It then prints GB/s, and CPU milliseconds per GB. */
    pid_t server;
    clockid_t server_clock; /* The server's user plus system time. */
} load;

typedef struct {
    long requests;
    int64_t wall_ns, busy_ns;
} tally;

/* Handles what is ready, and adds the requests that this finished. False if nothing was. */
typedef bool load_turn(long *requests);

static inline load load_from_arguments(int argc, char **argv, int most_connections, int most_depth)
{
    if (argc != 7) {
        fprintf(stderr, "usage: %s PROTOCOL PORT CONNECTIONS DEPTH SECONDS SERVER_PID\n", argv[0]);
        _exit(2);
    }
    load l = {.type = strcmp(argv[1], "udp") == 0 ? SOCK_DGRAM : SOCK_STREAM,
              .port = (int)parse_number(argv[2]),
              .connections = (int)parse_number(argv[3]),
              .depth = (int)parse_number(argv[4]),
              .seconds = parse_number(argv[5]),
              .server = (pid_t)parse_number(argv[6])};
    CHECK(l.connections > 0 && l.connections <= most_connections);
    CHECK(l.depth > 0 && l.depth <= most_depth);
    CHECK(clock_getcpuclockid(l.server, &l.server_clock) == 0);
    alarm(60);
    return l;
}

static inline tally load_drive(load_turn *turn, double seconds)
{
    tally sum = {0};
    for (int64_t before = now_ns(); sum.wall_ns < (int64_t)(seconds * 1e9);) {
        bool busy = turn(&sum.requests);
        int64_t now = now_ns();
        sum.wall_ns += now - before;
        sum.busy_ns += busy ? now - before : 0;
        before = now;
    }
    return sum;
}

static inline void load_warm_up(load_turn *turn) { load_drive(turn, 0.05); }

static inline void load_measure(const load *l, load_turn *turn)
{
    int64_t server_start = clock_ns(l->server_clock);
    tally t = load_drive(turn, l->seconds);
    int64_t server_ns = clock_ns(l->server_clock) - server_start;
    CHECK(t.requests > 0);
    if (l->counts_bytes) {
        print_figure(average(t.requests, t.wall_ns), "GB/s");
        print_figure(average(server_ns, t.requests) * 1e3, "CPU ms/GB");
    } else {
        print_figure(average(t.requests, t.wall_ns) * 1e9, "req/s");
        print_figure(average(server_ns, t.requests) / 1e3, "CPU us/req");
    }
    print_figure(average(server_ns, t.wall_ns), "server busy");
    print_figure(average(t.busy_ns, t.wall_ns), "load busy");
}

#endif
