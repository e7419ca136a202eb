/* Pools of threads for calls that block, and the ops that run on them.
 *
 *     typedef struct sync_op { sley__blocking_job job; int fd; } sync_op;
 *
 *     static const sley__blocking_class cls = {SLEY__BLOCKING_OP("sync"), .work = do_sync};
 *     sync_op *self = sley__blocking_new(&cls, sizeof *self, &pool);
 */
#ifndef SLEY_SYNC_BLOCKING_H
#define SLEY_SYNC_BLOCKING_H

#include "core/op/waiter.h"

#include <sley/blocking.h>

/* Has static storage, and is made by SLEY__BLOCKING_POOL(). A simulation works on a copy. */
typedef struct sley__blocking_pool {
    _Alignas(SLEY__CACHE_LINE) sley__wait_list room; /* Its lock guards the whole pool. */
    sley__list queue;
    atomic_size_t queued;
    size_t searching; /* Threads that will check the queue without being notified. */
    size_t threads;

    sley__list sleepers; /* The latest first, so that the others reach their idle time and end. */
    size_t max_threads, max_queued;
    sley_ns idle;
    const char *name; /* Of its threads: 15 characters at most. */
    struct sley__blocking_pool *next_used;
    atomic_bool used;
    atomic_int cpus;
} sley__blocking_pool;

enum { SLEY__BLOCKING_THREADS = 64, SLEY__BLOCKING_QUEUE = 1024 };
#define SLEY__BLOCKING_IDLE SLEY_S(10)

#define SLEY__BLOCKING_POOL(thread_name, most_threads)                                            \
    {                                                                                             \
        .name = (thread_name), .max_threads = (most_threads), .max_queued = SLEY__BLOCKING_QUEUE, \
        .idle = SLEY__BLOCKING_IDLE                                                               \
    }

/* The first member of an op that runs on a pool. The fields are the pool's. */
typedef struct sley__blocking_job {
    sley_op op;
    union {
        sley__link link;             /* While it is queued. */
        sley__job job;               /* Takes it back to `loop`, for `finish` or after `report`. */
        sley__completion completion; /* Otherwise. */
    };
    sley__blocking_pool *pool;
    sley_loop *loop;
    ssize_t result;
    bool queued; /* Under the lock. */
} sley__blocking_job;

SLEY__COMPLETION_FOLLOWS_OP(sley__blocking_job, completion);

typedef struct sley__blocking_class {
    sley__op_class op;
    /* On one of the pool's threads, unless the op is cancelled first. */
    ssize_t (*work)(sley__blocking_job *job);
    /* On the op's loop, after `work`: gives the op's result. Optional. */
    ssize_t (*finish)(sley__blocking_job *job, ssize_t result);
    /* Once, started or not, on any thread, just before the record is freed. Optional. */
    void (*clean_up)(sley__blocking_job *job);
    /* For a job that is no op, in place of those two: once, on any thread, when `result` is set.
     * The record is then the class's to free. */
    void (*report)(sley__blocking_job *job);
} sley__blocking_class;

/* A class may have a `start` of its own that ends by calling this one. */
ssize_t sley__blocking_start(sley_op *op, sley_loop *loop);
void sley__blocking_cancel(sley_op *op, sley_loop *loop);
void sley__blocking_destroy(sley_op *op);

#define SLEY__BLOCKING_OP_WITH(op_name, start_hook) \
    .op = {.name = (op_name),                       \
           .start = (start_hook),                   \
           .cancel = sley__blocking_cancel,         \
           .destroy = sley__blocking_destroy}

#define SLEY__BLOCKING_OP(op_name) SLEY__BLOCKING_OP_WITH(op_name, sley__blocking_start)

/* sley__op_new() for a struct that begins with a job. */
static inline void *sley__blocking_new(const sley__blocking_class *cls, size_t size,
                                       sley__blocking_pool *pool)
{
    sley__blocking_job *job = sley__op_new(&cls->op, size);
    if (job)
        job->pool = pool;
    return job;
}

/* Queues a job whose class has `report`, from any thread. */
void sley__blocking_submit(sley__blocking_job *job);

/* Takes such a job back, unless a thread has it. */
bool sley__blocking_withdraw(sley__blocking_job *job);

/* None of them is 0. Returns 0 or -ENOMEM. */
int sley__blocking_set_limits(sley__blocking_pool *pool, size_t threads, size_t queue,
                              sley_ns idle);

/* An op that waits until the pool's queue is not full. */
sley_op *sley__blocking_room(sley__blocking_pool *pool);

#endif
