/* The aggregator itself: one task for each request. */
#include "server.h"

#include <stdlib.h>
#include <string.h>

struct request {
    struct aggregator *server;
    sley_addr client;
    size_t size;
    char datagram[MAX_DATAGRAM]; /* Last, because a task's copy ends after `size` bytes of it. */
};

struct reply {
    void *datagram;
    ssize_t size;
};

static struct iovec body_of(void *datagram, size_t size)
{
    return (struct iovec){(char *)datagram + ID_SIZE, size - ID_SIZE};
}

/* Puts the request to one back end. The wait starts before the send, so no reply can beat it. */
static sley_op *ask(struct backend *b, uint64_t *id, struct request *r, struct reply *reply)
{
    struct iovec question[] = {{id, ID_SIZE}, body_of(r->datagram, r->size)};
    sley_op *wait = sley_recv_by_seq_alloc(b->replies, *id, &reply->datagram);
    return sley_all_ok(sley_into(&reply->size, wait), sley_udp_sendv(b->socket, question, 2, NULL));
}

/* Fails, and sends nothing, if the answer does not fit in a datagram. */
static sley_op *answer(struct request *r, struct reply replies[2])
{
    struct iovec parts[] = {{r->datagram, ID_SIZE},
                            body_of(replies[0].datagram, (size_t)replies[0].size),
                            body_of(replies[1].datagram, (size_t)replies[1].size)};
    return sley_udp_sendv(r->server->socket, parts, 3, &r->client);
}

/* Shielded, so that a client hears from a server that is stopping too. */
static sley_op *answer_timeout(struct request *r)
{
    struct iovec parts[] = {{r->datagram, ID_SIZE}, {"timeout", strlen("timeout")}};
    return sley_shield(SLEY_S(1), sley_udp_sendv(r->server->socket, parts, 2, &r->client));
}

static ssize_t serve_request(void *arg)
{
    struct request *r = arg;
    struct aggregator *a = r->server;
    struct reply replies[2] = {0};
    uint64_t id = a->next_id++; /* Clients may use the same id at once. */
    a->in_flight++;

    sley_await(sley_any_of(sley_all_of(ask(&a->backends[0], &id, r, &replies[0]),
                                       ask(&a->backends[1], &id, r, &replies[1])),
                           sley_sleep(a->timeout)));

    bool both = replies[0].datagram && replies[1].datagram;
    if (!both || sley_await(answer(r, replies)) < 0)
        sley_await(answer_timeout(r));

    free(replies[0].datagram);
    free(replies[1].datagram);
    if (a->in_flight-- == MAX_IN_FLIGHT)
        sley_event_set(&a->room, 0);
    return 0;
}

static ssize_t receive_requests(void *arg)
{
    struct aggregator *a = arg;
    struct request r = {.server = a};
    while (!sley_cancelled()) {
        if (a->in_flight == MAX_IN_FLIGHT) {
            sley_event_reset(&a->room);
            sley_await(sley_event_wait(&a->room));
            continue;
        }
        ssize_t size = sley_await(sley_udp_recv(a->socket, r.datagram, MAX_DATAGRAM, &r.client));
        if (size < 0 && size != -ENOMEM)
            return size;
        if (size < ID_SIZE)
            continue;
        r.size = (size_t)size;
        sley_start(sley_task_copy(serve_request, &r, offsetof(struct request, datagram) + r.size));
    }
    return -ECANCELED;
}

sley_op *aggregator_serve(struct aggregator *a)
{
    return sley_scope(sley_task(receive_requests, a));
}

static bool id_of(const void *datagram, size_t size, uint64_t *id, void *arg)
{
    (void)arg;
    if (size < ID_SIZE)
        return false;
    memcpy(id, datagram, ID_SIZE);
    return true;
}

static int backend_open(struct backend *b, const sley_addr *address)
{
    int error = sley_udp_open_to(&b->socket, address);
    if (!error)
        error = sley_demux_udp(&b->replies, b->socket, &(sley_demux_options){.seq_of = id_of});
    return error;
}

int aggregator_open(struct aggregator *a, const char *listen, const sley_addr backends[2],
                    sley_ns timeout)
{
    /* Ids start at the time of day, so that a reply to an earlier run matches nothing. */
    *a = (struct aggregator){.timeout = timeout, .next_id = (uint64_t)sley_wall_now()};
    int error = sley_udp_open(&a->socket, listen, NULL);
    for (int i = 0; i < 2 && !error; i++)
        error = backend_open(&a->backends[i], &backends[i]);
    return error;
}

void aggregator_close(struct aggregator *a)
{
    for (int i = 0; i < 2; i++) {
        sley_demux_destroy(a->backends[i].replies);
        sley_udp_close(a->backends[i].socket);
    }
    sley_udp_close(a->socket);
}
