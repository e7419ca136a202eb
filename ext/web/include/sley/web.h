/* A web server, whose handlers are straight-line code. docs/web.md is its manual. Beside this
 * header are web_files.h, websocket.h, and web_browser.h for cookies, forms, redirects and events.
 *
 * A request belongs to its handler's thread: on another, its ops yield -EXDEV. The request, and all
 * text and memory that it gives out, are valid until the handler and what it started have ended. */
#ifndef SLEY_WEB_H
#define SLEY_WEB_H

#include <sley/sley.h>
#include <sley/tls.h>

SLEY_BEGIN_DECLS

/* ---- Serving ---- */

/** One request, and the response to it. */
typedef struct sley_web_request sley_web_request;

/**
 * Answers one request, in a task and in a scope of its own. It is cancelled if its client goes
 * before the response is whole.
 *
 * Returns: zero or more, which ends a streamed response; or a negative errno. If the handler has
 *          not responded, sley answers with sley_web_status(). If it fails or is cancelled in the
 *          middle of a streamed response, the client sees a reset.
 */
typedef ssize_t sley_web_handler(sley_web_request *req, void *arg);

/** For sley_web_serve(). SIZE_MAX and SLEY_FOREVER lift a limit. */
typedef struct sley_web_options {
    /** Where connections run, as for sley_serve(). */
    sley_executor *executor;
    /** From sley_tls_server_create(), with sley_web_alpn() as its `alpn`. NULL: plain HTTP. */
    sley_tls *tls;
    /** Accepting pauses while this many are open. 0: no limit. */
    size_t max_connections;
    /** How long requests may go on once serving is cancelled. Idle connections close at once. */
    sley_ns grace;
    /** The bytes of a request's line and headers: 16 KiB by default, and 1 MiB at most. A larger
     * head, or one with over 100 headers, gets 431; a larger first line gets 414. */
    size_t max_head;
    /** The bytes of a request's body: 1 MiB by default. See sley_web_set_max_body(). */
    size_t max_body;
    /** From the first byte of a head to its last: 10 s by default. Then the client gets 408. */
    sley_ns head_timeout;
    /** How long reads may wait, in all, for each 64 KiB of a body: 30 s by default. */
    sley_ns body_timeout;
    /** How long a client may take to make room for each 256 KiB of a response: 30 s by default.
     * Then it is reset. */
    sley_ns send_timeout;
    /** How long a connection stays open with no request: 60 s by default. */
    sley_ns idle_timeout;
    /** The requests that may be open at once on an HTTP/2 connection: 100 by default. */
    size_t max_streams;
    uint64_t reserved[8];
} sley_web_options;

/**
 * Accepts connections as sley_serve() does, and calls `handler` for each request on them.
 * To serve routes, pass sley_web_dispatch and a router.
 *
 * Yields:  0 if `l` was closed; -EINVAL, logged, for a bad option or no handler; otherwise the
 *          error that stopped it accepting.
 * Cancel:  stops accepting, closes idle connections, cancels the handlers that are left after
 *          `grace`, and yields -ECANCELED.
 * Thread:  the listener's.
 * Borrows: `l` until the op starts; `arg`, the executor and `tls` until it ends.
 */
SLEY_API SLEY_USE sley_op *sley_web_serve(sley_listener *l, sley_web_handler *handler, void *arg,
                                          const sley_web_options *options);

/**
 * Returns: the protocols that this build speaks, for `alpn` in sley_tls_options.
 * Thread:  any.
 */
SLEY_API const char *const *sley_web_alpn(void);

/* ---- Routes. Set a router up first; any number of threads may then dispatch on it. ---- */

/** Chooses a handler by a request's method and path. */
typedef struct sley_web_router sley_web_router;

/**
 * Makes a router with no routes.
 *
 * Returns: 0; or -ENOMEM, with `*out` NULL.
 */
SLEY_API int sley_web_router_create(sley_web_router **out);

/** Frees a router that no server uses. NULL is ignored. */
SLEY_API void sley_web_router_destroy(sley_web_router *router);

/**
 * Adds a route. `pattern` is a method, a space and a path, as in "GET /users/{id}", or a path alone
 * for every method. A GET route also answers HEAD. A segment `{name}` matches any one segment that
 * is not empty, and a last segment `{name...}` matches the rest of the path, which may be empty.
 *
 * The order of routes does not matter. From left to right, a literal segment is preferred to
 * `{name}`, and that to `{name...}`.
 *
 * Returns: 0. Otherwise, logged: -EINVAL for a bad pattern, or one with over 32 segments; -EEXIST
 *          if an earlier route matches the same requests; or -ENOMEM. The router remembers a
 *          failure, and then refuses to serve.
 * Borrows: `arg` while the router serves.
 */
SLEY_API int sley_web_route(sley_web_router *router, const char *pattern, sley_web_handler *handler,
                            void *arg);

