/* Switches on what the settings ask for, for the process and for each loop. */
#include "core/loop.h"
#include "inspect/dump.h"
#include "inspect/settings.h"
#include "os/self.h"

static sley__settings settings;

__attribute__((constructor(101))) static void read_settings(void)
{
    settings = sley__settings_read();
}

void sley__sight_open(sley_loop *loop)
{
    loop->sight.thread_id = sley__thread_id();
    if (settings.dump_signal)
        sley__dump_on_signal(settings.dump_signal);
}

void sley__sight_close(sley_loop *loop) { sley__alarm_clear(&loop->sight.examine, loop); }
