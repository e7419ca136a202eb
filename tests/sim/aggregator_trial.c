/* The aggregator example's server, unchanged, on a bad simulated network. */
#include "aggregator_trial.h"

#include "../../examples/aggregator/server.h"

#include <string.h>

#define TIMEOUT SLEY_MS(50)

/* A request has one word, and an answer two. */
struct message {
    uint64_t id, words[2];
};

struct trial {
    struct trial_counts *counts;
    sley_udp *client, *backends[2];
    uint64_t words[TRIAL_REQUESTS];
    bool answered[TRIAL_REQUESTS];
    size_t left;
    sley_ns asked_at;
};

static uint64_t reply_to(uint64_t word, size_t backend) { return word * (2 * backend + 3) + 1; }

static ssize_t serve(sley_udp *socket, size_t backend)
{
    for (;;) {
        struct message m = {0};
        sley_addr from;
        ssize_t size = sley_await(sley_udp_recv(socket, &m, sizeof m, &from));
        m.words[0] = reply_to(m.words[0], backend);
        if (size < 0 || (size = sley_await(sley_udp_send(socket, &m, (size_t)size, &from))) < 0)
            return size;
    }
}

static ssize_t first_backend(void *socket) { return serve(socket, 0); }
static ssize_t second_backend(void *socket) { return serve(socket, 1); }

static ssize_t judge(struct trial *t, const struct message *m, size_t size)
{
    if (size < ID_SIZE || m->id >= TRIAL_REQUESTS)
        return -EBADMSG;
    if (size == ID_SIZE + strlen("timeout") && memcmp(m->words, "timeout", size - ID_SIZE) == 0) {
        t->counts->timeouts++;
        return sley_now() - t->asked_at < TIMEOUT ? -ETIME : 0;
    }
    uint64_t word = t->words[m->id];
    if (size != sizeof *m || m->words[0] != reply_to(word, 0) || m->words[1] != reply_to(word, 1))
        return -EBADMSG;
    if (t->answered[m->id]) {
        t->counts->repeats++;
        return 0;
    }
    t->answered[m->id] = true;
    t->counts->answers++;
    t->left--;
    return 0;
}

static ssize_t hear_answers(void *arg)
{
    struct trial *t = arg;
    ssize_t status = 0;
    while (status >= 0) {
        struct message m[2];
        status = sley_await(sley_udp_recv(t->client, m, sizeof m, NULL));
        if (status >= 0)
            status = judge(t, m, (size_t)status);
    }
    return status;
}

/* Each round outlasts all that it causes. */
static ssize_t ask_until_answered(void *arg)
{
    struct trial *t = arg;
    ssize_t status = -ETIMEDOUT;
    while (t->left > 0 && status == -ETIMEDOUT) {
        t->asked_at = sley_now();
        status = 0;
        for (uint64_t id = 0; id < TRIAL_REQUESTS && status >= 0; id++) {
            uint64_t request[] = {id, t->words[id]};
            if (!t->answered[id])
                status = sley_await(sley_udp_send(t->client, request, sizeof request, NULL));
        }
        if (status >= 0)
            status = sley_await(sley_timeout(2 * TIMEOUT, sley_task(hear_answers, t)));
    }
    return status == -ETIMEDOUT ? 0 : status;
}

static int open_sockets(struct trial *t, struct aggregator *server)
{
    static const char *const places[] = {"10.0.0.2:53", "10.0.0.3:53"};
    sley_addr backends[2], front;
    int error = 0;
    for (size_t i = 0; i < 2 && !error; i++)
        if (!(error = sley_udp_open(&t->backends[i], places[i], NULL)))
            error = sley_udp_addr(t->backends[i], &backends[i]);
    if (error || (error = aggregator_open(server, "10.0.0.1:53", backends, TIMEOUT)) ||
        (error = sley_udp_addr(server->socket, &front)) ||
        (error = sley_udp_open(&t->client, "10.0.0.9:0", NULL)))
        return error;
    return sley_udp_connect(t->client, &front);
}

ssize_t aggregator_trial(void *counts)
{
    static const sley_sim_faults faults = {
        .delay = SLEY_MS(1), .loss = 0.1, .duplication = 0.1, .reordering = 0.1};
    struct trial t = {.counts = counts, .left = TRIAL_REQUESTS};
    struct aggregator server = {0};
    for (size_t i = 0; i < TRIAL_REQUESTS; i++)
        t.words[i] = sley_sim_random(UINT64_MAX);
    ssize_t result = sley_sim_set_faults(NULL, NULL, &faults);
    if (result == 0)
        result = open_sockets(&t, &server);
    if (result == 0) {
        result = -ENOMEM;
        sley_await(sley_any_of(aggregator_serve(&server), sley_task(first_backend, t.backends[0]),
                               sley_task(second_backend, t.backends[1]),
                               sley_into(&result, sley_task(ask_until_answered, &t))));
    }
    aggregator_close(&server);
    sley_udp_close(t.client);
    sley_udp_close(t.backends[0]);
    sley_udp_close(t.backends[1]);
    return result;
}
