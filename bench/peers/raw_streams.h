/* Floors for framed calls, with one send for all that a read answers, and for the proxy. */
#include "streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>

static call_frame queued_calls[CALL_SLOTS];
static size_t queued;

static void queue_call(const call_frame *request) { queued_calls[queued++] = *request; }

static void framed_calls(int port)
{
    static call_frame calls[CALL_SLOTS];
    static char data[CALL_SLOTS * CALL_SIZE];
    struct pollfd server = {server_socket(SOCK_STREAM, port), POLLIN};
    CHECK(poll(&server, 1, -1) == 1);
    int fd = accept(server.fd, NULL, NULL);
    for (uint32_t i = 0; i < CALLS_IN_FLIGHT; i++)
        queued_calls[queued++] = calls[i] = first_call(i);
    for (size_t held = 0; send(fd, queued_calls, queued * CALL_SIZE, MSG_NOSIGNAL) >= 0;) {
        ssize_t size = recv(fd, data + held, sizeof data - held, 0);
        if (size <= 0)
            return;
        queued = 0;
        held = take_replies(data, held + size, calls, queue_call);
    }
}

enum { PIPE_SIZE = 1 << 20 };

/* The load flows one way only. */
typedef struct {
    int from, to, pipe[2];
    ssize_t held;
} relay;

static void pump(relay *r)
{
    for (;;) {
        ssize_t size = r->held
                           ? splice(r->pipe[0], NULL, r->to, NULL, r->held, SPLICE_F_NONBLOCK)
                           : splice(r->from, NULL, r->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
        if (size <= 0)
            return;
        r->held = r->held ? r->held - size : size;
    }
}

static void open_relay(int poller, int client, int port)
{
    relay *r = calloc(1, sizeof *r);
    r->from = client;
    r->to = connect_to(proxy_target(port));
    CHECK(fcntl(r->to, F_SETFL, O_NONBLOCK) == 0 && pipe(r->pipe) == 0);
    fcntl(r->pipe[0], F_SETPIPE_SZ, PIPE_SIZE);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, r->from,
                    &(struct epoll_event){EPOLLIN | EPOLLET, {r}}) == 0);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, r->to, &(struct epoll_event){EPOLLOUT | EPOLLET, {r}}) ==
          0);
}

static void proxy(int port)
{
    struct epoll_event events[64];
    int poller = epoll_create1(0), server = server_socket(SOCK_STREAM, port);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, server, &(struct epoll_event){EPOLLIN}) == 0);
    for (;;) {
        for (int i = 0, count = epoll_wait(poller, events, 64, -1); i < count; i++) {
            if (events[i].data.ptr)
                pump(events[i].data.ptr);
            else
                open_relay(poller, accept4(server, NULL, NULL, SOCK_NONBLOCK), port);
        }
    }
}
