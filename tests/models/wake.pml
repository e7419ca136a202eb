/* Sleep and wake: src/core/loop/inbox.c, tick.c and loop_executor.c.
 *
 * A thread calls sley_run() and then closes its loop. Two others post, and one of them then stops
 * the loop or ends its last work guard. No wake-up is lost, every accepted job runs, and nobody
 * wakes a loop that has closed. The stop flag goes through a store buffer. */
#include "common.inc"

/* What `head` holds besides 0 and the jobs 1 and 2. */
#define ON_FUTEX 3
#define IN_BACKEND 4
#define CLOSED 5
#define IS_MARK(value) (value == ON_FUTEX || value == IN_BACKEND)
#define HAS_JOBS (head != 0 && !IS_MARK(head))

byte head, next[3], wakes_begun, wakes_ended, guards = 1;
bool stopped, stop_in_buffer, futex_sleeper, eventfd, gone, ran[3], posted_under_guard;

inline rouse(mark) {
    assert(!gone);
    if
    :: mark == IN_BACKEND -> eventfd = true
    :: else -> wakes_begun++; futex_sleeper = false
    fi;
    assert(!gone);
    wakes_ended++
}

inline send(job) {
    seen = head;
    do
    :: seen == CLOSED -> break
    :: else ->
        next[job] = (IS_MARK(seen) -> 0 : seen);
        if
        :: atomic { head == seen -> head = job; accepted = true }; break
        :: atomic { head != seen -> seen = head }
        fi
    od;
    WHEN(IS_MARK(seen) && KEPT(wake_after_replacing_the_mark), rouse(seen))
}

inline nudge() {
    seen = head;
    if
    :: atomic { IS_MARK(seen) && head == seen -> head = 0 }; rouse(seen)
    :: !IS_MARK(seen) || head != seen
    fi
}

inline collect_and_run() {
    if
    :: head != 0 ->
        atomic { job = head; head = 0 };
        do
        :: job != 0 -> assert(!ran[job]); ran[job] = true; job = next[job]
        :: else -> break
        od
    :: else
    fi
}

inline out_of_work() {
    if
    :: KEPT(read_the_inbox_after_the_guards) -> over = guards == 0; over = over && !HAS_JOBS
    :: else -> over = !HAS_JOBS; over = over && guards == 0
    fi
}

inline sleep() {
    wakes_seen = wakes_begun;
    if :: mark = ON_FUTEX :: mark = IN_BACKEND fi;
    if
    :: head != 0 && KEPT(mark_only_an_empty_inbox)
    :: atomic { head == 0 || !KEPT(mark_only_an_empty_inbox) -> head = mark };
        if
        :: KEPT(look_again_after_marking) ->
            over = stopped;
            WHEN(!over, out_of_work())
        :: else
        fi;
        WHEN(!KEPT(read_the_futex_before_marking), wakes_seen = wakes_begun);
        if
        :: true /* A deadline, I/O or a signal. */
        :: !over && mark == IN_BACKEND -> atomic { eventfd -> eventfd = false }
        :: !over && mark == ON_FUTEX -> futex_sleeper = wakes_begun == wakes_seen; !futex_sleeper
        fi;
        atomic { if :: head == mark -> head = 0 :: else -> wakes_owed++ fi }
    fi;
    atomic { mark = 0; wakes_seen = 0 }
}

active proctype loop() {
    byte job, mark, wakes_seen, wakes_owed;
    bool over;
    do
    :: stopped -> break
    :: else ->
        out_of_work();
        WHEN(over, assert(ran[1] || !posted_under_guard); break);
        WHEN(head == 0, sleep());
        collect_and_run()
    od;
    do
    :: atomic { head == 0 -> head = CLOSED }; break
    :: head != 0 -> collect_and_run()
    od;
    WHEN(KEPT(wait_for_wakers_before_closing), wakes_ended == wakes_owed);
    gone = true
}

active proctype owner() {
    byte seen;
    bool accepted;
    MAYBE(send(1); assert(accepted); posted_under_guard = true; MAYBE(ran[1]));
    if
    :: guards--
    :: stop_in_buffer = true; WHEN(KEPT(fence_between_stop_and_nudge), !stop_in_buffer)
    fi;
    nudge()
}

active proctype store_buffer() {
end:
    atomic { stop_in_buffer -> stopped = true; stop_in_buffer = false }
}

active proctype stranger() {
    byte seen;
    bool accepted;
    MAYBE(send(2); WHEN(accepted, ran[2]))
}
