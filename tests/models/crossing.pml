/* Cancel against complete in sley_on: src/core/executor/on.c.
 *
 * Home cancels the op, its scope or both, at any time, while the other thread takes the op up, runs
 * it and ends it, and perhaps a member that it started. No cancel is lost, the result is the op's
 * own, the op is either run or discarded, and the record is freed once, after its last use. */
#include "common.inc"

#define CANCEL_BODY 1
#define CANCEL_MEMBERS 2
#define ARRIVING 4
#define BODY_ENDED 8
#define ALL_ENDED 16
#define WITHDRAWN 32

#define HOME 0
#define AWAY 1

mtype = { unstarted, running, succeeded, cancelled, discarded };

bool lock, in_inbox[2], far_ended, withdrawn, one_left, freed;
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
    send = !news[box] || !KEPT(one_letter_at_a_time);
    news[box] = news[box] | what;
    UNLOCK(lock);
    WHEN(send, atomic { assert(!freed && !in_inbox[box]); in_inbox[box] = true })
}

inline take_news(box) { heard = news[box]; news[box] = 0 }

inline tell_away_and_unlock(what) {
    if
    :: far_ended && KEPT(tell_nothing_after_the_end) -> UNLOCK(lock)
    :: else -> tell_and_unlock(AWAY, what)
    fi
}

inline tell_away(what) { lock_record(); tell_away_and_unlock(what) }

/* The end of a withdrawn op may cancel its scope while the bridge is still a member. */
inline near_cancel() {
    lock_record();
    withdrawn = can_withdraw && (news[AWAY] & ARRIVING || !KEPT(withdraw_only_before_arrival));
    tell_away_and_unlock((withdrawn -> WITHDRAWN : CANCEL_BODY));
    if
    :: withdrawn ->
        atomic { assert(body == unstarted); body = discarded };
        near_ended = true;
        MAYBE(tell_away(CANCEL_MEMBERS));
        bridge_ended = true;
        leave_withdrawn()
    :: else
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
    :: news[AWAY] && KEPT(outwait_a_letter_under_way) -> UNLOCK(lock)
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
    :: news[AWAY] & WITHDRAWN && KEPT(look_for_a_withdrawal_on_arrival) ->
        WHEN(!KEPT(leave_the_news_of_a_withdrawal), take_news(AWAY));
        UNLOCK(lock);
        leave_withdrawn()
    :: else ->
        take_news(AWAY); UNLOCK(lock);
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
        news[AWAY] = ARRIVING;
        run home();
        run away(stubborn & asked)
    }
}
