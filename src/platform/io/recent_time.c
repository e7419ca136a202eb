/* Reads the steady clock for less, where a reading that is a few microseconds old will do. */
#include "platform/io/recent_time.h"

__attribute__((noinline)) sley_ns sley__recent_time_refresh(sley__recent_time *recent)
{
    const sley__clocks *clocks = sley__tls.io->clocks;
    if (!recent->uses_cycles)
        recent->uses_cycles = clocks->follows_cycles && clocks->follows_cycles();
    if (recent->uses_cycles)
        recent->cycles = sley__cycles();
    return recent->time = clocks->steady();
}
