/* Faults in what one thread does without sockets: ops, tasks, time, locks and inspection. */
#include "sweep.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define MOMENT SLEY_US(20)

static ssize_t yield_then_give(void *value)
{
    ssize_t result = sley_await(sley_yield());
    return result < 0 ? result : *(const int *)value;
}

static sley_op *giving(int value) { return sley_task_copy(yield_then_give, &value, sizeof value); }

static void count(void *counter) { ++*(int *)counter; }

static void count_result(ssize_t result, void *counter)
{
    (void)result;
    count(counter);
}

/* sley_any_of() gives the index of a child that fails, so the scenarios look at each result. */
static void combinators(void)
{
    int handled = 0, finished = 0;
    ssize_t first = PENDING, loser = PENDING;
    sley_op *race = sley_any_of(sley_into(&loser, sley_sleep(AGES)), sley_into(&first, giving(7)));
    sley_op *chain = sley_sequence(sley_named("one", giving(1)), sley_shield(AGES, giving(2)));
    sley_op *all = sley_all_of(sley_then(race, count_result, &handled),
                               sley_finally(sley_deadline(SLEY_FOREVER, chain), count, &finished));
    if (gives(all, 0) && is(first, 7) && is(loser, -ECANCELED) &&
        succeeds(sley_any_ok(sley_stack_size(MIB(1), giving(1)), giving(1))) &&
        gives(sley_all_ok(sley_sleep(AGES), giving(-EDOM)), -EDOM))
        gives(sley_timeout(MOMENT, sley_sleep(AGES)), -ETIMEDOUT);
    check(handled == 1 && finished == 1 && first != PENDING && loser != PENDING);
}

/* A coroutine written by hand, which yields and then awaits an op. */
struct stepper {
    sley_coroutine co;
    int step;
    ssize_t awaited;
};

static bool stepper_resume(sley_coroutine *co)
{
    struct stepper *self = (struct stepper *)co;
    bool waits = self->step++ == 0
                     ? sley_coroutine_yield(co, &self->awaited)
                     : self->step == 2 && sley_coroutine_await(co, sley_ready(7), &self->awaited);
    if (!waits)
        co->result = self->awaited;
    return !waits;
}

static void stepper_destroy(sley_coroutine *co) { sley_frame_free(co, sizeof(struct stepper)); }

static ssize_t double_success(ssize_t result, void *counter)
{
    count(counter);
    return result < 0 ? result : 2 * result;
}

static sley_coroutine *stepper_new(void)
{
    struct stepper *self = sley_frame_alloc(sizeof *self);
    if (self)
        self->step = 0;
    return (sley_coroutine *)self;
}

static void coroutines(void)
{
    static const sley_coroutine_class cls = {.resume = stepper_resume, .destroy = stepper_destroy};
    int translated = 0;
    sley_coroutine *co = stepper_new();
    sley_op *op = co ? sley_coroutine_op(co, &cls) : NULL;
    bool doubled = gives(sley_translate(op, double_success, &translated), 14);
    check(translated == 1);
    if (!doubled)
        return;
    co = stepper_new();
    sley_future *f = co && !sley_coroutine_start(co, &cls) ? sley_coroutine_future(co, &cls) : NULL;
    gives(sley_join(f), 7);
    sley_future_release(f);
}

static ssize_t start_children(void *ended)
{
    for (int i = 0; i < 3; i++)
        ok(sley_start(sley_then(giving(i), count_result, ended)));
    check_equal(sley_await(sley_scope_wait()), 0);
    check_equal(*(int *)ended, 3);
    ok(sley_start(sley_sleep(AGES)));
    sley_scope_cancel(MOMENT);
    return 0;
}

static void scopes_and_futures(void)
{
    int ended = 0;
    if (succeeds(sley_scope(sley_task(start_children, &ended))))
        check_equal(ended, 3);
    gives(sley_scope_ok(giving(-EDOM)), -EDOM);
    sley_future *quick = sley_spawn(giving(5)), *slow = sley_spawn(sley_sleep(AGES));
    gives(sley_all_of(sley_join(quick), sley_join(quick)), 0);
    ok(sley_future_stop(quick));
    is(sley_future_stop(slow), -ECANCELED);
    check(sley_future_done(quick, NULL) && sley_future_done(slow, NULL));
    sley_future_release(quick);
    sley_future_release(slow);
}

static void complete_at_once(sley_op *op) { sley_op_complete(op, 9); }

