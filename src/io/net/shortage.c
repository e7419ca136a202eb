/* Waits out a server's shortage of memory or descriptors, with no need for either. */
#include "io/net/shortage.h"

#include "core/op/op_info.h"
#include "core/op/start.h"

#include <sley/library.h>
#include <sley/time.h>

#define RETRY_PAUSE SLEY_MS(100)
/* A shortage is logged once, even if some clients get through. It is over after this long. */
#define QUIET_TIME SLEY_S(10)

/* -ENOSPC is the limit on descriptors that a user may watch with epoll. */
bool sley__is_shortage(ssize_t result)
{
    return result == -EMFILE || result == -ENFILE || result == -ENOMEM || result == -ENOBUFS ||
           result == -ENOSPC;
}

static void report(sley__shortage *shortage, ssize_t error)
{
    sley_ns now = sley_now();
    if (atomic_exchange(&shortage->quiet_until, now + QUIET_TIME) <= now)
        sley_log("cannot accept connections (%s): trying again every 100 ms", sley_strerror(error));
}

/* ---- The accepting task's pause. It is on the stack, since sley_sleep() needs memory. ---- */

typedef struct pause_op {
    sley_op op;
    sley__alarm alarm;
} pause_op;

static void pause_is_over(sley__alarm *alarm, sley_loop *loop)
{
    sley__op_end(&sley__container_of(alarm, pause_op, alarm)->op, loop, 0);
}

static ssize_t pause_start(sley_op *op, sley_loop *loop)
{
    sley__alarm_set_after(&((pause_op *)op)->alarm, loop, RETRY_PAUSE, pause_is_over);
    return SLEY__PENDING;
}

static void pause_cancel(sley_op *op, sley_loop *loop)
{
    sley__alarm_clear(&((pause_op *)op)->alarm, loop);
    sley__op_end(op, loop, -ECANCELED);
}

ssize_t sley__shortage_pause(sley__shortage *shortage, ssize_t error)
{
    static const sley__op_class cls = {.name = "shortage",
                                       .start = pause_start,
                                       .cancel = pause_cancel,
                                       .destroy = sley__op_leave_on_stack};
    report(shortage, error);
    pause_op pause = {.op.cls = &cls};
    return sley_await(&pause.op);
}

/* ---- A connection's wait ---- */

typedef struct gate {
    sley__wrapper wrapper;
    sley__shortage *shortage;
    sley__alarm alarm;
    sley__job retry; /* An alarm may not start a task, so it queues this. */
    bool waiting;    /* Either `alarm` is set or `retry` is queued. */
} gate;

/* After a 0, the next task to start on this loop finds its stack idle. */
static int prepare_loop(sley_loop *loop)
{
    int error = sley__loop_open_backend(loop);
    if (sley__is_shortage(error))
        return error;
    sley__fiber *fiber = sley__stacks_take(loop, loop->stacks.default_class);
    if (!fiber)
        return -ENOMEM;
    sley__stacks_put(loop, fiber);
    return 0;
}

static void set_waiting(gate *self, bool waiting)
{
    if (waiting == self->waiting)
        return;
    self->waiting = waiting;
    if (waiting)
        self->shortage->waiting++;
    else if (--self->shortage->waiting == 0)
        sley_event_set(&self->shortage->eased, 0);
}

static void queue_retry(sley__alarm *alarm, sley_loop *loop)
{
    sley__loop_queue(loop, &sley__container_of(alarm, gate, alarm)->retry);
}

static ssize_t gate_start(sley_op *op, sley_loop *loop)
{
    gate *self = (gate *)op;
    int error = prepare_loop(loop);
    set_waiting(self, error && !sley__op_cancelled(op));
    if (!error)
        return sley__wrapper_start_child(&self->wrapper, loop);
    report(self->shortage, error);
    if (!self->waiting)
        return -ECANCELED;
    sley__alarm_set_after(&self->alarm, loop, RETRY_PAUSE, queue_retry);
    return SLEY__PENDING;
}

static void retry(sley__job *job, sley_loop *loop)
{
    sley_op *op = &sley__container_of(job, gate, retry)->wrapper.op;
    sley__call call;
    sley__call_enter(&call, loop, sley__scope_of(op));
    ssize_t result = gate_start(op, loop);
    sley__call_leave(&call, loop);
    if (result != SLEY__PENDING)
        sley__op_end(op, loop, result);
}

static void gate_cancel(sley_op *op, sley_loop *loop)
{
    gate *self = (gate *)op;
    if (!self->waiting) {
        sley__wrapper_cancel(op, loop);
    } else if (sley__alarm_is_set(&self->alarm)) { /* The retry sees the cancel, and ends the op. */
        sley__alarm_clear(&self->alarm, loop);
        sley__loop_queue(loop, &self->retry);
    }
}

static void gate_describe(const sley_op *op, sley__op_info *out)
{
    if (((const gate *)op)->waiting) {
        out->child = NULL;
        sley__op_info_add(out, "waiting for memory or a descriptor");
    }
}

sley_op *sley__when_startable(sley__shortage *shortage, sley_op *op)
{
    static const sley__op_class cls = {.name = "connection",
                                       .start = gate_start,
                                       .cancel = gate_cancel,
                                       .destroy = sley__wrapper_destroy,
                                       .child_ended = sley__wrapper_child_ended,
                                       .starts_cancelled = true,
                                       .describe = gate_describe};
    gate *self = sley__wrapper_new(&cls, sizeof *self, op);
    if (self) {
        self->shortage = shortage;
        self->alarm = (sley__alarm){0};
        self->retry.run = retry;
        self->waiting = false;
    }
    return (sley_op *)self;
}
