/* Tasks, and the fibers that they run on. */
#ifndef SLEY_CORE_TASK_TASK_H
#define SLEY_CORE_TASK_TASK_H

#include "base/job.h"
#include "core/op/op.h"
#include "platform/host/context.h"
#include "platform/host/exceptions.h"
#include "platform/host/stack.h"

#include <sley/task.h>

/* A stack and the place where it was left. Tasks that await one another share one. A thread's own
 * stack is a fiber too, which parks by running the loop. */
typedef struct sley__fiber {
    sley__job job; /* Resumes it. */
    sley__context context;
    struct sley__task *task; /* That has parked. */
    /* It parks with care while this shows any. NULL in a program without C++; sley__always_careful
     * for the thread's own fiber, and for those that are observed. */
    const sley__exceptions *care;
    bool parked_before;
    uint8_t size_class;
    unsigned streak; /* Awaits that have ended at once in this turn. */
    /* Who goes on when it first parks, and that code's task, if any. */
    sley__context starter;
    struct sley__task *starter_task;
    sley_ns streak_began;
    sley__link link; /* On its size class, while idle. */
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
    enum { SLEY__TASK_AWAKE, SLEY__TASK_PARKED, SLEY__TASK_YIELDED } last_await;
} sley__task;

extern const sley__op_class sley__task_class;

/* Tells whether `op` is a bare task, with a stack at hand and nothing to be done once it parks. */
bool sley__task_can_launch(const sley_op *op, const sley_loop *loop);

/* Starts such a task in the running code's scope, and gives 0. As a tail call it leaves no frame
 * open between the starter and the task. */
int sley__task_launch(sley_op *op, sley_loop *loop);

/* The task or thread that awaits a started op through one-child wrappers alone, or NULL. */
sley__task *sley__task_awaiting(const sley_op *op);

/* Tells whether a started op is part of what a plain thread awaits outside any task. */
bool sley__op_awaited_by_thread(const sley_op *op, const sley_loop *loop);

#endif
