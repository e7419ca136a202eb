/* Jobs, the unit that a loop runs, and first-in first-out queues of them. */
#ifndef SLEY_BASE_JOB_H
#define SLEY_BASE_JOB_H

#include "base/compiler.h"

#include <stdbool.h>

struct sley_loop;

/* It is in one queue at most and cannot be taken out early, so it must stay valid until it has
 * run. `run` may free it or queue it again. */
typedef struct sley__job {
    struct sley__job *next;
    void (*run)(struct sley__job *job, struct sley_loop *loop);
} sley__job;

/* Empty when zeroed. `last` means nothing while `first` is NULL. */
typedef struct sley__queue {
    sley__job *first, *last;
} sley__queue;

static inline bool sley__queue_empty(const sley__queue *queue) { return !queue->first; }

/* Adds all of `more`, which is not empty. */
static inline void sley__queue_append(sley__queue *queue, sley__queue more)
{
    if (queue->first)
        queue->last->next = more.first;
    else
        queue->first = more.first;
    queue->last = more.last;
}

static inline void sley__queue_push(sley__queue *queue, sley__job *job)
{
    job->next = NULL;
    sley__queue_append(queue, (sley__queue){job, job});
}

static inline sley__job *sley__queue_pop(sley__queue *queue)
{
    sley__job *job = queue->first;
    if (job)
        queue->first = job->next;
    return job;
}

/* Turns a stack of jobs, which may be NULL, into a queue with the oldest first, and counts them. */
static inline sley__queue sley__queue_of_stack(sley__job *newest, size_t *count)
{
    sley__queue queue = {NULL, newest};
    *count = 0;
    for (sley__job *job = newest, *older; job; job = older, ++*count) {
        older = job->next;
        job->next = queue.first;
        queue.first = job;
    }
    return queue;
}

/* Empties `queue` and returns what it held. */
static inline sley__queue sley__queue_take(sley__queue *queue)
{
    sley__queue all = *queue;
    queue->first = NULL;
    return all;
}

#endif
