/* A C program loads C++ after its loops have run: each task still keeps its own exceptions. */
#include "support/harness.h"

#include <dlfcn.h>

static sley_task_fn *catch_across_a_yield;

static ssize_t catch_side_by_side(void *arg)
{
    (void)arg;
    int numbers[] = {1, 2};
    ssize_t first, second;
    sley_await(sley_all_of(sley_into(&first, sley_task(catch_across_a_yield, &numbers[0])),
                           sley_into(&second, sley_task(catch_across_a_yield, &numbers[1]))));
    return first * 10 + second;
}

static ssize_t load_and_catch(void *pool)
{
    sley_await(sley_yield());
    void *plug_in = dlopen(PLUG_IN, RTLD_NOW);
    if (!plug_in)
        return -1;
    *(void **)&catch_across_a_yield = dlsym(plug_in, "catch_across_a_yield");
    check_equal(catch_side_by_side(NULL), 12);
    check_equal(sley_await(sley_on(pool, sley_task(catch_side_by_side, NULL))), 12);
    return dlclose(plug_in);
}

static void plug_in_that_is_loaded_inside_a_task_keeps_exceptions_apart_on_every_loop(void **state)
{
    (void)state;
    if (UNDER_SANITIZER)
        skip_because("a sanitizer cannot throw through a C++ runtime that is loaded late");
    sley_pool *pool;
    assert_int_equal(sley_pool_create(&pool, 1), 0);
    sley_executor *worker = sley_pool_executor(pool);
    assert_int_equal(sley_await(sley_on(worker, in_task(sley_yield()))), 0);
    assert_int_equal(run_in_task(sley_task(load_and_catch, worker)), 0);
    assert_int_equal(run_in_task(sley_yield()), 0); /* The runtime has outlasted dlclose. */
    sley_cpp_loaded(NULL);
    sley_pool_destroy(pool);
}

RUN_TESTS(
    cmocka_unit_test(plug_in_that_is_loaded_inside_a_task_keeps_exceptions_apart_on_every_loop))
