/* A client whose retry has a bug that ordinary runs miss, and the seed search that finds it.
 *
 *     find_the_race            200 runs on the real network, then the search
 *     find_the_race --fixed    the same with the bug put right
 *
 * The client asks a server for squares over UDP, and asks again if no reply comes in time. When a
 * reply was merely late, two arrive, and the second passes for the answer to the next question. */
#include <sley/sley.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { QUESTIONS = 5, ORDINARY_RUNS = 200 };
#define PATIENCE SLEY_MS(500)

struct message {
    int number, square;
};

struct client {
    sley_udp *socket;
    bool fixed;
    int asked;
    struct message reply;
};

static ssize_t serve_squares(void *socket)
{
    for (;;) {
        struct message m = {0};
        sley_addr from;
        ssize_t status = sley_await(sley_udp_recv(socket, &m, sizeof m, &from));
        m.square = m.number * m.number;
        if (status < 0 || (status = sley_await(sley_udp_send(socket, &m, sizeof m, &from))) < 0)
            return status;
    }
}

static ssize_t ask_once(void *arg)
{
    struct client *c = arg;
    struct message question = {.number = c->asked};
    ssize_t status = sley_await(sley_udp_send(c->socket, &question, sizeof question, NULL));
    while (status >= 0) {
        status = sley_await(sley_udp_recv(c->socket, &c->reply, sizeof c->reply, NULL));
        if (!c->fixed || c->reply.number == c->asked) /* The bug: any reply will do. */
            break;
    }
    return status;
}

static ssize_t check_squares(void *arg)
{
    struct client *c = arg;
    for (c->asked = 1; c->asked <= QUESTIONS; c->asked++) {
        ssize_t status;
        do
            status = sley_await(sley_timeout(PATIENCE, sley_task(ask_once, c)));
        while (status == -ETIMEDOUT);
        if (status < 0)
            return status;
        if (c->reply.square != c->asked * c->asked) {
            printf("wrong: %d squared is not %d\n", c->asked, c->reply.square);
            return -EBADMSG;
        }
    }
    return 0;
}

/* Nothing here knows of the simulation. */
static ssize_t run_both(void *fixed)
{
    struct client c = {.fixed = *(bool *)fixed};
    sley_udp *server;
    sley_addr address;
    ssize_t result = sley_udp_open(&server, "127.0.0.1:0", NULL);
    if (result == 0 && (result = sley_udp_addr(server, &address)) == 0 &&
        (result = sley_udp_open(&c.socket, "127.0.0.1:0", NULL)) == 0 &&
        (result = sley_udp_connect(c.socket, &address)) == 0) {
        result = -ENOMEM;
        sley_await(sley_any_of(sley_task(serve_squares, server),
                               sley_into(&result, sley_task(check_squares, &c))));
    }
    sley_udp_close(c.socket);
    sley_udp_close(server);
    return result;
}

static ssize_t run_on_a_bad_day(void *fixed)
{
    sley_sim_faults faults = {
        .delay = SLEY_MS(20), .jitter = SLEY_MS(80), .loss = 0.02, .reordering = 0.02};
    int error = sley_sim_set_faults(NULL, NULL, &faults);
    return error ? error : run_both(fixed);
}

int main(int argc, char **argv)
{
    bool fixed = argc == 2 && strcmp(argv[1], "--fixed") == 0;
    if (argc > 1 && !fixed) {
        (void)fputs("usage: find_the_race [--fixed]\n", stderr);
        return 2;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);

    int passed = 0;
    for (int i = 0; i < ORDINARY_RUNS; i++)
        passed += sley_await(sley_task(run_both, &fixed)) == 0;
    printf("%d of %d ordinary runs passed\n", passed, ORDINARY_RUNS);
    sley_loop_close();

    int64_t failed = sley_sim_search(run_on_a_bad_day, &fixed, NULL);
    if (failed == 0)
        puts("every seed passed");
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
