/* Task stacks: their size, their guard, and running out of them. */
#include "support/reports.h"
#include "support/steps.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB(n) ((size_t)(n) << 10)
#define MIB(n) ((size_t)(n) << 20)

static ssize_t tell_stack_address(void *address)
{
    *(uintptr_t *)address = (uintptr_t)__builtin_frame_address(0);
    return 0;
}

static bool runs_on_this_stack(sley_op *op, const uintptr_t *address)
{
    check_equal(sley_await(op), 0);
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return *address < here && here - *address < KIB(16);
}

static void check_which_tasks_share_the_stack(void *arg)
{
    (void)arg;
    uintptr_t at = 0;
    check(runs_on_this_stack(sley_task(tell_stack_address, &at), &at));
    sley_op *wrapped = sley_scope(sley_timeout(AGES, sley_task(tell_stack_address, &at)));
    check(runs_on_this_stack(wrapped, &at));
    check(!runs_on_this_stack(sley_all_of(sley_task(tell_stack_address, &at), gives(0)), &at));
    check(!runs_on_this_stack(sley_stack_size(KIB(64), sley_task(tell_stack_address, &at)), &at));
}

static void awaited_task_is_a_call_unless_it_runs_beside_something_or_asks_for_a_size(void **state)
{
    (void)state;
    assert_int_equal(run_in_task(calls(check_which_tasks_share_the_stack, NULL)), 0);
    check_which_tasks_share_the_stack(NULL);
}

/* Recurses until `bytes` of stack lie between `top` and here. */
__attribute__((noinline)) static size_t descend(uintptr_t top, size_t bytes)
{
    volatile char frame[200];
    frame[0] = 1;
    if (top - (uintptr_t)__builtin_frame_address(0) >= bytes)
        return 0;
    return descend(top, bytes) + (size_t)frame[0];
}

static ssize_t use_stack(void *bytes)
{
    check_equal(sley_await(sley_yield()), 0);
    return descend((uintptr_t)__builtin_frame_address(0), *(size_t *)bytes) > 0;
}

/* What sley, the C library and a sanitizer may need beside the task's own frames. */
#define MARGIN KIB(12)

static sley_op *fills_stack(size_t bytes)
{
    return sley_task_copy(use_stack, &(size_t){bytes - MARGIN}, sizeof bytes);
}

static void task_can_use_its_whole_stack(void **state)
{
    (void)state;
    assert_int_equal(join_and_release(sley_spawn(fills_stack(KIB(256)))), 1);
    assert_int_equal(run_in_task(sley_stack_size(MIB(2), fills_stack(MIB(2)))), 1);
    assert_int_equal(run_in_task(sley_stack_size(KIB(300), fills_stack(KIB(512)))), 1);
    assert_int_equal(run_in_task(sley_stack_size(1, fills_stack(KIB(64)))), 1);
    assert_int_equal(join_and_release(sley_spawn(fills_stack(KIB(256)))), 1);
}

static void loop_option_sets_the_default_size(void **state)
{
    (void)state;
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_loop_open(&(sley_loop_options){.stack_size = SIZE_MAX}), -EINVAL);
    assert_logged_once("stack");
    assert_int_equal(sley_loop_open(&(sley_loop_options){.stack_size = MIB(1)}), 0);
    assert_int_equal(join_and_release(sley_spawn(fills_stack(MIB(1)))), 1);
}

static void stack_size_refuses_other_ops_and_impossible_sizes(void **state)
{
    (void)state;
    assert_int_equal(sley_await(sley_stack_size(MIB(1), never())), -EINVAL);
    assert_logged_once("sley_stack_size");
    assert_int_equal(sley_await(sley_stack_size(SIZE_MAX, calls(note, "ran"))), -EINVAL);
    assert_logged_once("too large");
    assert_trace("");
}

enum { NEIGHBOURS = 4, CANARY_SIZE = 200 * 1024 };
static const volatile char *canaries[NEIGHBOURS];

