/* Lets another main loop drive a loop, through one descriptor.
 *
 * While the thread is with its host, the loop counts as asleep for other threads. For its own it is
 * `watched`: the first job, tick hook or request makes the descriptor readable. */
#include "core/loop/embed.h"

#include "core/loop/tick.h"
#include "platform/io/embed_notifier.h"

#include <sley/library.h>

#include <stdlib.h>

typedef struct sley__embedding {
    sley__notifier notifier;
    int backend_fd; /* The notifier relays it, unless it is the bell itself. */
    bool muted;
    bool away; /* The inbox has been marked. */
} embedding;

static void stir_here(void) { sley__embed_stir(sley__tls.loop); }

static void set_watched(sley_loop *loop, bool watched)
{
    loop->watched = watched;
    loop->backend->on_request = watched ? stir_here : NULL;
}

void sley__embed_wake(sley_loop *loop) { sley__notifier_signal(&loop->embedding->notifier); }

void sley__embed_stir(sley_loop *loop)
{
    set_watched(loop, false);
    sley__embed_wake(loop);
}

void sley__embed_wake_by(sley_loop *loop, sley_ns deadline)
{
    if (deadline < loop->embedding->notifier.deadline)
        sley__notifier_set(&loop->embedding->notifier, deadline);
}

void sley__embed_enter(sley_loop *loop)
{
    set_watched(loop, false);
    if (loop->embedding->away)
        sley__inbox_come_back(loop);
    loop->embedding->away = false;
}

static void mute_backend(embedding *self, bool muted)
{
    if (muted != self->muted && self->backend_fd != self->notifier.bell_fd)
        sley__notifier_mute(&self->notifier, self->backend_fd, muted);
    self->muted = muted;
}

static bool has_work(sley_loop *loop)
{
    return !sley__queue_empty(&loop->tick) || !sley__queue_empty(&loop->ready) ||
           !sley__list_empty(&loop->tick_hooks) || sley__backend_due(loop->backend);
}

/* The bell is silenced before anything is looked at, so whatever comes later rings it again. */
void sley__embed_leave(sley_loop *loop)
{
    embedding *self = loop->embedding;
    sley__embed_enter(loop);
    sley__notifier_reset(&self->notifier);
    sley__inbox_go_away(loop);
    self->away = true;
    /* A poll does nothing for a stopped loop, so the host would spin. A restart nudges. */
    bool stopped = loop->stopped;
    mute_backend(self, stopped);
    sley__notifier_set(&self->notifier, stopped ? SLEY_FOREVER : sley__alarms_next(&loop->alarms));
    if (!stopped && has_work(loop))
        sley__embed_wake(loop);
    else
        set_watched(loop, !stopped);
}

static int open_notifier(embedding *self, sley__backend *backend)
{
    int status = sley__notifier_open(&self->notifier);
    if (status < 0)
        return status;
    self->backend_fd = sley__backend_expose(backend, self->notifier.bell_fd);
    if (self->backend_fd != self->notifier.bell_fd)
        status = sley__notifier_relay(&self->notifier, self->backend_fd);
    if (status < 0)
        sley__notifier_close(&self->notifier);
    return status;
}

static int embed(sley_loop *loop)
{
    int status = sley__loop_open_backend(loop);
    if (status < 0)
        return status;
    embedding *self = calloc(1, sizeof *self);
    status = self ? open_notifier(self, loop->backend) : -ENOMEM;
    if (status < 0) {
        free(self);
        return status;
    }
    loop->embedding = self;
    /* A task may have been started from outside the loop, and then nothing else will leave it. */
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
    return status < 0 ? status : loop->embedding->notifier.fd;
}

void sley__embed_close(sley_loop *loop)
{
    if (loop->embedding)
        sley__notifier_close(&loop->embedding->notifier);
    free(loop->embedding);
}