/**
 * Puts `wrapper` around every request for `path` or for what lies below it, 404s and 405s included.
 * "/admin" covers "/admin" and "/admin/users", and "/" covers all. The wrapper either responds
 * itself, or awaits sley_web_next(). Wrappers run in the order in which they were added.
 *
 * Returns: as sley_web_route(). `path` is literal, and has no method.
 * Borrows: `arg` while the router serves.
 */
SLEY_API int sley_web_wrap(sley_web_router *router, const char *path, sley_web_handler *wrapper,
                           void *arg);

/**
 * The handler whose `arg` is a router. It calls the wrappers and the route that match. With no
 * route it answers 404, or 405 and an Allow header if the path has routes for other methods.
 *
 * Returns: what they return.
 */
SLEY_API ssize_t sley_web_dispatch(sley_web_request *req, void *router);

/**
 * For a wrapper: runs the later wrappers and the route's handler, as a task in a scope. It can be
 * put inside sley_timeout() or sley_with().
 *
 * Yields:  what they return; -EINVAL, logged, outside a wrapper.
 * Cancel:  cancels them.
 * Thread:  the request's.
 */
SLEY_API SLEY_USE sley_op *sley_web_next(sley_web_request *req);

/** Returns: the decoded text that `{name}` or `{name...}` matched in the route, or NULL. */
SLEY_API const char *sley_web_param(sley_web_request *req, const char *name);

/* ---- The request's head ---- */

/** Returns: the method, such as "GET". */
SLEY_API const char *sley_web_method(const sley_web_request *req);

/** Returns: the decoded path, without the query. It begins with "/", except in "OPTIONS *". A path
 *          with a bad escape, a zero byte, or a segment "." or ".." gets 400 and no handler. */
SLEY_API const char *sley_web_path(const sley_web_request *req);

/** Return the path, and what follows its "?" or else "", as the client sent them. */
SLEY_API const char *sley_web_raw_path(const sley_web_request *req);
SLEY_API const char *sley_web_raw_query(const sley_web_request *req);

/** Returns: the decoded value of the query's first `name`, with "+" as a space; "" if it has no
 *          value. NULL if there is none, if it holds a zero byte, or if there is no memory. */
SLEY_API const char *sley_web_query(sley_web_request *req, const char *name);

/** Returns: the host that the client asked for, with its port if it gave one; or "". */
SLEY_API const char *sley_web_host(const sley_web_request *req);

/** Returns: 10 for HTTP/1.0, 11 for HTTP/1.1, or 20 for HTTP/2. */
SLEY_API int sley_web_version(const sley_web_request *req);

/** Returns: the value of the first header called `name`, in any letter case; or NULL. */
SLEY_API const char *sley_web_header(const sley_web_request *req, const char *name);

/**
 * Lists the headers in their order, repeated ones included. Count `index` up from 0.
 *
 * Returns: that header's value, with its name in `*name`; or NULL after the last.
 */
SLEY_API const char *sley_web_header_at(const sley_web_request *req, size_t index,
                                        const char **name);

/** Returns: the connection, for sley_stream_peer_addr() or sley_tls_get_info(). */
SLEY_API const sley_stream *sley_web_stream(const sley_web_request *req);

/** Returns: `size` bytes, aligned for any standard type, that are freed with the request; or NULL.
 */
SLEY_API void *sley_web_alloc(sley_web_request *req, size_t size);

/* ---- The request's body. The first read sends "100 Continue" to a client that waits for it. Up to
 * 64 KiB that the handler leaves unread are skipped; with more, the connection closes. ---- */

/**
 * Reads up to `cap` bytes of the body. The client can send only as fast as the handler reads.
 *
 * Yields:  the count; 0 at the end of the body; -EINVAL if `cap` is 0; -EBUSY during another read.
 *          Or the body's failure, which a handler can simply return to have it answered: -EMSGSIZE
 *          (413) past `max_body`, -ETIMEDOUT (408), -EPROTO (400) if it is malformed or cut short,
 *          or the connection's error.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Thread:  the request's.
 * Borrows: `buf` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_web_read(sley_web_request *req, void *buf, size_t cap);

/**
 * Reads all that is left of the body into the request's memory, and points `*body` at it. A zero
 * byte follows it, so text can be used as a string, but the client may have sent zero bytes too.
 * A second call gives the same again.
 *
 * Yields:  its size; otherwise -ENOMEM or a failure of sley_web_read(), with `*body` NULL.
 * Cancel:  yields -ECANCELED. What had arrived is kept for the next read of either kind.
 * Thread:  the request's.
 * Borrows: `body` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_web_read_body(sley_web_request *req, const char **body);

/** Replaces `max_body` for this request, as an upload needs. Call it before the first read. */
SLEY_API void sley_web_set_max_body(sley_web_request *req, uint64_t most);

/* ---- The response. sley writes Date and the headers that frame the body. It leaves the body out
 * for HEAD, 204, 205 and 304. ---- */

