/* Assigning jobs to one worker: src/core/executor/placement.c and worker.c.
 *
 * A placer assigns jobs to two workers, and may take them back from one that seems stalled. One
 * worker may be blocked for good. Every job runs, and no worker sleeps while it is marked as
 * stalled. What is done under a worker's lock is one step. */
#include "common.inc"

#define JOBS 3

byte assigned[2], done, taken;
bool idle[2], marked[2], one_is_blocked, assigning;

inline assign_to(worker) {
    atomic { assigning = true; assigned[worker]++ };
    atomic { WHEN(KEPT(notify_the_chosen_worker), idle[worker] = false); assigning = false }
}

inline assign() {
    if
    :: !marked[0] || marked[1] -> assign_to(0)
    :: !marked[1] || marked[0] -> assign_to(1)
    fi
}

inline take_back(worker) {
    atomic {
        assigned[worker] > 0 && !idle[worker] && KEPT(take_back_after_a_stall) ->
        taken = assigned[worker];
        assigned[worker] = 0;
        marked[worker] = true
    };
    do :: taken > 0 -> taken--; assign() :: else -> break od
}

proctype worker(byte me) {
    do
    :: marked[me] = false; /* Each tick publishes the worker's load. */
       if
       :: atomic { assigned[me] > 0 -> assigned[me]--; done++ }
       :: assigned[me] == 0 ->
           idle[me] = true;
           if
           :: assigned[me] > 0 && KEPT(look_before_sleeping) -> idle[me] = false
           :: else ->
               WHEN(KEPT(publish_the_load_before_sleeping), marked[me] = false);
               assert(!idle[me] || !marked[me] || assigning);
end_asleep:    !idle[me]
           fi
       fi
    od
}

init {
    byte left = JOBS;
    atomic {
        MAYBE(one_is_blocked = true);
        run worker(0);
        WHEN(!one_is_blocked, run worker(1))
    }
    do
    :: left > 0 -> left--; assign()
    :: take_back(0)
    :: take_back(1)
    :: done == JOBS -> break
    od
}
