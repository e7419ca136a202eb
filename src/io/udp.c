/* Opens, addresses and closes UDP sockets. */
#include "io/udp.h"

#include "base/log.h"
#include "base/options.h"
#include "io/addr.h"
#include "io/endpoint.h"
#include "os/socket.h"

#include <stdlib.h>
#include <string.h>

#define PATIENCE SLEY_S(30)

static sley_udp *udp_of(sley__binding *binding)
{
    return sley__container_of(binding, sley_udp, binding);
}

void sley__udp_op_destroy(sley_op *op)
{
    sley__binding_unref(&((sley__udp_op *)op)->u->binding);
    sley__op_free(op);
}

/* ---- Leaving a loop ---- */

static void finish_close(sley_udp *u)
{
    sley__fd_close(u->fd);
    sley__binding_finish(&u->binding);
}

void sley__udp_leave_if_done(sley_udp *u, sley_loop *loop)
{
    sley__udp_leaving why = u->leaving;
    bool job_in_the_way = why == SLEY__UDP_EVICTED && u->sort_queued; /* Of the next loop's. */
    if (why == SLEY__UDP_STAYING || !sley__outbox_empty(&u->outbox) || job_in_the_way)
        return;
    u->leaving = SLEY__UDP_STAYING;
    sley__chore_cancel(&u->send_chore, loop);
    sley__backend_cancel(loop->backend, &u->writable);
    sley__backend_release(loop->backend, u->fd);
    sley__intake_leave_thread(&u->intake);
    sley__patience_end(&u->patience, loop);
    if (why == SLEY__UDP_CLOSED)
        finish_close(u);
    else if (why == SLEY__UDP_EVICTED)
        sley__binding_unbind(&u->binding);
}

static void lose_patience(sley__alarm *alarm, sley_loop *loop)
{
    sley_udp *u = sley__container_of(alarm, sley_udp, patience.alarm);
    sley__binding_ref(&u->binding);
    sley__udp_drop_queued(u, -ETIMEDOUT);
    sley__udp_fail_sends(u, loop, -ETIMEDOUT);
    sley__udp_leave_if_done(u, loop);
    sley__binding_unref(&u->binding);
}

static void leave(sley_udp *u, sley_loop *loop, sley__udp_leaving why)
{
    if (u->leaving == SLEY__UDP_STAYING) {
        sley__patience_begin(&u->patience, loop);
        sley__alarm_set_after(&u->patience.alarm, loop, PATIENCE, lose_patience);
    }
    if (why > u->leaving)
        u->leaving = why;
    sley__backend_cancel(loop->backend, &u->readable);
    sley__udp_send_queued(u, loop);
}

static void on_close(sley__binding *binding, sley_loop *loop)
{
    sley_udp *u = udp_of(binding);
    if (!loop) {
        finish_close(u); /* A socket leaves no loop with anything queued. */
        return;
    }
    sley__udp_fail_receives(u, loop, -EBADF);
    sley__udp_fail_sends(u, loop, -EBADF);
    leave(u, loop, SLEY__UDP_CLOSED);
}

static void on_evict(sley__binding *binding, sley_loop *loop, bool exiting)
{
    leave(udp_of(binding), loop, exiting ? SLEY__UDP_EXITING : SLEY__UDP_EVICTED);
}

static void on_free(sley__binding *binding)
{
    sley_udp *u = udp_of(binding);
    sley__intake_free(&u->intake);
    sley__outbox_free(&u->outbox);
    free(u);
}

void sley_udp_close(sley_udp *u)
{
    if (u)
        sley__binding_close(&u->binding);
}

/* ---- Opening ---- */

static const sley__binding_class udp_class = {
    .noun = "UDP socket", .close = on_close, .evict = on_evict, .free = on_free};

static int listen_for_demux(sley__demux_source *source, sley_loop *loop)
{
    return sley__udp_listen(sley__container_of(source, sley_udp, source), loop);
}

/* Gives the descriptor. `*local` becomes the address that was asked of the kernel. */
static int open_at(sley_addr *local, bool reuse_port)
{
    sley__addr_unmap(local);
    int fd = sley__endpoint_open(local, SOCK_DGRAM);
    if (fd < 0)
        return fd;
    sley__udp_grow_buffers(fd);
    int status = sley__socket_bind(fd, &local->storage, local->length, reuse_port);
    if (status == 0)
        return fd;
    sley__fd_close(fd);
    return status;
}

