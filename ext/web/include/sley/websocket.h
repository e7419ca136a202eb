/* WebSocket (RFC 6455), for servers and clients. docs/websocket.md is the manual.
 *
 * A connection belongs to the thread that opened it. From another, its ops yield -EXDEV: wrap them
 * in sley_on(). Whenever that thread's loop runs, the connection reads ahead, answers pings and
 * sends pings of its own. That counts as the loop's work. Ops for a NULL connection yield -EBADF.
 */
#ifndef SLEY_WEBSOCKET_H
#define SLEY_WEBSOCKET_H

#include <sley/web.h>

SLEY_BEGIN_DECLS

/** One end of a WebSocket connection. */
typedef struct sley_ws sley_ws;

/** What a message holds: UTF-8 text, or any bytes. */
typedef enum sley_ws_kind { SLEY_WS_TEXT = 1, SLEY_WS_BINARY = 2 } sley_ws_kind;

/** A whole message, from sley_ws_receive(). */
typedef struct sley_ws_message {
    /** Text has been checked to be UTF-8. */
    sley_ws_kind kind;
    /** Its bytes, and then a zero byte that `size` does not count. */
    const char *data;
    /** In bytes. It may be 0. */
    size_t size;
} sley_ws_message;

/** Why a connection was closed. Codes from 4000 to 4999 are for applications. */
enum {
    SLEY_WS_NORMAL = 1000,         /**< Its purpose is fulfilled. */
    SLEY_WS_GOING_AWAY = 1001,     /**< The server is stopping, or the page was left. */
    SLEY_WS_PROTOCOL_ERROR = 1002, /**< A frame broke the rules. */
    SLEY_WS_UNSUPPORTED = 1003,    /**< A message was of the wrong kind. */
    SLEY_WS_NO_CODE = 1005,        /**< The peer closed without a code. It is never sent. */
    SLEY_WS_ABNORMAL = 1006,       /**< The peer sent no close at all. It is never sent. */
    SLEY_WS_INVALID_DATA = 1007,   /**< Text was not UTF-8. */
    SLEY_WS_POLICY = 1008,         /**< The peer broke a rule of the application. */
    SLEY_WS_TOO_BIG = 1009,        /**< A message was over the limit. */
    SLEY_WS_INTERNAL_ERROR = 1011, /**< The sender has failed. */
};

/** The size of a `why`, which gets a failure in words, or "". */
enum { SLEY_WS_WHY = 256 };

/** For sley_ws_serve() and sley_ws_connect(). A time of SLEY_FOREVER means no limit, and a negative
 * one gives -EINVAL. Lists end with NULL. */
typedef struct sley_ws_options {
    /** Subprotocols, best first. A client offers them. A server takes the first of its own that the
     * client offers, or goes on without one. */
    const char *const *protocols;
    /** A server admits pages from these origins, such as "https://example.org", beside those from
     * the request's own `Host`. "*" admits every page. */
    const char *const *origins;
    /** A client adds these lines, such as "Authorization: Bearer 123", to its request. */
    const char *const *headers;
    /** A client's settings for "wss://". By default it trusts the system's authorities. */
    sley_tls *tls;
    /** The largest message that is received, in bytes. 16 MiB by default. */
    size_t max_message;
    /** For all of sley_ws_connect(). 30 s by default. */
    sley_ns connect_timeout;
    /** A peer that is silent for this long gets a ping. By default 30 s, or half of `idle_timeout`
     * if that is less. */
    sley_ns ping_interval;
    /** A peer that is silent for this long, and answers no ping, is dropped. By default 60 s, or
     * twice `ping_interval` if that is more. */
    sley_ns idle_timeout;
    /** From the first frame of a received message to its last byte. 60 s by default. */
    sley_ns message_timeout;
    /** How long a send may wait while the peer takes nothing. 30 s by default. */
    sley_ns send_timeout;
    /** How long the peer may take to answer a close. 5 s by default. */
    sley_ns close_timeout;
    uint64_t reserved[4];
} sley_ws_options;

/* ---- Opening ---- */

/** Serves one connection, as a task. It must not call sley_ws_close(). */
typedef ssize_t sley_ws_fn(sley_ws *ws, void *arg);