/**
 * Sets a header of the response, in place of any of that name. Both strings are copied.
 * "Connection: close" closes an HTTP/1.1 connection after the response.
 *
 * Returns: 0; -ENOMEM; or, logged and with nothing set: -EALREADY once the response has begun;
 *          -EMSGSIZE past 100 headers or 64 KiB of them; -EINVAL if `name` is no token, if `value`
 *          has a control character other than a tab, or for a header that is sley's to write
 *          (Content-Length, Transfer-Encoding, Date, Keep-Alive, or another Connection).
 */
SLEY_API int sley_web_set_header(sley_web_request *req, const char *name, const char *value);

/** As sley_web_set_header(), but keeps earlier headers of that name. */
SLEY_API int sley_web_add_header(sley_web_request *req, const char *name, const char *value);

/**
 * Sends a whole response. `type` is its Content-Type, or NULL for none.
 *
 * Yields:  0; -ETIMEDOUT after `send_timeout`; the connection's error; or, logged, -EALREADY if a
 *          response has begun, and -EINVAL for a bad `type` or a `status` outside 200 to 599.
 * Cancel:  yields -ECANCELED if it has sent nothing. If it has sent only a part, it yields
 *          -ECONNABORTED and the client sees a reset.
 * Thread:  the request's.
 * Borrows: `type` and `body` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_web_respond(sley_web_request *req, int status, const char *type,
                                            const void *body, size_t size);

/** sley_web_respond() with a string, as plain UTF-8 text. NULL stands for the status in words. */
SLEY_API SLEY_USE sley_op *sley_web_text(sley_web_request *req, int status, const char *text);

/** sley_web_respond() with the text that printf() would give. It is formatted in this call. */
SLEY_API SLEY_USE sley_op *sley_web_respondf(sley_web_request *req, int status, const char *type,
                                             const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/** The `size` of a streamed body that is not known beforehand. */
#define SLEY_WEB_UNKNOWN_SIZE UINT64_MAX

/**
 * Sends the head of a streamed response, whose body ends when the handler returns. A body that
 * falls short of `size` is a failure.
 *
 * Yields:  as sley_web_respond().
 * Cancel:  yields -ECANCELED and sends nothing.
 * Thread:  the request's.
 * Borrows: `type` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_web_begin(sley_web_request *req, int status, const char *type,
                                          uint64_t size);

/**
 * Sends a piece of a streamed body, and waits while the client is behind. Pieces go out in the
 * order in which they start, and never interleave.
 *
 * Yields:  `size`; -ETIMEDOUT after `send_timeout`; the connection's error; -EPIPE if the response
 *          has no body, as for HEAD, so that an endless handler stops; or, logged, -EINVAL before
 *          sley_web_begin() and -EMSGSIZE past the size that was given there.
 * Cancel:  as sley_web_respond(). Up to 256 KiB are sent whole or not at all.
 * Thread:  the request's.
 * Borrows: `data` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_web_write(sley_web_request *req, const void *data, size_t size);

/** sley_web_write() of the text that printf() would give. It is formatted in this call. */
SLEY_API SLEY_USE sley_op *sley_web_printf(sley_web_request *req, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/**
 * As sley_web_write(), for the input of `from`, up to `most` bytes. Where the response's size is
 * known, plain HTTP/1.1 moves them as sley_copy() does, inside the kernel. The wait for `from` then
 * counts against `send_timeout` too.
 *
 * Yields:  the count, which is less than `most` only if the input has ended; the error of `from`;
 *          or a failure of sley_web_write().
 * Cancel:  yields -ECANCELED. Each byte has then been sent, or can be read from `from`.
 * Thread:  that of the request and of `from`.
 */
SLEY_API SLEY_USE sley_op *sley_web_copy(sley_web_request *req, sley_stream *from, uint64_t most);

/**
 * Answers "101 Switching Protocols" with the headers that are set, and lends the connection to the
 * handler, which is no longer cancelled when the client goes. Unless the handler closes it, sley
 * does once the handler has returned, with a reset if that failed.
 *
 * Yields:  0, with the stream in `*out`. Otherwise, with `*out` NULL: -EPROTO unless this is an
 *          HTTP/1.1 request with no unread body that asks to upgrade to `protocol`; or a failure of
 *          sley_web_begin().
 * Cancel:  yields -ECANCELED and sends nothing.
 * Thread:  the request's.
 * Borrows: `protocol` and `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_web_upgrade(sley_web_request *req, const char *protocol,
                                            sley_stream **out);

/** Returns: whether a response has begun. */
SLEY_API bool sley_web_responded(const sley_web_request *req);

/** Returns: the response's status. Before there is one, it is what sley would answer for the
 *          handler: 400, 408, 413 or 415 after such a failure of the body, and otherwise 500. In a
 *          cancelled task, which answers nothing, it is 499, as in nginx's log. */
SLEY_API int sley_web_status(const sley_web_request *req);

SLEY_END_DECLS

#endif
