/* Opens and closes datagram sockets. */
#include "io/datagram/udp.h"

#include "base/options.h"
#include "io/net/addr.h"
#include "io/net/endpoint.h"
#include "io/transport/adopt.h"
#include "platform/io/pipe.h"
#include "platform/io/socket.h"

#include <sley/library.h>

#include <stdlib.h>
#include <string.h>

#define LINGER SLEY_S(30)

/* ---- Leaving a loop ---- */

static void close_descriptor(sley_udp *u)
{
    sley__socket_file_remove(&u->file);
    sley__fd_close(u->fd);
}

void sley__udp_leave_if_done(sley_udp *u, sley_loop *loop)
{
    if (!u->lingering || !sley__outbox_empty(&u->outbox))
        return;
    u->lingering = false;
    sley__tick_hook_cancel(&u->send_hook, loop);
    sley__backend_cancel(loop->backend, &u->writable);
    sley__backend_release(loop->backend, u->fd);
    sley__hold_timeout_end(&u->linger_timeout, loop);
    if (u->binding.close_state == SLEY__CLOSING)
        close_descriptor(u);
    sley__binding_leave(&u->binding, !sley__list_empty(&u->sends) ||
                                         !sley__list_empty(&u->receives) ||
                                         sley__demux_has_waits(&u->source));
}

static void on_linger_timeout(sley__alarm *alarm, sley_loop *loop)
{
    sley_udp *u = sley__container_of(alarm, sley_udp, linger_timeout.alarm);
    sley__binding_ref(&u->binding);
    sley__udp_drop_queued(u, -ETIMEDOUT);
    sley__udp_leave_if_done(u, loop);
    sley__binding_unref(&u->binding);
}

static void begin_leaving(sley_udp *u, sley_loop *loop)
{
    if (!u->lingering) {
        u->lingering = true;
        sley__hold_timeout_begin(&u->linger_timeout, loop);
        sley__alarm_set_after(&u->linger_timeout.alarm, loop, LINGER, on_linger_timeout);
    }
    sley__udp_stop_receiving(u, loop);
    sley__udp_send_queued(u, loop);
}

static void on_close(sley__binding *binding, sley_loop *loop)
{
    sley_udp *u = sley__udp_of(binding);
    if (!loop) { /* An unbound socket has nothing queued. */
        close_descriptor(u);
        sley__binding_finish(binding);
        return;
    }
    sley__udp_fail_receives(u, loop, -EBADF);
    if (u->is_unix)
        sley__unix_datagram_fail_sends(u, loop, -EBADF);
    else
        sley__udp_fail_sends(u, loop, -EBADF);
    begin_leaving(u, loop);
}

static void on_evict(sley__binding *binding, sley_loop *loop, bool exiting)
{
    (void)exiting;
    begin_leaving(sley__udp_of(binding), loop);
}

