/* Stealing: src/core/executor/worker.c, as tick.c calls it.
 *
 * Each job blocks its worker until all have begun, and there are as many as workers, so a job that
 * is left in a queue hangs the model. They come from outside, or from the first, which posts or
 * defers them. One worker may never turn idle. What is done under a worker's lock is one step, and
 * sleeping until notified is what wake.pml verifies. A worker that spins is not idle yet. */
#include "common.inc"

#define WORKERS 3
#define BIT(worker) (1 << worker)

byte own[WORKERS], shared, begun, from_inside;
byte idle, notified, stalled; /* Sets of workers. */
bool mutex, one_stays_busy, one_wakes_early;

/* Any idle worker may be the first in the list. */
inline notify_one_locked() {
    atomic {
        if
        :: idle & 1 -> idle = idle & ~1; notified = notified | 1
        :: idle & 2 -> idle = idle & ~2; notified = notified | 2
        :: idle & 4 -> idle = idle & ~4; notified = notified | 4
        :: else
        fi
    }
}

inline notify_one() { atomic { !mutex -> notify_one_locked() } }

inline take_share(from, parts) {
    d_step {
        count = (from + parts - 1) / parts;
        from = from - count;
        own[me] = own[me] + count;
        found = count > 0;
        count = 0
    }
}

inline steal() {
    take_share(shared, WORKERS);
    do
    :: atomic { found || other == WORKERS -> other = 0 }; break
    :: atomic { !found && other < WORKERS -> WHEN(other != me, take_share(own[other], 2)); other++ }
    od
}

inline steal_from_stalled() {
    LOCK(mutex);
    do
    :: atomic { other == WORKERS -> other = 0; UNLOCK(mutex) }; break
    :: atomic {
        other < WORKERS ->
        if
        :: other != me && own[other] > 0 ->
            WHEN(stalled & BIT(other), take_share(own[other], 2); notify_one_locked());
            stalled = stalled | BIT(other)
        :: else
        fi;
        other++;
        found = false
       }
    od
}

/* Without the lock, the push may still be in a store buffer when `idle` is read. */
inline push_own() {
    if
    :: KEPT(push_and_look_under_one_lock) -> atomic { own[me]++; call = idle != 0 }
    :: else -> call = idle != 0; own[me]++
    fi;
    WHEN(call && KEPT(notify_after_a_post), notify_one());
    call = false
}

/* A job that defers the rest calls nobody and returns. An op of that worker's blocks later. */
inline run_job() {
    atomic { begun++; left = from_inside; from_inside = 0 };
    do
    :: left > 0 -> left--; push_own()
    :: left > 0 ->
        do :: atomic { left > 0 -> left--; own[me]++ } :: else -> break od;
        has_turn = true;
        break
    :: else -> begun == WORKERS; break
    od
}

inline run_jobs() {
    WHEN(shared > 0, atomic { !mutex -> take_share(shared, WORKERS); found = false });
    do
    :: own[me] == 0 -> break
    :: atomic { own[me] > 0 -> own[me]--; stalled = stalled & ~BIT(me); call = own[me] && idle };
        WHEN(call && KEPT(notify_when_jobs_are_left), notify_one());
        call = false;
        run_job();
        MAYBE(break) /* The batch may be over. */
    od;
    WHEN(own[me] > 0 && has_turn && KEPT(notify_before_other_turns), notify_one());
    WHEN(has_turn, begun == WORKERS; has_turn = false)
}

inline pass_notification_on() {
    WHEN(own[0] + own[1] + own[2] > own[me] && KEPT(pass_notification_on), notify_one_locked())
}

inline sleep_while_idle() {
    atomic { LOCK(mutex); WHEN(KEPT(turn_idle_before_looking), idle = idle | BIT(me)) };
    WHEN(KEPT(look_before_sleeping), steal());
    atomic { idle = (found -> idle & ~BIT(me) : idle | BIT(me)); UNLOCK(mutex) };
    if
    :: found
    :: else ->
        if
        :: atomic { one_wakes_early -> one_wakes_early = false }
        :: true -> end_asleep: notified & BIT(me)
        fi;
        atomic { LOCK(mutex); idle = idle & ~BIT(me) };
        WHEN(notified & BIT(me), steal(); WHEN(found, pass_notification_on()));
        atomic { notified = notified & ~BIT(me); UNLOCK(mutex) }
    fi
}

proctype worker(byte me) {
    byte other, count, left;
    bool found, call, has_turn;
    do
    :: if
       :: me == 0 && one_stays_busy ->
           /* Ticks that would find nothing are left out. */
end_busy:  if
           :: own[me] > 0 || shared > 0
           :: own[1] + own[2] > 0 && !idle && KEPT(check_for_stalls_while_busy) ->
               steal_from_stalled()
           fi
       :: else -> WHEN(own[me] == 0 && shared == 0, sleep_while_idle())
       fi;
       WHEN(found || own[me] > 0 || shared > 0, found = false; run_jobs());
       WHEN(begun == WORKERS, break)
    od
}

init {
    byte from_outside;
    atomic {
        select(from_outside : 1 .. WORKERS);
        from_inside = WORKERS - from_outside;
        if :: one_stays_busy = true :: one_wakes_early = true fi;
        run worker(0); run worker(1); run worker(2)
    }
    do
    :: atomic { from_outside > 0 && !mutex -> from_outside--; shared++; notify_one_locked() }
    :: from_outside == 0 -> break
    od;
    begun == WORKERS
}
