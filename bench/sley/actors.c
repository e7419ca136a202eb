/* Finds the given shape, and drives its actors in the given style. */
#include "shapes.h"

#include <pthread.h>

__thread long thread_number;

static __thread actor *threads_own;
static const shape *chosen;

void fail_with_result(ssize_t result)
{
    fprintf(stderr, "%s: %s\n", given.shape, sley_strerror(result));
    _exit(1);
}

static void insist(ssize_t result)
{
    if (result < 0)
        fail_with_result(result);
}

static ssize_t await_steps(void *arg)
{
    for (actor *a = arg;;)
        end_step(a, sley_await(a->step(a)));
    return 0;
}

static void handle_step(ssize_t result, void *arg)
{
    actor *a = arg;
    end_step(a, result);
    insist(sley_start(sley_then(a->step(a), handle_step, a)));
}

void launch(actor a)
{
    actor *copy = memcpy(zeroed(1, sizeof a), &a, sizeof a);
    if (has_style("handler"))
        insist(sley_start(sley_then(a.step(copy), handle_step, copy)));
    else if (has_style("coroutine"))
        launch_coroutine(copy);
    else if (has_style("thread") && !threads_own)
        threads_own = copy;
    else
        insist(sley_start(sley_task(await_steps, copy)));
}

void launch_many(step_fn *step)
{
    for (long i = 0; i < given.count; i++)
        launch((actor){step, .number = i});
}

const char *server_address(void)
{
    static char text[SLEY_ADDR_TEXT];
    snprintf(text, sizeof text, "127.0.0.1:%d", server_port());
    return text;
}

static ssize_t run_task(void *unused)
{
    (void)unused;
    chosen->task();
    abort();
}

static void *run_thread(void *number);

static void set_up(void)
{
    if (!thread_number && chosen->once)
        chosen->once();
    bool everywhere = chosen->on_each_thread || chosen->one || chosen->many;
    for (long i = 1; !thread_number && everywhere && i < given.threads; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, run_thread, as_arg(i)) == 0);
    }
    if (chosen->on_each_thread)
        chosen->on_each_thread();
    if (chosen->one)
        launch((actor){.step = chosen->one});
    if (chosen->many)
        launch_many(chosen->many);
    if (chosen->task)
        insist(sley_start(sley_task(run_task, NULL)));
}

static ssize_t turn_away(sley_stream *s, void *unused)
{
    (void)s, (void)unused;
    return 0;
}

/* The top task of the usual form. Like most programs' loops, this one has I/O pending. */
static ssize_t set_up_beside_listener(void *unused)
{
    sley_listener *idle;
    insist(sley_listen(&idle, "127.0.0.1:0", NULL));
    insist(sley_start(sley_serve(idle, turn_away, unused, NULL)));
    set_up();
    return 0;
}

static void *run_thread(void *number)
{
    /* A program that does any I/O has its back end open, and that is what a tick then polls. */
    const char *wanted = getenv("SLEY_BACKEND"), *opened = sley_loop_backend(sley_this_loop());
    CHECK(opened && (!wanted || strcmp(wanted, opened) == 0));
    thread_number = (intptr_t)number;
    if (!number && has_style("usual")) {
        insist(sley_await(sley_scope(sley_task(set_up_beside_listener, NULL))));
    } else {
        set_up();
        sley_work_begin(here());
        insist(threads_own ? await_steps(threads_own) : sley_run());
    }
    abort();
}

void run_given_case(void)
{
    const shape *tables[] = {flow_shapes,      timer_shapes,    sync_shapes,    thread_shapes,
                             stream_shapes,    datagram_shapes, system_shapes,  client_shapes,
                             server_shapes,    example_shapes,  sharing_shapes, web_shapes,
                             web_client_shapes};
    if (has_style("coroutine"))
        run_typed_shape();
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        for (chosen = tables[i]; chosen->name; chosen++) {
            if (strcmp(chosen->name, given.shape) != 0)
                continue;
            if (chosen->first)
                chosen->first();
            unsetenv("LD_LIBRARY_PATH"); /* --with sets it, and it would slow each child's start. */
            run_thread(NULL);
        }
    }
}
