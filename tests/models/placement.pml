/* Assigning jobs to one worker: src/core/executor/placement.c and worker.c.
 *
 * A placer assigns jobs to two workers, and may take them back from one that seems stalled. One
 * worker may be blocked for good. Every job runs, and no worker sleeps while it is marked as
 * stalled. What is done under the pool's mutex is one step. */
#include "common.inc"

#define JOBS 3

byte assigned[2], done, taken;
bool idle[2], notified[2], marked[2], one_is_blocked;

inline assign_to(worker) {
    assigned[worker]++;
    WHEN(idle[worker] && KEPT(notify_the_chosen_worker),
         idle[worker] = false; notified[worker] = true)
}

inline assign() {
    if
    :: !marked[0] || marked[1] -> assign_to(0)
    :: !marked[1] || marked[0] -> assign_to(1)
    fi
}

inline take_back(worker) {
    taken = assigned[worker];
    assigned[worker] = 0;
    marked[worker] = true;
    do :: taken > 0 -> taken--; assign() :: else -> break od
}

proctype worker(byte me) {
    do
    :: marked[me] = false; /* Each tick publishes the worker's load. */
       if
       :: atomic { assigned[me] > 0 -> assigned[me]--; done++ }
       :: assigned[me] == 0 ->
           atomic {
               WHEN(KEPT(publish_the_load_before_sleeping), marked[me] = false);
               idle[me] = assigned[me] == 0 || !KEPT(look_before_sleeping);
               assert(!idle[me] || !marked[me])
           };
           if
           :: idle[me] || notified[me] ->
end_asleep:    atomic { notified[me] -> notified[me] = false }
           :: else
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
    :: atomic { left > 0 -> left--; assign() }
    :: atomic { assigned[0] > 0 && !idle[0] -> take_back(0) }
    :: atomic { assigned[1] > 0 && !idle[1] && KEPT(take_back_after_a_stall) -> take_back(1) }
    :: done == JOBS -> break
    od
}
