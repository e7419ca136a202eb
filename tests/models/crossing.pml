/* Cancel against complete in sley_on: src/core/on.c.
 *
 * Home cancels the op, its scope or both, at any time, while the other thread takes the op up, runs
 * it and ends it, and perhaps a member that it started. No cancel is lost, the result is the op's
 * own, the op is either run or discarded, and the record is freed once, after its last use. */
#include "common.inc"

#define CANCEL_BODY 1
#define CANCEL_MEMBERS 2
#define BODY_ENDED 8
#define ALL_ENDED 16

#define HOME 0
#define AWAY 1

mtype = { unstarted, running, succeeded, cancelled, discarded };

bool lock, queued[2], in_inbox[2], arrived, far_ended, withdrawn, one_left, freed;
byte news[2];
mtype body = unstarted, result;
bool can_withdraw;
byte asked; /* The cancels that home is going to make. */

inline lock_record() { atomic { !lock -> assert(!freed); lock = true } }
inline free_record() { atomic { assert(!freed && !lock); freed = true } }

inline leave_withdrawn() {
    atomic { assert(!freed); last = one_left || !KEPT(free_after_both_have_left); one_left = true };
    WHEN(last, free_record())
}

inline tell_and_unlock(box, what) {
    send = !queued[box] || !KEPT(one_letter_at_a_time);
    news[box] = news[box] | what;
    queued[box] = true;
    UNLOCK(lock);
    WHEN(send, atomic { assert(!freed && !in_inbox[box]); in_inbox[box] = true })
}

inline take_news(box) { heard = news[box]; news[box] = 0; queued[box] = false }

inline tell_away(what) {
    lock_record();
    if
    :: far_ended && KEPT(tell_nothing_after_the_end) -> UNLOCK(lock)
    :: else -> tell_and_unlock(AWAY, what)
    fi
}

inline near_cancel() {
    lock_record();
    withdrawn = can_withdraw && (!arrived || !KEPT(withdraw_only_before_arrival));
    UNLOCK(lock);
    if
    :: withdrawn ->
        atomic { assert(body == unstarted); body = discarded };
        near_ended = true;
        bridge_ended = true;
        leave_withdrawn()
    :: else -> tell_away(CANCEL_BODY)
    fi
}

inline hear_at_home() {
    lock_record(); take_news(HOME); UNLOCK(lock);
    WHEN(heard & BODY_ENDED && !near_ended, assert(result == body); near_ended = true);
    WHEN(heard & ALL_ENDED, bridge_ended = true; free_record())
}

proctype home() {
    bool send, last, near_ended, bridge_ended;
    byte heard, to_ask = asked;
    do
    :: to_ask & CANCEL_BODY && !near_ended -> to_ask = to_ask & ~CANCEL_BODY; near_cancel()
    :: to_ask & CANCEL_MEMBERS && !bridge_ended ->
        to_ask = to_ask & ~CANCEL_MEMBERS;
        tell_away(CANCEL_MEMBERS)
    :: atomic { in_inbox[HOME] -> in_inbox[HOME] = false }; hear_at_home()
    :: bridge_ended -> break
    od;
    assert(near_ended);
    freed
}

inline far_destroy() {
    lock_record();
    far_ended = true;
    if
    :: queued[AWAY] && KEPT(outwait_a_letter_under_way) -> UNLOCK(lock)
    :: else -> tell_and_unlock(HOME, BODY_ENDED | ALL_ENDED)
    fi
}

inline end_body(how) {
    atomic { assert(!freed); body = how; result = how };
    if
    :: member -> lock_record(); tell_and_unlock(HOME, BODY_ENDED)
    :: else -> far_destroy()
    fi
}

inline arrive() {
    lock_record();
    if
    :: withdrawn && KEPT(look_for_a_withdrawal_on_arrival) -> UNLOCK(lock); leave_withdrawn()
    :: else ->
        arrived = true; take_news(AWAY); UNLOCK(lock);
        WHEN(KEPT(heed_a_cancel_that_came_first), cancels = heard);
        atomic { assert(body == unstarted); body = running };
        MAYBE(member = true)
    fi
}

inline hear_away() {
    lock_record();
    take_news(AWAY);
    if
    :: far_ended -> tell_and_unlock(HOME, BODY_ENDED | ALL_ENDED)
    :: else -> UNLOCK(lock); cancels = cancels | heard
    fi
}

/* `stubborn` tells which of the body and the member end only once they are cancelled. */
proctype away(byte stubborn) {
    bool send, last, member;
    byte heard, cancels;
    arrive();
end:
    do
    :: atomic { in_inbox[AWAY] -> in_inbox[AWAY] = false }; hear_away()
    :: body == running && (cancels | ~stubborn) & CANCEL_BODY -> end_body(succeeded)
    :: body == running && cancels & CANCEL_BODY -> end_body(cancelled)
    :: member && (cancels | ~stubborn) & CANCEL_MEMBERS ->
        member = false;
        WHEN(body != running, far_destroy())
    od
}

init {
    byte stubborn;
    atomic {
        select(asked : 0 .. 3);
        select(stubborn : 0 .. 3);
        MAYBE(can_withdraw = true);
        queued[AWAY] = true;
        run home();
        run away(stubborn & asked)
    }
}
