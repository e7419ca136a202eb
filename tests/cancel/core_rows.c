/* Rows for combinators, tasks, time, executors and the primitives that synchronise. */
#include "driver.h"

#include <semaphore.h>
#include <stdatomic.h>

enum { ANSWER = 42, KEY = 7 };

static struct scene {
    sley_channel *channel;
    int got[2], followed;
    int calls;
    ssize_t stored;
    size_t woken;
    bool released;
    sley_mutex mutex;
    sley_cond cond;
    sley_semaphore semaphore;
    sley_monitor monitor;
    sley_event event;
    sley_timer timer;
    sley_ns expiry, wall_expiry;
    sley_future *helpers[2];
    sley_active *active;
    sley_counters counters;
    sley_op *own;
} s;

static void open_empty(void) { s = (struct scene){0}; }
static void set_event(void) { sley_event_set(&s.event, ANSWER); }

/* ---- Channels, and whatever wraps a receive ---- */

static void open_channel(void)
{
    s = (struct scene){.stored = -ECANCELED};
    check_equal(sley_channel_create(&s.channel, sizeof(int), 2), 0);
}

static void send_item(int item) { check_equal(sley_channel_try_send(s.channel, &item), 0); }
static void send_one(void) { send_item(1); }

static void send_two(void)
{
    send_item(1);
    send_item(2);
}

/* Checks that the channel holds just the items from `first` to `last`, and destroys it. */
static void check_rest(int first, int last)
{
    int item = 0;
    for (int expected = first; expected <= last; expected++)
        check(sley_channel_try_recv(s.channel, &item) == 0 && item == expected);
    check_equal(sley_channel_try_recv(s.channel, &item), -EAGAIN);
    sley_channel_destroy(s.channel);
}

static int count_taken(void)
{
    int taken = (s.got[0] != 0) + (s.got[1] != 0);
    check_equal(s.got[0] + s.got[1], taken * (taken + 1) / 2);
    check_rest(taken + 1, 2);
    return taken;
}

static void audit_one(ssize_t result) { check_equal(count_taken(), took_effect(result, 0)); }
static void audit_both(ssize_t result) { check_equal(count_taken() == 2, took_effect(result, 0)); }

static void audit_winner(ssize_t result)
{
    check_equal(count_taken(), result != -ECANCELED);
    check(result == -ECANCELED || ((result == 0 || result == 1) && s.got[result] == 1));
}

static void audit_stored(ssize_t result)
{
    check_equal(s.stored, result);
    audit_one(result);
}

static void audit_called(ssize_t result)
{
    check_equal(s.calls, 1);
    audit_one(result);
}

static void count_call(void *unused) { s.calls += !unused; }
static void store(ssize_t result, void *unused) { s.stored = result, count_call(unused); }

static void audit_handled(ssize_t result)
{
    check_equal(s.calls, 1);
    audit_stored(result);
}

static sley_op *take(size_t i) { return sley_channel_recv(s.channel, LEND(s.got[i])); }
static ssize_t await_item(void *unused)
{
    return sley_await(sley_channel_recv(s.channel, s.got + !!unused));
}

static ssize_t outwait_child(void *unused)
{
    sley_op *child = sley_shield(SLEY_FOREVER, sley_task(await_item, unused));
    check_equal(sley_start(sley_into(&s.stored, child)), 0);
    check_equal(sley_await(sley_scope_wait()), 0);
    return s.stored;
}

static ssize_t pass_on(ssize_t result, void *unused)
{
    store(result, unused);
    return result;
}

/* A coroutine written by hand, which awaits one op. */
struct taker {
    sley_coroutine co;
    bool has_begun;
    ssize_t awaited;
};

static bool taker_resume(sley_coroutine *co)
{
    struct taker *self = (struct taker *)co;
    if (!self->has_begun) {
        self->has_begun = true;
        check(!sley_can_await());
        if (sley_coroutine_await(co, sley_channel_recv(s.channel, s.got), &self->awaited))
            return false;
    }
    co->result = self->awaited;
    return true;
}

