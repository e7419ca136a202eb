/* Sees a TCP connection's last bytes delivered when it is closed, or its loop or process ends.
 *
 * Closing a socket with unread input, or input that comes later, resets the connection and drops
 * what the peer has not acknowledged. So the socket stays open, discarding input, until the peer
 * has closed or acknowledged everything. */
#include "io/linger.h"
#include "base/fork.h"

#include "base/log.h"
#include "io/tcp.h"
#include "os/clock.h"
#include "os/socket.h"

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

static size_t unacknowledged(const sley__tcp *tcp)
{
    size_t count = sley__tcp_unacknowledged(tcp->fd);
    return count != 0 && tcp->stream.output_ended ? count - 1 : count;
}

/* Whether nothing is left to wait for. Ends the sending side when it is time to. */
static bool delivered(sley__tcp *tcp)
{
    sley_stream *s = &tcp->stream;
    if (s->output.size != 0)
        return false;
    if (s->error != 0 || s->parting == SLEY__EVICTED)
        return true;
    if (s->parting == SLEY__CLOSING_BROKEN)
        return unacknowledged(tcp) == 0;
    if (!s->output_ended)
        (void)sley__socket_shutdown(tcp->fd, SHUT_WR);
    s->output_ended = true;
    return s->input_ended || unacknowledged(tcp) == 0;
}

static void close_socket(sley__tcp *tcp, sley_loop *loop)
{
    sley_stream *s = &tcp->stream;
    if (loop) {
        s->transport->detach(s, loop);
        s->receiving = false;
        sley__chore_cancel(&s->chore, loop);
    }
    if (s->parting == SLEY__CLOSING_BROKEN)
        sley__tcp_reset(tcp->fd);
    sley__fd_close(tcp->fd);
    sley__binding_finish(&s->binding);
}

static sley__list *list_of(const sley__linger *linger)
{
    return linger->has_unsent ? &unsent_lingers : &sent_lingers;
}

static void enlist(sley__tcp *tcp)
{
    tcp->linger.has_unsent = tcp->stream.output.size != 0;
    sley__list_push(list_of(&tcp->linger), &tcp->linger.link);
}

static void delist(sley__tcp *tcp) { sley__list_remove(list_of(&tcp->linger), &tcp->linger.link); }

static void deactivate(sley__tcp *tcp, sley_loop *loop)
{
    if (!tcp->linger.active)
        return;
    delist(tcp);
    sley__alarm_clear(&tcp->linger.alarm, loop);
    sley__loop_release(loop);
    tcp->linger = (sley__linger){0};
}

/* Ends the linger, unless it has to go on. */
static bool try_to_end(sley__tcp *tcp, sley_loop *loop)
{
    sley_stream *s = &tcp->stream;
    if (s->in_flight || (!tcp->linger.expired && !delivered(tcp))) {
        /* A peer that is stuck writing to us would never read. */
        if (s->parting != SLEY__EVICTED)
            (void)sley__stream_receive(s, loop);
        return false;
    }
    if (!sley__stream_closed(s) && !sley__stream_quiet(s, loop))
        return false;
    deactivate(tcp, loop);
    if (sley__stream_closed(s))
        close_socket(tcp, loop);
    else
        sley__stream_leave(s, loop);
    return true;
}

void sley__linger_step(sley__tcp *tcp, sley_loop *loop)
{
    if (try_to_end(tcp, loop) || tcp->linger.has_unsent == (tcp->stream.output.size != 0))
        return;
    delist(tcp);
    enlist(tcp);
}

static void give_up(sley__tcp *tcp, sley_loop *loop, const char *why)
{
    sley_stream *s = &tcp->stream;
    if (s->output.size != 0) {
        sley_addr peer;
        char text[SLEY_ADDR_TEXT];
        (void)sley_stream_peer_addr(s, &peer);
        sley__log("reset the connection to %s with %zu bytes unsent: %s",
                  sley_addr_format(&peer, text), s->output.size, why);
        sley__stream_abort(s, loop, -ETIMEDOUT);
    }
    tcp->linger.expired = true;
}

static void look(sley__alarm *alarm, sley_loop *loop);

/* No event tells of an acknowledgement, so it looks, less often as time passes. */
static void look_later(sley__linger *linger, sley_loop *loop, sley_ns now)
{
    sley_ns pause = FIRST_LOOK + (now - linger->began) / 2;
    sley__alarm_set(&linger->alarm, loop, now + (pause < LONGEST_LOOK ? pause : LONGEST_LOOK),
                    look);
}

static void look(sley__alarm *alarm, sley_loop *loop)
{
    sley__tcp *tcp = sley__container_of(alarm, sley__tcp, linger.alarm);
    sley__linger *linger = &tcp->linger;
    sley_ns now = sley__clock_steady();
    size_t outstanding = tcp->stream.output.size + unacknowledged(tcp);
    if (outstanding < linger->outstanding) {
        linger->outstanding = outstanding;
        linger->progressed = now;
    }
    if (now - linger->progressed >= STALL_LIMIT)
        give_up(tcp, loop, "the peer took none for 30 s");
    else if (now >= linger->deadline)
        give_up(tcp, loop, "the peer was too slow to wait for");
    else if (sley__stream_closed(&tcp->stream) &&
             linger->shortages != atomic_load_explicit(&shortages, memory_order_relaxed))
        give_up(tcp, loop, "the process is out of descriptors");
    look_later(linger, loop, now);
    sley__linger_step(tcp, loop);
}

static void activate(sley__tcp *tcp, sley_loop *loop, sley_ns now)
{
    tcp->linger = (sley__linger){
        .began = now,
        .deadline = now + TOTAL_LIMIT,
        .progressed = now,
        .outstanding = SIZE_MAX,
        .shortages = atomic_load_explicit(&shortages, memory_order_relaxed),
        .active = true,
    };
    enlist(tcp);
    sley__loop_hold(loop);
    look_later(&tcp->linger, loop, now);
}

void sley__linger_begin(sley__tcp *tcp, sley_loop *loop)
{
    sley__binding *binding = &tcp->stream.binding;
    if (!loop && !delivered(tcp))
        loop = sley__binding_adopt(binding);
    if (!loop) {
        close_socket(tcp, NULL);
        return;
    }
    if (try_to_end(tcp, loop))
        return;
    sley_ns now = sley__clock_steady();
    if (!tcp->linger.active)
        activate(tcp, loop, now);
    bool loop_is_going = !binding->resides || atomic_load(&loop->closing);
    if (loop_is_going && tcp->linger.deadline > now + LOOP_CLOSE_LIMIT)
        tcp->linger.deadline = now + LOOP_CLOSE_LIMIT;
}

static bool shed_from(const sley__list *list)
{
    sley__list_for_each (link, list) {
        sley__tcp *tcp = sley__container_of(link, sley__tcp, linger.link);
        if (sley__stream_closed(&tcp->stream) && !tcp->stream.in_flight) {
            give_up(tcp, sley__here, "the process is out of descriptors");
            return try_to_end(tcp, sley__here);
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
