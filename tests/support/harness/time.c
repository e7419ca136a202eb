/* The tests' clock: the system's, or in a simulation the virtual one. */
#include "support/harness.h"
#include "support/harness/parts.h"

sley_ns steady_now(void) { return sley_sim_seed() ? sley_now() : system_now(); }

void block_for(sley_ns duration)
{
    if (sley_sim_seed())
        check_equal(sley_sim_stall(duration), 0);
    else
        system_sleep(duration);
}
