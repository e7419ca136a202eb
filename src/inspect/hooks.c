/* Turns on what the settings ask for, and times and traces the turns of observed loops. */
#include "core/loop/turn.h"
#include "core/op/named.h"
#include "core/op/op_info.h"
#include "core/task/coroutine.h"
#include "inspect/debug.h"
#include "inspect/dump.h"
#include "inspect/settings.h"
#include "inspect/text.h"
#include "inspect/trace.h"
#include "platform/host/checkers.h"
#include "platform/io/counters.h"
#include "platform/io/threads.h"

#include <stdlib.h>

bool sley__observing;
static sley__settings settings;

static void *allocate_plainly(size_t size, bool is_op)
{
    (void)is_op;
    return malloc(size);
}

__attribute__((constructor(101))) static void read_settings(void)
{
    static const sley__record_source plain = {allocate_plainly, free};
    settings = sley__settings_read();
    sley__observing = settings.debug || settings.trace_path;
    if (settings.debug)
        sley__op_tracker_begin();
    else if (sley__under_memcheck() || sley__under_asan()) /* They cannot see into slabs. */
        sley__records_source = &plain;
}

__attribute__((destructor(102))) static void report_at_exit(void)
{
    if (settings.debug) {
        sley__op_tracker_report();
        sley__depths_report();
    }
    if (settings.trace_path)
        sley__trace_close();
}

void sley__inspect_open(sley_loop *loop)
{
    sley__inspect_state *inspect = &loop->inspect;
    inspect->thread_id = sley__current_thread_id();
    inspect->opened_at = sley__clock_steady();
    inspect->cpu_at_open = sley__clock_thread_cpu();
    inspect->times_sleep = sley__observing;
    loop->thread.op.flags |= (uint16_t)sley__op_watch;
    sley__tls.counters = (sley__io_counters){0};
    if (settings.dump_signal)
        sley__dump_on_signal(settings.dump_signal);
    if (settings.trace_path) {
        sley__trace_open(settings.trace_path, settings.trace_limit);
        /* A thread that spins needs no wake-up, and would get no arrow. */
        loop->inbox.spin.cpus = 1;
    }
}

void sley__inspect_close(sley_loop *loop)
{
    sley__alarm_clear(&loop->inspect.examine, loop);
    if (settings.trace_path)
        sley__trace_flush();
}

/* ---- Sleeping and waking ---- */

/* Perfetto draws a wake-up as an arrow between two threads, and each end must lie in a span. */
static void trace_arrow(char phase, const char *name, uint64_t id)
{
    sley__trace_event event = {.phase = 'X',
                               .category = "wake",
                               .name = name,
                               .time = sley__clock_steady(),
                               .duration = 1,
                               .id = id};
    sley__trace_add(&event);
    event.phase = phase;
    event.name = "wake-up";
    sley__trace_add(&event);
}

void sley__inspect_wake(sley_loop *loop)
{
    static _Atomic uint64_t arrows;
    if (settings.trace_path) {
        uint64_t id = ++arrows;
        trace_arrow('s', "wake", id);
        loop->inspect.arrow = id;
    }
}

static void end_arrow(sley_loop *loop)
{
    if (loop->inspect.arrow)
        trace_arrow('f', "woken", atomic_exchange(&loop->inspect.arrow, 0));
}

bool sley__inspect_sleep(sley_loop *loop, bool (*begin_tick)(sley_loop *loop))
{
    if (settings.trace_path)
        sley__trace_flush(); /* A server is more often killed than ended. */
    sley_ns began = sley__clock_steady();
    loop->inspect.times_sleep = false;
    bool has_work = begin_tick(loop);
    loop->inspect.times_sleep = true;
    loop->inspect.asleep += sley__clock_steady() - began;
    end_arrow(loop);
    return has_work;
}

/* ---- Turns ---- */

static void begin(sley__turn *turn, sley_loop *loop, const char *kind, uintptr_t function,
                  const char *name)
{
    end_arrow(loop);
    turn->outer = loop->inspect.turn;
    turn->kind = kind;
    turn->function = function;
    turn->inner = 0;
    turn->explained = false;
    sley__name_copy(turn->name, sizeof turn->name, name);
    turn->began = sley__clock_steady();
    loop->inspect.turn = turn;
}

void sley__turn_of_task(sley__turn *turn, sley_loop *loop, const sley__task *task)
{
    begin(turn, loop, "task", (uintptr_t)task->fn, sley__task_name(task));
}

