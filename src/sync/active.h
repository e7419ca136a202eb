/* The state of an active object, for the files that make it, call it and serve it. */
#ifndef SLEY_SYNC_ACTIVE_H
#define SLEY_SYNC_ACTIVE_H

#include "core/op/promise.h"
#include "core/task/task.h"
#include "platform/host/lock.h"
#include "platform/host/thread.h"
#include "sync/active_list.h"

/* Callers add plain calls to `arrivals`, and the server moves them to `list` in batches. Each has
 * its own lock and cache line, so the two sides meet once for a batch. All else takes both locks,
 * `list_lock` first. */
struct sley_active {
    _Alignas(SLEY__CACHE_LINE) atomic_size_t refs; /* The handle, its own thread, and each call. */

    _Alignas(SLEY__CACHE_LINE) sley__lock arrivals_lock;
    sley__list arrivals;
    size_t arrival_count;
    size_t room; /* The limit for `arrival_count`. 0 while calls overflow, or once it is closed. */
    uint64_t last_arrival;
    bool serving; /* The server is queued or running. */
    bool closed;

    _Alignas(SLEY__CACHE_LINE) sley__lock list_lock;
    sley__activation_list list;
    size_t listed;
    uint64_t current; /* The arrival of the call that the server has taken, or 0. */
    sley_loop *loop;  /* The server's. */
    bool cancel_asked, cancel_sent;
    sley__task *method; /* The server's own: the task of the method that is running. */

    _Alignas(SLEY__CACHE_LINE) void *servant;
    size_t capacity;
    unsigned generation; /* In a forked child the server is gone, and may have held the locks. */
    sley_executor *executor;
    sley__job start_job, cancel_job;
    sley_future *drained; /* Resolved when it is closed and has no call left. */
    sley_future *ended; /* Resolved when its own thread has closed its loop. NULL if it has none. */
    sley__thread thread;
    _Atomic uint32_t thread_ready;
};

typedef struct sley__active_call {
    sley__activation entry;
    sley_method *method;
    void *arg;
    sley_loop *caller_loop; /* NULL if it is a future's state, and no op. */
    sley_active *active;
} sley__active_call;

typedef struct sley__active_op {
    sley_op op;
    sley__active_call call;
} sley__active_op;

SLEY__COMPLETION_FOLLOWS_OP(sley__active_op, call.entry.completion);

void sley__active_free(sley_active *a);

static inline void sley__active_unref(sley_active *a)
{
    if (--a->refs == 0)
        sley__active_free(a);
}

/* Sets up the jobs of a new object. */
void sley__active_init_server(sley_active *a);

/* 0 if the call will be reported. Only an op waits for room. */
int sley__active_enqueue(sley__active_call *c);

/* True if the call had not begun, and is now the caller's to end. Otherwise cancels its method. */
bool sley__active_withdraw(sley__active_call *c);

/* Ends the call's op, or resolves its future. The call may be gone when this returns. */
void sley__active_report(sley__active_call *c, ssize_t result);

/* Tells whether one of the object's methods cannot end before `op` has. */
bool sley__active_within_method(const sley_op *op, const sley_active *a);

/* Refuses further calls. `drained` is resolved once those that are listed have ended. */
void sley__active_close(sley_active *a);

#endif
