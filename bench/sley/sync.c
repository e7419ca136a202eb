/* Shapes of locks, signals and channels, within a thread and between threads. */
#include "shapes.h"

/* ---- Locks. Within a thread they are held across a yield, so that the others queue. ---- */

static _Alignas(64) sley_mutex mutex;
static _Alignas(64) sley_semaphore semaphore;
static _Alignas(64) long holders;

static void fill_semaphore(void) { sley_semaphore_release(&semaphore, UNITS); }

static sley_op *hold_mutex(actor *a)
{
    if (a->turn % 2) {
        CHECK(++holders == 1);
        return sley_yield();
    }
    if (a->turn) {
        holders--;
        sley_mutex_unlock(&mutex);
        count_ops(1);
    }
    return sley_mutex_lock(&mutex);
}

static sley_op *hold_unit(actor *a)
{
    if (a->turn % 2) {
        CHECK(++holders <= UNITS);
        return sley_yield();
    }
    if (a->turn) {
        holders--;
        sley_semaphore_release(&semaphore, 1);
        count_ops(1);
    }
    return sley_semaphore_acquire(&semaphore, 1);
}

static sley_op *share_mutex(actor *a)
{
    for (bool held = a->turn > 0; held; held = sley_mutex_try_lock(&mutex)) {
        holders++;
        sley_mutex_unlock(&mutex);
        count_ops(1);
    }
    return sley_mutex_lock(&mutex);
}

static sley_op *share_units(actor *a)
{
    for (bool held = a->turn > 0; held; held = sley_semaphore_try_acquire(&semaphore, 1)) {
        sley_semaphore_release(&semaphore, 1);
        count_ops(1);
    }
    return sley_semaphore_acquire(&semaphore, 1);
}

/* ---- Barriers: the last of `count` to arrive wakes the others, and is the next to arrive. ---- */

static bool arrives_last(void)
{
    static long arrived;
    count_ops(1);
    if (++arrived < given.count)
        return false;
    arrived = 1;
    count_ops(1);
    return true;
}

static sley_op *meet_at_key(actor *a)
{
    (void)a;
    if (arrives_last())
        CHECK(sley_key_notify(1, 0) == (size_t)given.count - 1);
    return sley_key_wait(1);
}

static sley_op *meet_at_event(actor *a)
{
    static sley_event event;
    (void)a;
    if (arrives_last()) {
        sley_event_set(&event, 0);
        sley_event_reset(&event);
    }
    return sley_event_wait(&event);
}

static sley_op *meet_at_cond(actor *a)
{
    static sley_cond cond;
    if (!a->turn)
        return sley_mutex_lock(&mutex);
    if (arrives_last())
        sley_cond_notify_all(&cond);
    return sley_cond_wait(&cond, &mutex);
}

static sley_op *meet_in_monitor(actor *a)
{
    static sley_monitor monitor;
    if (!a->turn)
        return sley_monitor_enter(&monitor);
    if (arrives_last())
        sley_monitor_notify_all(&monitor);
    return sley_monitor_wait(&monitor);
}

/* ---- Channels ---- */

static sley_op *await_send(actor *a) { return sley_channel_send(a->out, a->buffer); }

static sley_op *await_item(actor *a)
{
    if (a->turn)
        count_message(a->buffer, given.size);
    return sley_channel_recv(a->in, a->buffer);
}

static sley_op *await_item_in_time(actor *a) { return sley_timeout(SLEY_S(10), await_item(a)); }

static sley_op *try_send(actor *a)
{
    while (sley_channel_try_send(a->out, a->buffer) == 0)
        continue;
    return await_send(a);
}

static sley_op *try_item(actor *a)
{
    for (bool got = a->turn > 0; got; got = sley_channel_try_recv(a->in, a->buffer) == 0)
        count_message(a->buffer, given.size);
    return sley_channel_recv(a->in, a->buffer);
}

static sley_channel *new_channel(size_t capacity)
{
    sley_channel *c;
    CHECK(sley_channel_create(&c, (size_t)given.size, capacity) == 0);
    return c;
}

static void launch_end(step_fn *step, sley_channel *c)
{
    launch((actor){step, .in = c, .out = c, .buffer = new_message()});
}

static void launch_ends(step_fn *receiver, step_fn *sender, size_t capacity)
{
    sley_channel *c = new_channel(capacity);
    launch_end(receiver, c);
    for (long i = 0; i < given.count; i++)
        launch_end(sender, c);
}

static void channel(void) { launch_ends(try_item, try_send, CAPACITY); }

static void channel_await(void) { launch_ends(await_item, await_send, CAPACITY); }
static void channel_timeout(void) { launch_ends(await_item_in_time, await_send, 1); }

static sley_channel *shared;

static void make_shared(void) { shared = new_channel(SHARED_CAPACITY); }

static void share_ends(step_fn *receiver, step_fn *sender)
{
    if (thread_number % 2 == 0)
        launch_end(receiver, shared);
    if (thread_number % 2 == 1 || given.threads == 1)
        launch_end(sender, shared);
}

static void share_channel(void) { share_ends(try_item, try_send); }
static void share_awaited(void) { share_ends(await_item, await_send); }

const shape sync_shapes[] = {
    {"mutex", .many = hold_mutex},
    {"semaphore", .once = fill_semaphore, .many = hold_unit},
    {"key", .many = meet_at_key},
    {"event", .many = meet_at_event},
    {"cond", .many = meet_at_cond},
    {"monitor", .many = meet_in_monitor},
    {"channel", .on_each_thread = channel},
    {"channel-await", .once = channel_await},
    {"channel-timeout", .once = channel_timeout},
    {"shared-mutex", .one = share_mutex},
    {"shared-semaphore", .once = fill_semaphore, .one = share_units},
    {"shared-channel", .once = make_shared, .on_each_thread = share_channel},
    {"shared-channel-await", .once = make_shared, .on_each_thread = share_awaited},
    {0},
};
