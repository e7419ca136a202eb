/* A strand's hand-over between two workers of a pool: src/core/executor/strand.c.
 *
 * A thread posts three jobs, and each worker may dispatch one. Any of them may start a task, which
 * pins the strand and later takes a turn straight from its worker's loop. Nothing in the strand
 * overlaps, and the posted jobs all run, in order. */
#include "common.inc"

#define JOBS 3
#define NOWHERE 2

chan queue = [JOBS] of { byte };
bool lock, is_active;
byte pinned = NOWHERE, pins;
byte in_pool, in_loop[2]; /* Where the strand's own job is queued. */
byte tasks[2], inside, ran;

inline occupy() { inside++; assert(inside == 1); inside-- }

inline schedule_and_unlock() {
    if
    :: pinned != NOWHERE && KEPT(send_to_the_pinned_loop) ->
        in_loop[pinned]++; is_active = true; UNLOCK(lock)
    :: else -> is_active = true; UNLOCK(lock); in_pool++
    fi
}

inline pass_on() {
    LOCK(lock);
    if
    :: len(queue) > 0 && KEPT(look_again_before_going_idle) -> schedule_and_unlock()
    :: else -> is_active = false; UNLOCK(lock)
    fi
}

inline run_callback() {
    occupy();
    MAYBE(LOCK(lock); pinned = me; pins++; UNLOCK(lock); tasks[me]++)
}

inline run_batch() {
    do
    :: LOCK(lock);
        if
        :: len(queue) == 0 -> UNLOCK(lock); break
        :: else -> queue ? job; UNLOCK(lock)
        fi;
        atomic { assert(job == ran); ran++; job = 0 };
        run_callback();
        MAYBE(break) /* The batch may be over. */
    od;
    pass_on()
}

inline try_call() {
    LOCK(lock);
    if
    :: (!is_active || !KEPT(dispatch_only_when_idle)) &&
       (pinned == NOWHERE || pinned == me || !KEPT(dispatch_only_where_pinned)) ->
        is_active = true; UNLOCK(lock); run_callback(); pass_on()
    :: else -> UNLOCK(lock)
    fi
}

active [2] proctype worker() {
    byte me = _pid, job;
    bool dispatched;
end:
    do
    :: atomic { in_pool > 0 -> in_pool-- }; run_batch()
    :: atomic { in_loop[me] > 0 -> in_loop[me]-- }; run_batch()
    :: !dispatched -> dispatched = true; MAYBE(try_call())
    :: tasks[me] > 0 ->
        tasks[me]--;
        occupy();
        LOCK(lock); pins--; WHEN(pins == 0, pinned = NOWHERE); UNLOCK(lock)
    od
}

active proctype poster() {
    byte job;
    for (job : 0 .. JOBS - 1) {
        LOCK(lock);
        queue ! job;
        if
        :: is_active && KEPT(schedule_only_when_idle) -> UNLOCK(lock)
        :: else -> schedule_and_unlock()
        fi
    }
    ran == JOBS
}