static void taker_destroy(sley_coroutine *co) { sley_frame_free(co, sizeof(struct taker)); }

static sley_op *make_coroutine(void)
{
    static const sley_coroutine_class cls = {.resume = taker_resume, .destroy = taker_destroy};
    struct taker *self = sley_frame_alloc(sizeof *self);
    self->has_begun = false;
    return sley_coroutine_op(&self->co, &cls);
}

#define BOTH ((sley_op *[]){take(0), take(1)}), 2
MAKER(make_recv, take(0))
MAKER(make_all_of, sley_all_of_n(BOTH))
MAKER(make_all_ok, sley_all_ok_n(BOTH))
MAKER(make_any_of, sley_any_of_n(BOTH))
MAKER(make_any_ok, sley_any_ok_n(BOTH))
MAKER(make_sequence, sley_sequence_n(BOTH))
MAKER(make_into, sley_into(&s.stored, take(0)))
MAKER(make_timeout, sley_timeout(AGES, take(0)))
MAKER(make_deadline, sley_deadline(sley_now() + AGES, take(0)))
MAKER(make_shield, sley_shield(SLEY_FOREVER, take(0)))
MAKER(make_grace, sley_shield(SLEY_US(20), take(0)))
MAKER(make_on, sley_on(elsewhere(), take(0)))
MAKER(make_then, sley_then(take(0), store, NULL))
MAKER(make_finally, sley_finally(take(0), count_call, NULL))
MAKER(make_translate, sley_translate(take(0), pass_on, NULL))
MAKER(make_ready, sley_sequence(sley_ready(0), take(0)))
MAKER(make_named, sley_named("taker", take(0)))
MAKER(make_scope, sley_scope(take(0)))
MAKER(make_scope_ok, sley_scope_ok(take(0)))
MAKER(make_with, sley_with(&s, NULL, take(0)))
MAKER(make_scope_wait, sley_scope(sley_task(outwait_child, NULL)))

static ssize_t take_in_a_block(void *unused)
{
    (void)unused;
    ssize_t result = -ECANCELED;
    {
        SLEY_SCOPE;
        sley_start(sley_into(&result, take(0)));
    }
    return result;
}

MAKER(make_block, sley_task(take_in_a_block, NULL))
MAKER(make_task, sley_task(await_item, NULL))
MAKER(make_stack_size, sley_stack_size(1 << 17, sley_task(await_item, NULL)))

static ssize_t await_item_of(void *channel)
{
    return sley_await(sley_channel_recv(*(sley_channel **)channel, s.got));
}

MAKER(make_task_copy, sley_task_copy(await_item_of, (void *)&s.channel, sizeof(sley_channel *)))

static ssize_t follow_recv(void *unused)
{
    (void)unused;
    return sley_await(sley_channel_recv(s.channel, &s.followed));
}

static void audit_recv_passed_on(ssize_t result)
{
    int last = 1 + took_effect(result, 0);
    check_equal(s.got[0], last - 1);
    if (last == 2)
        send_item(2);
    bool followed = join_follower() == 0;
    check_equal(s.followed, followed ? last : 0);
    check_rest(last + followed, last);
}

static void open_full(void)
{
    open_channel();
    send_two();
}

static void make_room(void) { check_equal(sley_channel_try_recv(s.channel, s.got), 0); }
MAKER(make_send, sley_channel_send(s.channel, lend_bytes(&(int){3}, sizeof(int))))
static void audit_send(ssize_t result) { check_rest(2, 2 + took_effect(result, 0)); }

static void open_future(void)
{
    open_channel();
    s.helpers[0] = sley_spawn_on(elsewhere(), sley_channel_recv(s.channel, s.got));
}

MAKER(make_join, sley_join(s.helpers[0]))

