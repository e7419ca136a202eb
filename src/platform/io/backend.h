/* The seam between sley and the kernel's ways of waiting for I/O.
 *
 * A back end carries out three kinds of request: poll, receive and send. None of them lets the
 * kernel keep a caller's memory while the caller runs, so cancelling is immediate. Whatever must
 * happen only for a waiting op (an accept, a large transfer) is a poll, followed by a call from
 * platform/io/socket.h that does not block.
 *
 * All calls but sley__backend_wake belong to the thread that opened the back end. Done callbacks
 * run inside sley__backend_wait and sley__backend_submit only, and may make any other call. */
#ifndef SLEY_PLATFORM_IO_BACKEND_H
#define SLEY_PLATFORM_IO_BACKEND_H

#include "base/list.h"
#include "platform/io.h"

#include <sley/watch.h>

#include <stdatomic.h>

typedef struct sley__backend sley__backend;
typedef struct sley__request sley__request;
struct sley__notifier;

/* `data` is what a receive delivers, and is valid during the call only. */
typedef void sley__done_fn(sley__request *request, ssize_t result, const void *data);

typedef enum sley__request_kind {
    SLEY__REQUEST_IDLE,
    SLEY__REQUEST_POLL,
    SLEY__REQUEST_RECEIVE,
    SLEY__REQUEST_SEND,
} sley__request_kind;

/* The caller owns it, and it is idle when zeroed. It is idle again as its last callback begins, so
 * that callback may reuse or free it. The fields are the back end's. */
struct sley__request {
    sley__link link;
    sley__done_fn *done;
    const void *data;
    uint32_t size;
    uint32_t slot; /* io_uring: its place in the table, or the round in which a send was queued. */
    int fd;
    uint16_t events;
    uint8_t kind;
    bool pausing : 1;
    bool due : 1;     /* epoll and sim: it has something to do or to report. */
    bool in_ring : 1; /* io_uring: it went to the ring, and not to the epoll set. */
};

/* The functions below have the contracts of these. */
typedef struct sley__backend_class {
    const char *name;
    void (*close)(sley__backend *backend);
    int (*poll)(sley__backend *backend, sley__request *request, bool would_block);
    int (*receive)(sley__backend *backend, sley__request *request);
    void (*send)(sley__backend *backend, sley__request *request);
    int (*wall_timer)(sley__backend *backend, sley__request *request, sley_ns utc,
                      sley__done_fn *done);
    void (*pause)(sley__backend *backend, sley__request *request);
    void (*cancel)(sley__backend *backend, sley__request *request);
    void (*release)(sley__backend *backend, int fd);
    void (*submit)(sley__backend *backend);
    void (*wait)(sley__backend *backend, sley_ns deadline);
    void (*wake)(sley__backend *backend);
    int (*open_notifier)(sley__backend *backend, struct sley__notifier **out);
    bool (*due)(sley__backend *backend);
    bool (*is_quiet)(sley__backend *backend); /* Optional. */
} sley__backend_class;

enum { SLEY__SCRATCH_SIZE = 64 * 1024 };

struct sley__backend {
    const sley__backend_class *cls;
    size_t requests; /* How many are active. */
    uint8_t skipped; /* Counts the calls of sley__backend_may_skip(), and wraps. */
    /* `is_quiet` may set this to a word of the kernel's that stays 0 until there is news. Any other
     * call can give the back end work, and so clears it. */
    const _Atomic unsigned *news;
    char *scratch;            /* A buffer for input. Nothing stays in it across the end of an op. */
    void (*on_request)(void); /* The loop's: called when a request is made or paused. Optional. */
    /* The simulation calls it while nothing is left to happen, until it gives true. */
    bool (*report_deadlock)(void);
};

/* The back ends' part of the I/O table. */
typedef struct sley__backends {
    int (*open)(sley__backend **out, const char *name);
} sley__backends;

/* ---- For the loop ---- */

/* Whether a user's `text`, which may be NULL, is `name` but for letter case and outer spaces. */
bool sley__backend_name_is(const char *text, const char *name);

/* With no name, opens the best back end that works. A named back end gives its own error. One that
 * is not built in gives -ENOTSUP, and an unknown one -EINVAL; both are logged. */
static inline int sley__backend_open(sley__backend **out, const char *name)
{
    return sley__tls.io->backends->open(out, name);
}

/* Drops the requests that are left, without calling them. */
static inline void sley__backend_close(sley__backend *backend) { backend->cls->close(backend); }

/* Submits, sleeps until a completion, a wake or `deadline` (on the steady clock; 0 does not block,
 * SLEY_FOREVER sets no limit), and calls the done callbacks. A sleep may end early.
 *
 * With a deadline of 0, it calls every request that was ready when it began, however many there
 * are. Its work is bounded by the number of requests, so a flood cannot keep it from returning. */
static inline void sley__backend_wait(sley__backend *backend, sley_ns deadline)
{
    backend->news = NULL;
    backend->cls->wait(backend, deadline);
}

