/* Keeps a busy task or a flooded stream from delaying the rest of its loop.
 *
 * Small pieces of input are taken to be requests whose senders wait for an answer. Streams count
 * them in `loop->small_pieces`. While that count moves, a task that never parks gets shorter turns,
 * and a stream with bulk input is read in smaller steps. */
#ifndef SLEY_CORE_TASK_FAIRNESS_H
#define SLEY_CORE_TASK_FAIRNESS_H

#include "core/loop/loop.h"

static inline void sley__fairness_count_small_piece(sley_loop *loop) { loop->small_pieces++; }

/* ---- Tasks. A streak is a run of awaits that end at once, in one turn. ---- */

enum {
    SLEY__STREAK_LIMIT = 256,
    SLEY__SHORT_STREAK_LIMIT = 32,
    SLEY__STREAK_CLOCK_STRIDE = 4, /* The clock is read once in this many awaits. */
};
#define SLEY__STREAK_TIME SLEY_MS(5)

/* Whether this task's turn was cut short in the last tick too, and requests have arrived since. */
static inline bool sley__task_delays_requests(const sley_loop *loop, const sley__fiber *fiber)
{
    return loop->last_cut.small_pieces != loop->small_pieces && loop->last_cut.fiber == fiber &&
           loop->last_cut.round + 1 == loop->hook_round;
}

static inline bool sley__streak_is_over(sley_loop *loop, sley__fiber *fiber)
{
    sley_ns now = sley__clock_coarse();
    if (fiber->streak == SLEY__STREAK_CLOCK_STRIDE)
        fiber->streak_began = now;
    bool over = fiber->streak == SLEY__SHORT_STREAK_LIMIT ? sley__task_delays_requests(loop, fiber)
                                                          : fiber->streak >= SLEY__STREAK_LIMIT;
    if (!over && now - fiber->streak_began <= SLEY__STREAK_TIME)
        return false;
    loop->last_cut = (sley__cut){fiber, loop->hook_round, loop->small_pieces};
    return true;
}

/* Counts one await in the streak, and tells whether the task has to let others run. */
SLEY__INLINE bool sley__task_must_yield(sley_loop *loop, sley__fiber *fiber)
{
    return ++fiber->streak % SLEY__STREAK_CLOCK_STRIDE == 0 && sley__streak_is_over(loop, fiber);
}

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
