/* A pool in a simulation. These stand in for the calls of sley/pool.h. */
#ifndef SLEY_SIMULATION_SIM_POOL_H
#define SLEY_SIMULATION_SIM_POOL_H

#include "core/executor/pool.h"

extern const sley__executor_class sley__sim_pool_class;

static inline bool sley__pool_is_simulated(const sley_pool *pool)
{
    return pool->executor.cls != &sley__pool_class;
}

/* With -1 threads it has the same number on any machine. */
int sley__sim_pool_create(sley_pool **out, int threads);
ssize_t sley__sim_pool_attach(sley_pool *pool);
sley_op *sley__sim_pool_join(sley_pool *pool);
void sley__sim_pool_stop(sley_pool *pool);
void sley__sim_pool_destroy(sley_pool *pool);

#endif
