/* A loop's alarms on the wall clock. */
#include "core/time/wall.h"

#include "core/loop/loop.h"
#include "platform/io/wall_timer.h"

#include <stdlib.h>

/* The descriptor is polled while there are alarms, and is set no later than the first. */
typedef struct sley__wall {
    sley_loop *loop;
    int fd;
    sley_ns set_for;
    sley__request poll;
    sley__alarm retry;
    sley__wheel wheel;
} wall;

static void on_readable(sley__request *request, ssize_t result, const void *data);

static int watch(wall *self)
{
    if (sley__request_active(&self->poll))
        return 0;
    return sley__backend_poll(self->loop->backend, &self->poll, self->fd, POLLIN, on_readable);
}

/* Reads the clock, which may have been stepped back behind the wheel. */
static sley_ns catch_up(wall *self)
{
    sley_ns now = sley__clock_wall();
    if (now < self->wheel.cursor)
        sley__wheel_rewind(&self->wheel);
    return now;
}

static void ring_due(sley__alarm *retry, sley_loop *loop)
{
    wall *self = sley__container_of(retry, wall, retry);
    sley__alarm_clear(retry, loop);
    sley__wheel_expire(&self->wheel, catch_up(self), SIZE_MAX);
    sley__wheel_ring(&self->wheel, loop);
    self->set_for = sley__wheel_next(&self->wheel);
    sley__wall_timer_set(self->fd, self->set_for);
    if (self->wheel.count && watch(self) < 0)
        sley__alarm_set_after(retry, loop, SLEY_MS(1), ring_due);
}

static void on_readable(sley__request *request, ssize_t result, const void *data)
{
    (void)result, (void)data;
    wall *self = sley__container_of(request, wall, poll);
    ring_due(&self->retry, self->loop);
}

static int open_wall(sley_loop *loop)
{
    int error = sley__loop_open_backend(loop);
    int fd = error ? error : sley__wall_timer_open();
    if (fd < 0)
        return fd;
    wall *self = calloc(1, sizeof *self);
    if (!self) {
        sley__wall_timer_close(fd);
        return -ENOMEM;
    }
    self->loop = loop;
    self->fd = fd;
    self->set_for = SLEY_FOREVER;
    loop->wall = self;
    return 0;
}

static void add(wall *self, sley__alarm *alarm, sley_ns utc)
{
    if (utc < self->wheel.cursor)
        catch_up(self);
    alarm->deadline = utc;
    sley__wheel_add(&self->wheel, alarm);
    if (utc < self->set_for) {
        self->set_for = utc;
        sley__wall_timer_set(self->fd, utc);
    }
}

int sley__wall_set(sley__alarm *alarm, sley_loop *loop, sley_ns utc, sley__ring_fn *ring)
{
    int error = loop->wall ? 0 : open_wall(loop);
    if (error || (error = watch(loop->wall)))
        return error;
    alarm->ring = ring;
    add(loop->wall, alarm, utc);
    return 0;
}

void sley__wall_move(sley__alarm *alarm, sley_loop *loop, sley_ns utc)
{
    sley__wheel_remove(&loop->wall->wheel, alarm);
    add(loop->wall, alarm, utc);
}

void sley__wall_remove(sley__alarm *alarm, sley_loop *loop)
{
    wall *self = loop->wall;
    alarm->ring = NULL;
    sley__wheel_remove(&self->wheel, alarm);
    if (self->wheel.count == 0)
        sley__backend_cancel(loop->backend, &self->poll);
}

void sley__wall_forget(sley_loop *loop)
{
    if (loop->wall)
        sley__wheel_forget(&loop->wall->wheel);
}

void sley__wall_close(sley_loop *loop)
{
    wall *self = loop->wall;
    if (!self)
        return;
    sley__alarm_clear(&self->retry, loop);
    sley__backend_cancel(loop->backend, &self->poll);
    sley__backend_release(loop->backend, self->fd);
    sley__wall_timer_close(self->fd);
    free(self);
    loop->wall = NULL;
}
