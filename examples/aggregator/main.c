/* The aggregator's command line. server.c has the server, and demo.c shows it at work. */
#include "demo.h"
#include "server.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_TIMEOUT_MS = 100, MAX_TIMEOUT_MS = 24 * 60 * 60 * 1000, BAD_USAGE = 2 };

static int usage(void)
{
    (void)fputs("usage: aggregator LISTEN BACKEND0 BACKEND1 [TIMEOUT_MS]\n"
                "       aggregator            (a demo with its own back ends and clients)\n"
                "Addresses are written 127.0.0.1:9000, [::1]:9000 or :9000.\n",
                stderr);
    return BAD_USAGE;
}

static bool parse_timeout(sley_ns *out, const char *text)
{
    char *end;
    long ms = strtol(text, &end, 10);
    if (*end || ms < 1 || ms > MAX_TIMEOUT_MS) {
        (void)fprintf(stderr, "aggregator: TIMEOUT_MS must be a number from 1 to %d, not \"%s\"\n",
                      MAX_TIMEOUT_MS, text);
        return false;
    }
    *out = SLEY_MS(ms);
    return true;
}

static ssize_t announce_and_serve(void *arg)
{
    struct aggregator *a = arg;
    sley_addr bound;
    ssize_t result = sley_udp_addr(a->socket, &bound);
    if (result != 0)
        return result;

    char text[SLEY_ADDR_TEXT];
    printf("listening on %s\n", sley_addr_format(&bound, text));
    (void)fflush(stdout);
    return sley_await(aggregator_serve(a));
}

static int exit_status(const char *what, ssize_t result)
{
    if (result >= 0 || result == -EINTR)
        return EXIT_SUCCESS;
    (void)fprintf(stderr, "aggregator: %s: %s\n", what, sley_strerror(result));
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    sley_ns timeout = SLEY_MS(DEFAULT_TIMEOUT_MS);
    sley_addr backends[2];
    if (argc == 1)
        return exit_status("the demo failed", run_demo(timeout));
    if (argc < 4 || argc > 5 || sley_addr_parse(&backends[0], argv[2]) < 0 ||
        sley_addr_parse(&backends[1], argv[3]) < 0 ||
        (argc == 5 && !parse_timeout(&timeout, argv[4])))
        return usage();

    struct aggregator server;
    ssize_t result = aggregator_open(&server, argv[1], backends, timeout);
    if (result == 0)
        result = sley_await(sley_until_signal(sley_task(announce_and_serve, &server)));
    aggregator_close(&server);
    return exit_status(argv[1], result);
}
