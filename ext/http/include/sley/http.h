/* An HTTP client, on libcurl. Each loop keeps its own connections for reuse, until it closes. */
#ifndef SLEY_HTTP_H
#define SLEY_HTTP_H

#include <sley/sley.h>

SLEY_BEGIN_DECLS

/** One header of a response. */
typedef struct sley_http_field {
    const char *name, *value; /**< As the server sent them. */
} sley_http_field;

/** What came back; after a failure, as much of it as did. */
typedef struct sley_http_response {
    int status;               /**< 0 if no final response began. */
    int version;              /**< 1 or 2. */
    char *url;                /**< Where the redirects led. NULL while `status` is 0. */
    sley_http_field *headers; /**< Of the final response, in order. */
    size_t header_count;      /**< Of `headers`. */
    /** Followed by a zero byte. NULL with a sink, and after a failure. */
    char *body;
    size_t body_size; /**< With a sink, how much it has taken. */
    /** False: the request was never sent. True after a failure: it may have taken effect. */
    bool sent;
    char why[256]; /**< A failure in words, or "". */
    uint64_t reserved[4];
} sley_http_response;

/** Gives the next part of a request's body, at most `cap` bytes. It runs in a task of its own and
 * may await; that is cancelled if the request ends first.
 *
 * Returns: the count; 0 at the end; or a negative errno, which fails the request. */
typedef ssize_t sley_http_source_fn(void *buf, size_t cap, void *arg);

/** Takes all of the next part of a response's body, which is never empty. The response's status
 * and headers are there by then. It may await, and the server is held back meanwhile.
 *
 * Returns: 0 or more; or a negative errno, which fails the request. */
typedef ssize_t sley_http_sink_fn(const void *data, size_t size, void *arg);

/** What to fetch. Only `url` is required. */
typedef struct sley_http_request {
    /** http or https; the latter if it names no scheme. */
    const char *url;
    /** GET by default, or POST if there is a body or a source. */
    const char *method;
    /** Lines such as "Accept: text/plain", and then NULL. */
    const char *const *headers;
    /** What to send, unless there is a `source`. */
    const void *body;
    /** Of `body`, or of all that `source` gives. For a source, 0 means unknown. */
    size_t body_size;
    /** Gives the body in parts. */
    sley_http_source_fn *source;
    /** Takes the response's body, which is then not kept. */
    sley_http_sink_fn *sink;
    /** For every function here. */
    void *arg;

    /** The largest body to accept, once decompressed: 16 MiB by default, or any with a sink. */
    size_t max_body;
    /** 10 by default. If it is negative, a redirect is itself the response. */
    int max_redirects;
    /** 1: HTTP/1.1. 2: HTTP/2 where TLS offers it. By default 2 for a request that may be repeated
     * and has no body, source or sink; otherwise 1. docs/http.md says why. */
    int version;
    /** Neither asks for compression nor undoes it. By default gzip is asked for. */
    bool no_compression;
    /** PEM files: the authorities to trust in place of the system's, and a client certificate.
     * When the contents of `ca_file` change, the next https request uses the new ones. */
    const char *ca_file, *cert_file, *key_file;

    /** Gets libcurl's easy handle once sley has set its options. A negative errno fails the
     * request. It must keep CURLOPT_PRIVATE, CURLOPT_ERRORBUFFER and the callbacks that are set. */
    int (*prepare)(void *easy, void *arg);
    /** Gets the easy handle after the transfer, however that ended, for curl_easy_getinfo(). */
    void (*inspect)(void *easy, void *arg);
    /** Follows a redirect from https to http, which is otherwise refused. */
    bool insecure_redirects;
    uint64_t reserved[3];
} sley_http_request;

/** Describes a request. `*response` is zeroed by this call, and is to be freed whatever the result.
 * `response` may be NULL. The op is a task, and has no time limit: use sley_timeout().
 *
 * Yields:  the status, such as 200 or 404, once all of the body has come. Otherwise a negative
 *          errno, which docs/http.md lists, with the cause in `why`. It is -EINPROGRESS if a
 * request that does not only read was sent, and a redirect or a repeat then reached no server.
 * Cancel:  yields -ECANCELED if it was never sent, or only reads (GET, HEAD, OPTIONS, TRACE).
 *          Otherwise -EINPROGRESS: it may still take effect.
 * Borrows: `response`, `body` and `arg` until the op ends. The rest of `*request` is copied. */
SLEY_API SLEY_USE sley_op *sley_http_fetch(const sley_http_request *request,
                                           sley_http_response *response);

/** sley_http_fetch() of `url`, with every default. */
SLEY_API SLEY_USE sley_op *sley_http_get(const char *url, sley_http_response *response);

/** Finds a header, ignoring case.
 *
 * Returns: the value of the first with that name, or NULL. */
SLEY_API const char *sley_http_header(const sley_http_response *response, const char *name);

/** Frees what the response holds, and zeroes it. NULL is ignored.
 *
 * Thread:  any. */
SLEY_API void sley_http_response_free(sley_http_response *response);

/* ---- On the simulation, where libcurl sends nothing and a test answers every request ---- */

/** What the test sends back for one request. It is valid until `answer` returns. */
typedef struct sley_http_sim_reply sley_http_sim_reply;

/** The functions that stand in for all hosts. Each request, and each redirect's, gets a task that
 * calls them. They may await, which is how a test adds a delay. */
typedef struct sley_http_sim_server {
    /** Gets the whole request: its `url`, `method`, `headers`, `body` and `body_size`. A zero byte
     * follows a body. It runs to its end even if the client gives up meanwhile.
     *
     * Returns: 0 or more, which ends the response; or a negative errno, which the client gets after
     *          what was sent to it. With no response at all, the client gets -ECONNRESET. */
    ssize_t (*answer)(const sley_http_request *request, sley_http_sim_reply *reply, void *arg);
    /** Optional. Stands for the look-up, the connection and TLS, so nothing is sent meanwhile.
     *
     * Returns: 0 or more; or a negative errno, such as -ECONNREFUSED, for a host not reached. */
    ssize_t (*connect)(const char *url, void *arg);
    /** For both functions. */
    void *arg;
    uint64_t reserved[4];
} sley_http_sim_server;

/** Describes answering the requests of all the simulation's loops, until it is cancelled. Before it
 * has started a request gives -ENOTSUP, and after it has ended -ECONNREFUSED.
 *
 * Yields:  only a failure: -ENOMEM; or, logged, -EINVAL, -ENOTSUP outside a simulation, and -EBUSY
 *          if another is running.
 * Cancel:  cancels the functions, and yields -ECANCELED once they have returned.
 * Borrows: `server->arg` until the op ends. The rest is copied. */
SLEY_API SLEY_USE sley_op *sley_http_sim_serve(const sley_http_sim_server *server);

/** Sends a response's status, from 200 to 999, and its headers: NULL, or lines such as
 * "Location: /new" and then NULL. A body needs no Content-Length.
 *
 * Returns: 0; -EPIPE if the client has gone; -ENOMEM; or -EINVAL, logged. */
SLEY_API int sley_http_sim_respond(sley_http_sim_reply *reply, int status,
                                   const char *const *headers);

/** Sends a copy of the next bytes of the body, without waiting for the client to take them.
 *
 * Returns: as sley_http_sim_respond(), which must come first. */
SLEY_API int sley_http_sim_send(sley_http_sim_reply *reply, const void *data, size_t size);

SLEY_END_DECLS

#endif
