/* Random programs: against the model on one thread, and against the rules on several.
 *
 * In every fourth program, most tasks are coroutines of C++.
 * SLEY_PROGRAMS sets how many run on one thread; a hundredth as many run on several.
 * SLEY_PROGRAM is the number of the first, as a failure prints it. */
#include "model.h"
#include "runner.h"

#include "cpp/stepper.h"
#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PROGRAMS = UNDER_TSAN ? 2000 : UNDER_ASAN ? 10000 : 50000, LEAST_THREADED = PROGRAMS / 25 };

static struct program program;
static struct history actual, expected;

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

/* Ops of the program may still be running, so no other test can follow. */
static _Noreturn void give_up(const char *why)
{
    printf("%s\n", why);
    program_print(&program);
    history_print("sley", &actual);
    if (!program.threaded)
        history_print("model", &expected);
    (void)fflush(stdout);
    _Exit(EXIT_FAILURE);
}

static void end_program(void)
{
    const char *complaint = runner_end();
    if (complaint)
        give_up(complaint);
}

static const struct node *pick_running(uint64_t *random, bool future)
{
    size_t size = (size_t)program.size, first = random_below_from(random, size);
    for (size_t i = 0; i < size; i++) {
        const struct node *node = &program.nodes[(first + i) % size];
        if ((future ? has_future(node) : node->kind == LEAF) && model_is_running(node))
            return node;
    }
    return NULL;
}

static void act_on_both(uint64_t *random)
{
    size_t choice = random_below_from(random, model_has_jobs() ? 32 : 16);
    const struct node *node = choice < 6 ? pick_running(random, choice == 0) : NULL;
    if (node && choice == 0) {
        model_cancel(node);
        runner_cancel(node);
    } else if (node) {
        model_finish(node);
        runner_finish(node);
    } else if (choice < 10) {
        model_move_clock();
        runner_move_clock();
    } else {
        model_poll();
        runner_poll();
    }
}

static void compare_from(int first)
{
    bool same = actual.length == expected.length;
    for (int i = first; same && i < actual.length; i++) {
        const struct event *a = &actual.events[i], *b = &expected.events[i];
        same = a->what == b->what && a->node == b->node && a->value == b->value;
    }
    if (!same)
        give_up("sley and the model differ");
}

static void run_beside_the_model(uint64_t *random)
{
    model_begin(&program, &expected);
    runner_begin(&program, &actual);
    while (!model_is_over()) {
        int compared = actual.length;
        act_on_both(random);
        compare_from(compared);
    }
    end_program();
}

static void run_on_threads(uint64_t *random)
{
    runner_begin(&program, &actual);
    if (random_below_from(random, 2)) {
        if (random_below_from(random, 4))
            runner_wait((int)random_below_from(random, 4 * CLOCK_STEP));
        runner_cancel(program.nodes);
    }
    if (!runner_wait(5 * 1000 * 1000))
        give_up("the program hangs");
    end_program();
    int node;
    const char *rule = broken_rule(&program, &actual, &node);
    if (rule) {
        printf("node %d breaks this rule: ", node);
        give_up(rule);
    }
}

/* A coroutine behaves as a task with a stack of its own does, and gives one to each task that it
 * awaits. */
static void make_most_tasks_coroutines(void)
{
    for (int i = 0; i < program.size; i++) {
        struct node *node = &program.nodes[i];
        node->own_stack = node->kind == TASK;
        node->stackless = node->own_stack && i % 4 != 3;
    }
}

static void run_programs(uint64_t count, bool threaded)
{
    uint64_t first = setting("SLEY_PROGRAM", random_next() >> 16), nodes = 0, events = 0;
    if (!threaded) { /* Only now: the seed of the draw above comes from the clock. */
        assert_int_equal(sley_loop_close(), 0);
        assert_int_equal(sley_loop_open(&(sley_loop_options){.backend = "sim", .seed = 1}), 0);
    }
    runner_open(threaded);
    for (uint64_t i = 0; i < count; i++) {
        if (i % 1000 == 0)
            watchdog_set(60);
        uint64_t random = ~(first + i);
        program_generate(&program, first + i, threaded);
        if (HAS_COROUTINES && (first + i) % 4 == 0)
            make_most_tasks_coroutines();
        (threaded ? run_on_threads : run_beside_the_model)(&random);
        nodes += (uint64_t)program.size;
        events += (uint64_t)actual.length;
    }
    runner_close();
    printf("%ju programs from number %ju on: %ju nodes, %ju events\n", (uintmax_t)count,
           (uintmax_t)first, (uintmax_t)nodes, (uintmax_t)events);
}

static void programs_on_one_thread_do_what_the_model_does(void **state)
{
    (void)state;
    run_programs(setting("SLEY_PROGRAMS", PROGRAMS), false);
}

static void programs_on_several_threads_keep_the_rules(void **state)
{
    (void)state;
    uint64_t count = setting("SLEY_PROGRAMS", 0) / 100;
    run_programs(count > LEAST_THREADED ? count : LEAST_THREADED, true);
}

RUN_TESTS(cmocka_unit_test(programs_on_one_thread_do_what_the_model_does),
          cmocka_unit_test(programs_on_several_threads_keep_the_rules))
