/* Strands: callbacks and task turns that run one at a time. */
#include "support/workers.h"

#include <errno.h>
#include <unistd.h>

struct fixture {
    sley_pool *pool;
    sley_strand *strand;
    sley_executor *on_pool;
    sley_executor *on_strand;
    int unlocked; /* Only the strand protects it. */
    atomic_int stage;
};

static int open_fixture(void **state)
{
    static struct fixture f;
    f = (struct fixture){.pool = pool_of(4)};
    f.on_pool = sley_pool_executor(f.pool);
    f.strand = strand_on(f.on_pool);
    f.on_strand = sley_strand_executor(f.strand);
    *state = &f;
    return 0;
}

static int close_fixture(void **state)
{
    struct fixture *f = *state;
    sley_strand_destroy(f->strand);
    sley_pool_destroy(f->pool);
    return 0;
}

#define on_a_pool(test) cmocka_unit_test_setup_teardown(test, open_fixture, close_fixture)

static void drain(struct fixture *f) { assert_int_equal(sley_await(sley_pool_join(f->pool)), 0); }

static void work_a_while(void *name)
{
    trace("+%s", (const char *)name);
    block_for(SLEY_MS(20));
    trace("-%s", (const char *)name);
}

static void callbacks_run_in_order_and_never_overlap(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(sley_post(f->on_strand, work_a_while, "a"), 0);
    assert_int_equal(sley_dispatch(f->on_strand, work_a_while, "b"), 0);
    assert_int_equal(sley_defer(f->on_strand, work_a_while, "c"), 0);
    drain(f);
    assert_trace("+a -a +b -b +c -c");
}

static void strand_keeps_the_order_of_each_posting_thread(void **state)
{
    const struct fixture *f = *state;
    assert_posts_from_many_threads_run_in_turn(f->on_strand);
}

static void note_where(void *arg)
{
    const struct fixture *f = arg;
    check(sley_running_in(f->on_pool));
    note(sley_running_in(f->on_strand) ? "strand" : "pool");
}

static void dispatch_to_the_strand(void *arg)
{
    struct fixture *f = arg;
    note_where(f);
    check_equal(sley_dispatch(f->on_strand, note_where, f), 0);
    note_where(f);
    trace("end");
}

static void dispatch_from_inside_the_strand_is_inline(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(sley_post(f->on_strand, dispatch_to_the_strand, f), 0);
    drain(f);
    assert_trace("strand strand strand end");
}

static void dispatch_from_the_pool_to_an_idle_strand_is_inline(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(sley_post(f->on_pool, dispatch_to_the_strand, f), 0);
    drain(f);
    assert_trace("pool strand pool end");
}

static void post_defer_dispatch(void *strand)
{
    check_equal(sley_post(strand, note, "posted"), 0);
    check_equal(sley_defer(strand, note, "deferred"), 0);
    check_equal(sley_dispatch(strand, note, "dispatched"), 0);
    block_for(SLEY_MS(5));
    trace("end");
}

static void post_and_defer_wait_for_the_end_of_the_turn(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(sley_post(f->on_strand, post_defer_dispatch, f->on_strand), 0);
    drain(f);
    assert_trace("dispatched end posted deferred");
}

static void hold_the_strand(void *arg)
{
    struct fixture *f = arg;
    count_up(&f->stage);
    block_until(&f->stage, 2);
    trace("holder");
}

static void dispatch_to_the_held_strand(void *arg)
{
    struct fixture *f = arg;
    block_until(&f->stage, 1);
    check_equal(sley_dispatch(f->on_strand, note, "dispatched"), 0);
    trace("returned");
    count_up(&f->stage);
}

static void dispatch_to_a_busy_strand_returns_at_once_and_runs_afterwards(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(sley_post(f->on_strand, hold_the_strand, f), 0);
    assert_int_equal(sley_post(f->on_pool, dispatch_to_the_held_strand, f), 0);
    drain(f);
    assert_trace("returned holder dispatched");
}

