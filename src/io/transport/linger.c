/* Sees a stream's last bytes delivered when it is closed, or its loop or process ends. */
#include "io/transport/linger.h"
#include "platform/host/fork.h"

#include "io/transport/fd_stream.h"
#include "platform/io/clock.h"

#include <sley/library.h>

#define STALL_LIMIT SLEY_S(30)
#define TOTAL_LIMIT SLEY_S(300)
#define LOOP_CLOSE_LIMIT SLEY_S(30)
#define FIRST_LOOK SLEY_MS(1)
#define LONGEST_LOOK SLEY_MS(100)

/* Oldest first, but those that would lose bytes after those that would not. */
static SLEY__THREAD_LOCAL sley__list sent_lingers, unsent_lingers;

static void forget_lingers(void) { sent_lingers = unsent_lingers = (sley__list){0}; }

SLEY__AT_FORK(NULL, NULL, forget_lingers)

/* Counts the times that a thread was out of descriptors. Relaxed: it guards no other data. */
static atomic_uint shortages;

/* A pipe or a terminal is waited for as stdio would: however long it takes. */
static bool is_patient(const sley__fd_stream *f) { return !f->close_ops->undelivered; }

/* Whether nothing is left to wait for. */
static bool delivered(sley__fd_stream *f)
{
    const sley_stream *s = &f->stream;
    if (s->output.size != 0)
        return false;
    return s->error != 0 || s->binding.close_state == SLEY__EVICTED || f->close_ops->delivered(f);
}

bool sley__linger_drains(const sley__fd_stream *f)
{
    return !sley__binding_is_open(&f->stream.binding) &&
           f->stream.binding.close_state != SLEY__EVICTED && !f->stream.shared;
}

static void close_descriptor(sley__fd_stream *f, sley_loop *loop)
{
    sley_stream *s = &f->stream;
    if (loop) {
        s->transport->detach(s, loop);
        sley__stream_input_stopped(s);
        sley__tick_hook_cancel(&s->tick_hook, loop);
    }
    f->close_ops->close(f);
    sley__binding_finish(&s->binding);
}

static sley__list *list_of(const sley__linger *linger)
{
    return linger->has_unsent ? &unsent_lingers : &sent_lingers;
}

static void enlist(sley__fd_stream *f)
{
    f->linger.has_unsent = f->stream.output.size != 0;
    sley__list_push(list_of(&f->linger), &f->linger.link);
}

static void delist(sley__fd_stream *f) { sley__list_remove(list_of(&f->linger), &f->linger.link); }

static void deactivate(sley__fd_stream *f, sley_loop *loop)
{
    if (!f->linger.active)
        return;
    delist(f);
    sley__hold_timeout_end(&f->linger.hold_timeout, loop);
    f->linger = (sley__linger){0};
}

/* Ends the linger, unless it has to go on. */
static bool try_to_end(sley__fd_stream *f, sley_loop *loop)
{
    sley_stream *s = &f->stream;
    if (s->in_flight || (!f->linger.expired && !delivered(f))) {
        /* A peer that is stuck writing to us would never read. */
        if (sley__linger_drains(f))
            (void)sley__stream_receive(s, loop);
        else if (s->binding.close_state != SLEY__EVICTED)
            (void)sley__stream_pause(s, loop);
        return false;
    }
    if (!sley__stream_closed(s) && !sley__stream_quiet(s, loop))
        return false;
    deactivate(f, loop);
    if (sley__stream_closed(s))
        close_descriptor(f, loop);
    else
        sley__stream_leave(s, loop);
    return true;
}

void sley__linger_step(sley__fd_stream *f, sley_loop *loop)
{
    if (try_to_end(f, loop) || f->linger.has_unsent == (f->stream.output.size != 0))
        return;
    delist(f);
    enlist(f);
}

static void give_up(sley__fd_stream *f, sley_loop *loop, const char *why)
{
    sley_stream *s = &f->stream;
    if (s->output.size != 0) {
        sley_addr peer;
        char text[SLEY_ADDR_TEXT];
        (void)sley_stream_peer_addr(s, &peer);
        sley_log("reset the connection to %s with %zu bytes unsent: %s",
                 sley_addr_format(&peer, text), s->output.size, why);
        sley__stream_abort(s, loop, -ETIMEDOUT);
    }
    f->linger.expired = true;
}

static void look(sley__alarm *alarm, sley_loop *loop);

/* No event tells of an acknowledgement, so it looks, less often as time passes. */
static void look_later(sley__linger *linger, sley_loop *loop, sley_ns now)
{
    sley_ns pause = sley__backoff_next(&linger->backoff, FIRST_LOOK, LONGEST_LOOK);
    sley__alarm_set(&linger->hold_timeout.alarm, loop, now + pause, look);
}

static void look(sley__alarm *alarm, sley_loop *loop)
{
    sley__fd_stream *f = sley__container_of(alarm, sley__fd_stream, linger.hold_timeout.alarm);
    sley__linger *linger = &f->linger;
    sley_ns now = sley__clock_steady();
    size_t outstanding = f->stream.output.size + f->close_ops->undelivered(f);
    if (outstanding < linger->outstanding) {
        linger->outstanding = outstanding;
        linger->progressed = now;
    }
    if (now - linger->progressed >= STALL_LIMIT)
        give_up(f, loop, "the peer took none for 30 s");
    else if (now >= linger->deadline)
        give_up(f, loop, "the peer was too slow to wait for");
    else if (sley__stream_closed(&f->stream) &&
             linger->shortages != atomic_load_explicit(&shortages, memory_order_relaxed))
        give_up(f, loop, "the process is out of descriptors");
    look_later(linger, loop, now);
    sley__linger_step(f, loop);
}

static void activate(sley__fd_stream *f, sley_loop *loop, sley_ns now)
{
    f->linger = (sley__linger){
        .deadline = now + TOTAL_LIMIT,
        .progressed = now,
        .outstanding = SIZE_MAX,
        .shortages = atomic_load_explicit(&shortages, memory_order_relaxed),
        .active = true,
    };
    enlist(f);
    sley__hold_timeout_begin(&f->linger.hold_timeout, loop);
    if (!is_patient(f))
        look_later(&f->linger, loop, now);
}

void sley__linger_begin(sley__fd_stream *f, sley_loop *loop)
{
    sley__binding *binding = &f->stream.binding;
    if (!loop && !delivered(f))
        loop = sley__binding_adopt(binding);
    if (!loop) {
        close_descriptor(f, NULL);
        return;
    }
    if (try_to_end(f, loop))
        return;
    sley_ns now = sley__clock_steady();
    if (!f->linger.active)
        activate(f, loop, now);
    bool loop_is_going = !binding->resides || atomic_load(&loop->closing);
    if (loop_is_going && f->linger.deadline > now + LOOP_CLOSE_LIMIT)
        f->linger.deadline = now + LOOP_CLOSE_LIMIT;
}

static bool shed_from(const sley__list *list)
{
    sley__list_for_each (link, list) {
        sley__fd_stream *f = sley__container_of(link, sley__fd_stream, linger.link);
        if (sley__stream_closed(&f->stream) && !f->stream.in_flight && !is_patient(f)) {
            give_up(f, sley__tls.loop, "the process is out of descriptors");
            return try_to_end(f, sley__tls.loop);
        }
    }
    return false;
}

bool sley__linger_shed(void)
{
    if (shed_from(&sent_lingers) || shed_from(&unsent_lingers))
        return true;
    atomic_fetch_add_explicit(&shortages, 1, memory_order_relaxed);
    return false;
}
