/* The biased lock: src/platform/host/biased_lock.h and biased_lock.c.
 *
 * Two threads take the lock again and again, and either may earn the bias. Their stores to the
 * flag and to the guarded data wait in store buffers, one for each address, so they may be seen
 * late and in either order. No two threads are inside at once, and each sees the other's data. */
#include "common.inc"

#define ROUNDS 3
#define EMPTY 255

byte owner, first_owner, inside, data;
bool plain, held_plainly;
byte buffered_inside[3] = EMPTY, buffered_data[3] = EMPTY; /* By a thread's number. */
byte holders, updates;

inline flush(buffer, memory) { atomic { WHEN(buffer != EMPTY, memory = buffer; buffer = EMPTY) } }
inline fence(thread) { flush(buffered_inside[thread], inside); flush(buffered_data[thread], data) }

/* A buffer holds one store, so an earlier one to that address goes out first. */
inline store(buffer, memory, value) { flush(buffer, memory); buffer = value }

inline leave() {
    WHEN(KEPT(lower_the_flag_with_release), flush(buffered_data[me], data));
    store(buffered_inside[me], inside, 0)
}

inline enter() {
    if
    :: owner == me ->
        store(buffered_inside[me], inside, 1);
        entered = owner == me || !KEPT(look_again_after_raising_the_flag);
        WHEN(!entered, leave())
    :: else
    fi
}

inline revoke_bias() {
    owner = 0;
    WHEN(KEPT(barrier_on_every_thread), fence(3 - me));
    WHEN(KEPT(wait_for_the_flag), inside == 0)
}

inline acquire_plainly() {
    fence(me);
    LOCK(plain);
    WHEN(owner != 0, revoke_bias());
    held_plainly = true;
    if
    :: first_owner == 0 || first_owner == me || !KEPT(bias_to_one_thread_only) ->
        first_owner = me; owner = me
    :: true /* The streak is too short. */
    fi
}

active [2] proctype thread() {
    byte me = _pid + 1, round;
    bool entered;
    for (round : 1 .. ROUNDS) {
        enter();
        WHEN(!entered, acquire_plainly());
        atomic { entered = false; holders++; assert(holders == 1) };
        assert((buffered_data[me] == EMPTY -> data : buffered_data[me]) == updates);
        atomic { updates++; store(buffered_data[me], data, updates); holders-- };
        if
        :: held_plainly -> held_plainly = false; fence(me); UNLOCK(plain)
        :: else -> leave()
        fi
    }
}

active [2] proctype store_buffers() {
    byte me = _pid - 1;
end:
    do
    :: atomic { buffered_inside[me] != EMPTY -> flush(buffered_inside[me], inside) }
    :: atomic { buffered_data[me] != EMPTY -> flush(buffered_data[me], data) }
    od
}
