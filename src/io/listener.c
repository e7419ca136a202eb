/* Listens, and accepts a connection only for an op that is there to take it. */
#include "io/listener.h"

#include "base/options.h"
#include "core/portrait.h"
#include "io/adopt.h"
#include "io/connection.h"
#include "io/endpoint.h"
#include "os/pipe.h"
#include "os/socket.h"

#include <sley/library.h>

#include <limits.h>
#include <stdlib.h>

typedef struct acceptor {
    sley_op op;
    sley__link link;
    sley_listener *listener;
    sley_stream **out;
} acceptor;

static sley_listener *listener_of(sley__binding *binding)
{
    return sley__container_of(binding, sley_listener, binding);
}

static acceptor *first_acceptor(const sley_listener *l)
{
    return l->acceptors.first ? sley__container_of(l->acceptors.first, acceptor, link) : NULL;
}

static void end_acceptor(acceptor *a, sley_loop *loop, ssize_t result)
{
    sley__list_remove(&a->listener->acceptors, &a->link);
    sley__op_end(&a->op, loop, result);
}

/* ---- Accepting ---- */

/* An accept that finds nobody has made and freed a socket by then, which costs far more than
 * asking. */
static int accept_descriptor(sley_listener *l, sley_addr *peer)
{
    if ((l->blocking || l->caught_up) && !sley__fd_readable(l->fd))
        return -EAGAIN;
    l->caught_up = false;
    for (;;) {
        int fd = sley__socket_accept(l->fd, &peer->storage, &peer->length);
        if (!sley__out_of_descriptors(fd))
            return fd;
        /* The kernel says so even when no client is waiting. */
        if (!sley__fd_readable(l->fd))
            return -EAGAIN;
        if (!sley__linger_shed())
            return fd;
    }
}

static void on_readable(sley__request *request, ssize_t result, const void *data);

/* Gives the op's result; or SLEY__PENDING, with the poll active. */
static ssize_t try_accept(const acceptor *a, sley_loop *loop)
{
    sley_listener *l = a->listener;
    void *memory = sley__connection_alloc(l->family);
    if (!memory)
        return -ENOMEM;
    sley_addr peer = {0};
    int fd = accept_descriptor(l, &peer);
    if (fd >= 0) {
        if (l->shared && sley__family_is_ip(l->family))
            (void)sley__tcp_tune(fd);
        *a->out = sley__connection_init(memory, fd, &peer);
        return 0;
    }
    sley__connection_free(memory, l->family);
    if (sley__binding_closed(&l->binding))
        return -EBADF;
    if (fd != -EAGAIN)
        return fd;
    if (sley__request_active(&l->poll))
        return SLEY__PENDING;
    int status = sley__backend_poll(loop->backend, &l->poll, l->fd, POLLIN | SLEY__POLL_DRAINED,
                                    on_readable);
    return status < 0 ? status : SLEY__PENDING;
}

static void on_readable(sley__request *request, ssize_t result, const void *data)
{
    (void)data;
    sley_listener *l = sley__container_of(request, sley_listener, poll);
    sley_loop *loop = sley__binding_loop(&l->binding);
    sley__binding_ref(&l->binding);
    l->caught_up = false;
    for (acceptor *a; (a = first_acceptor(l));) {
        ssize_t accepted = result < 0 ? result : try_accept(a, loop);
        if (accepted == SLEY__PENDING)
            break;
        end_acceptor(a, loop, accepted);
    }
    l->caught_up = true;
    sley__binding_unref(&l->binding);
}

static ssize_t accept_start(sley_op *op, sley_loop *loop)
{
    acceptor *a = (acceptor *)op;
    sley_listener *l = a->listener;
    int status = sley__binding_bind(&l->binding, loop);
    if (status < 0)
        return status;
    ssize_t result = sley__list_empty(&l->acceptors) ? try_accept(a, loop) : SLEY__PENDING;
    if (result == SLEY__PENDING)
        sley__list_push(&l->acceptors, &a->link);
    return result;
}

static void accept_cancel(sley_op *op, sley_loop *loop)
{
    end_acceptor((acceptor *)op, loop, -ECANCELED);
}

static void accept_destroy(sley_op *op)
{
    sley__binding_unref(&((acceptor *)op)->listener->binding);
    sley__op_free(op);
}

static void describe(const sley_op *op, sley__portrait *out)
{
    sley__describe_socket(out, ((const acceptor *)op)->listener->fd);
}

sley_op *sley_accept(sley_listener *l, sley_stream **out)
{
    static const sley__op_class cls = {
        .name = "accept",
        .start = accept_start,
        .cancel = accept_cancel,
        .destroy = accept_destroy,
        .describe = describe,
    };
    if (out)
        *out = NULL;
    if (!l || !out)
        return sley__op_ready(l ? -EINVAL : -EBADF);
    acceptor *a = sley__op_new(&cls, sizeof *a);
    if (!a)
        return NULL;
    a->listener = l;
    a->out = out;
    sley__binding_ref(&l->binding);
    return &a->op;
}