void sley__turn_of_coroutine(sley__turn *turn, sley_loop *loop, const sley_op *op)
{
    uintptr_t function = 0;
    sley__coroutine_backtrace(op, &function, 1);
    begin(turn, loop, "coroutine", function, sley__op_given_name(op));
}

static void turn_of_job(sley__turn *turn, sley_loop *loop, const sley__job *job)
{
    const sley__task *task = sley__job_task(job);
    uintptr_t function = sley__job_callback(job) | sley__job_handler(job);
    if (task)
        sley__turn_of_task(turn, loop, task);
    else if (sley__job_coroutine(job))
        sley__turn_of_coroutine(turn, loop, sley__job_coroutine(job));
    else if (function)
        begin(turn, loop, "callback", function, NULL);
    else
        begin(turn, loop, "job", (uintptr_t)job->run, NULL);
}

static void report_long_turn(const sley__turn *turn, sley_ns length)
{
    sley__text text = {0};
    sley__text_add_function(&text, turn->kind, turn->function, *turn->name ? turn->name : NULL);
    sley__text_add(&text, " held its loop for %lld ms: give slow work to sley_blocking or a pool",
                   (long long)(length / SLEY_MS(1)));
    sley__text_log(&text);
}

/* A nested turn is reported for the time that it spent itself. The outermost turn is reported for
 * all of its time, unless a nested one has been. */
void sley__turn_end(sley__turn *turn, sley_loop *loop)
{
    sley_ns length = sley__clock_steady() - turn->began;
    sley_ns own = turn->outer || turn->explained ? length - turn->inner : length;
    loop->inspect.turn = turn->outer;
    if (settings.trace_path)
        sley__trace_add(&(sley__trace_event){.phase = 'X',
                                             .category = turn->kind,
                                             .name = *turn->name ? turn->name : NULL,
                                             .function = turn->function,
                                             .time = turn->began,
                                             .duration = length});
    if (settings.debug && own > settings.long_turn) {
        report_long_turn(turn, own);
        turn->explained = true;
    }
    if (turn->outer) {
        turn->outer->inner += sley__clock_steady() - turn->began;
        turn->outer->explained |= turn->explained;
    }
}

void sley__inspect_run(sley__job *job, sley_loop *loop)
{
    sley__turn turn;
    turn_of_job(&turn, loop, job);
    SLEY__CALL_USER(job->run(job, loop));
    sley__turn_end(&turn, loop);
}

void sley__inspect_thread_runs(sley_loop *loop, const sley__task *task)
{
    sley__turn *turn = &loop->inspect.thread_turn;
    if (loop->inspect.turn == turn)
        sley__turn_end(turn, loop);
    if (task && task != loop->plain_task)
        sley__turn_of_task(turn, loop, task);
}

/* ---- Stacks and waits ---- */

void sley__inspect_launch(sley__fiber *fiber)
{
    if (settings.debug)
        sley__stack_untouch(&fiber->stack);
}

void sley__inspect_pause(const sley__task *task)
{
    if (settings.debug && task->fiber->stack.bottom)
        sley__depths_note(task);
}

static const char *what_is_awaited(const sley__task *task)
{
    sley__op_info info = {.kind = "yield", .child = task->awaited};
    for (const sley_op *op; (op = info.child) && !sley__op_runs_code(op);)
        sley__op_describe(&info, op, false);
    return info.child ? info.child->cls->name : info.kind;
}

ssize_t sley__inspect_park(sley_loop *loop, sley__fiber *fiber,
                           ssize_t (*park)(sley_loop *loop, sley__fiber *fiber))
{
    const sley__task *task = fiber->task;
    sley__inspect_pause(task);
    if (!settings.trace_path)
        return park(loop, fiber);
    char what[SLEY__KEPT_NAME_SIZE];
    sley__name_copy(what, sizeof what, what_is_awaited(task));
    sley__trace_event event = {.phase = 'b',
                               .category = "wait",
                               .name = what,
                               .function = (uintptr_t)task->fn,
                               .time = sley__clock_steady(),
                               .id = (uintptr_t)fiber};
    sley__trace_add(&event);
    ssize_t result = park(loop, fiber);
    event.phase = 'e';
    event.time = sley__clock_steady();
    sley__trace_add(&event);
    return result;
}
