/* TCP: listening, connecting and serving. Connections have TCP_NODELAY and keepalive on.
 *
 * A listener binds to a loop as a stream does. */
#ifndef SLEY_TCP_H
#define SLEY_TCP_H

#include <sley/socket.h>
#include <sley/stream.h>

SLEY_BEGIN_DECLS

/** A socket that accepts connections. */
typedef struct sley_listener sley_listener;

/**
 * Listens on a literal `address`, as sley_addr_parse() reads it. Port 0 picks a free one.
 * For "unix:PATH" it replaces a socket file that nothing is bound to, and never any other file.
 *
 * Returns: 0; or a negative errno such as -EADDRINUSE, with `*out` NULL. -EINVAL is logged.
 * Thread:  any.
 */
SLEY_API int sley_listen(sley_listener **out, const char *address,
                         const sley_socket_options *options);

/**
 * Takes over `fd`, a listening stream socket such as a service manager hands down. Other processes
 * may share it, so closing the listener does not stop them. `fd` becomes non-blocking and
 * close-on-exec, except that descriptors 0 to 2 keep their flags and stay open.
 *
 * Returns: 0. Otherwise a negative errno, with `*out` NULL and `fd` still the caller's: -ENOTSOCK,
 *          -EPROTOTYPE for a socket of another type, or -EINVAL if it is not listening.
 * Thread:  any.
 */
SLEY_API int sley_listener_from_fd(sley_listener **out, int fd);

/**
 * Stores the address that `l` is bound to.
 *
 * Returns: 0, or a negative errno.
 * Thread:  any.
 */
SLEY_API int sley_listener_addr(const sley_listener *l, sley_addr *out);

/**
 * Returns: the descriptor, for setting socket options. Do not accept on it or close it.
 * Thread:  any.
 */
SLEY_API int sley_listener_fd(const sley_listener *l);

/**
 * Closes and frees the listener. Its port is free on return, and its accepts yield -EBADF.
 * A socket file that sley_listen() made is removed. NULL is ignored.
 *
 * Thread:  any. From another than its own, an abstract Unix name is free once its loop has run.
 */
SLEY_API void sley_listener_close(sley_listener *l);

/**
 * Takes the next connection. Clients stay in the kernel's queue until an accept waits.
 *
 * Yields:  0, with the stream in `*out`. Otherwise a negative errno, with `*out` NULL; after
 *          -EMFILE, -ENFILE or -ENOMEM the client is still queued.
 * Cancel:  yields -ECANCELED and takes no connection.
 * Thread:  the listener's.
 * Borrows: `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_accept(sley_listener *l, sley_stream **out);

/**
 * Connects to `address`, as sley_resolve() reads it. A name's addresses are raced (RFC 8305): each
 * has 250 ms before the next joins in, IPv6 and IPv4 take turns, and the first to connect wins.
 *
 * Yields:  0, with the stream in `*out`. Otherwise a negative errno such as -ECONNREFUSED or
 *          -SLEY_ENONAME, with `*out` NULL. -EINVAL is logged.
 * Cancel:  yields -ECANCELED and leaves nothing open.
 * Thread:  any.
 * Borrows: `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_connect(sley_stream **out, const char *address,
                                        const sley_socket_options *options);

/** Serves one connection, as a task. sley closes `s`, if the function has not. */
typedef ssize_t sley_serve_fn(sley_stream *s, void *arg);

/** For sley_serve() and sley_serve_ops(). */
typedef struct sley_serve_options {
    /** Where connections run. NULL: where the op does. On a pool, each goes to the worker that has
     * the fewest started ops. */
    sley_executor *executor;
    /** Accepting pauses while this many are open. 0: no limit. */
    size_t max_connections;
    /** How long open connections may go on once serving is cancelled. If it is above 0, closed ones
     * stop waiting for their peers at that time too, or 100 ms after their close if that is later.
     */
    sley_ns grace;
    /** For each connection, as sley_stream_set_linger() takes it. */
    sley_ns linger;
    uint64_t reserved[3];
} sley_serve_options;

/**
 * Accepts until it is cancelled or `l` is closed, and ends after its connections have.
 *
 * Each connection is a task in a scope of its own, and is closed when that scope ends. If `fn`
 * fails, what it wrote is sent and the connection is then reset, so that it does not look complete.
 * Short of descriptors, memory or a stack, it logs once, goes on serving, and tries again every
 * 100 ms. New clients wait meanwhile, and none is turned away.
 *
 * Yields:  0 if `l` was closed; otherwise the error that stopped it accepting.
 * Cancel:  stops accepting, cancels the connections after `grace`, and yields -ECANCELED.
 * Thread:  the listener's.
 * Borrows: `arg` and the executor until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_serve(sley_listener *l, sley_serve_fn *fn, void *arg,
                                      const sley_serve_options *options);

/**
 * Makes the op that serves one connection. It is a callback, so it cannot await. It runs on the
 * connection's thread and in the connection's scope.
 *
 * Returns: the op. NULL means that there is no memory, and the function is called again later.
 */
typedef sley_op *sley_serve_op_fn(sley_stream *s, void *arg);

/**
 * As sley_serve(), but each connection runs the op that `make` gives, and so needs no stack.
 *
 * `s` is closed once that op has ended, and all that was started in its scope, such as a chain of
 * sley_then() handlers. It is reset if the op fails. sley_finally() frees a connection's state.
 *
 * Yields:  0 if `l` was closed; otherwise the error that stopped it accepting.
 * Cancel:  stops accepting, cancels the connections after `grace`, and yields -ECANCELED.
 * Thread:  the listener's.
 * Borrows: `arg` and the executor until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_serve_ops(sley_listener *l, sley_serve_op_fn *make, void *arg,
                                          const sley_serve_options *options);

/**
 * Waits until the innermost server around it is cancelled, which begins the grace. Race it with the
 * wait for a client's next request, so that an idle client does not hold up a shutdown.
 *
 * It finds the server as sley_context() finds a value. Outside any server only a cancel ends it.
 *
 * Yields:  0, at once if the grace has begun.
 * Cancel:  yields -ECANCELED.
 * Thread:  any.
 */
SLEY_API SLEY_USE sley_op *sley_draining(void);

/**
 * Returns: whether sley_draining() would end at once. It also works inside sley_blocking().
 * Thread:  any.
 */
SLEY_API bool sley_is_draining(void);

SLEY_END_DECLS

#endif
