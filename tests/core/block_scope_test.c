/* SLEY_SCOPE: a block that waits for what was started in it. */
#include "support/reports.h"
#include "support/workers.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static ssize_t count_later(void *counter)
{
    ssize_t result = sley_await(sley_sleep(SLEY_MS(1)));
    ++*(int *)counter;
    return result;
}

static ssize_t leave_in_every_way(void *total)
{
    int count = 0;
    for (int i = 0;; i++) {
        check_equal(count, i);
        SLEY_SCOPE;
        sley_start(sley_task(count_later, &count));
        if (i == 0)
            continue;
        if (i == 2)
            break;
    }
    check_equal(count, 3);
    {
        SLEY_SCOPE;
        sley_start(sley_task(count_later, &count));
        goto out;
    }
out:
    check_equal(count, 4);
    SLEY_SCOPE;
    sley_start(sley_task(count_later, total));
    return count;
}

static void block_waits_however_it_is_left_in_a_task_or_on_a_plain_thread(void **state)
{
    (void)state;
    int total = 0;
    assert_int_equal(leave_in_every_way(&total), 4);
    assert_int_equal(total, 1);
    assert_int_equal(sley_await(sley_task(leave_in_every_way, &total)), 4);
    assert_int_equal(total, 2);
    assert_int_equal(run_in_task(sley_task(leave_in_every_way, &total)), 4);
    assert_int_equal(total, 3);
}

static ssize_t cancel_an_inner_block(void *arg)
{
    (void)arg;
    SLEY_SCOPE;
    sley_start(step("outer", gives_after(SLEY_MS(1), 0)));
    {
        SLEY_SCOPE;
        sley_start(step("inner", never()));
        sley_scope_cancel(0);
        check(sley_cancelled());
        check_equal(sley_await(sley_yield()), -ECANCELED);
    }
    check(!sley_cancelled());
    return sley_await(sley_scope_wait());
}

static void cancel_reaches_the_innermost_block_and_ends_with_it(void **state)
{
    (void)state;
    assert_int_equal(cancel_an_inner_block(NULL), 0);
    const char *words = trace_take();
    assert_has(words, "!inner");
    assert_has(words, "-outer");
}

static ssize_t start_and_leave(void *op)
{
    SLEY_SCOPE;
    return sley_start(op);
}

static void cancel_of_the_task_reaches_a_block_that_is_waiting(void **state)
{
    (void)state;
    assert_int_equal(park_then_cancel(sley_task(start_and_leave, step("child", never()))), 0);
    assert_trace("+child !child");
}

static ssize_t enter_when_cancelled(void *arg)
{
    (void)arg;
    check_equal(sley_await(never()), -ECANCELED);
    SLEY_SCOPE;
    sley_start(step("child", never()));
    return sley_cancelled();
}

static void block_of_a_cancelled_task_begins_cancelled(void **state)
{
    (void)state;
    assert_int_equal(park_then_cancel(sley_task(enter_when_cancelled, NULL)), true);
    assert_trace("+child !child");
}

static ssize_t first_failure_of(sley_op *first, sley_op *second)
{
    SLEY_SCOPE;
    sley_future *alone = sley_spawn(never());
    sley_future_cancel(alone);
    sley_future_release(alone);
    check_equal(sley_scope_failure(), 0);
    sley_start(first);
    sley_start(second);
    sley_await(sley_scope_wait());
    check(!sley_cancelled());
    return sley_scope_failure();
}

static void first_failure_is_kept_also_from_another_thread(void **state)
{
    (void)state;
    assert_int_equal(first_failure_of(gives(1), sley_yield()), 0);
    assert_int_equal(first_failure_of(gives_after(SLEY_MS(1), -EIO), gives(-EPIPE)), -EPIPE);
    sley_pool *pool = pool_of(1);
    sley_op *far = sley_on(sley_pool_executor(pool), starts(gives_after(SLEY_MS(1), -EIO)));
    assert_int_equal(first_failure_of(far, gives(0)), -EIO);
    pool_finish(pool);
    assert_int_equal(sley_scope_failure(), 0);
}

static ssize_t fail_fast(void *arg)
{
    (void)arg;
    SLEY_SCOPE_OK;
    sley_start(step("sibling", never()));
    sley_start(gives_after(SLEY_MS(1), -EIO));
    check_equal(sley_await(never()), -ECANCELED);
    return sley_scope_failure();
}

