/* Keeps a busy task or a flooded stream from delaying the rest of its loop.
 *
 * Small pieces of input are taken to be requests whose senders wait for an answer. Streams count
 * them in `loop->small_pieces`. While that count moves, a task that never parks gets shorter turns,
 * and a stream with bulk input is read in smaller steps. */
#ifndef SLEY_CORE_TASK_FAIRNESS_H
#define SLEY_CORE_TASK_FAIRNESS_H

#include "core/loop/loop.h"

static inline void sley__fairness_count_small_piece(sley_loop *loop) { loop->small_pieces++; }

/* ---- Streams. A throttled stream is read once a tick, for about what its read asks. ---- */

/* Off when zeroed. */
typedef struct sley__throttle {
    uint16_t small_pieces; /* The loop's count, at the last update. */
    uint8_t reads_left;
} sley__throttle;

static inline bool sley__throttle_is_on(const sley__throttle *throttle)
{
    return throttle->reads_left != 0;
}

/* Turns the throttle on if the stream has bulk input, and requests have arrived since the last
 * update. It stays on for a number of reads, because requests do not come in every tick. */
static inline void sley__throttle_update(sley__throttle *throttle, const sley_loop *loop, bool bulk)
{
    enum { THROTTLED_READS = 64 };
    if (bulk && throttle->small_pieces != loop->small_pieces)
        throttle->reads_left = THROTTLED_READS;
    throttle->small_pieces = loop->small_pieces;
}

static inline void sley__throttle_count_read(sley__throttle *throttle)
{
    throttle->reads_left -= sley__throttle_is_on(throttle);
}

#endif