static void posts_and_libraries(void)
{
    static const sley_op_class own = {.name = "own", .start = complete_at_once};
    static const sley_local_class local = {.size = 100};
    sley_executor *here = sley_loop_executor(sley_this_loop());
    if (!ok(here ? 0 : -ENOMEM))
        return;
    int called = 0, accepted = 0;
    accepted += ok(sley_post(here, count, &called));
    accepted += ok(sley_defer(here, count, &called));
    accepted += ok(sley_dispatch(here, count, &called));
    ok(sley_start_on(here, sley_then(sley_yield(), count_result, &called)));
    ok(sley_run());
    check_equal(called, accepted + 1);

    sley_alarm alarm = {0};
    if (ok(sley_loop_local(&local) ? 0 : -ENOMEM) && gives(sley_op_new(&own, 1000), 9) &&
        ok(sley_alarm_set(&alarm, 0, count, &called)) && succeeds(sley_sleep(MOMENT)) &&
        succeeds(sley_yield()))
        check_equal(called, accepted + 2);
    sley_alarm_clear(&alarm);
}

static void timers(void)
{
    sley_timer steady = {0}, wall = {0};
    sley_ns start = sley_now();
    sley_timer_expires_after(&steady, MOMENT);
    sley_timer_expires_at_wall(&wall, sley_wall_now() + MOMENT);
    if (succeeds(sley_all_of(sley_timer_wait(&steady), sley_timer_tick(&steady, MOMENT),
                             sley_timer_wait(&wall), sley_sleep_until(start + MOMENT),
                             sley_sleep_until_wall(sley_wall_now() + MOMENT))))
        check(sley_now() >= start + MOMENT);
}

struct shared {
    sley_mutex mutex;
    sley_cond cond;
    sley_monitor monitor;
    sley_semaphore units;
    sley_event event;
    bool ready, entered;
};

static ssize_t wait_under_mutex(void *arg)
{
    struct shared *s = arg;
    ssize_t result = sley_await(sley_mutex_lock(&s->mutex));
    if (result < 0)
        return result;
    while (!s->ready && result == 0)
        result = sley_await(sley_cond_wait(&s->cond, &s->mutex));
    check(!sley_mutex_try_lock(&s->mutex));
    sley_mutex_unlock(&s->mutex);
    return result;
}

static ssize_t wait_in_monitor(void *arg)
{
    struct shared *s = arg;
    ssize_t result = sley_await(sley_monitor_enter(&s->monitor));
    if (result < 0)
        return result;
    while (!s->ready && result == 0)
        result = sley_await(sley_monitor_wait(&s->monitor));
    sley_monitor_leave(&s->monitor);
    return result;
}

enum { KEYS = 20 };

static ssize_t release_everyone(void *arg)
{
    struct shared *s = arg;
    s->ready = true;
    sley_cond_notify_all(&s->cond);
    sley_monitor_notify_all(&s->monitor);
    sley_semaphore_release(&s->units, 2);
    sley_event_set(&s->event, 0);
    for (uint64_t key = 0; key < KEYS; key++)
        sley_key_notify(key, 0);
    return 0;
}

static void locks(void)
{
    struct shared s = {0};
    sley_op *keys[KEYS];
    for (uint64_t key = 0; key < KEYS; key++)
        keys[key] = sley_key_wait(key);
    succeeds(sley_all_ok(sley_task(wait_under_mutex, &s), sley_task(wait_in_monitor, &s),
                         sley_semaphore_acquire(&s.units, 2), sley_event_wait(&s.event),
                         sley_all_ok_n(keys, KEYS), sley_task(release_everyone, &s)));
    check(sley_mutex_try_lock(&s.mutex));
}

static void channels(void)
{
    sley_channel *c;
    if (!ok(sley_channel_create(&c, sizeof(int), 1)))
        return;
    int sent[] = {1, 2, 3}, got[3] = {0};
    if (succeeds(sley_all_ok(sley_channel_send(c, &sent[0]), sley_channel_send(c, &sent[1]),
                             sley_channel_send(c, &sent[2]), sley_channel_recv(c, &got[0]),
                             sley_channel_recv(c, &got[1]), sley_channel_recv(c, &got[2]))))
        check_equal(got[0] + got[1] + got[2], 6);
    sley_channel_destroy(c);
}

static void embedding(void)
{
    sley_loop *loop = sley_this_loop();
    int fd = loop ? sley_loop_fd(loop) : -ENOMEM, ended = 0;
    if (!ok(fd))
        return;
    ok(sley_start(sley_then(sley_sleep(MOMENT), count_result, &ended)));
    while (!ended)
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1) > 0)
            ok(sley_poll());
}

static ssize_t dump_both_ways(void *fd)
{
    sley_dump(*(int *)fd);
    sley_dump_process(*(int *)fd);
    return 0;
}

static ssize_t sleep_long(void *unused)
{
    (void)unused;
    return sley_await(sley_named("asleep", sley_sleep(AGES)));
}

