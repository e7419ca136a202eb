/* Floor for the aggregator: no task and no timer for a request, receive and segmentation offload,
 * and one send call for each socket in a turn. The timeout is constant, so a list in the order of
 * arrival is also in the order of deadlines. */
#include "aggregator.h"
#include "outbox.h"

#include <sys/epoll.h>
#include <sys/queue.h>

enum { FRONT = 2, RECEIVES = 64 }; /* The back ends are sockets 0 and 1. */

typedef struct pending {
    TAILQ_ENTRY(pending) link;
    uint64_t id;
    int64_t deadline;
    struct sockaddr_in client;
    char client_id[ID];
    int replied; /* Which back end has, or -1. */
    size_t size;
    char body[MOST_HALF];
} pending;

static TAILQ_HEAD(, pending) waiting = TAILQ_HEAD_INITIALIZER(waiting),
                             unused = TAILQ_HEAD_INITIALIZER(unused);
static pending table[MOST_IN_FLIGHT];
static outbox outboxes[3];
static int64_t new_deadline;

static void take_request(const char *data, size_t size, const struct sockaddr_in *from)
{
    pending *p = TAILQ_FIRST(&unused);
    CHECK(p);
    TAILQ_REMOVE(&unused, p, link);
    TAILQ_INSERT_TAIL(&waiting, p, link);
    p->deadline = new_deadline;
    p->client = *from;
    p->replied = -1;
    memcpy(p->client_id, data, ID);
    for (int i = 0; i < 2; i++)
        memcpy(mempcpy(outbox_add(&outboxes[i], NULL, size), &p->id, ID), data + ID, size - ID);
}

/* Ends a request, and gives the room for the body of its answer. */
static char *answer(pending *p, size_t size)
{
    p->id += MOST_IN_FLIGHT;
    TAILQ_REMOVE(&waiting, p, link);
    TAILQ_INSERT_HEAD(&unused, p, link);
    return mempcpy(outbox_add(&outboxes[FRONT], &p->client, ID + size), p->client_id, ID);
}

static void take_reply(int backend, const char *data, size_t size)
{
    uint64_t id;
    memcpy(&id, data, ID);
    pending *p = &table[id % MOST_IN_FLIGHT];
    if (p->id != id || p->replied == backend)
        return;
    data += ID;
    size -= ID;
    if (p->replied < 0) {
        CHECK(size <= MOST_HALF);
        p->replied = backend;
        memcpy(p->body, data, p->size = size);
    } else if (backend == 1) {
        memcpy(mempcpy(answer(p, p->size + size), p->body, p->size), data, size);
    } else {
        memcpy(mempcpy(answer(p, p->size + size), data, size), p->body, p->size);
    }
}

static struct {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct sockaddr_in from;
    struct iovec part;
    char data[1 << 16];
} inboxes[RECEIVES];
static struct mmsghdr received[RECEIVES];

static void take_datagrams(int socket)
{
    int count = recvmmsg(outboxes[socket].fd, received, RECEIVES, MSG_DONTWAIT, NULL);
    for (int i = 0; i < count; i++) {
        struct cmsghdr *joined = CMSG_FIRSTHDR(&received[i].msg_hdr);
        int total = received[i].msg_len, segment = total;
        if (joined)
            memcpy(&segment, CMSG_DATA(joined), sizeof segment);
        for (int at = 0; at + ID <= total; at += segment) {
            int size = total - at < segment ? total - at : segment;
            if (socket == FRONT)
                take_request(inboxes[i].data + at, size, &inboxes[i].from);
            else
                take_reply(socket, inboxes[i].data + at, size);
        }
        received[i].msg_hdr.msg_controllen = sizeof inboxes[i].control;
    }
}

static int open_aggregator(int port)
{
    for (int i = 0; i < MOST_IN_FLIGHT; i++) {
        table[i].id = i;
        TAILQ_INSERT_TAIL(&unused, &table[i], link);
    }
    for (int i = 0; i < RECEIVES; i++) {
        inboxes[i].part = (struct iovec){inboxes[i].data, sizeof inboxes[i].data};
        received[i].msg_hdr =
            (struct msghdr){&inboxes[i].from,   sizeof inboxes[i].from,   &inboxes[i].part, 1,
                            inboxes[i].control, sizeof inboxes[i].control};
    }
    int poller = epoll_create1(0);
    for (int i = 0; i <= FRONT; i++) {
        int fd = outboxes[i].fd = i == FRONT ? front_socket(port) : backend_socket(i, port);
        CHECK(setsockopt(fd, SOL_UDP, UDP_GRO, &(int){1}, sizeof(int)) == 0);
        CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = i}}) == 0);
    }
    return poller;
}

static void aggregator(int port)
{
    int64_t timeout = (int64_t)aggregator_timeout_ms() * MILLION;
    for (int poller = open_aggregator(port), wait_ms = -1;;) {
        struct epoll_event events[3];
        int count = epoll_wait(poller, events, 3, wait_ms);
        int64_t now = now_ns();
        new_deadline = now + timeout;
        for (int i = 0; i < count; i++)
            take_datagrams(events[i].data.fd);
        pending *oldest;
        while ((oldest = TAILQ_FIRST(&waiting)) && oldest->deadline <= now)
            memcpy(answer(oldest, strlen(TIMEOUT_BODY)), TIMEOUT_BODY, strlen(TIMEOUT_BODY));
        wait_ms = oldest ? (int)((oldest->deadline - now) / MILLION) + 1 : -1;
        for (int i = 0; i <= FRONT; i++)
            outbox_flush(&outboxes[i]);
    }
}
