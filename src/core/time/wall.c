/* A loop's alarms on the wall clock. */
#include "core/time/wall.h"

#include "core/loop/loop.h"

#include <stdlib.h>

/* While there are alarms, the back end's wall timer is set to wake the thread for the first, or
 * `ring` or `retry` is going to set it. */
typedef struct sley__wall {
    sley_loop *loop;
    sley__request timer;
    sley_ns timer_set_for;
    /* These three are on the steady clock. */
    sley__alarm ring;  /* Rings the alarms that have expired, once the tick's jobs have run. */
    sley__alarm retry; /* For when the timer could not be set again. */
    sley__alarm stop;  /* Cancels the timer, once there has been no alarm for a while. */
    sley__coalescing coalescing;
    sley__wheel wheel;
} wall;

static void on_timer(sley__request *request, ssize_t result, const void *data);

/* A time that has passed is not put off. */
static sley_ns wake_time(const wall *self, sley_ns utc)
{
    sley_ns time = sley__coalescing_wake_time(&self->coalescing, utc);
    return time == utc || utc <= sley__clock_wall() ? utc : time;
}

static int wake_by(wall *self, sley_ns utc)
{
    bool active = sley__request_active(&self->timer);
    if (active && self->timer_set_for <= utc)
        return 0;
    sley_ns next = active ? utc : sley__wheel_next(&self->wheel);
    sley_ns time = wake_time(self, utc < next ? utc : next);
    if (active && self->timer_set_for <= time)
        return 0;
    self->timer_set_for = time;
    return sley__backend_wall_timer(self->loop->backend, &self->timer, time, on_timer);
}

/* Reads the clock, and rewinds the wheel if the clock has been stepped back behind it. */
static sley_ns catch_up(wall *self)
{
    sley_ns now = sley__clock_wall();
    if (now < self->wheel.cursor)
        sley__wheel_rewind(&self->wheel);
    return now;
}

static void expire_due(sley__alarm *retry, sley_loop *loop);

static void ring_due(sley__alarm *ring, sley_loop *loop)
{
    wall *self = sley__container_of(ring, wall, ring);
    sley__alarm_clear(&self->retry, loop);
    sley__wheel_ring(&self->wheel, loop);
    if (self->wheel.count && wake_by(self, sley__wheel_next(&self->wheel)) < 0)
        sley__alarm_set_after(&self->retry, loop, SLEY_MS(1), expire_due);
}

/* The alarms ring with those of the steady clock, so that what arrived in time beats them too. */
static void expire_due(sley__alarm *retry, sley_loop *loop)
{
    wall *self = sley__container_of(retry, wall, retry);
    sley_ns now = catch_up(self);
    size_t count = sley__wheel_expire(&self->wheel, now, SIZE_MAX);
    if (count > 0)
        sley__coalescing_note_expiry(&self->coalescing, &self->wheel, now, count);
    if (!sley__alarm_is_set(&self->ring))
        sley__alarm_set_due(&self->ring, loop, ring_due);
}

static void on_timer(sley__request *request, ssize_t result, const void *data)
{
    (void)result, (void)data;
    wall *self = sley__container_of(request, wall, timer);
    expire_due(&self->retry, self->loop);
}

static int open_wall(sley_loop *loop)
{
    int error = sley__loop_open_backend(loop);
    if (error)
        return error;
    loop->wall = calloc(1, sizeof *loop->wall);
    if (!loop->wall)
        return -ENOMEM;
    loop->wall->loop = loop;
    return 0;
}

static void add(wall *self, sley__alarm *alarm, sley_ns utc)
{
    if (utc < self->wheel.cursor)
        catch_up(self);
    alarm->deadline = utc > 0 ? utc : 0;
    sley__coalescing_note_alarm(&self->coalescing, utc);
    sley__wheel_add(&self->wheel, alarm);
}

int sley__wall_set(sley__alarm *alarm, sley_loop *loop, sley_ns utc, sley__ring_fn *ring)
{
    int error = loop->wall ? 0 : open_wall(loop);
    if (error || (error = wake_by(loop->wall, utc)))
        return error;
    alarm->ring = ring;
    add(loop->wall, alarm, utc);
    return 0;
}

/* Setting the timer can fail only while it is idle, and then ring_due() is going to set it. */
void sley__wall_move(sley__alarm *alarm, sley_loop *loop, sley_ns utc)
{
    sley__wheel_remove(&loop->wall->wheel, alarm);
    add(loop->wall, alarm, utc);
    (void)wake_by(loop->wall, utc);
}

static void stop_if_unused(sley__alarm *stop, sley_loop *loop)
{
    wall *self = sley__container_of(stop, wall, stop);
    if (self->wheel.count == 0)
        sley__backend_cancel(loop->backend, &self->timer);
}

/* The timer is left running for a moment, since setting it again takes system calls. */
void sley__wall_remove(sley__alarm *alarm, sley_loop *loop)
{
    wall *self = loop->wall;
    alarm->ring = NULL;
    sley__wheel_remove(&self->wheel, alarm);
    if (self->wheel.count == 0 && !sley__alarm_is_set(&self->stop))
        sley__alarm_set_after(&self->stop, loop, SLEY_MS(50), stop_if_unused);
}

void sley__wall_forget(sley_loop *loop)
{
    if (!loop->wall)
        return;
    sley__wheel_forget(&loop->wall->wheel);
    loop->wall->ring = loop->wall->retry = loop->wall->stop = (sley__alarm){0};
}

void sley__wall_close(sley_loop *loop)
{
    wall *self = loop->wall;
    if (!self)
        return;
    sley__alarm_clear(&self->ring, loop);
    sley__alarm_clear(&self->retry, loop);
    sley__alarm_clear(&self->stop, loop);
    sley__backend_cancel(loop->backend, &self->timer);
    free(self);
    loop->wall = NULL;
}
