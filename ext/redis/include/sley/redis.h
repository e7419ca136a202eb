/* A Redis client: commands from many tasks, pipelined on one connection that it keeps up.
 *
 * Any thread may use a client. Each loop that runs an op on it gets connections of its own, which
 * it makes then, and which are work of that loop's root scope and of no other. So the order of
 * commands holds within a loop, and each loop has its own subscriptions. A session serves only the
 * loop that first uses it, until that loop closes: from another thread its ops yield -EXDEV. */
#ifndef SLEY_REDIS_H
#define SLEY_REDIS_H

#include <sley/sley.h>

SLEY_BEGIN_DECLS

/** A client of one server, shared by any tasks and threads. */
typedef struct sley_redis sley_redis;

/** Room for the words that say why something failed. */
enum { SLEY_REDIS_WHY = 256 };

/* ---- The client ---- */

/** Describes a connect to `address`, with the contract of sley_connect(). An op that fails may say
 * why in `why`, which is empty, has SLEY_REDIS_WHY bytes and lasts as long as the op. */
typedef sley_op *sley_redis_connect_fn(sley_stream **out, const char *address, char *why,
                                       void *arg);

/** News of a connection, for the `status` callback. */
typedef struct sley_redis_status {
    /** 0: connected and logged in. Otherwise why the connection was lost, or an attempt failed. */
    int error;
    /** The same in words. */
    const char *why;
    /** After an error, the time until the next attempt; SLEY_FOREVER if there is none. */
    sley_ns retry_after;
    /** It is about the connection for subscriptions, not that for commands. */
    bool subscriber;
} sley_redis_status;

/** It is called on the connection's thread, perhaps on several at once, and must not await. */
typedef void sley_redis_status_fn(const sley_redis_status *status, void *arg);

/** How a client connects, and what it puts up with. */
typedef struct sley_redis_options {
    /** For AUTH, which is sent if there is a password. */
    const char *user, *password;
    /** For SELECT. */
    int database;
    /** For one user: it allows WATCH and WAIT, and once connected it never connects again. */
    bool session;
    /** Makes each connection, in place of sley_connect(). */
    sley_redis_connect_fn *connect;
    /** Optional: hears whenever a connection is made, lost or refused. */
    sley_redis_status_fn *status;
    /** For `connect` and `status`. */
    void *arg;
    /** For one attempt to connect and log in, and for unblocking a command; 2 s by default. */
    sley_ns connect_timeout;
    /** Commands wait for a connection while an outage is younger than this; 2 s by default. */
    sley_ns patience;
    /** A connection is dropped if it owes a reply and is silent this long; 30 s by default. */
    sley_ns reply_timeout;
    /** The most memory that one reply may take; 64 MiB by default, and 1 GiB at most. */
    size_t max_reply;
    /** Messages wait for sley_redis_receive() in about this much memory; 4 MiB by default. */
    size_t max_backlog;
    uint64_t reserved[4];
} sley_redis_options;

/**
 * Makes a client of the server at `address`, as sley_connect() reads it. Strings are copied.
 *
 * Returns: 0; -ENOMEM; or -EINVAL, logged. On failure `*out` is NULL.
 * Thread:  any.
 * Borrows: `options->arg` until the client is destroyed.
 */
SLEY_API int sley_redis_create(sley_redis **out, const char *address,
                               const sley_redis_options *options);

/**
 * Closes the connections and frees the client, without waiting. NULL is ignored. Commands that were
 * sent yield -ECONNABORTED, and other ops -EBADF. Its hooks are not called again.
 *
 * Thread:  any. It is posted to the other loops that use the client.
 */
SLEY_API void sley_redis_destroy(sley_redis *r);

/* ---- Replies ---- */

/** The types of value in a reply. */
typedef enum sley_redis_type {
    SLEY_REDIS_NIL,
    SLEY_REDIS_INTEGER,
    SLEY_REDIS_STRING,
    SLEY_REDIS_STATUS,
    SLEY_REDIS_ERROR, /**< Only inside an array. */
    SLEY_REDIS_ARRAY,
} sley_redis_type;

/** The members that its type does not use are zero. */
typedef struct sley_redis_value {
    /** Tells which of the members below hold the value. */
    sley_redis_type type;
    /** An integer. */
    int64_t integer;
    /** A string, status or error: `size` bytes, and then a zero. */
    const char *text;
    /** Of `text`. */
    size_t size;
    /** An array. */
    const struct sley_redis_value *elements;
    /** Of `elements`. */
    size_t count;
} sley_redis_value;

/** An op's constructor empties it. After a failure it owns nothing. */
typedef struct sley_redis_reply {
    /** What the server answered. */
    sley_redis_value value;
    /** False: the command was never sent. True after a failure: it may have taken effect. */
    bool sent;
    /** Why an op that started has failed, such as the server's error. */
    char why[SLEY_REDIS_WHY];
} sley_redis_reply;

/** Frees what the value owns, and makes it nil. NULL is ignored.
 *
 * Thread:  any. */
SLEY_API void sley_redis_reply_clear(sley_redis_reply *reply);

/* ---- Commands ---- */

