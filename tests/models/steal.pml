/* Stealing: src/core/executor/steal.c and worker.c, as tick.c calls them.
 *
 * Each job blocks its worker until all have begun, and there are as many as workers, so a job that
 * is left in a queue hangs the model. They come from outside, or from the first, which posts or
 * defers them. One worker may never turn idle. What is done under a worker's lock is one step, and
 * sleeping until notified is what wake.pml verifies. A worker that spins is not idle yet. */
#include "common.inc"

#define WORKERS 3
#define BIT(worker) (1 << worker)
#define OTHER ((me + other) % WORKERS)

byte own[WORKERS], shared, begun, from_inside;
byte idle, with_jobs, stalled; /* Sets of workers. */
bool one_stays_busy, one_wakes_early;

/* It may be any idle worker's turn. */
inline notify_one() {
    atomic {
        if
        :: idle & 1 -> idle = idle & ~1
        :: idle & 2 -> idle = idle & ~2
        :: idle & 4 -> idle = idle & ~4
        :: else
        fi
    }
}

inline advertise(worker) {
    with_jobs = (own[worker] > 0 -> with_jobs | BIT(worker) : with_jobs & ~BIT(worker))
}

inline take_half() {
    count = (own[OTHER] + 1) / 2;
    own[OTHER] = own[OTHER] - count
}

/* Until this step, no other worker sees the jobs that were taken. */
inline keep() { own[me] = own[me] + count; advertise(me); count = 0 }

inline take_shared() { count = shared; shared = 0 }

inline pass_notification_on() {
    WHEN(with_jobs & ~BIT(me) || (shared > 0 && KEPT(pass_on_for_shared_jobs_too)), notify_one())
}

/* Each label begins one step. Finding a victim's bit is one step with taking its lock. */
proctype worker(byte me) {
    byte other = 1, count, left;
    bool woken, has_turn;
end_tick:
    atomic {
        if
        :: own[me] > 0 || shared > 0 ->
            take_shared();
            if :: count > 0 -> goto keep_shared :: else -> goto next_job fi
        :: own[me] == 0 && me == 0 && one_stays_busy && own[1] + own[2] > 0 && !idle &&
           KEPT(check_for_stalls_while_busy) ->
            goto check_for_stall
        :: own[me] == 0 && (me != 0 || !one_stays_busy) ->
            WHEN(KEPT(turn_idle_before_looking), idle = idle | BIT(me));
            if :: KEPT(look_before_sleeping) -> goto steal_shared :: else -> goto end_asleep fi
        fi
    };
keep_shared:
    atomic { keep(); goto next_job };

steal_shared:
    atomic { take_shared(); if :: count > 0 -> goto keep_stolen :: else -> goto steal fi };
steal:
    atomic {
        do
        :: other < WORKERS && !(with_jobs & BIT(OTHER)) -> other++
        :: other < WORKERS && with_jobs & BIT(OTHER) ->
            take_half();
            advertise(OTHER);
            if :: count > 0 -> other = 1; goto keep_stolen :: else -> other++; goto steal fi
        :: other == WORKERS ->
            other = 1;
            advertise(me);
            if :: woken -> woken = false; goto end_tick :: else -> goto fall_asleep fi
        od
    };
keep_stolen:
    atomic { keep(); goto leave_idle_set };
leave_idle_set:
    atomic {
        if
        :: idle & BIT(me) -> idle = idle & ~BIT(me)
        :: else -> WHEN(KEPT(pass_notification_on), pass_notification_on())
        fi;
        woken = false;
        goto next_job
    };
fall_asleep:
    atomic { WHEN(!KEPT(turn_idle_before_looking), idle = idle | BIT(me)); goto end_asleep };
end_asleep:
    atomic {
        if
        :: !(idle & BIT(me)) -> woken = true; goto steal_shared
        :: idle & BIT(me) && one_wakes_early ->
            one_wakes_early = false;
            idle = idle & ~BIT(me);
            goto end_tick
        fi
    };

check_for_stall:
    atomic {
        WHEN(stalled & BIT(OTHER), take_half());
        stalled = (own[OTHER] > 0 -> stalled | BIT(OTHER) : stalled & ~BIT(OTHER));
        advertise(OTHER);
        other = other % (WORKERS - 1) + 1;
        if
        :: count > 0 -> goto keep_from_stalled
        :: count == 0 && other == 1 -> goto end_tick
        :: else -> goto check_for_stall
        fi
    };
keep_from_stalled:
    atomic {
        keep();
        notify_one();
        if :: other == 1 -> goto end_tick :: else -> goto check_for_stall fi
    };

next_job:
    atomic {
        if
        :: own[me] == 0 -> if :: has_turn -> goto end_blocked :: else -> goto end_tick fi
        :: else ->
            own[me]--;
            stalled = stalled & ~BIT(me);
            if
            :: own[me] > 0 && idle && KEPT(notify_when_jobs_are_left) -> goto notify_of_the_rest
            :: else -> goto run_job
            fi
        fi
    };
notify_of_the_rest:
    atomic { notify_one(); goto run_job };
run_job:
    atomic {
        begun++;
        left = from_inside;
        from_inside = 0;
        if :: left > 0 -> goto post :: else -> goto end_blocked fi
    };
post:
    atomic {
        if
        :: left == 0 -> goto end_blocked
        :: left > 0 && KEPT(push_and_look_under_one_lock) ->
            left--;
            own[me]++;
            WHEN(KEPT(advertise_a_post), advertise(me));
            if :: idle && KEPT(notify_after_a_post) -> goto notify_of_a_post :: else -> goto post fi
        /* Without the lock, the push may still be in a store buffer when `idle` is read. */
        :: left > 0 && !KEPT(push_and_look_under_one_lock) -> notify_one(); goto push_late
        /* A job that defers the rest calls nobody and returns. An op of that worker's blocks later,
         * once the batch is over. */
        :: left > 0 ->
            own[me] = own[me] + left;
            left = 0;
            advertise(me);
            has_turn = true;
            if :: goto next_job :: goto finish_the_batch fi
        fi
    };
push_late:
    atomic { left--; own[me]++; advertise(me); goto post };
notify_of_a_post:
    atomic { notify_one(); goto post };
finish_the_batch:
    atomic { WHEN(own[me] > 0 && KEPT(notify_before_other_turns), notify_one()) };
end_blocked:
    false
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
    :: atomic { from_outside > 0 -> from_outside--; shared++ }; notify_one()
    :: from_outside == 0 -> break
    od;
    begun == WORKERS
}
