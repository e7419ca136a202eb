/* Reports the waits of a process that nothing can wake: it has no other thread, timer or I/O. */
#include "core/loop/loop.h"
#include "inspect/dump.h"
#include "inspect/tree.h"
#include "platform/io/threads.h"

#include <stdlib.h>

/* An idle loop checks after the first pause, and doubles the pause after each check. */
#define FIRST_PAUSE SLEY_S(1)
#define LONGEST_PAUSE SLEY_S(64)

static bool is_stuck(const sley_loop *loop)
{
    return (sley__loop_has_members(loop) || loop->plain_task->awaited) &&
           !sley__inbox_has_jobs(&loop->inbox) && !(loop->stopped && loop->goal >= SLEY__GOAL_RUN);
}

static void describe_if_stuck(void *text)
{
    if (is_stuck(sley__tls.loop))
        sley__tree_describe(text, sley__tls.loop);
}

/* In a process with one real thread, any other loop that runs is a simulated thread's. */
static void describe_on_its_thread(sley_loop *loop, void *text)
{
    if (loop == sley__tls.loop)
        describe_if_stuck(text);
    else
        (void)sley__thread_visit(loop, describe_if_stuck, text);
}

/* Threads are counted before the inboxes and flags are read, since one may post and then end. */
bool sley__deadlock_report_idle(void)
{
    if (!sley__thread_is_alone(sley__dump_thread()))
        return false;
    sley__text text = {0};
    sley__text_add(&text,
                   "deadlock: nothing can end these waits, since the process has no "
                   "other thread%s, no timer and no I/O\n",
                   sley__clock_is_virtual() ? " that can run" : "");
    size_t heading = text.size;
    sley__loops_each(describe_on_its_thread, &text);
    if (text.size == heading && !text.cut) {
        free(text.bytes);
        return false;
    }
    sley__text_log(&text);
    return true;
}

sley_ns sley__deadlock_look(sley_loop *loop)
{
    sley__inspect_state *inspect = &loop->inspect;
    sley_ns now = sley__clock_steady();
    if (!inspect->look_at || inspect->look_turns != loop->turns) {
        inspect->look_turns = loop->turns;
        inspect->look_pause = FIRST_PAUSE;
        inspect->look_at = now + inspect->look_pause;
    }
    if (now < inspect->look_at)
        return inspect->look_at;
    if (sley__deadlock_report_idle())
        return inspect->look_at = SLEY_FOREVER;
    if (inspect->look_pause < LONGEST_PAUSE)
        inspect->look_pause *= 2;
    return inspect->look_at = now + inspect->look_pause;
}