static ssize_t hold_canary(void *slot)
{
    char canary[CANARY_SIZE];
    memset(canary, 'c', sizeof canary);
    *(const volatile char **)slot = canary;
    return sley_await(never());
}

static void report_canaries(int signo)
{
    bool intact = true;
    for (size_t i = 0; i < NEIGHBOURS; i++)
        for (size_t j = 0; j < CANARY_SIZE; j++)
            intact = intact && canaries[i][j] == 'c';
    if (intact)
        (void)!write(STDOUT_FILENO, "canaries intact\n", 16);
    (void)signal(signo, SIG_DFL);
}

static ssize_t overflow_by_recursion(void *arg)
{
    (void)arg;
    return use_stack(&(size_t){MIB(64)});
}

/* Touches only the far end of a frame that reaches well past the guard. */
__attribute__((noinline)) static ssize_t use_one_large_frame(void)
{
    volatile char frame[400 * 1024];
    volatile size_t far_end = 0;
    frame[far_end] = 1;
    return frame[far_end];
}

static ssize_t overflow_by_one_frame(void *arg)
{
    (void)arg;
    check_equal(sley_await(sley_yield()), 0);
    return use_one_large_frame();
}

static int overflow_between_neighbours(const char *how)
{
    call_at_fault(report_canaries);
    sley_task_fn *fn = strcmp(how, "frame") == 0 ? overflow_by_one_frame : overflow_by_recursion;
    for (size_t i = 0; i < NEIGHBOURS; i++) {
        check_equal(sley_start(sley_task(hold_canary, (void *)&canaries[i])), 0);
        if (i == NEIGHBOURS / 2)
            check_equal(sley_start(sley_named("greedy %s task", sley_task(fn, NULL))), 0);
    }
    (void)sley_run_one();
    return 0;
}

static void overflow_names_the_task_and_crashes_with_no_other_stack_changed(void **state)
{
    (void)state;
    const char *const ways[] = {"recursion", "frame"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct child child;
        run_in_child(&child, overflow_between_neighbours, ways[i]);
        assert_int_equal(child.signal, SIGSEGV);
        assert_non_null(strstr(child.output, "overflow"));
        assert_non_null(strstr(child.output, "greedy %s task"));
        assert_non_null(strstr(child.output, "canaries intact"));
    }
}

static void *overflow_under_a_copied_name(void *arg)
{
    char name[] = "first name";
    sley_op *op = sley_named(name, sley_task(overflow_by_recursion, arg));
    memset(name, 'x', sizeof name - 1);
    (void)run_in_task(op);
    return NULL;
}

static int overflow_on_a_second_thread(const char *arg)
{
    (void)arg;
    (void)signal(SIGSEGV, SIG_DFL);
    check_equal(run_in_task(gives(0)), 0);
    thread_join(thread_start(overflow_under_a_copied_name, NULL));
    return 0;
}

static void overflow_is_reported_on_every_thread(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, overflow_on_a_second_thread, NULL);
    assert_int_equal(child.signal, SIGSEGV);
    assert_non_null(strstr(child.output, "first name"));
}

static int overflow_under_a_long_name(const char *arg)
{
    (void)arg;
    (void)signal(SIGSEGV, SIG_DFL);
    return (int)run_in_task(sley_named(long_name(), sley_task(overflow_by_recursion, NULL)));
}

static void overflow_cuts_a_long_name_between_characters(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, overflow_under_a_long_name, NULL);
    assert_has(child.output, END_OF_LONG_NAME " (function");
}

static void raise_a_fault(void *arg)
{
    (void)arg;
    (void)raise(SIGSEGV);
}

static void write_to(void *address) { *(volatile char *)address = 1; }

static int fault_in_a_task(const char *how)
{
    (void)signal(SIGSEGV, SIG_DFL);
    static const char read_only[] = "read only";
    sley_fn *fn = strcmp(how, "raise") == 0 ? raise_a_fault : write_to;
    return sley_start(calls(fn, (void *)read_only));
}

