/* Waits out a server's shortage of memory or descriptors, with no need for either. */
#include "io/net/shortage.h"

#include "core/op/op.h"
#include "core/time/alarm.h"

#include <sley/library.h>
#include <sley/op.h>

/* A shortage is logged once, even if some clients get through. It is over after this long. */
#define QUIET_TIME SLEY_S(10)

/* -ENOSPC is the limit on descriptors that a user may watch with epoll. */
bool sley__is_shortage(ssize_t result)
{
    return result == -EMFILE || result == -ENFILE || result == -ENOMEM || result == -ENOBUFS ||
           result == -ENOSPC;
}

void sley__shortage_report(sley__shortage *shortage, ssize_t error)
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
    sley__alarm_set_after(&((pause_op *)op)->alarm, loop, SLEY__SHORTAGE_PAUSE, pause_is_over);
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
    sley__shortage_report(shortage, error);
    pause_op pause = {.op.cls = &cls};
    return sley_await(&pause.op);
}
