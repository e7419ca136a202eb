/* The clients and both back ends of an aggregator on 127.0.0.1.
 *
 * Every client uses the same ids. Each back end replies with its half of the body and its own
 * mark, so an answer is right only if it joins the right two replies in the right order.
 *
 * One back end ignores BENCH_IGNORED percent of the requests, which must then time out. Each reply
 * is sent BENCH_REPLIES times. BENCH_MIXED=1 draws each request's size at random. */
#ifndef AGGREGATOR_PARTIES_H
#define AGGREGATOR_PARTIES_H

#include "../aggregator.h"
#include "../outbox.h"
#include "load.h"

#include <errno.h>
#include <sys/epoll.h>

enum { EQUAL_HALF = 28, LEAST_HALF = 8, MOST_SIZE = ID + 2 * MOST_HALF, BODIES = 4096 };
enum { MAX_CLIENTS = 256, MAX_DEPTH = 16, AT_ONCE = 64, WINDOW = 1 << 16, NOBODY = 2 };

typedef struct {
    int fd;
    uint64_t next_id;
    bool awaited[WINDOW]; /* By an id's remainder. */
} client;

typedef struct {
    const char *body; /* All but its first byte, which is sent as `ignorer`. */
    size_t half;
    char ignorer; /* A back end, or NOBODY. */
} request;

static client clients[MAX_CLIENTS];
static int backends[2], poller, ignored_percent, replies;
static bool mixed;
static long sent, answered;
static long stalled; /* Timeouts of requests that neither back end ignored. */
static char noise[BODIES + MOST_SIZE];
static outbox out;

static char inbox[AT_ONCE][MOST_SIZE];
static struct mmsghdr headers[AT_ONCE];
static struct sockaddr_in sender;

/* The generator's own. It is called when a request that was due a full answer has ended. */
static void on_answer(client *c);

static int receive_some(int fd)
{
    int count = recvmmsg(fd, headers, AT_ONCE, MSG_DONTWAIT | MSG_TRUNC, NULL);
    CHECK(count > 0 || errno == EAGAIN);
    for (int i = 0; i < count; i++)
        CHECK(headers[i].msg_len > ID && headers[i].msg_len <= MOST_SIZE);
    out.fd = fd;
    return count;
}

static request request_of(const client *c, uint64_t id)
{
    uint64_t hash = id * MAX_CLIENTS + (uint64_t)(c - clients) + 1;
    for (int round = 0; round < 3; round++)
        hash = (hash ^ hash >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    bool ignored = (int)((hash >> 48) % 100) < ignored_percent;
    size_t any_half = LEAST_HALF + (hash >> 32 & 0xffff) % (MOST_HALF - LEAST_HALF + 1);
    return (request){noise + (hash >> 16) % BODIES, mixed ? any_half : EQUAL_HALF,
                     (char)(ignored ? hash >> 31 & 1 : NOBODY)};
}

static void write_body(char *to, const request *r)
{
    memcpy(to, r->body, 2 * r->half);
    to[0] = r->ignorer;
}

static void mark(char *half, size_t size, int backend)
{
    half[size - 1] = (char)(half[size - 1] ^ (backend + 1));
}

static void serve_backend(int backend)
{
    for (int i = 0, count = receive_some(backends[backend]); i < count; i++) {
        size_t half = (headers[i].msg_len - ID) / 2;
        for (int copy = 0; inbox[i][ID] != backend && copy < replies; copy++) {
            char *body = mempcpy(outbox_add(&out, &sender, ID + half), inbox[i], ID);
            mark(memcpy(body, inbox[i] + ID + (size_t)backend * half, half), half, backend);
        }
    }
    outbox_flush(&out);
}

/* Queues requests in `out` until one is due a full answer. */
static void ask(client *c)
{
    for (request r = {0}; r.ignorer != NOBODY; sent++) {
        uint64_t id = c->next_id++;
        c->awaited[id % WINDOW] = true;
        r = request_of(c, id);
        write_body(mempcpy(outbox_add(&out, NULL, ID + 2 * r.half), &id, ID), &r);
    }
}

static void check_answer(const request *r, const char *body, size_t size)
{
    char expected[2 * MOST_HALF];
    if (size == strlen(TIMEOUT_BODY) && memcmp(body, TIMEOUT_BODY, size) == 0) {
        stalled += r->ignorer == NOBODY;
        return;
    }
    write_body(expected, r);
    mark(expected, r->half, 0);
    mark(expected + r->half, r->half, 1);
    CHECK(r->ignorer == NOBODY && size == 2 * r->half && memcmp(body, expected, size) == 0);
}

static void serve_client(client *c)
{
    for (int i = 0, count = receive_some(c->fd); i < count; i++, answered++) {
        uint64_t id;
        memcpy(&id, inbox[i], ID);
        CHECK(id < c->next_id && c->awaited[id % WINDOW]);
        c->awaited[id % WINDOW] = false;
        request r = request_of(c, id);
        check_answer(&r, inbox[i] + ID, headers[i].msg_len - ID);
        if (r.ignorer == NOBODY)
            on_answer(c);
    }
    outbox_flush(&out);
}

/* Clients are tagged with their index, and back ends with numbers from MAX_CLIENTS. */
static int open_socket(int tag)
{
    int fd = with_large_buffer(socket(AF_INET, SOCK_DGRAM, 0));
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = tag}}) == 0);
    return fd;
}

static void open_parties(const load *l)
{
    static struct iovec parts[AT_ONCE];
    ignored_percent = setting("BENCH_IGNORED", 0);
    replies = setting("BENCH_REPLIES", 1);
    mixed = setting("BENCH_MIXED", 0);
    CHECK(l->type == SOCK_DGRAM && ignored_percent < 100);
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (char)random_below(256);
    for (int i = 0; i < AT_ONCE; i++) {
        parts[i] = (struct iovec){inbox[i], sizeof inbox[i]};
        headers[i].msg_hdr = (struct msghdr){.msg_name = &sender,
                                             .msg_namelen = sizeof sender,
                                             .msg_iov = &parts[i],
                                             .msg_iovlen = 1};
    }
    poller = epoll_create1(0);
    for (int i = 0; i < 2; i++) {
        struct sockaddr_in address = backend_address(i, l->port);
        backends[i] = open_socket(MAX_CLIENTS + i);
        CHECK(bind(backends[i], (struct sockaddr *)&address, sizeof address) == 0);
    }
    for (int i = 0; i < l->connections; i++) {
        struct sockaddr_in address = loopback(l->port);
        clients[i].fd = open_socket(i);
        CHECK(connect(clients[i].fd, (struct sockaddr *)&address, sizeof address) == 0);
    }
}

/* Serves every socket that is ready, and calls `between` after each. False if none was. */
static bool serve_parties(void between(void))
{
    struct epoll_event events[MAX_CLIENTS + 2];
    int count = epoll_wait(poller, events, MAX_CLIENTS + 2, 0);
    for (int i = 0; i < count; i++) {
        int tag = events[i].data.fd;
        if (tag < MAX_CLIENTS)
            serve_client(&clients[tag]);
        else
            serve_backend(tag - MAX_CLIENTS);
        if (between)
            between();
    }
    return count > 0;
}

#endif