/**
 * Describes one command: its name and arguments, `n` in all. Each is copied, and sent as it is,
 * whatever bytes it holds. With NULL `sizes` they are C strings. `reply` may be NULL. Commands are
 * sent in the order they start, and never twice.
 *
 * A command that blocks (BLPOP, XREAD with BLOCK...) gets a connection of its own, and so do SCRIPT
 * KILL and FUNCTION KILL. SUBSCRIBE, PSUBSCRIBE and their opposites go to the one that feeds
 * sley_redis_receive(). Those that would change the connection under its other users (MULTI,
 * SELECT, MONITOR...) are refused.
 *
 * Yields:  0, with the value in `*reply`; or -EREMOTEIO for an error from the server.
 *          Never sent: -ENOTCONN or -EACCES if there is no connection or no login; -EINVAL or
 *          -E2BIG (over 1 GiB), logged; -EBADF; -EXDEV; -ENOMEM.
 *          Outcome unknown: -ECONNRESET if the connection was lost; -EPROTO, -EMSGSIZE or -ENOBUFS
 *          if the reply is malformed, too large or finds no memory; -ECONNABORTED.
 * Cancel:  yields -ECANCELED if it was never sent, and otherwise -EINPROGRESS: it may still take
 *          effect. A blocking command is first unblocked, and yields 0 if it had taken something,
 *          -ECANCELED if not, and -EINPROGRESS only if the server does not tell in time.
 * Thread:  any.
 * Borrows: `reply` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_redis_command_n(sley_redis *r, sley_redis_reply *reply,
                                                const char *const args[], const size_t sizes[],
                                                size_t n);

/** One command of a transaction, as sley_redis_command_n() takes it. */
typedef struct sley_redis_args {
    const char *const *args; /**< Its name, and then its arguments. */
    const size_t *sizes;     /**< Of each; NULL if they are all C strings. */
    size_t count;            /**< Of `args`. */
} sley_redis_args;

/**
 * Describes MULTI, `n` commands and EXEC, with no other command between them. It is sent whole or
 * not at all.
 *
 * Yields:  0, with an array of their replies, errors included; -EREMOTEIO if the server would not
 *          queue one, and so ran none; -EAGAIN if a watched key had changed; -EPROTO if it refused
 *          MULTI itself, and so may have run them one by one. Otherwise, and for the rest of its
 *          contract, see sley_redis_command_n().
 */
SLEY_API SLEY_USE sley_op *sley_redis_transaction_n(sley_redis *r, sley_redis_reply *reply,
                                                    const sley_redis_args commands[], size_t n);

/* The same for C strings. In C++, SLEY_REDIS_ARGS lasts for one expression.
 *
 *     sley_redis_command(r, &reply, "SET", key, value)
 *     sley_redis_transaction(r, &reply, SLEY_REDIS_ARGS("INCR", a), SLEY_REDIS_ARGS("DECR", b)) */
#ifdef __cplusplus
extern "C++" template <class T, size_t n> const T *sley_redis_array_(const T (&array)[n])
{
    return array;
}
extern "C++" template <class T, size_t n> char (&sley_redis_count_(const T (&)[n]))[n];
#define SLEY_REDIS_ARRAY_(type, ...) ::sley_redis_array_<type>({__VA_ARGS__})
#define SLEY_REDIS_COUNT_(type, ...) sizeof(::sley_redis_count_<type>({__VA_ARGS__}))
#define SLEY_REDIS_ARGS(...) (sley_redis_args{SLEY_REDIS_STRINGS_(__VA_ARGS__)})
#else
#define SLEY_REDIS_ARRAY_(type, ...) ((type[]){__VA_ARGS__})
#define SLEY_REDIS_COUNT_(type, ...) (sizeof((type[]){__VA_ARGS__}) / sizeof(type))
/** One command of a transaction, from C strings. */
#define SLEY_REDIS_ARGS(...) ((sley_redis_args){SLEY_REDIS_STRINGS_(__VA_ARGS__)})
#endif
#define SLEY_REDIS_STRINGS_(...) \
    SLEY_REDIS_ARRAY_(const char *, __VA_ARGS__), NULL, SLEY_REDIS_COUNT_(const char *, __VA_ARGS__)
/** As sley_redis_command_n(), with C strings as arguments. */
#define sley_redis_command(r, reply, ...) \
    sley_redis_command_n(r, reply, SLEY_REDIS_STRINGS_(__VA_ARGS__))
/** As sley_redis_transaction_n(), with each command as SLEY_REDIS_ARGS(). */
#define sley_redis_transaction(r, reply, ...)                                           \
    sley_redis_transaction_n(r, reply, SLEY_REDIS_ARRAY_(sley_redis_args, __VA_ARGS__), \
                             SLEY_REDIS_COUNT_(sley_redis_args, __VA_ARGS__))

/* ---- Messages ---- */

/** A message that was published to a subscription. */
typedef struct sley_redis_message {
    /** Strings, except that `pattern` is nil unless the message came through PSUBSCRIBE. */
    sley_redis_value channel, pattern, data;
} sley_redis_message;

/**
 * Takes the next message for this loop's subscriptions, which are renewed after a reconnect. Each
 * gap in the messages is reported once, in its place, and receiving then goes on.
 *
 * Yields:  0, with the message in `*out`. Otherwise `*out` is NULL, and it yields -ECONNRESET: the
 *          connection was lost; -ERESTART: the subscriptions hold again; -EACCES: except for
 *          some that are now forbidden; -ENOBUFS: messages were dropped; or, for good, -EBADF,
 *          -EXDEV or -EINVAL.
 * Cancel:  yields -ECANCELED and takes nothing.
 * Thread:  the one whose loop has subscribed.
 * Borrows: `out` until the op ends.
 */
SLEY_API SLEY_USE sley_op *sley_redis_receive(sley_redis *r, sley_redis_message **out);

/** NULL is ignored.
 *
 * Thread:  any. */
SLEY_API void sley_redis_message_free(sley_redis_message *message);

SLEY_END_DECLS

#endif