static void audit_join(ssize_t result)
{
    check(!took_effect(result, 0) || sley_future_done(s.helpers[0], NULL));
    audit_one(join_and_release(s.helpers[0]));
    check_equal(s.got[0], 1);
}

/* ---- Locks ---- */

static void open_locked(void)
{
    open_empty();
    check(sley_mutex_try_lock(&s.mutex));
}

static void unlock(void) { sley_mutex_unlock(&s.mutex); }
MAKER(make_lock, sley_mutex_lock(&s.mutex))

static ssize_t follow_lock(void *unused)
{
    (void)unused;
    if (sley_await(sley_mutex_lock(&s.mutex)) == 0)
        unlock();
    return 0;
}

static void audit_lock(ssize_t result)
{
    if (took_effect(result, 0))
        unlock(); /* It logs if the lock is not held. */
    (void)join_follower();
    check(sley_mutex_try_lock(&s.mutex));
    unlock();
}

static void add_units(void) { sley_semaphore_release(&s.semaphore, 3); }
MAKER(make_acquire, sley_semaphore_acquire(&s.semaphore, 3))

static ssize_t follow_acquire(void *unused)
{
    (void)unused;
    if (sley_await(sley_semaphore_acquire(&s.semaphore, 1)) == 0)
        sley_semaphore_release(&s.semaphore, 1);
    return 0;
}

static void audit_acquire(ssize_t result)
{
    if (took_effect(result, 0))
        add_units();
    (void)join_follower();
    check(sley_semaphore_try_acquire(&s.semaphore, 3));
    check(!sley_semaphore_try_acquire(&s.semaphore, 1));
}

static ssize_t wait_on_cond(void *unused)
{
    (void)unused;
    ssize_t result = sley_await(sley_mutex_lock(&s.mutex));
    if (result < 0)
        return result;
    if (!s.released)
        result = sley_await(sley_cond_wait(&s.cond, &s.mutex));
    unlock();
    return result;
}

static void notify(void)
{
    s.released = true;
    sley_cond_notify_one(&s.cond);
    sley_monitor_notify_one(&s.monitor);
}

MAKER(make_cond_wait, sley_task(wait_on_cond, NULL))

/* Unless the op has used up the notify, that must have reached the follower. */
static void audit_wait(ssize_t result)
{
    if (took_effect(result, 0))
        notify();
    check(join_follower() == 0 || loop_was_closed());
    check(sley_mutex_try_lock(&s.mutex));
    unlock();
    check_equal(sley_await(sley_monitor_enter(&s.monitor)), 0);
    sley_monitor_leave(&s.monitor);
}

/* Holds two levels around `op`. Leaving logs if they are not held. */
static ssize_t inside_monitor(sley_op *op)
{
    int levels = 0;
    ssize_t result = 0;
    while (levels < 2 && (result = sley_await(sley_monitor_enter(&s.monitor))) == 0)
        levels++;
    if (result == 0 && op)
        result = sley_await(op);
    else
        sley_discard(op);
    while (levels-- > 0)
        sley_monitor_leave(&s.monitor);
    return result;
}

static ssize_t pass_monitor(void *op) { return inside_monitor(op); }

static ssize_t wait_in_monitor(void *unused)
{
    return inside_monitor(s.released ? unused : sley_monitor_wait(&s.monitor));
}

static void open_entered(void)
{
    open_empty();
    s.helpers[0] = sley_spawn(sley_task(pass_monitor, sley_event_wait(&s.event)));
}

MAKER(make_enter, sley_task(pass_monitor, NULL))
MAKER(make_monitor_wait, sley_task(wait_in_monitor, NULL))

static void audit_enter(ssize_t result)
{
    (void)join_and_release(s.helpers[0]);
    audit_wait(result);
}

/* ---- Events, keys and ops of one's own ---- */

MAKER(make_event_wait, sley_event_wait(&s.event))

static void audit_event(ssize_t result)
{
    (void)took_effect(result, ANSWER);
    check_equal(sley_await(sley_event_wait(&s.event)), ANSWER);
}

