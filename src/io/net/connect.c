/* Connects to one address. */
#include "io/net/connect.h"

#include "base/backoff.h"
#include "core/op/op_info.h"
#include "io/net/addr.h"
#include "io/net/endpoint.h"
#include "io/transport/connection.h"
#include "platform/io/socket.h"

#include <sley/library.h>

#include <stdlib.h>

#define FIRST_PAUSE SLEY_US(250)
#define LONGEST_PAUSE SLEY_MS(50)

typedef struct connector {
    sley_op op;
    sley_stream **out;
    void *memory; /* For the stream. */
    int fd;
    sley__request poll;
    sley__alarm retry;
    sley__backoff backoff;
    sley__loop_resource resource;
    bool is_resource;
    sley_addr peer;
    sley__origin origin;
} connector;

bool sley__origin_suits(const sley__origin *origin, const sley_addr *peer)
{
    sa_family_t family = peer->storage.ss_family;
    return origin->addr.length == 0 || origin->addr.storage.ss_family == family ||
           (family == AF_INET && sley__addr_is_every_interface(&origin->addr));
}

static int bind_origin(connector *c)
{
    sley_addr *local = &c->origin.addr;
    if (local->length == 0)
        return 0;
    if (local->storage.ss_family == AF_UNIX && *sley__addr_unix_path(local) != '\0') {
        sley_log(
            "a connection cannot leave from a socket file: use unix:@NAME as its local address");
        return -EINVAL;
    }
    if (local->storage.ss_family != c->peer.storage.ss_family)
        sley__addr_narrow_to_ipv4(local);
    return sley__socket_bind(c->fd, local, SLEY__BIND_TO_CONNECT, c->origin.options.reuse_port);
}

/* Makes the stream if `status` is 0, and otherwise leaves nothing. Gives the op's result. */
static int finish(connector *c, sley_loop *loop, int status)
{
    if (c->is_resource)
        sley__loop_remove_resource(loop, &c->resource);
    sley__backend_cancel(loop->backend, &c->poll);
    sley__alarm_clear(&c->retry, loop);
    sley__backend_release(loop->backend, c->fd);
    if (status == 0 && sley__endpoint_reached_itself(c->fd, &c->peer)) {
        sley__tcp_reset(c->fd);
        status = -ECONNREFUSED;
    }
    if (status < 0) {
        sley__fd_close(c->fd);
        return status;
    }
    *c->out = sley__connection_init(c->memory, c->fd, &c->peer);
    c->memory = NULL;
    return 0;
}

static void on_writable(sley__request *request, ssize_t result, const void *data);
static void on_retry(sley__alarm *alarm, sley_loop *loop);

/* Gives the op's result, or SLEY__PENDING. */
static ssize_t try_connect(connector *c, sley_loop *loop)
{
    int status = sley__socket_connect(c->fd, &c->peer);
    /* A Unix listener's backlog is full. No attempt is under way, and no event reports room. */
    if (status == -EAGAIN && c->peer.storage.ss_family == AF_UNIX) {
        sley_ns pause = sley__backoff_next(&c->backoff, FIRST_PAUSE, LONGEST_PAUSE);
        sley__alarm_set_after(&c->retry, loop, pause, on_retry);
        return SLEY__PENDING;
    }
    if (status == -EINPROGRESS) {
        status = sley__backend_poll(loop->backend, &c->poll, c->fd, POLLOUT, on_writable);
        if (status == 0)
            return SLEY__PENDING;
    }
    return finish(c, loop, status);
}

static void on_writable(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    connector *c = sley__container_of(request, connector, poll);
    result = result < 0 ? finish(c, sley__tls.loop, (int)result) : try_connect(c, sley__tls.loop);
    if (result != SLEY__PENDING)
        sley__op_end(&c->op, sley__tls.loop, result);
}

static void on_retry(sley__alarm *alarm, sley_loop *loop)
{
    connector *c = sley__container_of(alarm, connector, retry);
    ssize_t result = try_connect(c, loop);
    if (result != SLEY__PENDING)
        sley__op_end(&c->op, loop, result);
}

/* A connect is still pending here only at exit. It must not finish, since `out` may be gone. */
static void evict(sley__loop_resource *resource, sley_loop *loop, bool exiting)
{
    (void)exiting;
    connector *c = sley__container_of(resource, connector, resource);
    c->is_resource = false;
    sley__alarm_clear(&c->retry, loop);
    sley__backend_cancel(loop->backend, &c->poll);
}

static ssize_t connect_start(sley_op *op, sley_loop *loop)
{
    connector *c = (connector *)op;
    int status = sley__loop_open_backend(loop);
    if (status < 0)
        return status;
    c->memory = sley__connection_alloc(c->peer.storage.ss_family);
    if (!c->memory)
        return -ENOMEM;
    c->fd = sley__endpoint_open(&c->peer, SOCK_STREAM, &c->origin.options);
    if (c->fd < 0)
        return c->fd;
    status = sley__endpoint_set_up(c->fd, &c->peer, &c->origin.options);
    if (status == 0)
        status = bind_origin(c);
    if (status < 0)
        return finish(c, loop, status);
    c->is_resource = true;
    sley__loop_add_resource(loop, &c->resource);
    return try_connect(c, loop);
}

static void connect_cancel(sley_op *op, sley_loop *loop)
{
    sley__op_end(op, loop, finish((connector *)op, loop, -ECANCELED));
}

static void connect_destroy(sley_op *op)
{
    const connector *c = (connector *)op;
    sley__connection_free(c->memory, c->peer.storage.ss_family);
    sley__op_free(op);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    sley__describe_addr(out, "peer", &((const connector *)op)->peer);
}

sley_op *sley__connect(sley_stream **out, const sley_addr *peer, const sley__origin *origin)
{
    static const sley__op_class cls = {
        .name = "connect",
        .start = connect_start,
        .cancel = connect_cancel,
        .destroy = connect_destroy,
        .describe = describe,
    };
    connector *c = sley__op_new(&cls, sizeof *c);
    if (!c)
        return NULL;
    *c = (connector){
        .op = c->op, .out = out, .resource = {.evict = evict}, .peer = *peer, .origin = *origin};
    return &c->op;
}
