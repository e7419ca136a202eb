/* C++ exceptions in plain task functions and callbacks: each task keeps its own. */
#include "support/harness.h"

#include <csignal>
#include <cstring>
#include <exception>
#include <initializer_list>

namespace
{

void *as_arg(int number) { return reinterpret_cast<void *>(intptr_t{number}); }
int as_number(void *arg) { return static_cast<int>(reinterpret_cast<intptr_t>(arg)); }

/* The number that the innermost catch block has caught, or 0. */
int being_handled()
{
    if (!std::current_exception())
        return 0;
    try {
        throw;
    } catch (int number) {
        return number;
    }
}

void expect_none(void * /*unused*/ = nullptr)
{
    check_equal(being_handled(), 0);
    check_equal(std::uncaught_exceptions(), 0);
}

template <class F> void while_handling(int number, F body)
{
    try {
        throw number;
    } catch (int) {
        body();
        check_equal(being_handled(), number);
    }
}

template <class F> void while_unwinding(F body)
{
    struct at_exit {
        F &body;
        int before = std::uncaught_exceptions();
        ~at_exit()
        {
            body();
            check_equal(std::uncaught_exceptions(), before + 1);
        }
    };
    try {
        at_exit guard{body};
        throw 1;
    } catch (int) {
    }
}

ssize_t yield_in_catch(void *arg)
{
    expect_none();
    while_handling(as_number(arg), [=] {
        for (int i = 0; i < as_number(arg); i++) {
            sley_await(sley_yield());
            trace("%d", being_handled());
        }
    });
    expect_none();
    return 0;
}

ssize_t yield_in_unwinding(void * /*unused*/)
{
    expect_none();
    while_unwinding([] {
        sley_await(sley_yield());
        trace("%d", std::uncaught_exceptions());
    });
    expect_none();
    return 0;
}

ssize_t watch_for_none(void * /*unused*/)
{
    for (int i = 0; i < 4; i++) {
        expect_none();
        sley_await(sley_yield());
    }
    return 0;
}

void catch_blocks_that_overlap_keep_their_own_exceptions(void ** /*state*/)
{
    assert_int_equal(sley_await(sley_all_ok(sley_task(yield_in_catch, as_arg(1)),
                                            sley_task(watch_for_none, nullptr),
                                            sley_task(yield_in_catch, as_arg(3)),
                                            sley_task(yield_in_catch, as_arg(2)))),
                     0);
    assert_trace("1 3 2 3 2 3");
}

void each_task_counts_only_its_own_unwinding(void ** /*state*/)
{
    assert_int_equal(sley_await(sley_all_ok(sley_task(yield_in_unwinding, nullptr),
                                            sley_task(watch_for_none, nullptr),
                                            sley_task(yield_in_unwinding, nullptr))),
                     0);
    assert_trace("1 1");
}

ssize_t start_in_catch(void * /*unused*/)
{
    while_handling(7, [] { sley_start(sley_task(yield_in_catch, as_arg(2))); });
    while_unwinding([] { sley_start(sley_task(yield_in_unwinding, nullptr)); });
    expect_none();
    return 0;
}

void a_task_started_in_a_catch_block_begins_with_none(void ** /*state*/)
{
    start_in_catch(nullptr);
    sley_run();
    assert_trace("2 1 2");
    assert_int_equal(run_in_task(sley_task(start_in_catch, nullptr)), 0);
    sley_run();
    assert_trace("2 1 2");
}

void note_none(void * /*unused*/)
{
    expect_none();
    trace("callback");
}

void callbacks_that_a_catch_block_lets_run_find_none(void ** /*state*/)
{
    sley_executor *here = sley_loop_executor(sley_this_loop());
    auto post_and_run = [=] {
        sley_post(here, note_none, nullptr);
        sley_run();
        sley_post(here, note_none, nullptr);
        sley_await(sley_yield());
    };
    while_handling(5, post_and_run);
    while_unwinding(post_and_run);
    assert_trace("callback callback callback callback");
}

void a_task_awaited_in_a_catch_block_is_a_call(void ** /*state*/)
{
    sley_task_fn *outer = [](void *) -> ssize_t {
        sley_task_fn *inner = [](void *) -> ssize_t {
            sley_await(sley_yield());
            return being_handled();
        };
        while_handling(9, [=] { check_equal(sley_await(sley_task(inner, nullptr)), 9); });
        return 0;
    };
    assert_int_equal(
        sley_await(sley_all_ok(sley_task(outer, nullptr), sley_task(watch_for_none, nullptr))), 0);
}

void wander(int depth, int handled, int unwinding);

ssize_t wander_task(void *depth)
{
    wander(as_number(depth), 0, 0);
    return 0;
}

void wander(int depth, int handled, int unwinding)
{
    for (int step = 0; step < 4; step++) {
        check_equal(being_handled(), handled);
        check_equal(std::uncaught_exceptions(), unwinding);
        int number = 1 + static_cast<int>(random_below(1000));
        switch (random_below(depth > 0 ? 6 : 3)) {
        case 0:
            sley_await(sley_yield());
            break;
        case 1:
            sley_await(sley_sleep(SLEY_US(10)));
            break;
        case 2:
            sley_post(sley_loop_executor(sley_this_loop()), expect_none, nullptr);
            break;
        case 3:
            while_handling(number, [=] { wander(depth - 1, number, unwinding); });
            break;
        case 4:
            while_unwinding([=] { wander(depth - 1, handled, unwinding + 1); });
            break;
        default:
            sley_start(sley_task(wander_task, as_arg(depth - 1)));
        }
    }
}

void random_nestings_keep_every_task_right(void ** /*state*/)
{
    for (int i = 0; i < 20; i++)
        assert_int_equal(sley_start(sley_task(wander_task, as_arg(4))), 0);
    wander(4, 0, 0);
    sley_run();
    expect_none();
}

int throw_into_sley(const char *from)
{
    static sley_fn *const callback = [](void *) { throw 1; };
    sley_task_fn *task = [](void *) -> ssize_t { throw 1; };
    sley_then_fn *handler = [](ssize_t, void *) { throw 1; };
    sley_task_fn *dispatcher = [](void *) -> ssize_t {
        try {
            return sley_dispatch(sley_loop_executor(sley_this_loop()), callback, nullptr);
        } catch (int) {
            return 0;
        }
    };
    try {
        if (strcmp(from, "awaited task") == 0)
            sley_await(sley_task(task, nullptr));
        else if (strcmp(from, "started task") == 0)
            sley_start(sley_task(task, nullptr));
        else if (strcmp(from, "posted callback") == 0)
            sley_post(sley_loop_executor(sley_this_loop()), callback, nullptr);
        else if (strcmp(from, "dispatched callback") == 0)
            sley_await(sley_task(dispatcher, nullptr));
        else if (strcmp(from, "handler") == 0)
            sley_await(sley_then(sley_yield(), handler, nullptr));
        else
            sley_discard(sley_then(sley_yield(), handler, nullptr));
        sley_run();
    } catch (int) {
    }
    return 0;
}

void an_exception_never_unwinds_through_sley(void ** /*state*/)
{
    for (const char *from : {"awaited task", "started task", "posted callback",
                             "dispatched callback", "handler", "discarded handler"}) {
        struct child child;
        run_in_child(&child, throw_into_sley, from);
        if (child.signal != SIGABRT || !strstr(child.output, "a C++ exception left a task"))
            fail_msg("from a %s: signal %d, output: %s", from, child.signal, child.output);
    }
}

ssize_t stall_while_handling(void *number)
{
    expect_none();
    while_handling(as_number(number),
                   [] { while_unwinding([] { check_equal(sley_sim_stall(SLEY_MS(1)), 0); }); });
    return 0;
}

void simulated_threads_keep_their_own_exceptions(void ** /*state*/)
{
    sley_loop_options options{};
    options.backend = "sim";
    assert_int_equal(sley_loop_close(), 0);
    assert_int_equal(sley_loop_open(&options), 0);
    sley_future *calls[] = {sley_spawn(sley_blocking(stall_while_handling, as_arg(1))),
                            sley_spawn(sley_blocking(stall_while_handling, as_arg(2)))};
    stall_while_handling(as_arg(3));
    for (sley_future *call : calls)
        assert_int_equal(join_and_release(call), 0);
}

} // namespace

RUN_TESTS(cmocka_unit_test(catch_blocks_that_overlap_keep_their_own_exceptions),
          cmocka_unit_test(simulated_threads_keep_their_own_exceptions),
          cmocka_unit_test(each_task_counts_only_its_own_unwinding),
          cmocka_unit_test(a_task_started_in_a_catch_block_begins_with_none),
          cmocka_unit_test(callbacks_that_a_catch_block_lets_run_find_none),
          cmocka_unit_test(a_task_awaited_in_a_catch_block_is_a_call),
          cmocka_unit_test(random_nestings_keep_every_task_right),
          cmocka_unit_test(an_exception_never_unwinds_through_sley))
