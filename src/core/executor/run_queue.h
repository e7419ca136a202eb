/* A queue of jobs that is changed under a lock, and whose length any thread may read without it. */
#ifndef SLEY_CORE_EXECUTOR_RUN_QUEUE_H
#define SLEY_CORE_EXECUTOR_RUN_QUEUE_H

#include "base/job.h"

#include <stdatomic.h>
#include <stddef.h>

/* Empty when zeroed. */
typedef struct sley__run_queue {
    sley__queue jobs;
    atomic_size_t length; /* Without the lock it is only a hint, so every access is relaxed. */
} sley__run_queue;

static inline size_t sley__run_queue_length(const sley__run_queue *queue)
{
    return atomic_load_explicit(&queue->length, memory_order_relaxed);
}

static inline void sley__run_queue_set_length(sley__run_queue *queue, size_t length)
{
    atomic_store_explicit(&queue->length, length, memory_order_relaxed);
}

static inline void sley__run_queue_push(sley__run_queue *queue, sley__job *job)
{
    sley__queue_push(&queue->jobs, job);
    sley__run_queue_set_length(queue, sley__run_queue_length(queue) + 1);
}

/* NULL if the queue is empty. */
static inline sley__job *sley__run_queue_pop(sley__run_queue *queue)
{
    sley__job *job = sley__queue_pop(&queue->jobs);
    if (job)
        sley__run_queue_set_length(queue, sley__run_queue_length(queue) - 1);
    return job;
}

/* Takes constant time, and touches no job of `from`. */
static inline void sley__run_queue_move_all(sley__run_queue *to, sley__run_queue *from)
{
    if (sley__queue_empty(&from->jobs))
        return;
    sley__queue_append(&to->jobs, sley__queue_take(&from->jobs));
    sley__run_queue_set_length(to, sley__run_queue_length(to) + sley__run_queue_length(from));
    sley__run_queue_set_length(from, 0);
}

#endif
