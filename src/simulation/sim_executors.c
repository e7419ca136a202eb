/* The table by which a simulation's one thread stands in for all others. */
#include "platform/io/executors.h"
#include "platform/sim/sim.h"
#include "simulation/sim_pool.h"
#include "sync/active.h"
#include "sync/blocking.h"

static int host_active(sley_active *active)
{
    active->executor = sley_executor_ref(sley_loop_executor(sley_this_loop()));
    return active->executor ? 0 : -ENOMEM;
}

static int refuse_blocking_call(void) { return sley__sim_refuse("sley_blocking"); }

/* A thread's timing would leak into the run, so sley's own blocking jobs take no time. */
const sley__executors sley__simulated_executors = {.create_pool = sley__sim_pool_create,
                                                   .host_active = host_active,
                                                   .admit_blocking_call = refuse_blocking_call,
                                                   .submit_blocking = sley__blocking_run_here};
