/* Joining a pool: nothing_outstanding() in src/core/executor/pool.c, against worker.c.
 *
 * One piece of work moves on without the mutex. It is a guard, then a shared job, then a worker's
 * job, which may take a guard again. The join ends, and only when the work has. */
#include "common.inc"

#define ROUNDS 2

byte guards = 1, shared, busy, rises, rounds;
bool watched, mutex, joined, over;

inline end_joins() {
    LOCK(mutex);
    atomic { seen = rises; none = busy == 0 };
    if
    :: KEPT(read_in_the_order_that_work_moves) ->
        none = none && guards == 0;
        none = none && shared == 0
    :: else ->
        none = none && shared == 0;
        none = none && guards == 0
    fi;
    none = none && (rises == seen || !KEPT(read_the_activity_again));
    atomic {
        WHEN(none, assert(over); joined = true; watched = false);
        seen = 0; none = false;
        UNLOCK(mutex)
    }
}

active proctype guard_holder() {
    byte seen, posted;
    bool none;
end:
    do
    :: atomic { posted == rounds && !over -> posted++ };
       shared++;
       guards--;
       WHEN(guards == 0 && watched && KEPT(check_when_a_guard_ends), end_joins())
    od
}

active proctype worker() {
    byte seen;
    bool none;
end:
    do
    :: shared > 0 ->
       atomic { busy++; rises++ };
       shared--;
       if
       :: rounds < ROUNDS -> guards++; rounds++
       :: over = true
       fi;
       busy--;
       WHEN(watched && KEPT(check_when_turning_idle), end_joins())
    od
}

init {
    byte seen;
    bool none;
    WHEN(KEPT(watch_before_looking), watched = true);
    end_joins();
    WHEN(!KEPT(watch_before_looking), watched = true);
    joined
}