/* ---- Opening and closing ---- */

static void detach(sley_listener *l, sley_loop *loop)
{
    sley__backend_cancel(loop->backend, &l->poll);
    sley__backend_release(loop->backend, l->fd);
}

static void close_listener(sley__binding *binding, sley_loop *loop)
{
    sley_listener *l = listener_of(binding);
    if (loop)
        detach(l, loop);
    sley__socket_file_remove(&l->file);
    sley__fd_close(l->fd);
    for (acceptor *a; (a = first_acceptor(l));)
        end_acceptor(a, loop, -EBADF);
    sley__binding_finish(binding);
}

/* A socket that no longer listens keeps nobody from its port. */
static void stop_listening(sley__binding *binding)
{
    sley_listener *l = listener_of(binding);
    sley__socket_file_remove(&l->file);
    if (!l->shared)
        (void)sley__socket_shutdown(l->fd, SHUT_RD);
}

static void evict(sley__binding *binding, sley_loop *loop, bool exiting)
{
    (void)exiting;
    sley_listener *l = listener_of(binding);
    detach(l, loop);
    if (sley__list_empty(&l->acceptors))
        sley__binding_unbind(binding);
}

static void free_listener(sley__binding *binding) { free(listener_of(binding)); }

static int listen_at(int fd, sley__socket_file *file, const sley_addr *addr,
                     const sley_socket_options *options)
{
    int backlog = options->backlog != 0 ? options->backlog : INT_MAX;
    if (addr->storage.ss_family != AF_UNIX)
        return sley__tcp_listen(fd, &addr->storage, addr->length, options->reuse_port, backlog);
    if (options->reuse_port) {
        sley_log("Unix sockets cannot share an address: leave reuse_port off");
        return -EINVAL;
    }
    int status = sley__socket_file_bind(file, fd, &addr->storage, addr->length);
    return status < 0 ? status : sley__socket_listen(fd, backlog);
}

static int open_socket(sley__socket_file *file, const char *address,
                       const sley_socket_options *options)
{
    if (options->backlog < 0) {
        sley_log("a backlog of %d is not possible: give 0 for the default", options->backlog);
        return -EINVAL;
    }
    sley_addr addr;
    int status = sley_addr_parse(&addr, address);
    int fd = status < 0 ? status : sley__endpoint_open(&addr, SOCK_STREAM);
    if (fd < 0)
        return fd;
    status = listen_at(fd, file, &addr, options);
    if (status == 0)
        return fd;
    sley__socket_file_remove(file);
    sley__fd_close(fd);
    return status;
}

/* NULL if there is no memory. */
static int new_listener(sley_listener **out, int fd)
{
    static const sley__binding_class cls = {
        .noun = "listener",
        .close = close_listener,
        .close_from_afar = stop_listening,
        .evict = evict,
        .free = free_listener,
    };
    int family = sley__socket_get(fd, SOL_SOCKET, SO_DOMAIN);
    if (family < 0)
        return family;
    sley_listener *l = *out = malloc(sizeof *l);
    if (!l)
        return -ENOMEM;
    *l = (sley_listener){.fd = fd, .family = family};
    sley__binding_init(&l->binding, &cls);
    return 0;
}

int sley_listen(sley_listener **out, const char *address, const sley_socket_options *options)
{
    if (!out) {
        sley_log("sley_listen needs somewhere to store the listener");
        return -EINVAL;
    }
    *out = NULL;
    if (!sley__options_known(options))
        return -EINVAL;
    sley__socket_file file = {0};
    int fd = open_socket(&file, address, options ? options : &(sley_socket_options){0});
    if (fd < 0)
        return fd;
    int status = new_listener(out, fd);
    if (status == 0) {
        (*out)->file = file;
        return 0;
    }
    sley__socket_file_remove(&file);
    sley__fd_close(fd);
    return status;
}

int sley_listener_from_fd(sley_listener **out, int fd)
{
    if (!out)
        return sley__adopt_refuse(__func__, fd, -EINVAL, "it has nowhere to store the listener");
    *out = NULL;
    int status = sley__adopt_check_socket(__func__, fd, true);
    sley_listener *l = NULL;
    if (status == 0)
        status = new_listener(&l, fd);
    if (status != 0)
        return status;
    l->shared = true;
    l->blocking = sley__fd_is_standard(fd);
    if (l->blocking) {
        l->fd = sley__fd_duplicate(fd);
    } else {
        sley__fd_take_over(fd);
        sley__fd_stop_blocking(fd);
    }
    if (l->fd < 0) {
        status = l->fd;
        free(l);
        return status;
    }
    *out = l;
    return 0;
}

int sley_listener_addr(const sley_listener *l, sley_addr *out)
{
    if (!l || !out)
        return l ? -EINVAL : -EBADF;
    return sley__endpoint_local_addr(l->fd, out);
}

int sley_listener_fd(const sley_listener *l) { return l ? l->fd : -EBADF; }

void sley_listener_close(sley_listener *l)
{
    if (l)
        sley__binding_close(&l->binding);
}
