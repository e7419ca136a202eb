/* Lets another main loop drive a loop, through one descriptor.
 *
 * While the thread is in that other loop, the host, two things make the descriptor readable. Other
 * threads see the loop as asleep, and wake it. And `in_host` is set, so that the first job,
 * tick hook or request which its own thread adds signals the descriptor. */
#include "core/loop/embed.h"

#include "core/loop/tick.h"
#include "platform/io/embed_notifier.h"

#include <sley/library.h>

#include <stdlib.h>

typedef struct sley__embedding {
    sley__notifier *notifier;
    sley_ns left_at;  /* When the thread went to the host, if sleeps are being timed; else 0. */
    sley_ns deadline; /* The notifier's. */
    bool muted;
    bool away; /* The inbox has been marked as asleep in the host. */
} embedding;

static void on_request(void) { sley__embed_work_added(sley__tls.loop); }

static void set_in_host(sley_loop *loop, bool in_host)
{
    loop->in_host = in_host;
    loop->backend->on_request = in_host ? on_request : NULL;
}

void sley__embed_wake(sley_loop *loop)
{
    sley__notifier *notifier = loop->embedding->notifier;
    notifier->cls->signal(notifier);
}

void sley__embed_work_added(sley_loop *loop)
{
    set_in_host(loop, false);
    sley__embed_wake(loop);
}

static void set_deadline(embedding *self, sley_ns deadline)
{
    if (deadline != self->deadline)
        self->notifier->cls->set_deadline(self->notifier, deadline);
    self->deadline = deadline;
}

void sley__embed_wake_by(sley_loop *loop, sley_ns deadline)
{
    if (deadline < loop->embedding->deadline)
        set_deadline(loop->embedding, deadline);
}

void sley__embed_enter(sley_loop *loop)
{
    set_in_host(loop, false);
    if (loop->embedding->away)
        sley__inbox_leave_host(loop);
    loop->embedding->away = false;
    if (loop->embedding->left_at)
        loop->inspect.asleep += sley__clock_steady() - loop->embedding->left_at;
    loop->embedding->left_at = 0;
}

static bool has_work(sley_loop *loop)
{
    return !sley__queue_empty(&loop->tick) || !sley__queue_empty(&loop->ready) ||
           !sley__list_empty(&loop->tick_hooks) || sley__backend_due(loop->backend);
}

/* The notifier is reset before the queues are checked, so whatever comes later signals it again. */
void sley__embed_leave(sley_loop *loop)
{
    embedding *self = loop->embedding;
    sley__embed_enter(loop);
    self->notifier->cls->reset(self->notifier);
    sley__inbox_enter_host(loop);
    self->away = true;
    self->left_at = loop->inspect.times_sleep ? sley__clock_steady() : 0;
    /* sley_poll() does nothing for a stopped loop, so a readable descriptor would make the host
     * spin. sley_loop_restart() wakes it. */
    bool stopped = loop->stopped;
    if (stopped != self->muted)
        self->notifier->cls->mute(self->notifier, stopped);
    self->muted = stopped;
    set_deadline(self, stopped ? SLEY_FOREVER : sley__alarms_next(&loop->alarms));
    if (!stopped && has_work(loop))
        sley__embed_wake(loop);
    else
        set_in_host(loop, !stopped);
}

static int embed(sley_loop *loop)
{
    int status = sley__loop_open_backend(loop);
    if (status < 0)
        return status;
    embedding *self = calloc(1, sizeof *self);
    status = self ? sley__backend_open_notifier(loop->backend, &self->notifier) : -ENOMEM;
    if (status < 0) {
        free(self);
        return status;
    }
    self->deadline = SLEY_FOREVER;
    loop->embedding = self;
    /* The caller may be a task that the host started from outside the loop. No sley__embed_leave()
     * follows then, so the host is asked to poll. */
    if (sley__loop_in_turn(loop))
        sley__embed_wake(loop);
    else
        sley__embed_leave(loop);
    return 0;
}

int sley_loop_fd(sley_loop *loop)
{
    if (!loop || loop != sley__tls.loop) {
        sley_log("sley_loop_fd needs the calling thread's own loop, from sley_this_loop()");
        return loop ? -EXDEV : -EINVAL;
    }
    int status = loop->embedding ? 0 : embed(loop);
    return status < 0 ? status : loop->embedding->notifier->fd;
}

void sley__embed_close(sley_loop *loop)
{
    if (loop->embedding)
        loop->embedding->notifier->cls->close(loop->embedding->notifier);
    free(loop->embedding);
}
