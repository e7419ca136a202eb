/* A pool in a simulation. */
#ifndef SLEY_SIMULATION_SIM_POOL_H
#define SLEY_SIMULATION_SIM_POOL_H

#include "core/executor/pool.h"

/* With -1 threads it has the same number on any machine. */
int sley__sim_pool_create(sley_pool **out, int threads);

#endif
