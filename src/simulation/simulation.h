/* Decides whether a thread's loop is simulated, and in which world. */
#ifndef SLEY_SIMULATION_SIMULATION_H
#define SLEY_SIMULATION_SIMULATION_H

#include <sley/loop.h>

/* Before a loop opens: puts the thread into the world that the options and the environment ask for,
 * if any. Returns 0 or a negative errno. */
int sley__simulation_begin(const sley_loop_options *options);

/* Undoes that. */
void sley__simulation_end(void);

/* SLEY_SEED; 0 if it is not set; or -EINVAL, logged. */
int64_t sley__seed_from_environment(void);

#endif