static void other_faults_take_their_usual_course(void **state)
{
    (void)state;
    const char *const ways[] = {"write", "raise"};
    /* Without POSIX, raise() is a plain exit. */
    for (size_t i = 0; i < (HAS_POSIX ? COUNT_OF(ways) : 1); i++) {
        struct child child;
        run_in_child(&child, fault_in_a_task, ways[i]);
        assert_int_equal(child.signal, SIGSEGV);
        assert_null(strstr(child.output, "overflow"));
    }
}

static ssize_t wait_for_key(void *key) { return sley_await(sley_key_wait(*(uint64_t *)key)); }

static int spawn_until_stacks_run_out(const char *arg)
{
    (void)arg;
    uint64_t keys[] = {0, 1};
    check_equal(run_in_task(gives(0)), 0);
    rlim_t limit = address_space_bytes() + MIB(32);
    check_equal(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}), 0);

    size_t started = 0;
    int result = 0;
    while (started < 1000 &&
           (result = sley_start(sley_task(wait_for_key, &keys[started % 2]))) == 0)
        started++;
    check_equal(result, -ENOMEM);
    check(started > 50);
    check_equal(join_and_release(sley_spawn(calls(note, "ran"))), -ENOMEM);
    check_equal(sley_await(sley_all_of(gives_after(0, 0), calls(note, "ran"))), -ENOMEM);
    check_equal(strlen(trace_take()), 0);

    check_equal(sley_key_notify(1, 0), started / 2);
    check_equal(sley_poll(), started / 2);
    for (size_t i = 0; i < started / 2; i++)
        check_equal(sley_start(sley_task(wait_for_key, &keys[0])), 0);
    check_equal(sley_key_notify(0, 0), started);
    check_equal(sley_run(), started);
    return 0;
}

static void running_out_of_stacks_is_an_error_that_passes(void **state)
{
    (void)state;
    skip_if_emulated("ignores limits on address space");
    if (UNDER_SANITIZER)
        skip(); /* They cannot live under a limit on address space. */
    assert_child_succeeds(spawn_until_stacks_run_out, NULL);
}

static void count_handler(ssize_t result, void *count)
{
    check(result == -ECANCELED || result == -ENOMEM);
    ++*(size_t *)count;
}

static int start_until_records_run_out(const char *arg)
{
    (void)arg;
    check_equal(sley_await(sley_sleep(1)), 0);
    rlim_t limit = address_space_bytes() + MIB(8);
    check_equal(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}), 0);

    size_t made = 0;
    size_t handled = 0;
    int result = 0;
    for (; result == 0 && made < MIB(1); made++)
        result = sley_start(sley_then(sley_all_of(never(), never()), count_handler, &handled));
    check_equal(result, -ENOMEM);
    check_equal(sley_loop_close(), 0);
    check_equal(handled, made);
    check_equal(sley_await(gives_after(1, 7)), 7);
    return 0;
}

static void running_out_of_records_loses_no_handler(void **state)
{
    (void)state;
    skip_if_emulated("ignores limits on address space");
    if (UNDER_SANITIZER)
        skip();
    assert_child_succeeds(start_until_records_run_out, NULL);
}

RUN_TESTS(
    cmocka_unit_test(awaited_task_is_a_call_unless_it_runs_beside_something_or_asks_for_a_size),
    cmocka_unit_test(task_can_use_its_whole_stack),
    cmocka_unit_test(loop_option_sets_the_default_size),
    cmocka_unit_test(stack_size_refuses_other_ops_and_impossible_sizes),
    cmocka_unit_test(overflow_names_the_task_and_crashes_with_no_other_stack_changed),
    cmocka_unit_test(overflow_is_reported_on_every_thread),
    cmocka_unit_test(overflow_cuts_a_long_name_between_characters),
    cmocka_unit_test(other_faults_take_their_usual_course),
    cmocka_unit_test(running_out_of_stacks_is_an_error_that_passes),
    cmocka_unit_test(running_out_of_records_loses_no_handler))
