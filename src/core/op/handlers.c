/* The wrappers that tell the user of an op's end: into, then and finally. */
#include "core/loop/turn.h"

#include <sley/combine.h>

typedef struct into {
    sley__wrapper wrapper;
    ssize_t *result;
} into;

static ssize_t into_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    return *((into *)op)->result = sley__wrapper_child_ended(op, loop, index, result);
}

static ssize_t into_start(sley_op *op, sley_loop *loop)
{
    into *self = (into *)op;
    ssize_t result = sley__wrapper_start_child(&self->wrapper, loop);
    if (result != SLEY__PENDING)
        *self->result = result;
    return result;
}

static void into_destroy(sley_op *op)
{
    into *self = (into *)op;
    if (self->wrapper.child)
        *self->result = -ECANCELED;
    sley__wrapper_destroy(op);
}

sley_op *sley_into(ssize_t *result, sley_op *op)
{
    static const sley__op_class cls = {.name = "into",
                                       .keeps_result = true,
                                       .transparent = true,
                                       .start = into_start,
                                       .cancel = sley__wrapper_cancel,
                                       .destroy = into_destroy,
                                       .child_ended = into_child_ended,
                                       .starts_cancelled = true};
    if (!result)
        return op;
    into *self = sley__wrapper_new(&cls, sizeof *self, op);
    if (self)
        self->result = result;
    else
        *result = -ECANCELED;
    return (sley_op *)self;
}

typedef struct then {
    sley__wrapper wrapper;
    sley__job job;
    sley_then_fn *fn;
    void *arg;
    ssize_t result;
} then;

static void call_handler(sley__job *job, sley_loop *loop)
{
    then *self = sley__container_of(job, then, job);
    sley__call call;
    sley__turn_enter(loop, NULL);
    sley__call_enter(&call, loop, sley__scope_of(&self->wrapper.op));
    self->fn(self->result, self->arg);
    sley__call_leave(&call, loop);
    sley__op_end(&self->wrapper.op, loop, self->result);
}

uintptr_t sley__job_handler(const sley__job *job)
{
    return job->run == call_handler ? (uintptr_t)sley__container_of(job, then, job)->fn : 0;
}

static ssize_t then_child_ended(sley_op *op, sley_loop *loop, uint32_t index, ssize_t result)
{
    then *self = (then *)op;
    self->result = sley__wrapper_child_ended(op, loop, index, result);
    self->job.run = call_handler;
    if (op->flags & SLEY__OP_LISTED) { /* After its handler, it is unlinked from between these. */
        __builtin_prefetch(op->link.prev);
        __builtin_prefetch(op->link.next);
    }
    sley__loop_queue(loop, &self->job);
    return SLEY__PENDING;
}

static ssize_t then_start(sley_op *op, sley_loop *loop)
{
    ssize_t result = sley__wrapper_start_child((sley__wrapper *)op, loop);
    return result == SLEY__PENDING ? result : then_child_ended(op, loop, 0, result);
}

static void then_destroy(sley_op *op)
{
    then *self = (then *)op;
    if (self->wrapper.child) {
        sley__op_destroy(self->wrapper.child);
        SLEY__CALL_USER(self->fn(-ECANCELED, self->arg));
    }
    sley__op_free(op);
}

sley_op *sley_then(sley_op *op, sley_then_fn *fn, void *arg)
{
    static const sley__op_class cls = {.name = "then",
                                       .keeps_result = true,
                                       .transparent = true,
                                       .start = then_start,
                                       .cancel = sley__wrapper_cancel,
                                       .destroy = then_destroy,
                                       .child_ended = then_child_ended,
                                       .starts_cancelled = true};
    if (!fn)
        return op;
    then *self = sley__wrapper_new(&cls, sizeof *self, op);
    if (!self) {
        SLEY__CALL_USER(fn(-ECANCELED, arg));
        return NULL;
    }
    self->wrapper.op.flags |= SLEY__OP_HAS_HANDLER;
    self->fn = fn;
    self->arg = arg;
    return &self->wrapper.op;
}

typedef struct finally {
    sley__wrapper wrapper;
    sley_fn *fn;
    void *arg;
    sley_loop *loop; /* NULL until it starts. */
} finally;

static ssize_t finally_start(sley_op *op, sley_loop *loop)
{
    ((finally *)op)->loop = loop;
    return sley__wrapper_start_child((sley__wrapper *)op, loop);
}

static void clean_up(sley_op *op) { ((finally *)op)->fn(((finally *)op)->arg); }

static void finally_destroy(sley_op *op)
{
    finally *self = (finally *)op;
    sley_discard(self->wrapper.child);
    sley__call_hook(clean_up, op, self->loop);
    sley__op_free(op);
}

sley_op *sley_finally(sley_op *op, sley_fn *fn, void *arg)
{
    static const sley__op_class cls = {.name = "finally",
                                       .transparent = true,
                                       .start = finally_start,
                                       .cancel = sley__wrapper_cancel,
                                       .destroy = finally_destroy,
                                       .child_ended = sley__wrapper_child_ended,
                                       .starts_cancelled = true};
    if (!fn)
        return op;
    finally *self = sley__wrapper_new(&cls, sizeof *self, op);
    if (!self) {
        SLEY__CALL_USER(fn(arg));
        return NULL;
    }
    self->fn = fn;
    self->arg = arg;
    self->loop = NULL;
    return &self->wrapper.op;
}
