/* LeakSanitizer finds what tasks have lost, and nothing that a suspended stack still holds. This
 * program is always built with AddressSanitizer, also where sley is not. */
#include "support/harness.h"

#include <stdlib.h>
#include <string.h>

/* Out of line, so that no copy of the pointer stays in a register and hides the leak. */
__attribute__((noinline)) static void lose(size_t size)
{
    void *volatile lost = malloc(size);
    check(lost != NULL);
    lost = NULL;
} /* NOLINT(*unix.Malloc) */

static ssize_t lose_memory(void *arg)
{
    (void)arg;
    lose(77);
    return sley_await(sley_yield());
}

static ssize_t hold_memory(void *given)
{
    void *volatile held = malloc(4321), *filled_in = NULL;
    *(void ***)given = &filled_in;
    ssize_t result = sley_await(sley_sleep(SLEY_FOREVER));
    free(held);
    free(filled_in);
    return result;
}

static ssize_t exit_now(void *arg)
{
    (void)arg;
    sley_await(sley_yield());
    exit(0);
}

static int run_scene(const char *scene)
{
    void *volatile held_by_main = malloc(1234);
    for (int i = 0; i < 20; i++) {
        void **parked_local = NULL;
        sley_start(sley_task(hold_memory, (void *)&parked_local));
        *parked_local = malloc(55);
        /* Only the op's own record points to this. */
        sley_start(sley_finally(sley_sleep(SLEY_FOREVER), free, malloc(66)));
        if (strcmp(scene, "leak") == 0)
            check_equal(run_in_task(sley_task(lose_memory, NULL)), 0);
    }
    if (strcmp(scene, "exit in a task") == 0)
        run_in_task(sley_task(exit_now, NULL));
    free(held_by_main);
    return 0;
}

static void what_parked_tasks_and_pending_ops_hold_is_no_leak(void **state)
{
    (void)state;
    assert_child_succeeds(run_scene, "return");
}

static void what_main_holds_while_a_task_exits_is_no_leak(void **state)
{
    (void)state;
    assert_child_succeeds(run_scene, "exit in a task");
}

static void what_a_task_has_lost_is_reported_and_nothing_else(void **state)
{
    (void)state;
    struct child child;
    run_in_child(&child, run_scene, "leak");
    assert_int_not_equal(child.exit_code, 0);
    const char *first = strstr(child.output, "leak of ");
    assert_non_null(first);
    assert_non_null(strstr(first, "lose_memory"));
    assert_null(strstr(first, "hold_memory"));
}

RUN_TESTS(cmocka_unit_test(what_parked_tasks_and_pending_ops_hold_is_no_leak),
          cmocka_unit_test(what_main_holds_while_a_task_exits_is_no_leak),
          cmocka_unit_test(what_a_task_has_lost_is_reported_and_nothing_else))
