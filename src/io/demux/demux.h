/* What a source of messages, such as a UDP socket, needs in order to feed a demux.
 *
 * The source offers each message to sley__demux_deliver() as it arrives. A message that has no wait
 * goes into the source's `held` queue, where it delays no other, and where a wait that starts later
 * still finds it. It is *settled* once every task that was ready when it arrived has had its turn.
 * Only then may it go to a plain receive or to the `unmatched` hook (unmatched.c). */
#ifndef SLEY_IO_DEMUX_DEMUX_H
#define SLEY_IO_DEMUX_DEMUX_H

#include "core/op/op.h"
#include "io/demux/message_queue.h"
#include "io/handle/binding.h"

#include <sley/demux.h>

#include <string.h>

/* Part of the source's own object. All but `binding` belongs to its loop's thread. */
typedef struct sley__demux_source {
    sley__binding *binding;
    /* Makes sure that the source is receiving, unless `held` is full. Returns 0, or the error that
     * waits fail with. It ends no op. */
    int (*listen)(struct sley__demux_source *source, sley_loop *loop);
    /* More messages have settled: gives them to the plain receives that wait. Optional. */
    void (*serve_receives)(struct sley__demux_source *source, sley_loop *loop);
    /* Reads the sender of a held message from its header. NULL if messages have no sender. */
    void (*sender_of)(const sley__message *message, sley_addr *out);
    /* The demux has been destroyed. `loop` is NULL if the source is unbound. */
    void (*release)(struct sley__demux_source *source, sley_loop *loop);
    sley__message_queue held;
    bool is_ordered; /* No wait takes a held message before the hook has seen the earlier ones. */
    bool ended_cleanly; /* Waits for messages fail, but a wait for the close yields 0. */
    sley_demux *demux;  /* NULL if the source has none. */
    uint64_t serial;    /* Tells a demux from the source's earlier ones. */
} sley__demux_source;

/* Positions are those of messages in the source's `held`. */
struct sley_demux {
    sley__demux_source *source; /* Kept by a reference. */
    uint64_t serial;
    sley_demux_options options;
    sley__table waits;
    sley__list close_waits;
    sley__job destroy_job;

    sley__table held_by_seq;
    uint64_t indexed_to; /* The messages before this position are in `held_by_seq`. */
    uint64_t settled_to; /* The messages before this position are settled. */
    /* A task that has taken a held message may come back for the next. The messages from this
     * position on are kept for one more tick. UINT64_MAX if no task is expected. */
    uint64_t kept_from;
    /* A wait may be pending although its message is held, until the hook has seen those before. */
    bool has_late_waits;
    sley__list settle_jobs;
    struct sley__settle_job *postponed; /* The job that ends that tick, or NULL. */
};

/* How a wait for a message begins. */
typedef struct sley__demux_wait {
    sley_op op;
    sley_addr *from; /* Where the message's sender goes, or NULL. */
} sley__demux_wait;

/* ---- demux.c ---- */

/* On the source's thread. Returns as sley_demux_udp() does. */
int sley__demux_create(sley_demux **out, sley__demux_source *source,
                       const sley_demux_options *options);

/* Copies a message to the oldest wait for its number. Gives that wait, which the caller has to end
 * with `*result`; or NULL if there is none. The caller also stores the sender. */
sley_op *sley__demux_deliver(sley_demux *demux, const void *message, size_t size, ssize_t *result);

/* Ends every wait of the source's demux, if it has one, with `error`. */
void sley__demux_fail(sley__demux_source *source, sley_loop *loop, int error);

/* ---- unmatched.c ---- */

/* Due after messages have been added to `held`: queues the job that settles them. Returns 0 or
 * -ENOMEM, and ends no op. */
int sley__demux_settle_later(sley_demux *demux, sley_loop *loop);

/* Due when the source leaves its loop: withdraws those jobs. The messages stay in `held`. */
void sley__demux_suspend(sley_demux *demux);

/* Whether a message has to be held although it has a wait, because an earlier message with the same
 * number is held. That happens only if `has_late_waits`. */
bool sley__demux_holds_number_of(sley_demux *demux, const void *message, size_t size);

/* These take a message out of `held`, for the caller to free, or give NULL. The first takes the
 * oldest with that number, for a wait that starts. The second, for a plain receive, takes the
 * oldest of all, if it is settled or the source has no demux. */
sley__message *sley__demux_take_by_seq(sley_demux *demux, uint64_t seq);
sley__message *sley__demux_take_oldest(sley__demux_source *source);

static inline bool sley__demux_has_hook(const sley_demux_options *options)
{
    return options->unmatched || options->unmatched_from;
}

/* `out` may be NULL. */
static inline void sley__demux_store_sender(const sley__demux_source *source,
                                            const sley__message *held, sley_addr *out)
{
    if (out && source->sender_of)
        source->sender_of(held, out);
}

static inline bool sley__demux_has_waits(const sley__demux_source *source)
{
    const sley_demux *demux = source->demux;
    return demux && (demux->waits.keys > 0 || !sley__list_empty(&demux->close_waits));
}

/* Whether waits are pending while a task works through `held`, tick after tick. */
static inline bool sley__demux_has_slow_taker(const sley_demux *demux)
{
    return demux->postponed && demux->waits.keys > 0;
}

/* Copies as much of a message as fits. Gives its size, or -EMSGSIZE if that was not all. */
static inline ssize_t sley__copy_message(void *buf, size_t cap, const void *message, size_t size)
{
    if (cap > 0)
        memcpy(buf, message, size < cap ? size : cap);
    return size <= cap ? (ssize_t)size : -EMSGSIZE;
}

#endif
