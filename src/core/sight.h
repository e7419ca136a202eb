/* The seam to src/inspect: what a loop keeps for it, and the calls that it answers. */
#ifndef SLEY_CORE_SIGHT_H
#define SLEY_CORE_SIGHT_H

#include "core/op.h"
#include "core/wheel.h"

typedef struct sley__sight {
    int thread_id;
    const void *run_frame; /* Of the call that is running the loop. */

    sley__list suspects; /* Not yet examined, oldest first. */
    sley__alarm examine;
    unsigned round;
    sley_ns look_at, look_pause; /* For an idle loop. */
    size_t look_turns;
} sley__sight;

/* On the loop's thread, once it is whole, and when its last op has ended. */
void sley__sight_open(sley_loop *loop);
void sley__sight_close(sley_loop *loop);

/* ---- Deadlocks ---- */

/* Part of a wait that could close a cycle: one for a mutex or for a future. */
typedef struct sley__suspect {
    union {
        sley__link link;             /* While `round` is not 0. */
        struct sley__stuck *verdict; /* After that; NULL if it cannot be in a cycle. */
    };
    uint32_t round;
    uint32_t offset; /* From its op. */
} sley__suspect;

/* For as long as `op`, which `suspect` is part of, is pending. Its `describe` sets `awaits`. */
void sley__suspect_add(sley__suspect *suspect, sley_op *op, sley_loop *loop);
void sley__suspect_remove(sley__suspect *suspect, sley_loop *loop);

/* The loop is about to sleep with no deadline and no I/O. Gives when to ask again. */
SLEY__COLD sley_ns sley__deadlock_look(sley_loop *loop);

#endif