static void meet_the_other(void *stage)
{
    count_up(stage);
    block_until(stage, 2);
}

static void two_strands_run_side_by_side(void **state)
{
    struct fixture *f = *state;
    sley_strand *other = strand_on(f->on_pool);
    assert_int_equal(sley_post(f->on_strand, meet_the_other, &f->stage), 0);
    assert_int_equal(sley_post(sley_strand_executor(other), meet_the_other, &f->stage), 0);
    drain(f);
    assert_int_equal(atomic_load(&f->stage), 2);
    sley_strand_destroy(other);
}

static void take_a_turn(void *arg)
{
    struct fixture *f = arg;
    check(sley_running_in(f->on_strand));
    int seen = f->unlocked;
    if (seen % 64 == 0)
        block_for(SLEY_US(50));
    f->unlocked = seen + 1;
}

static void take_a_turn_as_handler(ssize_t result, void *f)
{
    check_equal(result, 0);
    take_a_turn(f);
}

enum { ROUNDS = 20, TURNS_A_ROUND = 4 };

static ssize_t take_turns_in_every_way(void *arg)
{
    struct fixture *f = arg;
    pid_t home = gettid();
    for (int i = 0; i < ROUNDS; i++) {
        take_a_turn(f);
        check_equal(sley_start(sley_then(sley_sleep(SLEY_US(i)), take_a_turn_as_handler, f)), 0);
        check_equal(sley_start(sley_sequence(sley_yield(), calls(take_a_turn, f))), 0);
        check_equal(sley_await(sley_on(f->on_pool, sley_on(f->on_strand, calls(take_a_turn, f)))),
                    0);
        check_equal(gettid(), home);
    }
    return 0;
}

static void tasks_their_children_and_handlers_all_take_turns(void **state)
{
    struct fixture *f = *state;
    for (int i = 0; i < 30; i++) {
        assert_int_equal(sley_start_on(f->on_strand, sley_task(take_turns_in_every_way, f)), 0);
        assert_int_equal(sley_post(f->on_strand, take_a_turn, f), 0);
    }
    drain(f);
    assert_int_equal(f->unlocked, 30 * (ROUNDS * TURNS_A_ROUND + 1));
}

static void set_event(void *event)
{
    trace("callback");
    sley_event_set(event, 7);
}

static void exclusion_ends_where_a_task_parks(void **state)
{
    struct fixture *f = *state;
    sley_event event = {0};
    sley_future *task = sley_spawn_on(f->on_strand, step("task", sley_event_wait(&event)));
    assert_int_equal(sley_post(f->on_strand, set_event, &event), 0);
    assert_int_equal(join_and_release(task), 7);
    assert_trace("+task callback -task");
}

static void destroyed_strand_still_runs_what_it_has(void **state)
{
    struct fixture *f = *state;
    sley_strand *strand = strand_on(f->on_pool);
    sley_executor *executor = sley_strand_executor(strand);
    assert_int_equal(sley_post(executor, work_a_while, "a"), 0);
    assert_int_equal(sley_start_on(executor, step("b", sley_sleep(SLEY_MS(5)))), 0);
    sley_strand_destroy(strand);
    drain(f);
    assert_trace("+a -a +b -b");
}

static void destroyed_strand_refuses_work_from_outside(void **state)
{
    struct fixture *f = *state;
    sley_strand *strand = strand_on(f->on_pool);
    sley_executor *executor = sley_executor_ref(sley_strand_executor(strand));
    sley_strand_destroy(strand);
    assert_int_equal(sley_post(executor, note, "ran"), -ESHUTDOWN);
    assert_logged_once("closed");
    sley_executor_unref(executor);
}

