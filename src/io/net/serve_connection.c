/* One connection of a server: a scope that makes its own body, and closes the stream at its end. */
#include "core/loop/turn.h"
#include "core/op/op_info.h"
#include "io/net/server.h"
#include "io/stream/stream.h"
#include "memory/reserve.h"

#include <assert.h>

typedef struct served {
    sley__scope scope;
    sley__server *server;
    sley_stream *stream;
    struct stall *stall; /* NULL unless it waits out a shortage. */
} served;

static_assert(sizeof(served) <= 160, "every idle connection pays for this");

/* It counts in the server's `stalled`. A server that has one accepts no more, so there are few. */
typedef struct stall {
    served *connection;
    sley_op *unstarted; /* The body, while a task in it waits for a stack. */
    sley__alarm pause;
    sley__job retry; /* An alarm may not start a task, so it queues this. */
} stall;

static sley__reserve spare_stalls;

/* After a 0, the next task to start on this loop finds its stack idle. */
static int prepare_stack(sley_loop *loop)
{
    sley__fiber *fiber = sley__stacks_take(loop, loop->stacks.default_class);
    if (!fiber)
        return -ENOMEM;
    sley__stacks_put(loop, fiber);
    return 0;
}

/* Makes `*body` unless it is made. Gives 0 once it can start, or the shortage that prevents it. */
static int prepare_body(served *self, sley_loop *loop, sley_op **body)
{
    int error = sley__loop_open_backend(loop);
    if (error && sley__is_shortage(error))
        return error;
    if (!*body) {
        sley__call call;
        sley__call_enter(&call, loop, &self->scope);
        *body = self->server->make(self->stream, self->server->arg);
        sley__call_leave(&call, loop);
    }
    if (!*body)
        return -ENOMEM;
    return (*body)->flags & SLEY__OP_HAS_TASK ? prepare_stack(loop) : 0;
}

static void retry(sley__job *job, sley_loop *loop);

static void end_pause(sley__alarm *alarm, sley_loop *loop)
{
    sley__loop_queue(loop, &sley__container_of(alarm, stall, pause)->retry);
}

/* Keeps `body`, which may be NULL, and tries again later. False if there is no memory for that. */
static bool stall_with(served *self, sley_loop *loop, sley_op *body)
{
    if (!self->stall) {
        self->stall = sley__reserve_alloc(&spare_stalls, sizeof(stall));
        if (!self->stall)
            return false;
        self->server->stalled++;
    }
    *self->stall = (stall){.connection = self, .unstarted = body, .retry.run = retry};
    sley__alarm_set_after(&self->stall->pause, loop, SLEY__SHORTAGE_PAUSE, end_pause);
    return true;
}

static void end_stall(served *self)
{
    sley__reserve_free(&spare_stalls, self->stall, sizeof(stall));
    self->stall = NULL;
    if (--self->server->stalled == 0)
        sley_event_set(&self->server->room, 0);
}

/* Gives the scope's result, or SLEY__PENDING. */
static ssize_t try_to_start(served *self, sley_loop *loop)
{
    sley_op *op = &self->scope.branch.op, *body = self->stall ? self->stall->unstarted : NULL;
    int error = prepare_body(self, loop, &body);
    if (error) {
        sley__shortage_report(&self->server->shortage, error);
        if (!sley__op_cancelled(op) && stall_with(self, loop, body))
            return SLEY__PENDING;
    }
    if (self->stall)
        end_stall(self);
    ssize_t result = -ECANCELED;
    if (error) {
        sley_discard(body);
    } else {
        self->scope.body = body;
        body->index = SLEY__SCOPE_BODY;
        result = sley__op_start(body, loop, op, op->flags & SLEY__OP_TO_ONLY_CHILD);
    }
    return result == SLEY__PENDING ? result
                                   : sley__scope_child_ended(op, loop, SLEY__SCOPE_BODY, result);
}

static void retry(sley__job *job, sley_loop *loop)
{
    served *self = sley__container_of(job, stall, retry)->connection;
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
    stall *stalled = ((served *)op)->stall;
    if (stalled && sley__alarm_is_set(&stalled->pause)) { /* The retry sees the cancel. */
        sley__alarm_remove(&stalled->pause, loop);
        end_pause(&stalled->pause, loop);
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
    if (self->stream)
        close_stream(self);
    sley__op_free(op);
}

static void describe(const sley_op *op, sley__op_info *out)
{
    if (((const served *)op)->stall)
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
