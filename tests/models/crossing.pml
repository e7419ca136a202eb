/* Cancel against complete in sley_on: src/core/executor/on.c.
 *
 * The caller cancels the op, its scope or both, at any time, while the other thread takes the op
 * up, runs it and ends it, and perhaps a member that it started. No cancel is lost, the result is
 * the op's own, the op is either run or discarded, and the record is freed once, after its last
 * use. */
#include "common.inc"

#define CANCEL_BODY 1
#define CANCEL_MEMBERS 2
#define ARRIVING 4
#define BODY_ENDED 8
#define ALL_ENDED 16
#define WITHDRAWN 32

#define CALLER 0
#define REMOTE 1

mtype = { unstarted, running, succeeded, cancelled, discarded };

bool lock, in_inbox[2], remote_ended, withdrawn, released_once, freed;
byte pending[2];
mtype body = unstarted, result;
bool can_withdraw;
byte asked; /* The cancels that the caller is going to make. */

inline lock_record() { atomic { !lock -> assert(!freed); lock = true } }
inline free_record() { atomic { assert(!freed && !lock); freed = true } }

inline release_withdrawn() {
    atomic {
        assert(!freed);
        last = released_once || !KEPT(free_after_both_have_left);
        released_once = true
    };
    WHEN(last, free_record())
}

inline send_and_unlock(box, what) {
    queues_job = !pending[box] || !KEPT(one_job_at_a_time);
    pending[box] = pending[box] | what;
    UNLOCK(lock);
    WHEN(queues_job, atomic { assert(!freed && !in_inbox[box]); in_inbox[box] = true })
}

inline take_messages(box) { messages = pending[box]; pending[box] = 0 }

inline send_to_remote_and_unlock(what) {
    if
    :: remote_ended && KEPT(send_nothing_after_the_end) -> UNLOCK(lock)
    :: else -> send_and_unlock(REMOTE, what)
    fi
}

inline send_to_remote(what) { lock_record(); send_to_remote_and_unlock(what) }

/* The end of a withdrawn op may cancel its scope while the proxy is still a member. */
inline on_cancel() {
    lock_record();
    withdrawn = can_withdraw && (pending[REMOTE] & ARRIVING || !KEPT(withdraw_only_before_arrival));
    send_to_remote_and_unlock((withdrawn -> WITHDRAWN : CANCEL_BODY));
    if
    :: withdrawn ->
        atomic { assert(body == unstarted); body = discarded };
        on_ended = true;
        MAYBE(send_to_remote(CANCEL_MEMBERS));
        proxy_ended = true;
        release_withdrawn()
    :: else
    fi
}

inline receive_on_caller() {
    lock_record(); take_messages(CALLER); UNLOCK(lock);
    WHEN(messages & BODY_ENDED && !on_ended, assert(result == body); on_ended = true);
    WHEN(messages & ALL_ENDED, proxy_ended = true; free_record())
}

proctype caller_loop() {
    bool queues_job, last, on_ended, proxy_ended;
    byte messages, to_ask = asked;
    do
    :: to_ask & CANCEL_BODY && !on_ended -> to_ask = to_ask & ~CANCEL_BODY; on_cancel()
    :: to_ask & CANCEL_MEMBERS && !proxy_ended ->
        to_ask = to_ask & ~CANCEL_MEMBERS;
        send_to_remote(CANCEL_MEMBERS)
    :: atomic { in_inbox[CALLER] -> in_inbox[CALLER] = false }; receive_on_caller()
    :: proxy_ended -> break
    od;
    assert(on_ended);
    freed
}

inline remote_destroy() {
    lock_record();
    remote_ended = true;
    if
    :: pending[REMOTE] && KEPT(wait_for_a_queued_job) -> UNLOCK(lock)
    :: else -> send_and_unlock(CALLER, BODY_ENDED | ALL_ENDED)
    fi
}

inline end_body(how) {
    atomic { assert(!freed); body = how; result = how };
    if
    :: member -> lock_record(); send_and_unlock(CALLER, BODY_ENDED)
    :: else -> remote_destroy()
    fi
}

inline arrive() {
    lock_record();
    if
    :: pending[REMOTE] & WITHDRAWN && KEPT(look_for_a_withdrawal_on_arrival) ->
        WHEN(!KEPT(keep_the_withdrawal_pending), take_messages(REMOTE));
        UNLOCK(lock);
        release_withdrawn()
    :: else ->
        take_messages(REMOTE); UNLOCK(lock);
        WHEN(KEPT(heed_a_cancel_that_came_first), cancels = messages);
        atomic { assert(body == unstarted); body = running };
        MAYBE(member = true)
    fi
}

inline receive_on_remote() {
    lock_record();
    take_messages(REMOTE);
    if
    :: remote_ended -> send_and_unlock(CALLER, BODY_ENDED | ALL_ENDED)
    :: else -> UNLOCK(lock); cancels = cancels | messages
    fi
}

/* `stubborn` tells which of the body and the member end only once they are cancelled. */
proctype remote_loop(byte stubborn) {
    bool queues_job, last, member;
    byte messages, cancels;
    arrive();
end:
    do
    :: atomic { in_inbox[REMOTE] -> in_inbox[REMOTE] = false }; receive_on_remote()
    :: body == running && (cancels | ~stubborn) & CANCEL_BODY -> end_body(succeeded)
    :: body == running && cancels & CANCEL_BODY -> end_body(cancelled)
    :: member && (cancels | ~stubborn) & CANCEL_MEMBERS ->
        member = false;
        WHEN(body != running, remote_destroy())
    od
}

init {
    byte stubborn;
    atomic {
        select(asked : 0 .. 3);
        select(stubborn : 0 .. 3);
        MAYBE(can_withdraw = true);
        pending[REMOTE] = ARRIVING;
        run caller_loop();
        run remote_loop(stubborn & asked)
    }
}