static void strand_closes_with_its_pool(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(2);
    sley_strand *strand = strand_on(sley_pool_executor(pool));
    sley_executor *executor = sley_strand_executor(strand);
    assert_int_equal(sley_post(executor, work_a_while, "a"), 0);
    assert_int_equal(sley_start_on(executor, step("b", never())), 0);
    sley_pool_destroy(pool);
    assert_trace("+a -a +b !b");
    assert_int_equal(sley_post(executor, note, "ran"), -ESHUTDOWN);
    assert_logged_once("");
    sley_strand_destroy(strand);
}

static void stop_this_loop(void *word)
{
    note(word);
    sley_loop_stop(sley_this_loop());
}

static void loop_counts_and_stops_at_each_callback_of_a_strand(void **state)
{
    (void)state;
    sley_strand *strand = strand_on(this_executor());
    sley_executor *executor = sley_strand_executor(strand);
    assert_int_equal(sley_post(executor, note, "a"), 0);
    assert_int_equal(sley_post(executor, stop_this_loop, "stop"), 0);
    assert_int_equal(sley_post(executor, note, "b"), 0);
    assert_int_equal(sley_post(executor, note, "c"), 0);
    assert_int_equal(sley_run_one(), 1);
    assert_trace("a");
    assert_int_equal(sley_run(), 1);
    assert_trace("stop");
    sley_loop_restart(sley_this_loop());
    assert_int_equal(sley_run(), 2);
    assert_trace("b c");
    sley_strand_destroy(strand);
}

static void strand_on_a_strand_excludes_both(void **state)
{
    struct fixture *f = *state;
    sley_strand *nested = strand_on(f->on_strand);
    for (int i = 0; i < 1000; i++) {
        assert_int_equal(sley_post(f->on_strand, take_a_turn, f), 0);
        assert_int_equal(sley_post(sley_strand_executor(nested), take_a_turn, f), 0);
    }
    drain(f);
    assert_int_equal(f->unlocked, 2000);
    sley_strand_destroy(nested);
}

static void strand_needs_an_executor(void **state)
{
    sley_strand *strand = (sley_strand *)state;
    assert_int_equal(sley_strand_create(&strand, NULL), -EINVAL);
    assert_null(strand);
    assert_logged_once("sley_strand_create");
    assert_int_equal(sley_strand_create(NULL, this_executor()), -EINVAL);
    assert_logged_once("a place");
}

static void work_guard_of_a_strand_holds_its_pool(void **state)
{
    struct fixture *f = *state;
    sley_work_begin(f->on_strand);
    assert_int_equal(sley_await(sley_timeout(SLEY_MS(10), sley_pool_join(f->pool))), -ETIMEDOUT);
    sley_work_end(f->on_strand);
    assert_int_equal(sley_await(sley_pool_join(f->pool)), 0);
}

RUN_TESTS(on_a_pool(callbacks_run_in_order_and_never_overlap),
          on_a_pool(strand_keeps_the_order_of_each_posting_thread),
          on_a_pool(dispatch_from_inside_the_strand_is_inline),
          on_a_pool(dispatch_from_the_pool_to_an_idle_strand_is_inline),
          on_a_pool(post_and_defer_wait_for_the_end_of_the_turn),
          on_a_pool(dispatch_to_a_busy_strand_returns_at_once_and_runs_afterwards),
          on_a_pool(two_strands_run_side_by_side),
          on_a_pool(tasks_their_children_and_handlers_all_take_turns),
          on_a_pool(exclusion_ends_where_a_task_parks),
          on_a_pool(destroyed_strand_still_runs_what_it_has),
          on_a_pool(destroyed_strand_refuses_work_from_outside),
          on_a_pool(strand_closes_with_its_pool),
          on_a_pool(loop_counts_and_stops_at_each_callback_of_a_strand),
          on_a_pool(strand_on_a_strand_excludes_both), on_a_pool(strand_needs_an_executor),
          on_a_pool(work_guard_of_a_strand_holds_its_pool))