static void notify_key(void) { s.woken = sley_key_notify(KEY, ANSWER); }
MAKER(make_key_wait, sley_key_wait(KEY))

static void audit_key(ssize_t result)
{
    check_equal(s.woken, took_effect(result, ANSWER));
    check_equal(sley_key_notify(KEY, 0), 0);
}

static void complete_own(ssize_t result)
{
    sley_op *op = s.own;
    s.own = NULL;
    if (op)
        sley_op_complete(op, result);
}

static void own_start(sley_op *op) { s.own = op; }
static void own_cancel(sley_op *op) { complete_own(op == s.own ? -ECANCELED : -EINVAL); }
static void own_destroy(sley_op *op) { s.calls += op != s.own; }
static const sley_op_class own_class = {"own", own_start, own_cancel, own_destroy};
MAKER(make_own, sley_op_new(&own_class, 8))

static void finish_own(void)
{
    s.woken = s.own != NULL;
    complete_own(ANSWER);
}

static void audit_own(ssize_t result)
{
    check_equal(s.woken, took_effect(result, ANSWER));
    check_equal(s.calls, 1);
}

/* ---- Time ---- */

#define NAP SLEY_US(30)

static void open_clock(void)
{
    s.expiry = sley_now() + NAP;
    s.wall_expiry = sley_wall_now() + NAP;
}

MAKER(make_yield, (s.expiry = 0, sley_yield()))
MAKER(make_sleep, sley_sleep(NAP))
MAKER(make_sleep_until, sley_sleep_until(s.expiry))
MAKER(make_sleep_until_wall, sley_sleep_until_wall(s.wall_expiry))
static void audit_sleep(ssize_t result)
{
    check(!took_effect(result, 0) || sley_now() >= s.expiry);
}

static void open_timer(void)
{
    open_empty();
    (void)sley_timer_expires_after(&s.timer, AGES);
}

static void expire_timer(void) { sley_timer_move(&s.timer, s.expiry = sley_now()); }
MAKER(make_timer_wait, sley_timer_wait(&s.timer))
MAKER(make_timer_tick, sley_timer_tick(&s.timer, AGES))

static void audit_timer(ssize_t result)
{
    check(result == -ECANCELED || result == (this_row->make == make_timer_tick));
    check_equal(sley_timer_expiry(&s.timer), s.expiry + (result == 1 ? AGES : 0));
    check_equal(sley_timer_cancel(&s.timer), 0);
}

/* ---- Calls that run somewhere else ---- */

static sem_t gate;

static ssize_t answer(void *unused) { return count_call(unused), ANSWER; }
static ssize_t answer_method(void *servant, void *arg) { return answer(servant ? servant : arg); }
static void audit_ran(ssize_t result) { check_equal(s.calls, took_effect(result, ANSWER)); }
MAKER(make_blocking, sley_blocking(answer, NULL))
static void do_nothing(void *unused) { (void)unused; }

MAKER(make_interruptible, sley_blocking_interruptible(answer, do_nothing, NULL))
MAKER(make_room_wait, sley_blocking_room())

static ssize_t pass_gate(void *unused)
{
    (void)unused;
    return sem_wait(&gate);
}

static void open_busy_threads(void)
{
    open_empty();
    check_equal(sem_init(&gate, 0, 0), 0);
    check_equal(sley_blocking_configure(&(sley_blocking_options){.threads = 1, .queue = 1}), 0);
    for (size_t i = 0; i < 2; i++)
        s.helpers[i] = sley_spawn(sley_blocking(pass_gate, NULL));
}

static void open_gate(void) { check(sem_post(&gate) == 0 && sem_post(&gate) == 0); }

