/* Tasks, and the fibers that they run on. */
#ifndef SLEY_CORE_TASK_TASK_H
#define SLEY_CORE_TASK_TASK_H

#include "base/job.h"
#include "core/op/op.h"
#include "platform/host/context.h"
#include "platform/host/stack.h"

#include <sley/task.h>

/* A stack, and the place where it was left. A task that is awaited runs on its awaiter's fiber, as
 * a function call does. A thread's own stack is a fiber too, which parks by running the loop. */
typedef struct sley__fiber {
    union {
        sley__job job;   /* Resumes the fiber. */
        sley__link link; /* In its size class, while no task uses it. */
    };
    /* The innermost one, while the fiber is parked. The alignment frees four bits for a mutex. */
    _Alignas(16) struct sley__task *task;
    /* A new fiber runs at once. When it first parks, or ends without parking, the code that started
     * it goes on: `starter`, whose task is `starter_task` (NULL in a callback). */
    struct sley__task *starter_task;
    bool parked_before;
    bool parks_slowly; /* It is the thread's own fiber, or its loop is observed. */
    uint8_t size_class;
    unsigned streak; /* Awaits that have ended at once in this turn. */
    sley_ns streak_began;
    sley__context context, starter;
    sley__stack stack;
} sley__fiber;

typedef struct sley__task {
    sley_op op;
    sley__fiber *fiber;
    struct sley__scope *scope;
    sley_op *awaited; /* NULL once that has ended. */
    ssize_t result;   /* Of what it awaited. */
    sley_task_fn *fn;
    void *arg;
    uint8_t size_class; /* The stack size that it asked for, or 0. */
    bool is_block;      /* It is the body of a SLEY_SCOPE, and so part of the task around that. */
    enum { SLEY__TASK_AWAKE, SLEY__TASK_PARKED, SLEY__TASK_YIELDED } last_await;
} sley__task;

extern const sley__op_class sley__task_class;

/* Sets all but the op, and what a start or an await sets. */
SLEY__INLINE void sley__task_init(sley__task *task, sley_task_fn *fn, void *arg)
{
    task->awaited = NULL;
    task->fn = fn;
    task->arg = arg;
    task->size_class = 0;
    task->is_block = false;
    task->last_await = SLEY__TASK_AWAKE;
}

/* The task or thread that awaits a started op through one-child wrappers alone, or NULL. */
sley__task *sley__task_awaiting(const sley_op *op);

/* Tells whether a started op is part of what a plain thread awaits outside any task. */
bool sley__op_awaited_by_thread(const sley_op *op, const sley_loop *loop);

#endif