static void failure_in_a_block_ok_cancels_the_rest_of_it(void **state)
{
    (void)state;
    assert_int_equal(run_in_task(sley_task(fail_fast, NULL)), -EIO);
    assert_trace("+sibling !sibling");
}

static void run_inside_a_block(void)
{
    int count = 0;
    SLEY_SCOPE;
    sley_start(sley_task(count_later, &count));
    {
        SLEY_SCOPE;
        check(sley_run() > 0);
    }
    check_equal(count, 1);
    check_equal(sley_loop_close(), -EDEADLK);
}

static void plain_thread_in_a_block_can_run_its_loop_but_not_close_it(void **state)
{
    (void)state;
    run_inside_a_block();
    assert_logged_once("inside a SLEY_SCOPE");
}

static void enter_in_a_callback(void *op) { start_and_leave(op); }

static void block_in_a_callback_is_logged(void **state)
{
    (void)state;
    assert_int_equal(sley_post(this_executor(), enter_in_a_callback, step("op", sley_yield())), 0);
    sley_run();
    assert_trace("+op -op");
    assert_logged_once("inside a callback");
}

static void dump_shows_a_block_as_part_of_its_task(void **state)
{
    (void)state;
    sley_future *task = sley_spawn(sley_task(fail_fast, NULL));
    const char *text = dump_text(sley_dump);
    assert_has(text, "the block: waiting");
    assert_int_equal(join_and_release(task), -EIO);
    trace_take();
}

static void halves_of_the_macro_can_be_called_by_hand(void **state)
{
    (void)state;
    int count = 0;
    sley_scope_block storage, *block = sley_scope_enter(&storage, false);
    sley_start(sley_task(count_later, &count));
    sley_scope_leave(&block);
    assert_int_equal(count, 1);
}

static ssize_t fork_in_a_block(void *arg)
{
    (void)arg;
    SLEY_SCOPE;
    return fork();
}

static int fork_in_a_block_and_return(const char *arg)
{
    (void)arg;
    pid_t pid = (pid_t)sley_await(sley_task(fork_in_a_block, NULL));
    if (pid == 0)
        _exit(0);
    int status = 0;
    check_equal(uninterrupted(waitpid(pid, &status, 0)), pid);
    return !WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT;
}

static void process_forked_in_a_block_is_stopped_when_it_returns_from_the_task(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, fork_in_a_block_and_return, NULL);
    assert_int_equal(child.exit_code, 0);
    assert_has(child.output, "forked inside a task or callback");
}

/* As pthread_exit() does in C, it skips the block's end, and the stack is then used again. */
static void *end_inside_a_block(void *storage)
{
    memset(sley_scope_enter(storage, false), 0, sizeof(sley_scope_block));
    return NULL;
}

static int run_a_thread_that_ends_inside_a_block(const char *arg)
{
    (void)arg;
    static sley_scope_block storage;
    pthread_t thread;
    return pthread_create(&thread, NULL, end_inside_a_block, &storage) ||
           pthread_join(thread, NULL);
}

static void thread_that_ends_inside_a_block_is_logged(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, run_a_thread_that_ends_inside_a_block, NULL);
    assert_int_equal(child.exit_code, 0);
    assert_has(child.output, "ended inside a SLEY_SCOPE");
}

RUN_TESTS(cmocka_unit_test(block_waits_however_it_is_left_in_a_task_or_on_a_plain_thread),
          cmocka_unit_test(cancel_reaches_the_innermost_block_and_ends_with_it),
          cmocka_unit_test(cancel_of_the_task_reaches_a_block_that_is_waiting),
          cmocka_unit_test(block_of_a_cancelled_task_begins_cancelled),
          cmocka_unit_test(first_failure_is_kept_also_from_another_thread),
          cmocka_unit_test(failure_in_a_block_ok_cancels_the_rest_of_it),
          cmocka_unit_test(plain_thread_in_a_block_can_run_its_loop_but_not_close_it),
          cmocka_unit_test(process_forked_in_a_block_is_stopped_when_it_returns_from_the_task),
          cmocka_unit_test(thread_that_ends_inside_a_block_is_logged),
          cmocka_unit_test(block_in_a_callback_is_logged),
          cmocka_unit_test(dump_shows_a_block_as_part_of_its_task),
          cmocka_unit_test(halves_of_the_macro_can_be_called_by_hand))