static void audit_busy_threads(ssize_t result)
{
    for (size_t i = 0; i < 2; i++)
        check(join_and_release(s.helpers[i]) == 0 || loop_was_closed());
    check_equal(sley_await(sley_blocking_room()), 0);
    if (this_row->make == make_blocking)
        audit_ran(result);
    else
        (void)took_effect(result, 0);
    check_equal(sley_await(sley_blocking(answer, NULL)), ANSWER);
    check_equal(sem_destroy(&gate), 0);
}

static ssize_t await_event(void *servant, void *event)
{
    (void)servant;
    return sley_await(sley_event_wait(event));
}

static void open_active(void)
{
    open_empty();
    sley_active_options options = {.capacity = 1, .executor = elsewhere()};
    check_equal(sley_active_create(&s.active, NULL, &options), 0);
}

static void open_busy_active(void)
{
    open_active();
    check_equal(sley_active_submit(NULL, s.active, await_event, &s.event, NULL), 0);
}

MAKER(make_call, sley_active_call(s.active, answer_method, NULL, NULL))
MAKER(make_waiting_call, sley_active_call(s.active, await_event, &s.event, NULL))

static void audit_call(ssize_t result)
{
    check_equal(sley_await(make_waiting_call()), ANSWER);
    sley_active_destroy(s.active);
    if (this_row->make == make_call)
        audit_ran(result);
    else
        (void)took_effect(result, ANSWER);
}

static void begin_work(void) { sley_work_begin(elsewhere()); }
static void end_work(void) { sley_work_end(elsewhere()); }
MAKER(make_pool_join, sley_pool_join(other_pool()))

static void audit_pool_join(ssize_t result)
{
    (void)took_effect(result, 0);
    check_equal(sley_await(make_pool_join()), 0);
}

MAKER(make_counters, sley_counters_read(elsewhere(), LEND(s.counters)))
static void audit_counters(ssize_t result)
{
    check_equal(s.counters.loops, took_effect(result, 0));
}

#define TAKING(make, audit, traits) open_channel, make, send_two, audit, ANY_THREAD | (traits)