/* Hands queued requests to the kernel without blocking. It may call done callbacks. */
static inline void sley__backend_submit(sley__backend *backend)
{
    backend->news = NULL;
    backend->cls->submit(backend);
}

/* From any thread: ends the present wait, or else the next. */
static inline void sley__backend_wake(sley__backend *backend) { backend->cls->wake(backend); }

/* False if a wait that does not block would have nothing to do. */
static inline bool sley__backend_busy(const sley__backend *backend)
{
    return backend->requests != 0;
}

/* Whether a tick may go without a wait: the back end has nothing to send, and nothing to report
 * that is older than about 20 us. Now and then it gives false anyway, for the loop's housekeeping.
 */
SLEY__INLINE bool sley__backend_may_skip(sley__backend *backend)
{
    if (++backend->skipped == 0)
        return false;
    if (backend->news)
        return atomic_load_explicit(backend->news, memory_order_relaxed) == 0;
    return backend->cls->is_quiet && backend->cls->is_quiet(backend);
}

/* For a thread that waits in another main loop: see platform/io/embed_notifier.h. Returns 0 or a
 * negative errno. After it succeeds the back end is always busy, so that every tick polls. Close
 * the notifier after the back end. */
int sley__backend_open_notifier(sley__backend *backend, struct sley__notifier **out);

/* Whether a wait has work to do that the notifier need not show. */
static inline bool sley__backend_due(sley__backend *backend) { return backend->cls->due(backend); }

/* ---- Requests ---- */

static inline bool sley__request_active(const sley__request *request)
{
    return request->kind != SLEY__REQUEST_IDLE;
}

/* Calls `done` once, when `fd` is ready for any of `events` (POLLIN and its kin) or has POLLERR or
 * POLLHUP, with those events or a negative errno. It may be ready already. The report is a hint:
 * the call that follows can still give -EAGAIN. A descriptor may have several polls at once.
 * Returns 0, or a negative errno with the request still idle. */
int sley__backend_poll(sley__backend *backend, sley__request *request, int fd, int events,
                       sley__done_fn *done);

/* A poll for POLLIN. `would_block` says that a read has found no more input since `fd` was last
 * reported ready, which spares the back end from checking that itself. */
int sley__backend_await_input(sley__backend *backend, sley__request *request, int fd,
                              bool would_block, sley__done_fn *done);

/* Calls `done` with each piece of input that the TCP socket `fd` gets, and its size. The last call
 * has no data, and gives 0 at the end of the stream, -EAGAIN after a pause, or another negative
 * errno. One at a time for each socket. Returns as sley__backend_poll does. */
int sley__backend_receive(sley__backend *backend, sley__request *request, int fd,
                          sley__done_fn *done);

/* Ends an active receive without loss. What the kernel has handed over is still delivered: with
 * the piece that led to the pause, 192 KiB at most. */
void sley__backend_pause(sley__backend *backend, sley__request *request);

/* Queues one attempt to send, which never waits for room. The next wait or submit makes it, and
 * calls `done` before it returns, with the count sent, -EAGAIN or another negative errno.
 * A send that takes everything does not end a wait, so nobody may be waiting for it.
 * It cannot be cancelled, and borrows `data` until then. */
void sley__backend_send(sley__backend *backend, sley__request *request, int fd, const void *data,
                        uint32_t size, sley__done_fn *done);

/* Calls `done` once, when the wall clock has reached `utc`, however that clock is stepped
 * meanwhile. A back end has one such request. If that is active, this moves its time and cannot
 * fail. Returns as sley__backend_poll does. */
static inline int sley__backend_wall_timer(sley__backend *backend, sley__request *request,
                                           sley_ns utc, sley__done_fn *done)
{
    return backend->cls->wall_timer(backend, request, utc, done);
}

/* Makes any request but a send idle at once; `done` is not called again. A receive may lose input.
 * Does nothing to an idle request. */
void sley__backend_cancel(sley__backend *backend, sley__request *request);

/* Call this before a descriptor that was polled or received from is closed or moves to another back
 * end, once its requests are idle. On return, the kernel no longer holds it open for sley. */
static inline void sley__backend_release(sley__backend *backend, int fd)
{
    backend->news = NULL;
    backend->cls->release(backend, fd);
}

/* ---- For the back ends ---- */

static inline void sley__request_retire(sley__backend *backend, sley__request *request)
{
    request->kind = SLEY__REQUEST_IDLE;
    backend->requests--;
}

/* Makes `request` idle and calls it for the last time. */
static inline void sley__request_end(sley__backend *backend, sley__request *request, ssize_t result)
{
    sley__request_retire(backend, request);
    request->done(request, result, NULL);
}

/* Makes and ends the sends in a list. Returns whether each took all of its bytes. */
bool sley__backend_make_sends(sley__backend *backend, sley__list *sends);

/* Sets up what every back end has: 0 or -ENOMEM. Either way, the deinit must follow. */
int sley__backend_init(sley__backend *backend, const sley__backend_class *cls);
void sley__backend_deinit(sley__backend *backend);

#endif
