/* Cancel against complete in a future: src/core/op/future.c and waiter.c.
 *
 * One thread takes the op up, ends it and closes its loop. A second may cancel the future, and
 * releases it. A third joins it and may cancel that join. No cancel is lost or sent to a loop that
 * is gone, the join ends once, and the record is freed once, after its last use. The result goes
 * through a store buffer. */
#include "common.inc"

bool lock, done, cancel_asked, has_loop, freed;
byte references = 3; /* The op's, the handle's and the join's. */
bool result, result_in_buffer;
bool cancel_in_inbox, loop_gone, will_cancel;
bool listed, wake_in_inbox;

inline lock_future() { atomic { !lock -> assert(!freed); lock = true } }

inline unlock_and_drop() {
    if
    :: references >= 2 -> atomic { references--; UNLOCK(lock) }
    :: else -> atomic { assert(!freed); freed = true }
    fi
}

inline release() {
    if
    :: atomic { !lock && done && references == 1 -> assert(!freed) }
    :: lock || !done || references != 1 -> lock_future()
    fi;
    unlock_and_drop()
}

inline future_destroy() {
    result_in_buffer = true;
    lock_future();
    atomic { latched = listed; listed = false };
    WHEN(KEPT(publish_the_result_with_release), !result_in_buffer);
    done = true;
    unlock_and_drop();
    WHEN(latched, wake_in_inbox = true)
}

inline cancel_at_home() { atomic { assert(!freed); cancelled = true }; release() }

proctype home(bool ends_only_when_cancelled) {
    bool cancelled, latched;
    lock_future();
    has_loop = true;
    cancelled = cancel_asked && KEPT(heed_a_cancel_that_came_first);
    UNLOCK(lock);
    do
    :: atomic { cancel_in_inbox -> cancel_in_inbox = false }; cancel_at_home()
    :: cancelled || !ends_only_when_cancelled -> future_destroy(); break
    od;
    do
    :: atomic { cancel_in_inbox -> cancel_in_inbox = false }; cancel_at_home()
    :: atomic { !cancel_in_inbox -> loop_gone = true }; break
    od
}

active proctype store_buffer() {
end:
    atomic { result_in_buffer -> result = true; result_in_buffer = false }
}

inline send_cancel() { atomic { assert(!loop_gone); cancel_in_inbox = true } }

inline future_cancel() {
    lock_future();
    send = has_loop && !cancel_asked && (!done || !KEPT(look_again_under_the_lock));
    WHEN(send && KEPT(send_under_the_lock), send_cancel(); sent = true);
    WHEN(send && KEPT(give_the_cancel_a_reference), references++);
    cancel_asked = true;
    UNLOCK(lock);
    WHEN(send && !sent, send_cancel())
}

proctype owner() {
    bool send, sent;
    if
    :: done -> assert(result)
    :: else -> WHEN(will_cancel, future_cancel())
    fi;
    release()
}

proctype joiner() {
    bool waits, withdrew;
    lock_future();
    waits = !done || !KEPT(join_looks_for_the_end);
    listed = waits;
    UNLOCK(lock);
    if
    :: waits -> /* The join is cancelled. */
        lock_future();
        withdrew = listed || !KEPT(leave_a_latched_join_to_its_waker);
        listed = false;
        UNLOCK(lock)
    :: true
    fi;
    WHEN(waits && !withdrew, atomic { wake_in_inbox -> wake_in_inbox = false });
    assert(withdrew || result);
    release();
    loop_gone && freed;
    assert(!wake_in_inbox)
}

init {
    bool stubborn;
    atomic {
        MAYBE(will_cancel = true; MAYBE(stubborn = true));
        run home(stubborn);
        run owner();
        run joiner()
    }
}
