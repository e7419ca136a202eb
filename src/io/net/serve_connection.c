/* One connection of a server: a scope that makes its own body, and closes the stream at its end. */
#include "core/loop/turn.h"
#include "core/op/op_info.h"
#include "io/net/server.h"
#include "io/stream/stream.h"

typedef struct served {
    sley__scope scope;
    sley__server *server;
    sley_stream *stream;
    sley_op *unstarted; /* The body, while a task in it waits for a stack. */
    union {
        sley__alarm pause;
        sley__job retry; /* An alarm may not start a task, so it queues this. */
    };
    bool stalled; /* It counts in the server's `stalled`. */
    bool paused;  /* `pause` is set. */
} served;

/* After a 0, the next task to start on this loop finds its stack idle. */
static int prepare_stack(sley_loop *loop)
{
    sley__fiber *fiber = sley__stacks_take(loop, loop->stacks.default_class);
    if (!fiber)
        return -ENOMEM;
    sley__stacks_put(loop, fiber);
    return 0;
}

/* Gives 0 once the body is made and can start, or else the shortage that prevents it. */
static int prepare_body(served *self, sley_loop *loop)
{
    int error = sley__loop_open_backend(loop);
    if (sley__is_shortage(error))
        return error;
    if (!self->unstarted) {
        sley__call call;
        sley__call_enter(&call, loop, &self->scope);
        self->unstarted = self->server->make(self->stream, self->server->arg);
        sley__call_leave(&call, loop);
    }
    if (!self->unstarted)
        return -ENOMEM;
    return self->unstarted->flags & SLEY__OP_HAS_TASK ? prepare_stack(loop) : 0;
}

static void set_stalled(served *self, bool stalled)
{
    if (stalled == self->stalled)
        return;
    self->stalled = stalled;
    if (stalled)
        self->server->stalled++;
    else if (--self->server->stalled == 0)
        sley_event_set(&self->server->room, 0);
}

static void retry(sley__job *job, sley_loop *loop);

static void end_pause(sley__alarm *alarm, sley_loop *loop)
{
    served *self = sley__container_of(alarm, served, pause);
    self->paused = false;
    self->retry = (sley__job){.run = retry};
    sley__loop_queue(loop, &self->retry);
}

/* Gives the scope's result, or SLEY__PENDING. */
static ssize_t try_to_start(served *self, sley_loop *loop)
{
    sley_op *op = &self->scope.branch.op;
    int error = prepare_body(self, loop);
    set_stalled(self, error && !sley__op_cancelled(op));
    ssize_t result = -ECANCELED;
    if (error) {
        sley__shortage_report(&self->server->shortage, error);
    } else {
        sley_op *body = self->scope.body = self->unstarted;
        self->unstarted = NULL;
        body->index = SLEY__SCOPE_BODY;
        result = sley__op_start(body, loop, op, op->flags & SLEY__OP_TO_ONLY_CHILD);
    }
    if (self->stalled) {
        self->paused = true;
        self->pause = (sley__alarm){0};
        sley__alarm_set_after(&self->pause, loop, SLEY__SHORTAGE_PAUSE, end_pause);
        return SLEY__PENDING;
    }
    return result == SLEY__PENDING ? result
                                   : sley__scope_child_ended(op, loop, SLEY__SCOPE_BODY, result);
}

static void retry(sley__job *job, sley_loop *loop)
{
    served *self = sley__container_of(job, served, retry);
    sley__call call;
    sley__call_enter(&call, loop, sley__scope_of(&self->scope.branch.op));
    ssize_t result = try_to_start(self, loop);
    sley__call_leave(&call, loop);
    if (result != SLEY__PENDING)
        sley__op_end(&self->scope.branch.op, loop, result);
}

static ssize_t served_start(sley_op *op, sley_loop *loop)
{
    served *self = (served *)op;
    sley__scope_inherit(&self->scope);
    self->scope.branch.live = 1; /* For the body, from before it is made. */
    return try_to_start(self, loop);
}

static void served_cancel(sley_op *op, sley_loop *loop)
{
    served *self = (served *)op;
    if (self->paused) { /* The retry sees the cancel, and ends the op. */
        sley__alarm_clear(&self->pause, loop);
        end_pause(&self->pause, loop);
    }
    sley__scope_cancel(op, loop);
}

static void close_stream(const served *self)
{
    if (self->scope.result < 0)
        sley__stream_close_broken(self->stream);
    else
        sley_stream_close(self->stream);
    sley__binding_unref(&self->stream->binding);
    if (self->server->max_connections != 0) {
        self->server->open--;
        sley_event_set(&self->server->room, 0);
    }
}

static void served_destroy(sley_op *op)
{
    served *self = (served *)op;
    sley_discard(self->unstarted);
    if (self->stream)
        close_stream(self);
    sley__op_free(op);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    if (((const served *)op)->stalled)
        sley__op_info_add(out, "waiting for memory or a descriptor");
}

sley_op *sley__served_new(sley__server *server)
{
    static const sley__scope_kind kind = {0};
    static const sley__op_class cls = {.name = "connection",
                                       .start = served_start,
                                       .cancel = served_cancel,
                                       .destroy = served_destroy,
                                       .child_ended = sley__scope_child_ended,
                                       .starts_cancelled = true,
                                       .describe = describe};
    served *self = sley__op_new(&cls, sizeof *self);
    if (!self)
        return NULL;
    *self = (served){.scope.branch.op = self->scope.branch.op, .server = server};
    sley__scope_init(&self->scope, &kind, NULL);
    self->scope.result = -ECANCELED;
    /* The body may be a task, which runs even if it is cancelled on its way to another thread. */
    self->scope.branch.op.flags = SLEY__OP_HAS_TASK;
    return &self->scope.branch.op;
}

void sley__served_take(sley_op *op, sley_stream *s)
{
    served *self = (served *)op;
    self->stream = s;
    sley__binding_ref(&s->binding); /* The body may close the stream itself. */
    if (self->server->max_connections != 0)
        self->server->open++;
}