static const struct row rows[] = {
    ROW(sley_channel_recv, "", TAKING(make_recv, audit_one, EXCLUSIVE)),
    ROW(sley_channel_recv, "_with_another_behind", open_channel, make_recv, send_one,
        audit_recv_passed_on, EXCLUSIVE, .follower = follow_recv),
    ROW(sley_channel_send, "", open_full, make_send, make_room, audit_send, EXCLUSIVE | ANY_THREAD),
    ROW(sley_all_of_n, "", TAKING(make_all_of, audit_both, 0)),
    ROW(sley_all_ok_n, "", TAKING(make_all_ok, audit_both, 0)),
    ROW(sley_any_of_n, "", TAKING(make_any_of, audit_winner, 0)),
    ROW(sley_any_ok_n, "", TAKING(make_any_ok, audit_winner, 0)),
    ROW(sley_sequence_n, "", TAKING(make_sequence, audit_both, 0)),
    ROW(sley_into, "", TAKING(make_into, audit_stored, EXCLUSIVE)),
    ROW(sley_timeout, "", TAKING(make_timeout, audit_one, EXCLUSIVE)),
    ROW(sley_deadline, "", TAKING(make_deadline, audit_one, EXCLUSIVE)),
    ROW(sley_shield, "", TAKING(make_shield, audit_one, STUBBORN)),
    ROW(sley_shield, "_with_grace", TAKING(make_grace, audit_one, STARTS)),
    ROW(sley_on, "", TAKING(make_on, audit_one, WORKS)),
    ROW(sley_then, "", TAKING(make_then, audit_handled, WORKS)),
    ROW(sley_finally, "", TAKING(make_finally, audit_called, EXCLUSIVE)),
    ROW(sley_translate, "", TAKING(make_translate, audit_handled, EXCLUSIVE)),
    ROW(sley_ready, "", TAKING(make_ready, audit_one, 0)),
    ROW(sley_coroutine_op, "", TAKING(make_coroutine, audit_one, 0)),
    ROW(sley_named, "", TAKING(make_named, audit_one, EXCLUSIVE)),
    ROW(sley_scope, "", TAKING(make_scope, audit_one, 0)),
    ROW(sley_scope_ok, "", TAKING(make_scope_ok, audit_one, 0)),
    ROW(sley_with, "", TAKING(make_with, audit_one, 0)),
    ROW(sley_task, "_in_a_block", TAKING(make_block, audit_one, 0)),
    ROW(sley_scope_wait, "", TAKING(make_scope_wait, audit_one, STUBBORN)),
    ROW(sley_task, "", TAKING(make_task, audit_one, 0)),
    ROW(sley_task_copy, "", TAKING(make_task_copy, audit_one, 0)),
    ROW(sley_stack_size, "", TAKING(make_stack_size, audit_one, 0)),
    ROW(sley_join, "", open_future, make_join, send_two, audit_join, ANY_THREAD),
    ROW(sley_mutex_lock, "", open_locked, make_lock, unlock, audit_lock, EXCLUSIVE | ANY_THREAD,
        .follower = follow_lock),
    ROW(sley_semaphore_acquire, "", open_empty, make_acquire, add_units, audit_acquire,
        EXCLUSIVE | ANY_THREAD, .follower = follow_acquire),
    ROW(sley_cond_wait, "", open_empty, make_cond_wait, notify, audit_wait, EDGE,
        .follower = wait_on_cond),
    ROW(sley_monitor_enter, "", open_entered, make_enter, set_event, audit_enter, ANY_THREAD,
        .follower = pass_monitor),
    ROW(sley_monitor_wait, "", open_empty, make_monitor_wait, notify, audit_wait, EDGE,
        .follower = wait_in_monitor),
    ROW(sley_event_wait, "", open_empty, make_event_wait, set_event, audit_event, ANY_THREAD),
    ROW(sley_key_wait, "", open_empty, make_key_wait, notify_key, audit_key, EDGE),
    ROW(sley_op_new, "", open_empty, make_own, finish_own, audit_own, EDGE),
    ROW(sley_yield, "", open_clock, make_yield, NULL, audit_sleep, ANY_THREAD | WORKS),
    ROW(sley_sleep, "", open_clock, make_sleep, NULL, audit_sleep, ANY_THREAD | WORKS),
    ROW(sley_sleep_until, "", open_clock, make_sleep_until, NULL, audit_sleep, ANY_THREAD),
    ROW(sley_sleep_until_wall, "", open_clock, make_sleep_until_wall, NULL, audit_sleep,
        ANY_THREAD),
    ROW(sley_timer_wait, "", open_timer, make_timer_wait, expire_timer, audit_timer, 0),
    ROW(sley_timer_tick, "", open_timer, make_timer_tick, expire_timer, audit_timer, 0),
    ROW(sley_blocking, "", open_empty, make_blocking, NULL, audit_ran, ANY_THREAD | REAL | WORKS),
    ROW(sley_blocking_interruptible, "", open_empty, make_interruptible, NULL, audit_ran,
        ANY_THREAD | REAL | WORKS),
    ROW(sley_blocking, "_in_a_full_queue", open_busy_threads, make_blocking, open_gate,
        audit_busy_threads, STUBBORN | REAL | WORKS),
    ROW(sley_blocking_room, "", open_busy_threads, make_room_wait, open_gate, audit_busy_threads,
        STUBBORN | REAL),
    ROW(sley_active_call, "_that_is_listed", open_busy_active, make_call, set_event, audit_call,
        WORKS),
    ROW(sley_active_call, "_that_waits", open_active, make_waiting_call, set_event, audit_call,
        WORKS),
    ROW(sley_pool_join, "", begin_work, make_pool_join, end_work, audit_pool_join, 0),
    ROW(sley_counters_read, "", open_empty, make_counters, NULL, audit_counters,
        ANY_THREAD | WORKS),
};

RUN_ROWS(rows, NULL, NULL)
