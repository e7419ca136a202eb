/* A loop's alarms on the wall clock. The kernel follows that clock's steps for them. */
#ifndef SLEY_CORE_TIME_WALL_H
#define SLEY_CORE_TIME_WALL_H

#include "core/time/wheel.h"

/* As sley__alarm_set(), but it needs the back end: 0 or a negative errno. */
int sley__wall_set(sley__alarm *alarm, sley_loop *loop, sley_ns utc, sley__ring_fn *ring);

/* These take an alarm that is set. */
void sley__wall_move(sley__alarm *alarm, sley_loop *loop, sley_ns utc);
void sley__wall_remove(sley__alarm *alarm, sley_loop *loop);

void sley__wall_close(sley_loop *loop);

/* As sley__wheel_forget(), which the caller also calls for the steady clock's wheel. */
void sley__wall_forget(sley_loop *loop);

#endif
