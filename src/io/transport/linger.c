/* Lingering: sees a stream's last bytes delivered when it is closed, or its loop or process ends.
 */
#include "io/transport/linger.h"

#include "io/transport/fd_stream.h"
#include "io/transport/grace.h"
#include "memory/reserve.h"
#include "platform/io/clock.h"

#include <sley/library.h>
#include <sley/time.h>

#include <assert.h>

/* These two apply unless the user has set a limit. */
#define STALL_LIMIT SLEY_S(30)
#define TOTAL_LIMIT SLEY_S(300)

#define SHORTAGE_STALL_LIMIT SLEY_S(2)
#define LOOP_CLOSE_LIMIT SLEY_S(30)
/* A connection that is closed as its server's grace ends has this long to deliver a last reply. */
#define LEAST_GRACE SLEY_MS(100)

/* A peer is silent once no input has come for SILENCE. Input after LONGEST_HEARING does not count.
 */
#define SILENCE SLEY_MS(100)
#define LONGEST_HEARING SLEY_S(2)

#define FIRST_CHECK SLEY_MS(1)
#define LONGEST_CHECK SLEY_MS(100)

/* Counts the times that a thread was out of descriptors. Relaxed: it guards no other data. */
static atomic_uint shortages;

static sley__reserve spare_lingers;
static_assert(sizeof(sley__linger) <= SLEY__RESERVE_SLOT_SIZE, "a linger fits the reserve");

/* Stands in when the reserve has run out too. Nothing writes to it. */
static sley__linger no_linger = {.expired = true};

static sley_ns earlier(sley_ns a, sley_ns b) { return a < b ? a : b; }

int sley_stream_set_linger(sley_stream *s, sley_ns limit)
{
    if (!s || limit < 0)
        return s ? -EINVAL : -EBADF;
    int status = sley__stream_is_socket(s) ? sley__binding_check_thread(&s->binding) : -ENOTSOCK;
    if (status == 0)
        sley__fd_stream_of(s)->linger_limit = limit;
    return status;
}

/* ---- Ending ---- */

/* Whether nothing is left to wait for. */
static bool delivered(sley__fd_stream *f)
{
    const sley_stream *s = &f->stream;
    if (s->output.size != 0)
        return false;
    return s->error != 0 || s->binding.close_state == SLEY__EVICTED ||
           f->stream.transport->close_ops->delivered(f);
}

bool sley__linger_drains(const sley__fd_stream *f)
{
    return sley__stream_discards_input(&f->stream) && !f->stream.shared;
}

void sley__linger_note_input(sley__fd_stream *f)
{
    if (f->linger == &no_linger)
        return;
    sley_ns elapsed = sley__clock_steady() - f->linger->began;
    f->linger->heard_ms = (uint16_t)(earlier(elapsed, LONGEST_HEARING) / SLEY_MS(1));
}

bool sley__linger_peer_is_silent(const sley__fd_stream *f)
{
    const sley__linger *linger = f->linger;
    return linger && sley__clock_steady() - linger->began >= SLEY_MS(linger->heard_ms) + SILENCE;
}

static void close_descriptor(sley__fd_stream *f, sley_loop *loop)
{
    sley_stream *s = &f->stream;
    if (loop) {
        s->transport->detach(s, loop);
        sley__stream_input_stopped(s);
        sley__tick_hook_cancel(&s->tick_hook, loop);
    }
    f->stream.transport->close_ops->close(f);
    sley__grace_unref(f->grace);
    f->grace = NULL;
    sley__binding_finish(&s->binding);
}

static void deactivate(sley__fd_stream *f, sley_loop *loop)
{
    if (f->linger == &no_linger) {
        sley__loop_release(loop);
    } else {
        if (sley__stream_is_socket(&f->stream))
            sley__list_remove(&loop->lingers, &f->linger->link);
        sley__hold_timeout_end(&f->linger->hold_timeout, loop);
        sley__reserve_free(&spare_lingers, f->linger, sizeof *f->linger);
    }
    f->linger = NULL;
}

bool sley__linger_try_to_end(sley__fd_stream *f, sley_loop *loop)
{
    sley_stream *s = &f->stream;
    bool expired = f->linger && f->linger->expired;
    if (s->in_flight || (!expired && !delivered(f))) {
        /* Input is drained, because a peer that is stuck writing to us would never read. */
        if (sley__linger_drains(f))
            (void)sley__stream_receive(s, loop);
        else if (s->binding.close_state != SLEY__EVICTED)
            (void)sley__stream_pause(s, loop);
        return false;
    }
    if (!sley__stream_closed(s) && !sley__stream_quiesce(s, loop))
        return false;
    if (f->linger)
        deactivate(f, loop);
    if (sley__stream_closed(s))
        close_descriptor(f, loop);
    else
        sley__stream_leave(s, loop);
    return true;
}

/* ---- A socket's time limits ---- */

/* What the kernel already has may still arrive, so only bytes that sley holds cause a reset. */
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
    if (f->linger)
        f->linger->expired = true;
}