/**
 * Answers a WebSocket handshake, runs `fn` in a scope of its own, and closes the connection. A
 * handler awaits it in place of a response. Headers that it has set go out with the handshake.
 *
 * The close has code 1000, or 1011 if `fn` fails. When the server begins to drain, the connection
 * is closed with 1001 as soon as a receive has to wait, or after a second.
 *
 * A request that is no handshake is answered with 426, a bad one with 400, and one from a foreign
 * `Origin` with 403. `fn` is then not called.
 *
 * Yields:  what `fn` returns; 0 after a refusal; -EINVAL, logged; or why no answer could be sent.
 * Cancel:  cancels `fn`, and closes with 1001 without waiting for the peer.
 * Thread:  the request's.
 * Borrows: `arg` and the lists in `options` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_ws_serve(sley_web_request *request, sley_ws_fn *fn, void *arg,
                                         const sley_ws_options *options);

/**
 * Connects to `url`, such as "wss://example.org/chat?room=1". "http://" and "https://" will do as
 * well, and with no scheme it is "ws://". Spaces and other bytes that a request cannot hold are
 * percent-encoded, "USER:PASSWORD@" becomes basic authentication, and "#FRAGMENT" is dropped.
 * Redirects are not followed. `why` is NULL, or has room for SLEY_WS_WHY bytes.
 *
 * Yields:  0, with the connection in `*out`. Otherwise, with `*out` NULL: -EACCES if the server
 *          answers 401 or 403; -EPROTO for any other answer that is no handshake; -ETIMEDOUT;
 *          -EINVAL, logged if there is no `why`; or a failure of sley_tls_connect().
 * Cancel:  yields -ECANCELED and leaves nothing open.
 * Thread:  any.
 * Borrows: `out`, `url`, `why` and what `options` points to, until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_ws_connect(sley_ws **out, const char *url,
                                           const sley_ws_options *options, char *why);

/**
 * Returns: the subprotocol that was agreed on, or "". It lives as long as the connection.
 * Thread:  any.
 */
SLEY_API const char *sley_ws_protocol(const sley_ws *ws);

/* ---- Messages ---- */

/**
 * Takes the next whole message. Its bytes stay valid until the next receive starts, or the
 * connection is freed. Messages that arrived before a close or a failure are delivered first.
 *
 * Yields:  1, with the message in `*out`; 0 once the peer has closed, with the code that
 *          sley_ws_close_code() tells; -EBUSY, logged, while another receive waits. These mean that
 *          the connection is over: -ECONNRESET if it ended with no close; -EPROTO; -EILSEQ for text
 *          that is not UTF-8; -EMSGSIZE; -ETIMEDOUT; -ENOMEM; or the stream's error.
 * Cancel:  yields -ECANCELED and takes nothing, even if part of a message has arrived.
 * Thread:  the connection's.
 * Borrows: `ws` and `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_ws_receive(sley_ws *ws, sley_ws_message *out);

/**
 * Sends one message, whole or not at all. It is copied, and goes out when the tick ends. While
 * 60 KiB or more are unsent, the send waits. Messages go out in the order their sends start.
 *
 * Yields:  0; -EILSEQ, logged, for text that is not UTF-8; -EINVAL, logged; -ENOMEM; -EPIPE once
 *          this end has closed; or the error that ended the connection.
 * Cancel:  yields -ECANCELED and sends nothing, whatever the size.
 * Thread:  the connection's.
 * Borrows: `ws` and `data` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_ws_send(sley_ws *ws, sley_ws_kind kind, const void *data,
                                        size_t size);

/** As sley_ws_send(), for a string. */
SLEY_API SLEY_USE sley_op *sley_ws_send_text(sley_ws *ws, const char *text);

/**
 * As sley_ws_send(), unless that would have to wait. It suits a message for many clients, of which
 * a slow one must not hold up the others.
 *
 * Returns: 0; -EAGAIN, having sent nothing; or what sley_ws_send() would yield.
 * Thread:  the connection's.
 */
SLEY_API int sley_ws_try_send(sley_ws *ws, sley_ws_kind kind, const void *data, size_t size);

/* ---- Closing ---- */

/**
 * Sends a close behind the messages whose sends have started, and waits as sley_ws_ended() does.
 * Messages that the peer sends meanwhile can still be received. `reason` is UTF-8 or NULL, and is
 * cut to 123 bytes. If either end has closed already, the op only waits.
 *
 * Yields:  as sley_ws_ended(); -EINVAL, logged, for a code that may not be sent or a bad `reason`.
 * Cancel:  yields -ECANCELED; the closing goes on.
 * Thread:  the connection's.
 * Borrows: `ws` and `reason` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_ws_shutdown(sley_ws *ws, int code, const char *reason);

/**
 * Waits until the connection is over, and takes no message. A task that only sends can race it with
 * the wait for something to send. A close behind 64 KiB of unreceived messages is not seen.
 *
 * Yields:  0 if both ends have closed; otherwise an error that sley_ws_receive() lists.
 * Cancel:  yields -ECANCELED.
 * Thread:  the connection's.
 * Borrows: `ws` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_ws_ended(sley_ws *ws);

/**
 * Tells how the peer has closed. Unless `reason` is NULL, it gets the peer's words or "", which
 * live as long as the connection.
 *
 * Returns: the peer's code; SLEY_WS_NO_CODE; SLEY_WS_ABNORMAL if no close will come; 0 before then.
 * Thread:  the connection's.
 */
SLEY_API int sley_ws_close_code(const sley_ws *ws, const char **reason);

/**
 * Frees a connection from sley_ws_connect(), without blocking. NULL is ignored. Waiting ops yield
 * -EBADF. What was sent still goes out, and then a close if none has: with code 1000, or 1001 in a
 * cancelled task. The wait for the peer's answer counts as the loop's work.
 *
 * Thread:  the connection's, or any once its loop has closed. Otherwise it only logs a line.
 */
SLEY_API void sley_ws_close(sley_ws *ws);

SLEY_END_DECLS

#endif
