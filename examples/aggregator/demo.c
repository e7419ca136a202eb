/* The aggregator among back ends and clients of its own, all on one thread. */
#include "demo.h"

#include "server.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CLIENTS = 128, REQUESTS_EACH = 400, REQUESTS = CLIENTS * REQUESTS_EACH, MAX_TEXT = 64 };

/* On a slow system the clients stop after this long, with fewer requests. */
#define LONGEST_RUN SLEY_S(5)

struct message {
    uint64_t id;
    char text[MAX_TEXT];
};

struct demo {
    struct aggregator server;
    sley_udp *backends[2];
    sley_addr address;
    size_t answered, timed_out;
    sley_ns began;
    sley_ns latencies[REQUESTS];
};

/* ---- Back ends ---- */

/* Each edits a message in place, and says whether to reply. */
typedef bool edit_fn(char *text, size_t size);

static bool shout(char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] >= 'a' && text[i] <= 'z')
            text[i] -= 'a' - 'A';
    return true;
}

static bool mirror(char *text, size_t size)
{
    bool question = memchr(text, '?', size);
    for (size_t i = 0; i < size / 2; i++) {
        char first = text[i];
        text[i] = text[size - 1 - i];
        text[size - 1 - i] = first;
    }
    return !question;
}

struct service {
    sley_udp *socket;
    edit_fn *edit;
};

static ssize_t backend(void *arg)
{
    struct service *s = arg;
    for (;;) {
        struct message m;
        sley_addr from;
        ssize_t size = sley_await(sley_udp_recv(s->socket, &m, sizeof m, &from));
        if (size >= ID_SIZE && s->edit(m.text, (size_t)size - ID_SIZE))
            size = sley_await(sley_udp_send(s->socket, &m, (size_t)size, &from));
        if (size < 0 && size != -EMSGSIZE)
            return size;
    }
}

/* ---- Clients ---- */

/* Replaces the text of `m` with its answer. Gives the time taken. */
static sley_ns call(sley_udp *socket, struct message *m)
{
    uint64_t id = m->id;
    sley_ns start = sley_now();
    ssize_t size = sley_await(sley_timeout(
        SLEY_S(10), sley_sequence(sley_udp_send(socket, m, ID_SIZE + strlen(m->text), NULL),
                                  sley_udp_recv(socket, m, sizeof *m - 1, NULL))));
    if (size < 0)
        return size;
    if (size < ID_SIZE || m->id != id)
        return -EBADMSG;
    m->text[size - ID_SIZE] = '\0';
    return sley_now() - start;
}

static ssize_t show_answers(void *arg)
{
    static const struct message samples[] = {{1, "hello"}, {2, "anyone?"}, {3, "sley"}};
    const struct demo *d = arg;
    puts("Back end 0 shouts. Back end 1 mirrors, and ignores questions.\n");
    sley_udp *socket;
    sley_ns took = sley_udp_open_to(&socket, &d->address);
    for (size_t i = 0; i < sizeof samples / sizeof *samples && took >= 0; i++) {
        struct message m = samples[i];
        took = call(socket, &m);
        if (took >= 0)
            printf("  %-8s -> %-11s %7.2f ms\n", samples[i].text, m.text, (double)took / 1e6);
    }
    sley_udp_close(socket);
    return took < 0 ? took : 0;
}

static ssize_t busy_client(void *arg)
{
    struct demo *d = arg;
    sley_udp *socket;
    sley_ns took = sley_udp_open_to(&socket, &d->address);
    for (uint64_t id = 0; id < REQUESTS_EACH && took >= 0; id++) {
        struct message m = {id, "ping"};
        took = call(socket, &m);
        if (took < 0)
            break;
        if (strcmp(m.text, "PINGgnip") == 0)
            d->latencies[d->answered++] = took;
        else if (strcmp(m.text, "timeout") == 0)
            d->timed_out++;
        else
            took = -EBADMSG;
        if (sley_now() - d->began > LONGEST_RUN)
            break;
    }
    sley_udp_close(socket);
    return took < 0 ? took : 0;
}

static int shortest_first(const void *a, const void *b)
{
    sley_ns x = *(const sley_ns *)a;
    sley_ns y = *(const sley_ns *)b;
    return (x > y) - (x < y);
}

static double latency_ms(const struct demo *d, size_t percentile)
{
    sley_ns latency = d->latencies[d->answered * percentile / 100];
    return (double)latency / 1e6;
}

static ssize_t show_speed(void *arg)
{
    struct demo *d = arg;
    sley_op *clients[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++)
        clients[i] = sley_task(busy_client, d);
    d->began = sley_now();
    ssize_t error = sley_await(sley_all_ok_n(clients, CLIENTS));
    double seconds = (double)(sley_now() - d->began) / 1e9;
    if (error)
        return error;

    qsort(d->latencies, d->answered, sizeof *d->latencies, shortest_first);
    printf("\n%d clients, the server and both back ends on one thread (%s):\n\n", CLIENTS,
           sley_loop_backend(sley_this_loop()));
    printf("  %zu successes, %zu timeouts, %.0f requests/s\n", d->answered, d->timed_out,
           (double)(d->answered + d->timed_out) / seconds);
    printf("  latency: median %.2f ms, 99th percentile %.2f ms\n", latency_ms(d, 50),
           latency_ms(d, 99));
    return 0;
}

/* ---- All together ---- */

static int open_servers(struct demo *d, sley_ns timeout)
{
    sley_addr backends[2];
    int error = 0;
    for (int i = 0; i < 2 && !error; i++) {
        error = sley_udp_open(&d->backends[i], "127.0.0.1:0", NULL);
        if (!error)
            error = sley_udp_addr(d->backends[i], &backends[i]);
    }
    if (!error)
        error = aggregator_open(&d->server, "127.0.0.1:0", backends, timeout);
    return error ? error : sley_udp_addr(d->server.socket, &d->address);
}

ssize_t run_demo(sley_ns timeout)
{
    static struct demo d;
    ssize_t result = open_servers(&d, timeout);
    if (result == 0) {
        /* The servers never end by themselves: any_of cancels them when the clients are done. */
        sley_op *clients = sley_sequence(sley_task(show_answers, &d), sley_task(show_speed, &d));
        result = -ENOMEM;
        sley_await(sley_any_of(aggregator_serve(&d.server),
                               sley_task(backend, &(struct service){d.backends[0], shout}),
                               sley_task(backend, &(struct service){d.backends[1], mirror}),
                               sley_into(&result, clients)));
    }
    aggregator_close(&d.server);
    sley_udp_close(d.backends[0]);
    sley_udp_close(d.backends[1]);
    return result;
}