/* Gives for how long the peer has taken nothing. */
static sley_ns measure_stall(sley__fd_stream *f, sley_loop *loop, sley_ns now)
{
    sley__linger *linger = f->linger;
    size_t outstanding = f->stream.output.size + f->stream.transport->close_ops->undelivered(f);
    if (outstanding < linger->outstanding) {
        linger->outstanding = outstanding;
        linger->progressed = now;
        sley__list_remove(&loop->lingers, &linger->link);
        sley__list_push(&loop->lingers, &linger->link);
    }
    return now - linger->progressed;
}

static void give_up_if_overdue(sley__fd_stream *f, sley_loop *loop, sley_ns now, bool shortage)
{
    const sley__linger *linger = f->linger;
    sley_ns stall = measure_stall(f, loop, now);
    if (stall >= STALL_LIMIT && f->linger_limit == 0)
        give_up(f, loop, "the peer took none for 30 s");
    else if (now >= linger->deadline)
        give_up(f, loop, "the peer was too slow to wait for");
    else if (now >= sley__grace_end(f->grace) && now - linger->began >= LEAST_GRACE)
        give_up(f, loop, "its server's grace is over");
    else if (shortage && stall >= SHORTAGE_STALL_LIMIT && sley__stream_closed(&f->stream))
        give_up(f, loop, "the peer took none for 2 s, and the process is out of descriptors");
}

static void check(sley__alarm *alarm, sley_loop *loop);

/* No event tells of an acknowledgement, so the socket is checked, less often as time passes. */
static void check_later(sley__linger *linger, sley_loop *loop, sley_ns now)
{
    sley_ns next = now + sley__backoff_next(&linger->backoff, FIRST_CHECK, LONGEST_CHECK);
    if (now < linger->began + LEAST_GRACE)
        next = earlier(next, linger->began + LEAST_GRACE);
    if (now < linger->deadline)
        next = earlier(next, linger->deadline);
    sley__alarm_set(&linger->hold_timeout.alarm, loop, next, check);
}

static void check(sley__alarm *alarm, sley_loop *loop)
{
    sley__fd_stream *f = sley__container_of(alarm, sley__linger, hold_timeout.alarm)->stream;
    sley_ns now = sley__clock_steady();
    unsigned count = atomic_load_explicit(&shortages, memory_order_relaxed);
    give_up_if_overdue(f, loop, now, count != f->linger->shortages);
    f->linger->shortages = count;
    check_later(f->linger, loop, now);
    (void)sley__linger_try_to_end(f, loop);
}

/* ---- Beginning ---- */

/* False if there is no memory. */
static bool activate(sley__fd_stream *f, sley_loop *loop, sley_ns now)
{
    f->linger = sley__reserve_alloc(&spare_lingers, sizeof *f->linger);
    if (!f->linger)
        return false;
    *f->linger = (sley__linger){
        .stream = f,
        .began = now,
        .deadline = sley__ns_add(now, f->linger_limit != 0 ? f->linger_limit : TOTAL_LIMIT),
        .progressed = now,
        .outstanding = SIZE_MAX,
        .shortages = atomic_load_explicit(&shortages, memory_order_relaxed),
    };
    sley__hold_timeout_begin(&f->linger->hold_timeout, loop);
    if (sley__stream_is_socket(&f->stream)) {
        sley__list_push(&loop->lingers, &f->linger->link);
        check_later(f->linger, loop, now);
    }
    return true;
}

/* With no memory to linger, only a send or a paused receive is waited for: one poll ends those. */
static void end_without_waiting(sley__fd_stream *f, sley_loop *loop)
{
    give_up(f, loop, "there is no memory to wait for the peer");
    f->linger = &no_linger;
    sley__loop_hold(loop);
    (void)sley__linger_try_to_end(f, loop);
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
    if (sley__linger_try_to_end(f, loop) || f->linger == &no_linger)
        return;
    sley_ns now = sley__clock_steady();
    if (!f->linger && !activate(f, loop, now)) {
        end_without_waiting(f, loop);
        return;
    }
    bool loop_is_going = !binding->registered || atomic_load(&loop->closing);
    if (loop_is_going)
        f->linger->deadline = earlier(f->linger->deadline, now + LOOP_CLOSE_LIMIT);
}

/* ---- Running out of descriptors ---- */

bool sley__linger_shed(void)
{
    enum { MOST_CHECKED = 16 }; /* Each check is a system call. The likeliest come first. */
    sley_loop *loop = sley__tls.loop;
    sley__link *next = loop ? loop->lingers.first : NULL;
    for (int checked = 0; next && checked < MOST_CHECKED; checked++) {
        sley__fd_stream *f = sley__container_of(next, sley__linger, link)->stream;
        next = next->next;
        if (!sley__stream_closed(&f->stream))
            continue;
        give_up_if_overdue(f, loop, sley__clock_steady(), true);
        if (sley__linger_try_to_end(f, loop))
            return true;
    }
    atomic_fetch_add_explicit(&shortages, 1, memory_order_relaxed);
    return false;
}
