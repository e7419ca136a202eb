/* Connects to a TCP address. */
#include "base/log.h"
#include "io/endpoint.h"
#include "io/tcp.h"
#include "os/socket.h"

#include <sley/tcp.h>

#include <stdlib.h>

typedef struct connector {
    sley_op op;
    sley_stream **out;
    sley__tcp *tcp;
    int fd;
    sley__request poll;
    sley__resident resident;
    bool resides;
    sley_addr peer;
} connector;

/* With nobody listening on a local port, the kernel may pick that very port for this end, and the
 * socket then connects to itself. */
static bool reached_itself(const connector *c)
{
    sley_addr local;
    return sley__endpoint_local_addr(c->fd, &local) == 0 && sley_addr_equal(&local, &c->peer);
}

/* Makes the stream if `status` is 0, and otherwise leaves nothing. Gives the op's result. */
static int conclude(connector *c, sley_loop *loop, int status)
{
    if (c->resides)
        sley__loop_remove_resident(loop, &c->resident);
    sley__backend_cancel(loop->backend, &c->poll);
    sley__backend_release(loop->backend, c->fd);
    if (status == 0 && reached_itself(c)) {
        sley__tcp_reset(c->fd);
        status = -ECONNREFUSED;
    }
    if (status < 0) {
        sley__fd_close(c->fd);
        return status;
    }
    *c->out = sley__tcp_init(c->tcp, c->fd, &c->peer);
    c->tcp = NULL;
    return 0;
}

static void on_writable(sley__request *request, ssize_t result, const void *data);

/* Gives the op's result, or SLEY__PENDING. */
static ssize_t try_connect(connector *c, sley_loop *loop)
{
    int status = sley__socket_connect(c->fd, &c->peer.storage, c->peer.length);
    if (status == -EINPROGRESS) {
        status = sley__backend_poll(loop->backend, &c->poll, c->fd, POLLOUT, on_writable);
        if (status == 0)
            return SLEY__PENDING;
    }
    return conclude(c, loop, status);
}

static void on_writable(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    connector *c = sley__container_of(request, connector, poll);
    result = result < 0 ? conclude(c, sley__here, (int)result) : try_connect(c, sley__here);
    if (result != SLEY__PENDING)
        sley__op_end(&c->op, sley__here, result);
}

/* Only exit finds a connect pending, and `out` may be gone by then. */
static void evict(sley__resident *resident, sley_loop *loop, bool exiting)
{
    (void)exiting;
    connector *c = sley__container_of(resident, connector, resident);
    c->resides = false;
    sley__backend_cancel(loop->backend, &c->poll);
}

static ssize_t connect_start(sley_op *op, sley_loop *loop)
{
    connector *c = (connector *)op;
    int status = sley__loop_open_backend(loop);
    if (status < 0)
        return status;
    c->tcp = sley__tcp_alloc();
    if (!c->tcp)
        return -ENOMEM;
    c->fd = sley__endpoint_open(&c->peer, SOCK_STREAM);
    if (c->fd < 0)
        return c->fd;
    c->resides = true;
    sley__loop_add_resident(loop, &c->resident);
    return try_connect(c, loop);
}

static void connect_cancel(sley_op *op, sley_loop *loop)
{
    sley__op_end(op, loop, conclude((connector *)op, loop, -ECANCELED));
}

static void connect_destroy(sley_op *op)
{
    free(((connector *)op)->tcp);
    sley__op_free(op);
}

sley_op *sley_connect(sley_stream **out, const char *address, const sley_socket_options *options)
{
    static const sley__op_class cls = {
        .name = "connect",
        .start = connect_start,
        .cancel = connect_cancel,
        .destroy = connect_destroy,
    };
    (void)options; /* Those that there are concern sockets that bind. */
    if (!out) {
        sley__log("sley_connect needs somewhere to store the stream");
        return sley__op_ready(-EINVAL);
    }
    *out = NULL;
    sley_addr peer;
    int status = sley_addr_parse(&peer, address);
    if (status < 0)
        return sley__op_ready(status);
    connector *c = sley__op_new(&cls, sizeof *c);
    if (!c)
        return NULL;
    *c = (connector){.op = c->op, .out = out, .resident = {.evict = evict}, .peer = peer};
    return &c->op;
}
