/* Listens, and accepts a connection only for an op that is there to take it. */
#include "io/net/listener.h"

#include "base/options.h"
#include "core/op/op_info.h"
#include "io/net/endpoint.h"
#include "io/transport/adopt.h"
#include "io/transport/connection.h"
#include "platform/io/pipe.h"
#include "platform/io/socket.h"

#include <sley/library.h>

#include <limits.h>
#include <stdlib.h>

typedef struct acceptor {
    sley__bound_op wait;
    sley_stream **out;
} acceptor;

/* ---- Accepting ---- */

static void note_client(sley__pollable *pollable)
{
    ((sley_listener *)pollable)->told_of_client = true;
}

/* Linux makes and frees a socket in an accept that finds no client, which costs far more than a
 * poll. So a listener whose queue is probably empty is polled first. */
static int accept_descriptor(sley_listener *l, sley_addr *peer)
{
    int listening = l->pollable.fd;
    if ((l->blocking || (l->caught_up && !l->told_of_client)) && !sley__fd_readable(listening))
        return -EAGAIN;
    l->caught_up = l->told_of_client;
    l->told_of_client = false;
    for (;;) {
        int fd = sley__socket_accept(listening, peer);
        if (!sley__out_of_descriptors(fd))
            return fd;
        /* Linux reports the lack of descriptors even when no client is waiting. */
        if (!sley__fd_readable(listening))
            return -EAGAIN;
        if (!sley__linger_shed())
            return fd;
    }
}

static int take_client(sley__pollable *pollable, sley__bound_op *wait)
{
    sley_listener *l = (sley_listener *)pollable;
    void *memory = sley__connection_alloc(l->family);
    if (!memory)
        return -ENOMEM;
    sley_addr peer = {0};
    int fd = accept_descriptor(l, &peer);
    if (fd < 0) {
        sley__connection_free(memory, l->family);
        return sley__binding_closed(&pollable->binding) ? -EBADF : fd;
    }
    if (l->shared && sley__family_is_ip(l->family))
        (void)sley__tcp_tune(fd);
    *((acceptor *)wait)->out = sley__connection_init(memory, fd, &peer);
    return 0;
}

static void describe(const sley_op *op, sley__op_info *out)
{
    sley__describe_socket(out, sley__pollable_of(&((const acceptor *)op)->wait)->fd);
}

sley_op *sley_accept(sley_listener *l, sley_stream **out)
{
    static const sley__op_class cls = {SLEY__POLLABLE_WAIT("accept"), .describe = describe};
    if (out)
        *out = NULL;
    if (!l || !out)
        return sley__op_ready(l ? -EINVAL : -EBADF);
    acceptor *a = sley__bound_op_new(&cls, sizeof *a, &l->pollable.binding);
    if (!a)
        return NULL;
    a->out = out;
    return &a->wait.op;
}

/* ---- Opening and closing ---- */

static void close_listener(sley__binding *binding, sley_loop *loop)
{
    sley__socket_file_remove(&((sley_listener *)binding)->file);
    sley__pollable_close(binding, loop);
}

/* Frees the port at once, though the descriptor is closed later on the listener's own thread. */
static void stop_listening(sley__binding *binding)
{
    sley_listener *l = (sley_listener *)binding;
    sley__socket_file_remove(&l->file);
    if (!l->shared)
        (void)sley__socket_shutdown(l->pollable.fd, SHUT_RD);
}

static int listen_at(int fd, sley__socket_file *file, const sley_addr *addr,
                     const sley_socket_options *options)
{
    int backlog = options->backlog != 0 ? options->backlog : INT_MAX;
    bool is_unix = addr->storage.ss_family == AF_UNIX;
    if (is_unix && options->reuse_port) {
        sley_log("Unix sockets cannot share an address: leave reuse_port off");
        return -EINVAL;
    }
    int status = is_unix ? sley__unix_bind(file, fd, addr)
                         : sley__socket_bind(fd, addr, SLEY__BIND_TO_LISTEN, options->reuse_port);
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
    int fd = status < 0 ? status : sley__endpoint_open(&addr, SOCK_STREAM, options);
    if (fd < 0)
        return fd;
    status = sley__endpoint_set_up(fd, &addr, options);
    if (status == 0)
        status = listen_at(fd, file, &addr, options);
    if (status == 0)
        return fd;
    sley__socket_file_remove(file);
    sley__fd_close(fd);
    return status;
}

static int new_listener(sley_listener **out, int fd)
{
    static const sley__pollable_class cls = {
        .binding = {.noun = "listener",
                    .close = close_listener,
                    .begin_remote_close = stop_listening,
                    .evict = sley__pollable_evict,
                    .free = sley__pollable_free},
        .take = take_client,
        .woken = note_client,
        .is_socket = true,
    };
    sley_addr local;
    int status = sley__socket_local_addr(fd, &local);
    if (status < 0)
        return status;
    sley_listener *l = *out = malloc(sizeof *l);
    if (!l)
        return -ENOMEM;
    *l = (sley_listener){.family = local.storage.ss_family};
    sley__pollable_init(&l->pollable, &cls, fd);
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
        l->pollable.fd = sley__fd_duplicate(fd);
    } else {
        sley__fd_take_over(fd);
        sley__fd_stop_blocking(fd);
    }
    if (l->pollable.fd < 0) {
        status = l->pollable.fd;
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
    return sley__endpoint_local_addr(l->pollable.fd, out);
}

int sley_listener_fd(const sley_listener *l) { return l ? l->pollable.fd : -EBADF; }

void sley_listener_close(sley_listener *l)
{
    if (l)
        sley__binding_close(&l->pollable.binding);
}
