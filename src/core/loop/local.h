/* What libraries keep on a loop: their state and their alarms. */
#ifndef SLEY_CORE_LOOP_LOCAL_H
#define SLEY_CORE_LOOP_LOCAL_H

#include "base/job.h"
#include "base/list.h"

typedef struct sley__locals {
    sley__list states; /* The newest first. */
    /* Alarms that wait for their time, are due, and are being called. See user_alarm.c. */
    sley__list waiting, due, ringing;
    sley__job ring; /* Queued while its `run` is set. */
} sley__locals;

/* For a loop that closes. Closing the states may start work, so alarms are cleared after that. */
void sley__locals_close_states(struct sley_loop *loop);
void sley__locals_clear_alarms(struct sley_loop *loop);

#endif