int sley_udp_open(sley_udp **out, const char *local, const sley_socket_options *options)
{
    if (!out)
        return -EINVAL;
    *out = NULL;
    sley_addr addr;
    if (!sley__options_known(options) || sley_addr_parse(&addr, local ? local : ":0") < 0)
        return -EINVAL;
    sley_udp *u = calloc(1, sizeof *u);
    int fd = u ? open_at(&addr, options && options->reuse_port) : -ENOMEM;
    if (fd < 0) {
        free(u);
        return fd;
    }
    sley__binding_init(&u->binding, &udp_class);
    u->fd = fd;
    u->speaks_ipv6 = addr.storage.ss_family == AF_INET6;
    u->speaks_ipv4 = !u->speaks_ipv6 || sley__addr_is_every_interface(&addr);
    u->source = (sley__demux_source){.binding = &u->binding, .listen = listen_for_demux};
    u->outbox.can_segment = sley__udp_can_segment(fd);
    *out = u;
    return 0;
}

int sley_udp_fd(const sley_udp *u) { return u ? u->fd : -EBADF; }

static int check_thread(sley_udp *u)
{
    return u ? sley__binding_check_thread(&u->binding) : -EBADF;
}

int sley_demux_udp(sley_demux **out, sley_udp *u, const sley_demux_options *options)
{
    if (!out)
        return -EINVAL;
    *out = NULL;
    int status = check_thread(u);
    return status < 0 ? status : sley__demux_create(out, &u->source, options);
}

/* ---- Addresses ---- */

SLEY__COLD static int refuse_destination(const sley_addr *addr, int error, const char *why)
{
    char text[SLEY_ADDR_TEXT];
    sley__log("cannot send datagrams to %s: %s", sley_addr_format(addr, text), why);
    return error;
}

int sley__udp_destination(const sley_udp *u, const sley_addr *addr, sley__ip_addr *out)
{
    sley_addr plain;
    if (addr->storage.ss_family == AF_INET6) {
        plain = *addr;
        sley__addr_unmap(&plain);
        if (u->speaks_ipv4 && sley__addr_is_every_interface(&plain))
            sley__addr_narrow_to_ipv4(&plain); /* ":PORT" is this machine, in either family. */
        addr = &plain;
    }
    memset(out, 0, sizeof *out);
    if (addr->storage.ss_family == AF_INET && u->speaks_ipv4) {
        memcpy(out, &addr->storage, offsetof(struct sockaddr_in, sin_zero));
    } else if (addr->storage.ss_family == AF_INET6 && u->speaks_ipv6) {
        memcpy(out, &addr->storage, sizeof out->ipv6);
        out->ipv6.sin6_flowinfo = 0;
    } else {
        return refuse_destination(addr, -EAFNOSUPPORT,
                                  "the socket's own address is of another family; "
                                  "one opened at \":0\" reaches both IPv4 and IPv6");
    }
    return out->ipv4.sin_port ? 0 : refuse_destination(addr, -EINVAL, "nothing listens on port 0");
}

static void widen(const sley__ip_addr *ip, sley_addr *out)
{
    memset(out, 0, sizeof *out);
    if (ip->any.sa_family == AF_INET)
        memcpy(&out->storage, ip, sizeof ip->ipv4);
    else
        memcpy(&out->storage, ip, sizeof ip->ipv6);
    out->length = sley__ip_addr_length(ip);
}

void sley__udp_widen_addr(const sley__ip_addr *ip, sley_addr *out)
{
    widen(ip, out);
    if (ip->any.sa_family == AF_INET6)
        sley__addr_unmap(out);
}

int sley_udp_connect(sley_udp *u, const sley_addr *peer)
{
    sley__ip_addr ip;
    int status = peer ? check_thread(u) : -EINVAL;
    if (status == 0)
        status = sley__udp_destination(u, peer, &ip);
    if (status != 0)
        return status;
    sley_addr addr;
    widen(&ip, &addr);
    status = sley__socket_connect(u->fd, &addr.storage, addr.length);
    if (status == 0)
        u->outbox.peer = ip;
    return status;
}

int sley_udp_addr(const sley_udp *u, sley_addr *out)
{
    if (!u || !out)
        return u ? -EINVAL : -EBADF;
    return sley__endpoint_local_addr(u->fd, out);
}
