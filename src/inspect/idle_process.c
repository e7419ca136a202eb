/* Reports the waits of a process that nothing can wake: it has no other thread, timer or I/O. */
#include "core/loop/loop.h"
#include "inspect/dump.h"
#include "inspect/tree.h"
#include "platform/host/self.h"

/* An idle loop checks after the first pause, and doubles the pause after each check. */
#define FIRST_PAUSE SLEY_S(1)
#define LONGEST_PAUSE SLEY_S(64)

/* Threads are counted before the inbox and the flag are read, since one may post and then end. */
static bool nothing_can_wake(sley_loop *loop)
{
    return (loop->root.members > 0 || loop->thread.awaited) &&
           sley__thread_is_alone(sley__dump_thread()) && !sley__inbox_has_jobs(&loop->inbox) &&
           !(loop->stopped && loop->goal >= SLEY__GOAL_RUN);
}

bool sley__deadlock_report_idle(void)
{
    if (!nothing_can_wake(sley__tls.loop))
        return false;
    sley__text text = {0};
    sley__text_add(&text, "deadlock: nothing can end these waits, since the process has no "
                          "other thread, no timer and no I/O\n");
    sley__tree_describe(&text, sley__tls.loop);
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
