/* Closed-loop load for the aggregator on 127.0.0.1: its clients, and both of its back ends.
 *
 * Each client keeps DEPTH requests in flight, under the same ids as every other client, and sends
 * a new one for each answer. Each back end replies with its own cipher of one half of the body, so
 * an answer is right only if it joins the right two replies in the right order. Whatever arrives
 * on a socket together is answered in one send that the kernel cuts up, so that the generator keeps
 * ahead of the server. */
#include "aggregator.h"
#include "load.h"

#include <errno.h>
#include <netinet/udp.h>
#include <sys/epoll.h>

enum { BODY = 56, HALF = BODY / 2, MAX_CLIENTS = 256, MAX_DEPTH = 16, AT_ONCE = 64 };

typedef struct {
    uint64_t id;
    unsigned char body[BODY];
} message;

enum { REPLY = sizeof(uint64_t) + HALF };

typedef struct {
    int fd;
    uint64_t awaited[MAX_DEPTH]; /* An id's remainder by MAX_DEPTH is its place here. */
} client;

static client clients[MAX_CLIENTS];
static int backends[2], poller;

static message inbox[AT_ONCE];
static struct sockaddr_in sender;

/* Gives how many datagrams came. Each must be one whole message. */
static int receive_some(int fd, int most)
{
    struct iovec parts[AT_ONCE];
    struct mmsghdr headers[AT_ONCE];
    for (int i = 0; i < most; i++) {
        parts[i] = (struct iovec){&inbox[i], sizeof inbox[i]};
        headers[i].msg_hdr = (struct msghdr){.msg_name = &sender,
                                             .msg_namelen = sizeof sender,
                                             .msg_iov = &parts[i],
                                             .msg_iovlen = 1};
    }
    int count = recvmmsg(fd, headers, (unsigned)most, MSG_DONTWAIT | MSG_TRUNC, NULL);
    CHECK(count > 0 || errno == EAGAIN);
    for (int i = 0; i < count; i++)
        CHECK(headers[i].msg_len == sizeof(message));
    return count;
}

static message request_of(const client *c, uint64_t id)
{
    message m = {.id = id};
    uint64_t word = id * MAX_CLIENTS + (uint64_t)(c - clients) + 1;
    for (size_t at = 0; at < BODY; at += sizeof word) {
        word = (word ^ word >> 29) * UINT64_C(0x9e3779b97f4a7c15);
        memcpy(m.body + at, &word, sizeof word);
    }
    return m;
}

static void encipher(unsigned char *out, const message *request, int backend)
{
    for (int i = 0; i < HALF; i++)
        out[i] = (unsigned char)(request->body[backend * HALF + i] + backend + 1);
}

static void serve_backend(int backend)
{
    unsigned char replies[AT_ONCE][REPLY];
    int count = receive_some(backends[backend], AT_ONCE);
    for (int i = 0; i < count; i++) {
        memcpy(replies[i], &inbox[i].id, sizeof inbox[i].id);
        encipher(replies[i] + sizeof inbox[i].id, &inbox[i], backend);
    }
    if (count > 0)
        CHECK(sendto(backends[backend], replies, (size_t)count * REPLY, 0,
                     (struct sockaddr *)&sender, sizeof sender) > 0);
}

static void send_requests(client *c, const uint64_t ids[], int count)
{
    message requests[MAX_DEPTH];
    for (int i = 0; i < count; i++) {
        c->awaited[ids[i] % MAX_DEPTH] = ids[i];
        requests[i] = request_of(c, ids[i]);
    }
    CHECK(send(c->fd, requests, (size_t)count * sizeof *requests, 0) > 0);
}

/* Returns how many requests this finished. */
static int serve_client(client *c)
{
    uint64_t next[MAX_DEPTH];
    int count = receive_some(c->fd, MAX_DEPTH);
    if (count < 0)
        return 0;
    for (int i = 0; i < count; i++) {
        uint64_t *awaited = &c->awaited[inbox[i].id % MAX_DEPTH];
        message request = request_of(c, *awaited), expected = {.id = *awaited};
        encipher(expected.body, &request, 0);
        encipher(expected.body + HALF, &request, 1);
        CHECK(memcmp(&inbox[i], &expected, sizeof expected) == 0);
        next[i] = *awaited += MAX_DEPTH;
    }
    send_requests(c, next, count);
    return count;
}

/* Clients are tagged with their index, and back ends with numbers from MAX_CLIENTS. */
static int open_socket(int tag, int datagram_size)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct epoll_event event = {EPOLLIN, {.fd = tag}};
    CHECK(setsockopt(fd, SOL_UDP, UDP_SEGMENT, &datagram_size, sizeof datagram_size) == 0);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){AGGREGATOR_SOCKET_BUFFER}, sizeof(int)) ==
          0);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == 0);
    return fd;
}

static void open_all(int port, int client_count, int depth)
{
    poller = epoll_create1(0);
    for (int i = 0; i < 2; i++) {
        struct sockaddr_in address = backend_address(i, port);
        backends[i] = open_socket(MAX_CLIENTS + i, REPLY);
        CHECK(bind(backends[i], (struct sockaddr *)&address, sizeof address) == 0);
    }
    uint64_t first_ids[MAX_DEPTH];
    for (int i = 0; i < depth; i++)
        first_ids[i] = (uint64_t)i;
    for (int i = 0; i < client_count; i++) {
        struct sockaddr_in address = loopback(port);
        clients[i].fd = open_socket(i, sizeof(message));
        CHECK(connect(clients[i].fd, (struct sockaddr *)&address, sizeof address) == 0);
        send_requests(&clients[i], first_ids, depth);
    }
}

static bool turn(long *requests)
{
    struct epoll_event events[MAX_CLIENTS + 2];
    int count = epoll_wait(poller, events, MAX_CLIENTS + 2, 0);
    for (int i = 0; i < count; i++) {
        int tag = events[i].data.fd;
        if (tag < MAX_CLIENTS)
            *requests += serve_client(&clients[tag]);
        else
            serve_backend(tag - MAX_CLIENTS);
    }
    return count > 0;
}

int main(int argc, char **argv)
{
    static client warm[MAX_CLIENTS];
    load l = load_from_arguments(argc, argv, MAX_CLIENTS, MAX_DEPTH);
    CHECK(l.type == SOCK_DGRAM);
    open_all(l.port, l.connections, l.depth);

    load_warm_up(turn);
    memcpy(warm, clients, sizeof warm);
    load_measure(&l, turn);
    for (int i = 0; i < l.connections; i++)
        for (int place = 0; place < l.depth; place++) /* No request was lost. */
            CHECK(clients[i].awaited[place] > warm[i].awaited[place]);
    return 0;
}