static void dumps(void)
{
    static int fd;
    if (!fd)
        fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    sley_counters counters;
    sley_loop *loop = sley_this_loop();
    if (ok(loop ? 0 : -ENOMEM) &&
        succeeds(sley_any_of(sley_task(sleep_long, NULL), sley_task(sleep_long, NULL),
                             sley_task(dump_both_ways, &fd))) &&
        succeeds(sley_counters_read(sley_loop_executor(loop), &counters)))
        check_equal(counters.loops, 1);
}

static void observed(void)
{
    gives(sley_all_ok(sley_named("one", giving(1)), sley_timeout(AGES, giving(-EDOM))), -EDOM);
}

static void traced(void) { observed(); }

static void dump_thread(void) { observed(); }

static ssize_t lock_in_turn(void *arg)
{
    sley_mutex **pair = arg;
    if (!succeeds(sley_mutex_lock(pair[0])))
        return -ECANCELED;
    ssize_t result = sley_await(sley_sequence(sley_yield(), sley_mutex_lock(pair[1])));
    if (result == 0)
        sley_mutex_unlock(pair[1]);
    sley_mutex_unlock(pair[0]);
    return result;
}

static ssize_t talk_in_simulation(void *unused)
{
    (void)unused;
    sley_stream *client = NULL, *server = NULL;
    sley_udp *u = NULL;
    sley_addr self;
    char got[8];
    if (ok(sley_sim_set_faults(NULL, NULL, &(sley_sim_faults){.delay = 9, .whole_reads = true})) &&
        ok(sley_sim_partition("10.0.0.1", "10.0.0.2")) && connect_pair(&client, &server) &&
        succeeds(sley_timeout(AGES, transfer(client, server, 200))) &&
        ok(sley_udp_open(&u, "127.0.0.1:0", NULL)) && ok(sley_udp_addr(u, &self)) &&
        gives(sley_udp_send(u, "ping", 4, &self), 4))
        gives(sley_timeout(AGES, sley_udp_recv(u, got, sizeof got, NULL)), 4);
    sley_udp_close(u);
    sley_stream_close(client);
    sley_stream_close(server);
    return 0;
}

static ssize_t share_in_simulation(void *unused)
{
    (void)unused;
    sley_pool *pool = NULL;
    sley_stream *first = NULL, *second = NULL;
    sley_mutex a = {0}, b = {0};
    if (ok(sley_pool_create(&pool, 2)) && gives(sley_on(sley_pool_executor(pool), giving(3)), 3) &&
        ok(sley_stream_pair(&first, &second)) && succeeds(transfer(first, second, 10)))
        gives(sley_timeout(AGES, sley_all_ok(sley_task(lock_in_turn, (sley_mutex *[]){&a, &b}),
                                             sley_task(lock_in_turn, (sley_mutex *[]){&b, &a}))),
              -ETIMEDOUT);
    sley_stream_close(first);
    sley_stream_close(second);
    sley_pool_destroy(pool);
    return 0;
}

static ssize_t pass_on(void *test)
{
    succeeds(sley_task(*(sley_task_fn **)test, NULL));
    return 0;
}

static ssize_t find_context(void *key) { return sley_context(key) == key ? 0 : -ENOENT; }

static ssize_t start_in_a_block(void *key)
{
    SLEY_SCOPE;
    int error = sley_start(sley_task(find_context, key));
    return error ? error : sley_scope_failure();
}

static void context_and_blocks(void)
{
    static char key;
    is(sley_await(sley_with(&key, &key, sley_task(start_in_a_block, &key))), 0);
}

static void simulate(sley_task_fn *test)
{
    sley_sim_search_options options = {.seeds = 1, .limit = 100 * AGES, .no_repeats = true};
    is(sley_sim_search(pass_on, (void *)&test, &options), 0);
}

static void simulated_network(void) { simulate(talk_in_simulation); }

static void simulated_pool(void) { simulate(share_in_simulation); }

SWEEP(SCENARIO(combinators), SCENARIO(coroutines), SCENARIO(context_and_blocks),
      SCENARIO(scopes_and_futures), SCENARIO(posts_and_libraries),
      SCENARIO(timers, .first_use = true), SCENARIO(locks), SCENARIO(channels), SCENARIO(embedding),
      SCENARIO(dumps), SCENARIO(observed, .setting = "SLEY_DEBUG=1", .keeps_memory = true),
      SCENARIO(traced, .setting = "SLEY_TRACE=trace.json", .first_use = true),
      SCENARIO(dump_thread, .setting = "SLEY_DUMP_SIGNAL=USR1", .first_use = true,
               .kept_threads = 1),
      SCENARIO(simulated_network), SCENARIO(simulated_pool))
