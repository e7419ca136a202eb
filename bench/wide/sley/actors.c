/* Finds the given shape, and drives its actors in the given style. */
#include "shapes.h"

#include <pthread.h>

__thread long thread_number;

static __thread actor *threads_own;
static const shape *chosen;

static void insist(ssize_t result)
{
    if (result < 0) {
        fprintf(stderr, "%s: %s\n", given.shape, sley_strerror(result));
        _exit(1);
    }
}

static ssize_t await_steps(void *arg)
{
    actor *a = arg;
    while ((a->last = sley_await(a->step(a))) >= 0)
        a->turn++;
    insist(a->last);
    return a->last;
}

static void handle_step(ssize_t result, void *arg)
{
    actor *a = arg;
    insist(a->last = result);
    a->turn++;
    insist(sley_start(sley_then(a->step(a), handle_step, a)));
}

void launch(actor a)
{
    actor *copy = memcpy(zeroed(1, sizeof a), &a, sizeof a);
    if (strcmp(given.style, "handler") == 0)
        insist(sley_start(sley_then(a.step(copy), handle_step, copy)));
    else if (strcmp(given.style, "thread") == 0 && !threads_own)
        threads_own = copy;
    else
        insist(sley_start(sley_task(await_steps, copy)));
}

void launch_many(step_fn *step)
{
    for (long i = 0; i < given.count; i++)
        launch((actor){step, .number = i});
}

static void *run_thread(void *number)
{
    /* A program that does any I/O has its back end open, and that is what a tick then polls. */
    const char *wanted = getenv("SLEY_BACKEND"), *opened = sley_loop_backend(sley_this_loop());
    CHECK(opened && (!wanted || strcmp(wanted, opened) == 0));
    thread_number = (intptr_t)number;
    if (!number && chosen->once)
        chosen->once();
    bool everywhere = chosen->on_each_thread || chosen->one || chosen->many;
    for (long i = 1; !number && everywhere && i < given.threads; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, run_thread, (void *)(intptr_t)i) == 0);
    }
    if (chosen->on_each_thread)
        chosen->on_each_thread();
    if (chosen->one)
        launch((actor){.step = chosen->one});
    if (chosen->many)
        launch_many(chosen->many);
    sley_work_begin(here());
    insist(threads_own ? await_steps(threads_own) : sley_run());
    abort();
}

void run_given_case(void)
{
    const shape *tables[] = {flow_shapes,     sync_shapes,   thread_shapes, stream_shapes,
                             datagram_shapes, system_shapes, client_shapes};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        for (chosen = tables[i]; chosen->name; chosen++)
            if (strcmp(chosen->name, given.shape) == 0)
                run_thread(NULL);
}
