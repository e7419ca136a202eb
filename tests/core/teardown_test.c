/* Closing and exit come to an end, whatever is still going on. */
#include "support/workers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct chain {
    sley_executor *ex;
    int (*queue)(sley_executor *ex, sley_fn *fn, void *arg);
    int error;
} chain;

static void go_on_for_ever(void *arg)
{
    chain *self = arg;
    int error = self->queue(self->ex, go_on_for_ever, self);
    if (error)
        self->error = error;
}

/* With each way to queue, on `ex` and on a strand of it. */
static void assert_endless_chains_are_cut(sley_executor *ex, sley_pool *pool)
{
    sley_strand *strand = strand_on(ex);
    sley_executor *serial = sley_strand_executor(strand);
    chain chains[] = {{ex, sley_post, 0},     {ex, sley_defer, 0},     {ex, sley_dispatch, 0},
                      {serial, sley_post, 0}, {serial, sley_defer, 0}, {serial, sley_dispatch, 0}};
    for (size_t i = 0; i < COUNT_OF(chains); i++)
        assert_int_equal(sley_post(chains[i].ex, go_on_for_ever, &chains[i]), 0);
    if (pool)
        sley_pool_destroy(pool);
    else
        assert_int_equal(sley_loop_close(), 0);
    sley_strand_destroy(strand);
    for (size_t i = 0; i < COUNT_OF(chains); i++)
        assert_int_equal(chains[i].error, -ESHUTDOWN);
    assert_int_equal(log_take("sley_"), COUNT_OF(chains));
}

static void closing_a_loop_cuts_endless_chains_of_callbacks(void **state)
{
    (void)state;
    assert_endless_chains_are_cut(this_executor(), NULL);
}

static void destroying_a_pool_cuts_endless_chains_of_callbacks(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(2);
    assert_endless_chains_are_cut(sley_pool_executor(pool), pool);
}

static void go_on_until_cancelled(void *ex)
{
    if (!sley_cancelled())
        check_equal(sley_post(ex, go_on_until_cancelled, ex), 0);
}

static void callbacks_of_a_closing_pool_see_that_they_are_cancelled(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(2);
    sley_strand *strand = strand_on(sley_pool_executor(pool));
    go_on_until_cancelled(sley_pool_executor(pool));
    go_on_until_cancelled(sley_strand_executor(strand));
    sley_pool_destroy(pool);
    sley_strand_destroy(strand);
}

static void *post_to(void *ex)
{
    check_equal(sley_post(ex, note, "stranger"), -ESHUTDOWN);
    return NULL;
}

static void post_from_here_and_afar(void *ex)
{
    thread_join(thread_start(post_to, ex));
    check_equal(sley_post(ex, note, "own"), 0);
}

static void busy_strand_of_a_closing_loop_refuses_other_threads(void **state)
{
    (void)state;
    sley_strand *strand = strand_on(this_executor());
    sley_executor *ex = sley_strand_executor(strand);
    assert_int_equal(sley_post(ex, post_from_here_and_afar, ex), 0);
    assert_int_equal(sley_loop_close(), 0);
    assert_trace("own");
    assert_logged_once("closed");
    sley_strand_destroy(strand);
}

static atomic_bool joining;

static void *come_and_go(void *ex)
{
    while (joining) {
        sley_work_begin(ex);
        sley_work_end(ex);
    }
    return NULL;
}

static void join_ends_once_when_the_last_guard_goes_as_it_starts(void **state)
{
    (void)state;
    sley_pool *pool = pool_of(0);
    joining = true;
    pthread_t thread = thread_start(come_and_go, sley_pool_executor(pool));
    for (sley_ns until = steady_now() + SLEY_MS(300); steady_now() < until;)
        check_equal(sley_await(sley_timeout(AGES, sley_pool_join(pool))), 0);
    joining = false;
    thread_join(thread);
    sley_pool_destroy(pool);
}

/* ---- Exit ---- */

static void do_nothing(sley_op *op) { (void)op; }

static void fail_at_once(sley_op *op)
{
    (void)op;
    _exit(3);
}

/* Static, so that the test may wreck it as exit handlers wreck the stack of main(). */
static struct {
    sley_timer steady, wall;
    sley_alarm alarm;
} dead_frame;

static int exit_with_ops_falling_due(const char *arg)
{
    (void)arg;
    static const sley_op_class hooks = {"hooks", do_nothing, fail_at_once, fail_at_once};
    check_equal(sley_start(sley_timeout(SLEY_MS(1), sley_op_new(&hooks, 0))), 0);
    check_equal(sley_start(sley_any_of(sley_sleep(SLEY_MS(1)), sley_op_new(&hooks, 0))), 0);
    check_equal(sley_timer_expires_after(&dead_frame.steady, SLEY_MS(1)), 0);
    check_equal(sley_timer_expires_at_wall(&dead_frame.wall, sley_wall_now() + SLEY_MS(1)), 0);
    check_equal(sley_start(sley_timer_wait(&dead_frame.steady)), 0);
    check_equal(sley_start(sley_timer_wait(&dead_frame.wall)), 0);
    check_equal(sley_alarm_set(&dead_frame.alarm, sley_now() + SLEY_MS(1), note, "rang"), 0);

    /* Eviction ends this accept. */
    sley_listener *listener;
    static sley_stream *accepted;
    check_equal(sley_listen(&listener, "127.0.0.1:0", NULL), 0);
    check_equal(sley_start(sley_any_of(sley_accept(listener, &accepted), sley_op_new(&hooks, 0))),
                0);
    block_for(SLEY_MS(5));
    memset(&dead_frame, 0x55, sizeof dead_frame);
    return 0;
}

static void exit_ends_no_op_and_touches_no_timer(void **state)
{
    (void)state;
    assert_child_succeeds(exit_with_ops_falling_due, NULL);
}

#if ON_GLIBC
static sley_future *wall_sleep;

static void cancel_and_sleep_again(int status, void *arg)
{
    (void)status, (void)arg;
    bool cancelled = sley_future_stop(wall_sleep) == -ECANCELED;
    sley_op *sleep = sley_sleep_until_wall(sley_wall_now() + SLEY_MS(1));
    _exit(!cancelled || sley_await(sley_timeout(SLACK, sleep)) != 0);
}

/* A handler that a destructor registers runs after every destructor, sley's included. */
__attribute__((destructor)) static void come_back_after_sley(void)
{
    if (wall_sleep)
        on_exit(cancel_and_sleep_again, NULL);
}

static int exit_amid_a_wall_sleep(const char *arg)
{
    (void)arg;
    wall_sleep = sley_spawn(sley_sleep_until_wall(sley_wall_now() + AGES));
    return 2;
}
#endif

static void wall_clock_works_after_exit_has_dropped_its_alarms(void **state)
{
    (void)state;
#if ON_GLIBC
    assert_child_succeeds(exit_amid_a_wall_sleep, NULL);
#else
    skip_because("only glibc runs an exit handler after the destructors");
#endif
}

RUN_TESTS(cmocka_unit_test(closing_a_loop_cuts_endless_chains_of_callbacks),
          cmocka_unit_test(destroying_a_pool_cuts_endless_chains_of_callbacks),
          cmocka_unit_test(callbacks_of_a_closing_pool_see_that_they_are_cancelled),
          cmocka_unit_test(busy_strand_of_a_closing_loop_refuses_other_threads),
          cmocka_unit_test(join_ends_once_when_the_last_guard_goes_as_it_starts),
          cmocka_unit_test(exit_ends_no_op_and_touches_no_timer),
          cmocka_unit_test(wall_clock_works_after_exit_has_dropped_its_alarms))
