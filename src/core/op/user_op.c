/* Ops whose class the user wrote. */
#include "core/loop/turn.h"
#include "core/op/op_info.h"

#include <sley/library.h>

#include <string.h>

typedef struct user_op {
    sley_op op;
    const sley_op_class *hooks;
    sley_loop *loop; /* NULL until it starts. */
    ssize_t result;  /* SLEY__PENDING until it is completed. */
    bool in_hook;    /* If so, the op is ended only after the hook, which may use its state. */
    max_align_t state[];
} user_op;

static void call_hook(user_op *self, void (*hook)(sley_op *op))
{
    self->in_hook = true;
    sley__call_hook(hook, &self->op, self->loop);
    self->in_hook = false;
}

static ssize_t user_start(sley_op *op, sley_loop *loop)
{
    user_op *self = (user_op *)op;
    self->loop = loop;
    call_hook(self, self->hooks->start);
    if (self->result == SLEY__PENDING && sley__op_cancelled(op) && self->hooks->cancel)
        call_hook(self, self->hooks->cancel);
    return self->result;
}

static void user_cancel(sley_op *op, sley_loop *loop)
{
    user_op *self = (user_op *)op;
    if (self->in_hook || !self->hooks->cancel)
        return;
    call_hook(self, self->hooks->cancel);
    if (self->result != SLEY__PENDING)
        sley__op_end(op, loop, self->result);
}

static void user_destroy(sley_op *op)
{
    user_op *self = (user_op *)op;
    if (self->hooks->destroy)
        call_hook(self, self->hooks->destroy);
    sley__op_free(op);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    const char *name = ((const user_op *)op)->hooks->name;
    if (name)
        out->kind = name;
}

static const sley__op_class user_class = {.name = "user",
                                          .keeps_result = true,
                                          .start = user_start,
                                          .cancel = user_cancel,
                                          .destroy = user_destroy,
                                          .describe = describe};

sley_op *sley_op_new(const sley_op_class *cls, size_t state_size)
{
    if (!cls || !cls->start) {
        sley_log("sley_op_new needs a class with a start hook");
        return NULL;
    }
    if (state_size > PTRDIFF_MAX - sizeof(user_op))
        return NULL;
    user_op *self = sley__op_new(&user_class, sizeof *self + state_size);
    if (!self)
        return NULL;
    self->hooks = cls;
    self->loop = NULL;
    self->result = SLEY__PENDING;
    self->in_hook = false;
    memset(self->state, 0, state_size);
    return &self->op;
}

void *sley_op_state(sley_op *op) { return op ? ((user_op *)op)->state : NULL; }

void sley_op_complete(sley_op *op, ssize_t result)
{
    user_op *self = (user_op *)op;
    if (!op || op->cls != &user_class || !self->loop) {
        sley_log("sley_op_complete is for an op from sley_op_new that has started");
    } else if (self->loop != sley__tls.loop) {
        sley_log("sley_op_complete was called on the wrong thread: sley_post it to the op's loop");
    } else if (self->result != SLEY__PENDING) {
        sley_log("sley_op_complete was called twice for one op: the first result stands");
    } else {
        self->result = sley__result(result);
        if (!self->in_hook)
            sley__op_end(op, self->loop, self->result);
    }
}