static void on_free(sley__binding *binding)
{
    sley_udp *u = sley__udp_of(binding);
    sley__message_queue_clear(&u->source.held);
    sley__outbox_free(&u->outbox);
    sley__table_free(&u->send_queues);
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

static sley_udp *udp_of_source(sley__demux_source *source)
{
    return sley__container_of(source, sley_udp, source);
}

static int listen_for_demux(sley__demux_source *source, sley_loop *loop)
{
    return sley__udp_listen(udp_of_source(source), loop);
}

static void serve_for_demux(sley__demux_source *source, sley_loop *loop)
{
    sley__udp_serve_receives(udp_of_source(source), loop);
}

/* The receives that waited for held datagrams to settle can have them now. */
static void release_from_demux(sley__demux_source *source, sley_loop *loop)
{
    if (loop && !sley__list_empty(&udp_of_source(source)->receives))
        (void)listen_for_demux(source, loop);
}

/* For a zeroed `u`, and a socket that is bound to `local` or about to be. */
static int init(sley_udp *u, int fd, const sley_addr *local)
{
    sley__binding_init(&u->binding, &udp_class);
    u->source = (sley__demux_source){.binding = &u->binding,
                                     .listen = listen_for_demux,
                                     .serve_receives = serve_for_demux,
                                     .sender_of = sley__udp_sender_of,
                                     .release = release_from_demux};
    u->fd = fd;
    u->is_unix = local->storage.ss_family == AF_UNIX;
    if (u->is_unix)
        return 0;
    u->speaks_ipv6 = local->storage.ss_family == AF_INET6;
    u->speaks_ipv4 = !u->speaks_ipv6;
    u->outbox.can_segment = sley__datagram_calls()->can_segment(fd);
    if (!sley__addr_is_wildcard(local))
        return 0;
    int only_ipv6 = u->speaks_ipv6 ? sley__datagram_calls()->is_ipv6_only(fd) : 0;
    int status =
        only_ipv6 < 0 ? only_ipv6 : sley__datagram_calls()->report_local(fd, u->speaks_ipv6, true);
    u->speaks_ipv4 = only_ipv6 == 0;
    u->reports_local = status == 0;
    return status == -ENOPROTOOPT ? 0 : status; /* An emulator may lack the report. */
}

static int open_at(sley_udp *u, sley_addr *local, const sley_socket_options *options)
{
    sley__addr_unmap(local);
    int fd = sley__endpoint_open(local, SOCK_DGRAM, options);
    if (fd < 0)
        return fd;
    sley__datagram_calls()->tune(fd, local->storage.ss_family == AF_UNIX);
    int status = sley__endpoint_set_up(fd, local, options);
    if (status == 0)
        status = init(u, fd, local);
    if (status == 0)
        status = u->is_unix ? sley__unix_bind(&u->file, fd, local)
                            : sley__socket_bind(fd, local, SLEY__BIND_PLAINLY, options->reuse_port);
    if (status < 0)
        sley__fd_close(fd);
    return status;
}

/* A socket that is bound to this address gets a free abstract name. */
static const sley_addr any_unix_name = {.storage.ss_family = AF_UNIX,
                                        .length = sizeof(sa_family_t)};

int sley_udp_open(sley_udp **out, const char *local, const sley_socket_options *options)
{
    if (!out)
        return -EINVAL;
    *out = NULL;
    sley_addr addr = any_unix_name;
    local = local ? local : ":0";
    if (!sley__options_known(options) ||
        (strcmp(local, "unix:") != 0 && sley_addr_parse(&addr, local) < 0))
        return -EINVAL;
    sley_udp *u = calloc(1, sizeof *u);
    int status = u ? open_at(u, &addr, options ? options : &(sley_socket_options){0}) : -ENOMEM;
    if (status < 0)
        free(u);
    else
        *out = u;
    return status;
}

int sley_udp_pair(sley_udp **first, sley_udp **second)
{
    if (!first || !second)
        return -EINVAL;
    sley_udp *ends[2] = {calloc(1, sizeof(sley_udp)), calloc(1, sizeof(sley_udp))};
    int fds[2];
    int status = ends[0] && ends[1] ? sley__unix_open_pair(SOCK_DGRAM, fds) : -ENOMEM;
    for (size_t i = 0; i < 2; i++) {
        if (status == 0) {
            (void)init(ends[i], fds[i], &any_unix_name);
            sley__datagram_calls()->tune(fds[i], true);
            ends[i]->unix_peer = any_unix_name;
        } else {
            free(ends[i]);
            ends[i] = NULL;
        }
    }
    *first = ends[0];
    *second = ends[1];
    return status;
}

static int check_adopted(int fd, sley_addr *local)
{
    int kind = sley__socket_kind_of(fd);
    if (kind < 0 || kind == SLEY__SOCKET_DATAGRAM)
        return kind < 0 ? kind : sley__endpoint_local_addr(fd, local);
    return sley__adopt_refuse("sley_udp_from_fd", fd, -EPROTOTYPE,
                              "it is neither a UDP socket nor a Unix datagram socket");
}

static void learn_peer(sley_udp *u)
{
    sley_addr peer = {0};
    if (sley__socket_peer_addr(u->fd, &peer) < 0)
        return;
    if (u->is_unix)
        u->unix_peer = peer;
    else
        (void)sley__udp_destination(u, &peer, &u->outbox.peer);
}

int sley_udp_from_fd(sley_udp **out, int fd)
{
    if (!out)
        return -EINVAL;
    *out = NULL;
    sley_addr local = {0};
    int status = check_adopted(fd, &local);
    if (status != 0)
        return status;
    sley_udp *u = calloc(1, sizeof *u);
    if (!u)
        return -ENOMEM;
    status = init(u, fd, &local);
    if (status == 0 && sley__fd_is_standard(fd))
        status = u->fd = sley__fd_duplicate(fd);
    else if (status == 0)
        sley__fd_take_over(fd);
    if (status < 0) {
        free(u);
        return status;
    }
    learn_peer(u);
    *out = u;
    return 0;
}

int sley_udp_fd(const sley_udp *u) { return u ? u->fd : -EBADF; }

int sley_demux_udp(sley_demux **out, sley_udp *u, const sley_demux_options *options)
{
    if (!out)
        return -EINVAL;
    *out = NULL;
    int status = sley__udp_check_thread(u);
    return status < 0 ? status : sley__demux_create(out, &u->source, options);
}
